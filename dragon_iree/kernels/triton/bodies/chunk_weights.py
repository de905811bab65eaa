"""The weights that decay gives a chunk: a, b, M and g^C, as `ops/attention/chunk_weights.py` defines them.

Every chunkwise kernel takes them from here, given its head's `Decay`.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Decay(NamedTuple):
    """All that the weights of one head of one batch row depend on."""

    g: tl.tensor
    T: tl.tensor


@triton.jit
def head_decay(decay, bh, T, H: tl.constexpr):
    return Decay(tl.load(decay + bh % H), T)


@triton.jit
def _times_power(x, g, k, MOST: tl.constexpr):
    """x g^k, for whole k from 0 to MOST."""
    # Each squaring doubles a rounding error, so the few squares are kept in f64.
    square = g.to(tl.float64)
    for bit in tl.static_range(13):
        if (1 << bit) <= MOST:
            x = tl.where(k & (1 << bit) != 0, x * square.to(tl.float32), x)
            square = square * square
    return x


@triton.jit
def _power(g, k, CHUNK: tl.constexpr, SLOPE: tl.constexpr):
    """g^k, or its slope k g^(k-1)"""
    return k * _times_power(1.0, g, tl.maximum(k - 1, 0), CHUNK) if SLOPE else _times_power(1.0, g, k, CHUNK)


@triton.jit
def token_weights(decay, t, WHICH: tl.constexpr, CHUNK: tl.constexpr, SLOPE: tl.constexpr = False):
    """a[t] or b[t]. Past T the power is 0, since a large g could overflow there."""
    if WHICH == "a":
        k = t % CHUNK
    else:
        k = tl.minimum(CHUNK - t % CHUNK, decay.T - t)
    return _power(decay.g, tl.where(t < decay.T, k, 0), CHUNK, SLOPE)


@triton.jit
def state_weight(decay, c, CHUNK: tl.constexpr, SLOPE: tl.constexpr = False):
    """g^C for chunk c."""
    return _power(decay.g, tl.minimum(CHUNK, decay.T - c * CHUNK), CHUNK, SLOPE)


@triton.jit
def lags(decay, t, s, SIDE: tl.constexpr):
    """t - s for a tile of scores, which is positive where M is not 0. Rows past T count as not causal."""
    rows = t + tl.arange(0, SIDE)[:, None]
    return tl.where(rows < decay.T, rows - s, 0) - tl.arange(0, SIDE)[None, :]


@triton.jit
def causal(x, decay, lag, CHUNK: tl.constexpr, FEWER: tl.constexpr = 0):
    """M * x, with FEWER factors of g."""
    return tl.where(lag > 0, _times_power(x, decay.g, lag - FEWER, CHUNK - 1), 0.0)
