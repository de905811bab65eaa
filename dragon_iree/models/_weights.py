"""A checkpoint's tensors and a model's options, in the form that the kernels read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dragon_iree import BDHConfig, BlockPattern, DragonError
from dragon_iree._core.config import constants
from dragon_iree._core.dtypes import DTYPES, F32
from dragon_iree.models import _checkpoint

STORED = "f32", "bf16", "int8"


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
    return {
        "encoder": _rows(tensors["encoder"].swapaxes(1, 2), stored),
        "encoder_v": _rows(tensors["encoder_v"].swapaxes(1, 2), stored),
        "decoder": _rows(tensors["decoder"].reshape(config.heads, config.latent, config.embd), stored),
        **constants(config, tensors.get("attn.freqs")),
    }


def pack(
    tensors: Mapping[str, Any],
    *,
    weights: str = "f32",
    rope: bool = True,
    decay: str | float | Sequence[float] = 1.0,
    threshold: float | Sequence[float] = 0.0,
    pattern: BlockPattern | None = None,
) -> dict[str, Any]:
    """The weights of `ops.bdh_layers`, from a checkpoint's tensors by name. The options are `build`'s."""
    tensors = _checkpoint.checked(tensors)
    heads, embd, latent = tensors["encoder"].shape
    config = BDHConfig(1, heads, embd, latent, rope=rope, decay=decay, threshold=threshold, pattern=pattern)
    return packed(tensors, config, weights)
