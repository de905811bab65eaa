"""A model's bundle on a device: its streams, sampling from it, and scoring with it."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from dragon_iree import BDHConfig, DragonError, runtime
from dragon_iree._core.shapes import whole_number
from dragon_iree._platform.paths import as_path
from dragon_iree._tokenizers.kinds import BYTES, Bytes, Tokenizer, parse
from dragon_iree.models import _batch, _saved_stream, _weights
from dragon_iree.models._build import TOKENIZER, attachment
from dragon_iree.models._continuation import NO_TOKENIZER, Continuation, Piece
from dragon_iree.models._sampling import log_softmax, require_finite
from dragon_iree.models._stream import Stream, piece_of
from dragon_iree.models._tokens import one_row, require_within

# `score` holds at most about so many logits at a time.
MOST_LOGITS = 2**24


def _tokenizer(module: runtime.Module) -> Tokenizer | None:
    about = module.manifest.metadata
    if (content := attachment(module._bundle, TOKENIZER)) is None:
        # Before a bundle had its config, 256 tokens were taken for bytes.
        return Bytes() if "config" not in about and about["vocabulary"] == BYTES else None
    try:
        return parse(content)
    except ValueError as error:
        raise DragonError(f"tokenizer: the bundle's cannot be read: {error}; upgrade dragon-iree") from None


class Model:
    """`tokenizer` has `encode(text)` and `decode(ids)`. It is None where the bundle has none."""

    def __init__(self, module: runtime.Module) -> None:
        about = module.manifest.metadata
        self.module, self.vocabulary, self.context = module, about["vocabulary"], about.get("context")
        self.tokenizer, self._window = _tokenizer(module), about.get("window")
        # The stream that `generate` used last. Its calls are bound already.
        self._idle = collections.deque[Stream](maxlen=1)

    @functools.cached_property
    def config(self) -> BDHConfig:
        return _weights.config_of(self.module._bundle)

    def stream(self, batch: int = 1) -> Stream:
        """A stream of `batch` rows that have had no tokens."""
        (stream := Stream._unset(self.module, whole_number("batch", batch, least=1))).reset()
        return stream

    def _fresh_stream(self) -> Stream:
        try:
            stream = self._idle.pop()
        except IndexError:
            return self.stream()
        stream.reset()
        stream._warns_past = self.context
        return stream

    def restore(self, path: str | os.PathLike[str]) -> Stream:
        """The stream that `Stream.save` wrote, on this device or on another."""
        return Stream(self.module, *_saved_stream.read(as_path(path), self.module))

    def _encoded(self, name: str, text: Any) -> list[int]:
        if self.tokenizer is None:
            raise DragonError(NO_TOKENIZER)
        if not isinstance(text, str | bytes):
            raise DragonError(f"{name}: got {type(text).__name__}, needs text or bytes")
        return self.tokenizer.encode(text)

    def _continuation(self, ids: Any, max_tokens: int, **options: Any) -> Continuation:
        return Continuation(self.module, self.tokenizer, ids, max_tokens, **options)

    def _pieces(
        self, ids: Any, max_tokens: int, stream: Stream | None = None, **options: Any
    ) -> Iterator[Piece]:
        """It checks its arguments at once, and samples as it is read."""
        if stream is not None and not (
            isinstance(stream, Stream) and (stream._module, stream.batch) == (self.module, 1)
        ):
            raise DragonError("stream: needs a stream of one row, of this loaded model")
        # A caller's stream also gets the last token.
        continuation = self._continuation(
            ids, max_tokens, position=stream.position + 1 if stream else 0, **options
        )

        def following(own: Stream) -> list[int]:
            if continuation.starts_again(own.position):
                own.reset()
            most = 1 if stream else continuation.worth_sampling(own.position)
            waiting = np.array([continuation.waiting], np.int32)
            return [token for (token,) in own._sampled(waiting, [continuation.sampler], most)]

        def sample(own: Stream) -> Iterator[Piece]:
            ready = following(own) if stream else []
            while not continuation.finish:
                token, *ready = ready or following(own)
                piece = continuation.advance(token)
                ready = following(own) if stream else ready
                yield piece
            if not stream:
                self._idle.append(own)

        return sample(stream or self._fresh_stream())

    def generate_tokens(
        self,
        prompt: Any,
        max_tokens: int = 256,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        stop: Any = (),
        seed: int | None = None,
        window: bool = False,
        stream: Stream | None = None,
    ) -> Iterator[int]:
        """The ids that follow `prompt`, which is ids or bytes. Temperature 0 takes the likeliest each time.

        Args:
            top_p: samples among the fewest of the likeliest tokens that have this share between them.
            min_p: samples among those that are at least this share as likely as the likeliest.
            stop: strings that end it, and ids that end it and are left out, as the end token is.
            window: a stream that has filled the model's context starts again from its latest half.
            stream: one of one row to go on from. It gets the prompt, and each token before that is given.
        """
        sampling = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p, "seed": seed}
        pieces = self._pieces(
            prompt, max_tokens, stream, stop=stop, window=window, with_text=False, **sampling
        )
        return (each.token for each in pieces if each.token is not None)

    def generate(self, prompt: str | bytes, max_tokens: int = 256, **options: Any) -> Iterator[str]:
        """The text that follows `prompt`, a piece for each token. The options are `generate_tokens`'s.

        A piece is empty within a character, or within what may be a stop string, which is left out. U+FFFD
        stands for bytes that are no UTF-8.
        """
        return (each.text for each in self._pieces(self._encoded("prompt", prompt), max_tokens, **options))

    def generate_batch(
        self,
        prompts: Iterable[str | bytes],
        max_tokens: int = 256,
        *,
        batch: int | None = None,
        batch_invariant: bool = False,
        **options: Any,
    ) -> list[str]:
        """What `generate` gives each prompt with these options, from up to `batch` rows at a time.

        `seed` may also be a list, with one for each prompt. With `batch_invariant`, not even a row's rounding
        depends on the other rows.
        """
        if isinstance(prompts, str | bytes) or not isinstance(prompts, Iterable):
            raise DragonError(f"prompts: got {type(prompts).__name__}, needs a list of texts")
        prompts, seed = list(prompts), options.pop("seed", None)
        if len(seeds := list(seed) if isinstance(seed, Iterable) else [seed] * len(prompts)) != len(prompts):
            raise DragonError(f"seed: got {len(seeds)} of them, needs one or {len(prompts)}")
        most = _batch.usual_rows(self.module) if batch is None else whole_number("batch", batch, least=1)
        texts: dict[Continuation, list[str]] = {
            self._continuation(self._encoded("prompts", prompt), max_tokens, seed=own, **options): []
            for prompt, own in zip(prompts, seeds, strict=True)
        }
        waiting = collections.deque(each for each in texts if not each.finish)
        running = _batch.Batch(self.module, invariant=batch_invariant)
        while waiting or running.rows:
            while waiting and len(running.rows) < most:
                running.join(waiting[0], running.read(waiting.popleft()))
            for continuation, tokens, _ in running.step():
                texts[continuation] += (each.text for each in continuation.advance_by(tokens))
                if continuation.finish:
                    running.leave(continuation)
        return list(map("".join, texts.values()))

    def _log_probabilities(self, stream: Stream, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Feeds [B,T] ids, and gives those of every next token for some of T at a time."""
        step = max(MOST_LOGITS // (len(rows) * self.vocabulary), 1)
        for part in (slice(start, start + step) for start in range(0, rows.shape[1], step)):
            require_finite(logits := stream.feed(rows[:, part]))
            yield part, log_softmax(logits)

    def score(
        self, text: Any, *, progress: Callable[[int, int], None] = lambda done, count: None
    ) -> np.ndarray:
        """The log-probability of each token after the first, in f32, for text, bytes or one row of ids.

        It reads windows of the model's context, each from no state. `progress` gets the tokens done, and all.
        """
        is_text = isinstance(text, str) or (isinstance(text, bytes) and self.tokenizer is not None)
        ids = one_row("text", self._encoded("text", text) if is_text else text, self.module)
        scores, done = np.empty(max(len(ids) - 1, 0), np.float32), 0
        while left := len(scores) - done:
            span = min(self.context or left, self._window or left, left)
            # Several windows at a time keep a GPU busy.
            rows = max(min(left // span, piece_of(self.module) // span, _batch.usual_rows(self.module)), 1)
            own = slice(done, done + rows * span)
            inputs, targets = (each[own].reshape(rows, span) for each in (ids, ids[1:]))
            found = scores[own].reshape(rows, span)
            for part, every in self._log_probabilities(self.stream(rows), inputs):
                found[:, part] = np.take_along_axis(every, targets[:, part, None], 2)[..., 0]
                progress(done + rows * min(part.stop, span), len(scores))
            done += rows * span
        return scores

    def activations(self, tokens: Any) -> tuple[np.ndarray, np.ndarray]:
        """The neurons `a` and `a * y` for one row of ids, from no state. Each is [layers,H,T,N] in f32."""
        manifest, ids = self.module.manifest, one_row("tokens", tokens, self.module, least=1)
        if not any(entry.name == "activations" for entry in manifest.entries):
            raise DragonError("activations: this bundle is from before they were there; build it again")
        require_within(self._window, len(ids))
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


def load(path: str | os.PathLike[str], device: str = "auto", **options: Any) -> Model:
    """Loads a bundle that `build` wrote. The options are those of `runtime.load`."""
    module = runtime.load(path, device, **options)
    about = module.manifest.metadata
    if about.get("model") != "bdh" or "vocabulary" not in about:
        raise DragonError(f"{path}: holds no model; build one with --checkpoint")
    return Model(module)
