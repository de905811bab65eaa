"""A model's bundle on a device, and sampling from it."""

import collections
import functools
import logging
import math
import numbers
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from dragon_iree import BDHConfig, DragonError, runtime
from dragon_iree._core.shapes import whole_number
from dragon_iree._tokenizers.kinds import BYTES, Bytes, Tokenizer, parse
from dragon_iree.models import _stream, _weights
from dragon_iree.models._build import TOKENIZER
from dragon_iree.models._stream import Stream


def _pick(logits: np.ndarray, temperature: float, top_k: int | None, random: np.random.Generator) -> int:
    if not np.isfinite(logits).all():
        raise DragonError("the model's logits are not finite; check its decay, and run `dragon-iree verify`")
    if temperature == 0:
        return int(logits.argmax())
    kept = np.arange(len(logits)) if top_k is None else np.sort(np.argsort(-logits, kind="stable")[:top_k])
    with np.errstate(over="ignore"):
        odds = np.exp((logits[kept].astype(np.float64) - logits.max()) / temperature).cumsum()
    return int(kept[(odds / odds[-1]).searchsorted(random.random(), "right")])


def _tokenizer(module: runtime.Module) -> Tokenizer | None:
    about = module.manifest.metadata
    for file in module.manifest.attachments:
        if file.name.endswith(f"/{TOKENIZER}"):
            try:
                return parse(module._bundle.content(file))
            except ValueError as error:
                raise DragonError(f"{file.name}: cannot be read: {error}; upgrade dragon-iree") from None
    # Before a bundle had its config, 256 tokens were taken for bytes.
    return Bytes() if "config" not in about and about["vocabulary"] == BYTES else None


class Model:
    """`tokenizer` has `encode(text)` and `decode(ids)`. It is None where the bundle has none."""

    def __init__(self, module: runtime.Module) -> None:
        about = module.manifest.metadata
        self.module, self.vocabulary, self.context = module, about["vocabulary"], about.get("context")
        self.tokenizer, self._window = _tokenizer(module), about.get("window")

    @functools.cached_property
    def config(self) -> BDHConfig:
        return _weights.config_of(self.module._bundle)

    def activations(self, tokens: Any) -> tuple[np.ndarray, np.ndarray]:
        """The neurons `a` and `a * y` for one row of ids, from no state. Each is [layers,H,T,N] in f32."""
        manifest, ids = self.module.manifest, _stream.token_ids(tokens, self.module)
        if ids.ndim != 1:
            raise DragonError("tokens: needs one row of ids")
        if not any(entry.name == "activations" for entry in manifest.entries):
            raise DragonError("activations: this bundle is from before they were there; build it again")
        _stream.require_within(self._window, len(ids))
        layers = manifest.metadata["layers"]
        try:
            both = np.empty((2, layers, manifest.heads, len(ids), manifest.latent), np.float32)
        except MemoryError:
            raise DragonError("tokens: the host has no room for their activations; pass fewer") from None
        found: dict[str, Any] = {"x": np.zeros((1, 1, len(ids), manifest.embd), np.float32)}
        for layer in range(layers):
            found = self.module.call("activations", {"tokens": ids[None], "x": found["x"], "layer": layer})
            both[0, layer], both[1, layer] = np.asarray(found["a"])[0], np.asarray(found["ay"])[0]
        return both[0], both[1]

    def stream(self, batch: int = 1) -> Stream:
        """A stream of `batch` rows that have had no tokens."""
        shapes = _stream.state_shapes(self.module, whole_number("batch", batch, least=1))
        return Stream(
            self.module, {name: np.broadcast_to(np.float32(0), each) for name, each in shapes.items()}, 0
        )

    def restore(self, path: str | os.PathLike[str]) -> Stream:
        """The stream that `Stream.save` wrote, on this device or on another."""
        return _stream.restore(self.module, path)

    def generate_tokens(
        self,
        prompt: Any,
        max_tokens: int = 256,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int | None = None,
        window: bool = False,
    ) -> Iterator[int]:
        """The ids that follow `prompt`, which is ids or bytes. Temperature 0 takes the likeliest each time.

        With `window`, a stream that has filled the model's context starts again from its latest half.
        """
        tokens = _stream.token_ids(prompt, self.module)
        if tokens.ndim != 1 or not tokens.size:
            raise DragonError("prompt: needs one row of at least one token")
        if not (isinstance(temperature, numbers.Real) and 0 <= temperature < math.inf):
            raise DragonError(f"temperature: got {temperature!r}, needs a finite number of at least 0")
        if window and self.context is None:
            raise DragonError("window: the bundle does not record its context; build it with --context")
        if (max_tokens := whole_number("max_tokens", max_tokens, least=0)) and not window:
            _stream.require_within(self._window, len(tokens) + max_tokens - 1)
        return self._sample(
            tokens.tolist(),
            max_tokens,
            temperature,
            None if top_k is None else whole_number("top_k", top_k, least=1),
            np.random.default_rng(None if seed is None else whole_number("seed", seed, least=0)),
            window,
        )

    def _sample(
        self, waiting: list[int], count: int, temperature: float, top_k: int | None, random: Any, window: bool
    ) -> Iterator[int]:
        context, stream, warned = (
            min(self.context or math.inf, self._window or math.inf),
            self.stream(),
            False,
        )
        latest = collections.deque(waiting, int(context) // 2 if window else 1)
        for _ in range(count):
            if stream.position + len(waiting) > context:
                if window:
                    stream, waiting = self.stream(), list(latest)
                elif not warned:
                    warned = True
                    logging.getLogger("dragon_iree").warning(
                        "the text is past the %d tokens that the model was trained on, and will degrade; "
                        "pass --window",
                        context,
                    )
            piece = stream._piece
            for start in range(0, len(waiting), piece):
                logits = stream.feed(waiting[start : start + piece])[-1]
            waiting = [_pick(logits, temperature, top_k, random)]
            latest += waiting
            yield waiting[0]

    def generate(self, prompt: str | bytes, max_tokens: int = 256, **options: Any) -> Iterator[str]:
        """The text that follows `prompt`, a piece for each token. The options are `generate_tokens`'s.

        A piece is empty within a character, and U+FFFD stands for bytes that are no UTF-8.
        """
        if self.tokenizer is None:
            raise DragonError(
                f"this model has {self.vocabulary} tokens and no tokenizer; build it with --tokenizer, "
                "or call generate_tokens from Python"
            )
        if not isinstance(prompt, str | bytes):
            raise DragonError(f"prompt: got {type(prompt).__name__}, needs text or bytes")
        start = self.tokenizer.encode(prompt)
        tokens, step = self.generate_tokens(start, max_tokens, **options), self.tokenizer.stream(start)
        return (step(token, number == max_tokens) for number, token in enumerate(tokens, 1))


def load(path: str | os.PathLike[str], device: str = "auto", **options: Any) -> Model:
    """Loads a bundle that `build` wrote. The options are those of `runtime.load`."""
    module = runtime.load(path, device, **options)
    about = module.manifest.metadata
    if about.get("model") != "bdh" or "vocabulary" not in about:
        raise DragonError(f"{path}: holds no model; build one with --checkpoint")
    return Model(module)
