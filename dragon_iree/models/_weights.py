"""A checkpoint's tensors and a model's options, in the form that the kernels read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import safetensors

from dragon_iree import BDHConfig, BlockPattern, DragonError, _checkpoints, bundle
from dragon_iree._core.config import BETA, EPS, GAMMA, constants, from_json
from dragon_iree._core.dtypes import DTYPES, F32

STORED = "f32", "bf16", "int8"
# The most bytes in one buffer that every Vulkan device binds.
SLAB_BYTES = 2**27


def _rows(rows: np.ndarray, stored: str) -> dict[str, np.ndarray]:
    """In int8 a row is a block: its largest number becomes 127."""
    if stored != "int8":
        return {"rows": rows.astype(DTYPES[stored])}
    scales = np.abs(rows).max(-1, keepdims=True) / F32.type(127)
    steps = np.round(rows / np.where(scales > 0, scales, 1)).clip(-127, 127)
    return {"rows": steps.astype(np.int8), "scales": scales[..., 0]}


def packed(tensors: Mapping[str, np.ndarray], config: BDHConfig, stored: str) -> dict[str, Any]:
    if not isinstance(stored, str) or stored not in STORED:
        raise DragonError(f"weights: got {stored!r}, needs one of {', '.join(STORED)}")
    options = constants(config, tensors.get("attn.freqs"))
    if config.learned_norm:
        options["norm"] |= {"gamma": tensors[GAMMA], "beta": tensors[BETA]}
    return {
        "encoder": _rows(tensors["encoder"].swapaxes(1, 2), stored),
        "encoder_v": _rows(tensors["encoder_v"].swapaxes(1, 2), stored),
        "decoder": _rows(tensors["decoder"].reshape(config.heads, config.latent, config.embd), stored),
        **options,
    }


def vocabulary(
    tensors: Mapping[str, np.ndarray], config: BDHConfig, stored: str, dtype: str
) -> dict[str, Any]:
    """The embedding [V,D] and the head [1,D,V]. Each is a list of slabs if one buffer cannot hold it."""
    embed = tensors["embed.weight"]
    head, span = embed if config.tied_head else tensors["lm_head"].T, SLAB_BYTES // (4 * config.embd)
    span = max(span // 128, 1) * 128

    def slabs(array: np.ndarray, axis: int = 0) -> Any:
        return array if 4 * embed.size <= SLAB_BYTES else np.split(array, range(span, len(embed), span), axis)

    if stored != "int8":
        return {"embed": slabs(embed), "lm_head": slabs(head.T[None].astype(DTYPES[dtype]), 2)}
    first, last = _rows(embed, stored), _rows(head, stored)
    words = np.ascontiguousarray(np.pad(first["rows"], ((0, 0), (0, -config.embd % 4)))).view("<i4")
    return {
        "embed": slabs(words),
        "embed_scales": first["scales"],
        "lm_head": slabs(last["rows"].T[None], 2),
        "lm_head_scales": slabs(last["scales"]),
    }


def pack(
    tensors: Mapping[str, Any],
    *,
    weights: str = "f32",
    rope: bool = True,
    decay: str | float | Sequence[float] = 1.0,
    threshold: float | Sequence[float] = 0.0,
    pattern: BlockPattern | None = None,
    norm: str = "layer",
    norm_eps: float = EPS,
) -> dict[str, Any]:
    """The weights of `ops.bdh_layers`, from a checkpoint's tensors by name. The options are `build`'s."""
    tensors = _checkpoints.checked(tensors)
    heads, embd, latent = tensors["encoder"].shape
    config = BDHConfig(
        1, heads, embd, latent, rope=rope, decay=decay, threshold=threshold, pattern=pattern,
        norm=norm, norm_eps=norm_eps, learned_norm=GAMMA in tensors,
    )  # fmt: skip
    return packed(tensors, config, weights)


def _read(opened: bundle.Bundle, *names: str) -> dict[str, np.ndarray]:
    """Those of the named arrays that a model's bundle has. One that ends within a word is flat and padded."""
    assert opened.manifest.weights
    types: dict[str, Any] = {"F32": F32, "BF16": DTYPES["bf16"], "I8": np.int8, "I32": np.int32}
    return {
        name: np.frombuffer(each["data"], types[each["dtype"]]).reshape(each["shape"])
        for name, each in safetensors.deserialize(opened.content(opened.manifest.weights))
        if name in names
    }


def encoder_v(opened: bundle.Bundle) -> np.ndarray:
    """As the model uses it, in f32: [H,N,D]."""
    arrays, manifest = _read(opened, "encoder_v.rows", "encoder_v.scales"), opened.manifest
    shape = manifest.heads, manifest.latent, manifest.embd
    rows = arrays["encoder_v.rows"].reshape(-1)[: math.prod(shape)].reshape(shape).astype(F32)
    return rows * arrays["encoder_v.scales"][..., None] if "encoder_v.scales" in arrays else rows


def config_of(opened: bundle.Bundle) -> BDHConfig:
    """A bundle from before configs were saved has its options only among its weights."""
    manifest, about = opened.manifest, opened.manifest.metadata
    if "config" in about:
        return from_json(about["config"])
    arrays = _read(opened, "decay", "mask", "threshold.encoder", "threshold.encoder_v", "rope.units")
    return BDHConfig(
        about["layers"], manifest.heads, manifest.embd, manifest.latent, about["vocabulary"],
        about.get("context"), rope="rope.units" in arrays, decay=arrays["decay"].tolist(),
        threshold=[arrays[f"threshold.{name}"].item() for name in ("encoder", "encoder_v")],
        pattern=None if arrays["mask"].all() else BlockPattern.from_blocks(1, np.flatnonzero(arrays["mask"])),
    )  # fmt: skip
