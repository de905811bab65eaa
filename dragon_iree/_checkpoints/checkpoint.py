"""A checkpoint's tensors, config and tokenizer. What the user says wins over what it says."""

import base64
import json
import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dragon_iree._checkpoints import files, settings, tensors
from dragon_iree._checkpoints.settings import Found, Setting
from dragon_iree._core.config import FIELDS, GAMMA, BDHConfig, as_json, decays, tensor_shapes, thresholds
from dragon_iree._core.errors import DragonError
from dragon_iree._core.rope import are_usual, paired
from dragon_iree._platform import checksum
from dragon_iree._platform.paths import as_path
from dragon_iree._tokenizers import finding
from dragon_iree._tokenizers.kinds import Bytes, Tokenizer

# The tensors alone decide these.
OF_TENSORS = "heads", "embd", "latent", "vocabulary", "learned_norm"
GIVEN = "given"


@dataclass(frozen=True)
class Checkpoint:
    config: BDHConfig
    # In f32: those of `tensor_shapes`, and "attn.freqs" if it has that and uses rope.
    tensors: dict[str, np.ndarray]
    tokenizer: Tokenizer | None
    # How far back its attention looks, if not to the start. We have no such mask, so texts stay within it.
    window: int | None
    # Where each of the above came from, unless it is a default.
    origins: dict[str, str]
    # A "chat_template" beside its tokenizer, and the special tokens that it may name.
    chat: dict[str, str]

    def summary(self) -> Iterator[str]:
        values = vars(self.config) | {"tokenizer": self.tokenizer or "none, so it takes and gives only ids"}
        if (pattern := self.config.pattern) and pattern.blocks is not None:
            values["pattern"] = f"{pattern.block_size}:{','.join(map(str, sorted(pattern.blocks)))}"
        if self.chat:
            values["chat_template"] = "found"
        if self.window:
            values["window"] = self.window
        for name, value in values.items():
            yield f"{name}: {value} ({self.origins.get(name, 'default')})"


def _agree(config: BDHConfig, name: str, value: Any) -> bool:
    try:
        other = replace(config, **{name: value})
    except DragonError:
        return False
    if arrays := {"decay": decays, "threshold": thresholds}.get(name):
        return np.array_equal(arrays(config), arrays(other))
    return other == config


def _config(arrays: dict[str, np.ndarray], sizes: dict[str, Any], saved: Found, given: Found) -> Found:
    """The settings that hold."""
    found = saved | {name: Setting(size, "the tensors") for name, size in sizes.items()} | given
    if "layers" not in found:
        raise DragonError("layers: the weights do not say how many, and no saved config does; pass --layers")
    if "lm_head" not in arrays and found.get("tied_by_default", [False])[0]:
        found.setdefault("tied_head", Setting(True, found["tied_by_default"].origin))
    if "window" in found and "context" not in given:
        found["context"] = min(found["window"], found.get("context", found["window"]))
    return found


def _tokenizer(saved: files.Saved, found: Found, name: Any, vocabulary: int) -> tuple[Tokenizer | None, str]:
    hint, path = (found[key].value if key in found else None for key in ("tokenizer", "tokenizer_path"))
    if name is not None:
        tokenizer = finding.named(name, vocabulary)
        if isinstance(hint, Tokenizer) and hint != tokenizer:
            logging.getLogger("dragon_iree").warning(
                "tokenizer: got %s, and the saved one differs; taking yours", name
            )
        return tokenizer, GIVEN
    if isinstance(hint, dict) and "is_burn" in found:
        hint = {"add_special_tokens": True} | hint
    if hint is None and found.get("tied_by_default", [False])[0]:
        hint = "that of its training script"
    if hint is None and "latent_token" in found:
        hint = Bytes(0, max(vocabulary - 256, 0))
    return finding.beside(settings.folders(saved), hint, path, vocabulary) or (
        None,
        "pass --tokenizer for text",
    )


def read(path: str | os.PathLike[str], *, tokenizer: Any = None, **options: Any) -> Checkpoint:
    """`options` are fields of BDHConfig. One that is None is not given, and any other wins over the saved."""
    log = logging.getLogger("dragon_iree")
    if odd := sorted(options.keys() - (set(FIELDS) - set(OF_TENSORS))):
        raise DragonError(f"{odd[0]}: is no option of a checkpoint's model")
    saved = files.read(as_path(path))
    gathered = settings.gather(saved)
    arrays = tensors.checked(saved.tree, str(saved.file), is_burn=saved.is_burn)
    sizes = dict(zip(OF_TENSORS, (*arrays["encoder"].shape, len(arrays["embed.weight"])), strict=False))
    stated = gathered.settle(sizes)
    given = {name: Setting(value, GIVEN) for name, value in options.items() if value is not None}
    found = _config(arrays, sizes | {"learned_norm": GAMMA in arrays}, stated, given)
    config = BDHConfig(**{name: found[name].value for name in FIELDS if name in found})
    for name in (name for name in given if name in stated and stated[name].value is not None):
        if not _agree(config, name, stated[name].value):
            log.warning(
                "%s: got %s, and the saved one is %s (%s); taking yours",
                name,
                given[name].value,
                *stated[name],
            )
    if "latent_token" in found:
        log.warning(
            "%s: training masked attention around that token, and no such mask is applied",
            found["latent_token"].origin,
        )

    if not config.tied_head and "lm_head" not in arrays:
        raise DragonError(
            f"lm_head: is missing from {saved.file}; if the head is the embedding, pass --tied-head"
        )
    origins, kept = {name: each.origin for name, each in found.items()}, set(tensor_shapes(config))
    if config.rope and "attn.freqs" in arrays:
        is_usual = are_usual(arrays["attn.freqs"], config.rope_theta)
        if is_usual or "rope_theta" not in given:
            paired(arrays["attn.freqs"])
            kept.add("attn.freqs")
            origins |= (
                {} if is_usual else {"rope_theta": "not used, as the checkpoint has its own attn.freqs"}
            )
        else:
            log.warning(
                "rope_theta: got %s, and the saved attn.freqs differ; taking yours", config.rope_theta
            )
    text, origins["tokenizer"] = _tokenizer(saved, found, tokenizer, config.vocabulary)
    is_path = isinstance(tokenizer, str | os.PathLike) and os.path.exists(tokenizer)  # noqa: PTH110
    chat = settings.chat([Path(tokenizer), Path(tokenizer).parent] if is_path else settings.folders(saved))
    origins["chat_template"] = "beside the tokenizer"
    window = found["window"].value if "window" in found else None
    return Checkpoint(
        config, {name: arrays[name] for name in arrays if name in kept}, text, window, origins, chat
    )


def save(
    path: str | os.PathLike[str],
    config: BDHConfig,
    arrays: Mapping[str, np.ndarray],
    tokenizer: Any = None,
    window: int | None = None,
) -> None:
    """Writes a safetensors file. The same arguments give the same bytes."""
    metadata = {"n_layer": str(config.layers), files.CONFIG: json.dumps(as_json(config))}
    if tokenizer is not None:
        metadata[files.TOKENIZER] = base64.b64encode(
            finding.named(tokenizer, config.vocabulary).content
        ).decode()
    if window:
        metadata[files.WINDOW] = str(window)
    checksum.save(as_path(path), dict(arrays), metadata, files.covered(metadata))
