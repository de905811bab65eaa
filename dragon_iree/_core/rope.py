"""Rope's frequencies, in turns for a token. The kernels take them in fixed point."""

import logging
import math
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import DTYPES
from dragon_iree._core.errors import DragonError

THETA = 65536.0


def usual_freqs(latents: Any, theta: float = THETA) -> Any:
    """`latents` counts from 0 to N - 1."""
    return theta ** -(latents // 2 * 2 / len(latents)) / (2 * math.pi)


def are_usual(freqs: np.ndarray, theta: float) -> bool:
    return np.allclose(freqs.reshape(-1), usual_freqs(np.arange(freqs.size), theta), rtol=1e-5, atol=0)


def paired(freqs: np.ndarray) -> np.ndarray:
    """A checkpoint's frequencies as [N], which is even."""
    flat = freqs.reshape(-1)
    if (flat[::2] != flat[1::2]).any():
        raise DragonError(
            "attn.freqs: differs within a pair of latents, as it does once an optimizer has trained it; "
            "only a rope that turns both of a pair by one angle is implemented"
        )
    return flat


def fixed_point(freqs: Any) -> tuple[Any, Any]:
    """A whole number of 2^-32 that fits in 32 bits, and the rest. Any library's floats give them exactly."""
    turns = freqs - (freqs + 0.5) // 1
    units = turns * 2.0**32 // 1
    return units, turns - units * 2.0**-32


def unrounded(freqs: np.ndarray, *, is_narrow: bool) -> np.ndarray:
    """A checkpoint's frequencies, or the usual ones where it has those in 16 bits, even if stored in more."""
    log, flat = logging.getLogger("dragon_iree"), freqs.reshape(-1).astype(np.float64)
    usual = usual_freqs(np.arange(flat.size))
    for name in ("bf16", "f16"):
        # They were computed in f32 first, which can tip a rounding either way.
        low, high = ((usual * (1 + error)).astype(DTYPES[name]).astype(np.float64) for error in (-1e-6, 1e-6))
        if flat.size and ((flat == low) | (flat == high)).all():
            log.warning("attn.freqs: holds the usual frequencies rounded to %s; taking the exact ones", name)
            return usual.reshape(freqs.shape)
    if is_narrow:
        log.warning("attn.freqs: is stored in 16 bits, which can change the text; save it in f32")
    return freqs
