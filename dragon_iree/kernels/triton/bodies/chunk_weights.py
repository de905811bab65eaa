"""The weights that decay gives a chunk: a, b, M and g^C, as `ops/attention/chunk_weights.py` defines them.

Every chunkwise kernel takes them from here, given its head's `Decay`.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Decay(NamedTuple):
    """All that the weights of one head of one batch row depend on."""

    g: tl.tensor
    # Where its padding starts.
    T: tl.tensor
    # Its row of `starts`, or None.
    starts: tl.tensor
    IS_PACKED: tl.constexpr


@triton.jit
def head_decay(decay, starts, lengths, bh, T, H: tl.constexpr):
    g, end = tl.load(decay + bh % H), T
    if lengths is not None:
        end = tl.maximum(tl.minimum(tl.load(lengths + bh // H), T), 0)
    if starts is not None:
        starts += bh // H * T
    return Decay(g, end, starts, tl.constexpr(starts is not None or lengths is not None))


@triton.jit
def document(decay, t):
    """The latest reset up to each token t, or -1."""
    if decay.starts is None:
        start = tl.zeros_like(t) - 1
    else:
        start = tl.load(decay.starts + t, (t >= 0) & (t < decay.T), -1)
    return start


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
def faded(x, g, k, most):
    """The same for a bound that is known only at run time. It is 0 where k is not positive."""
    square, bit = g.to(tl.float64), 1
    while bit <= most:
        x = tl.where(k & bit != 0, x * square.to(tl.float32), x)
        square, bit = square * square, 2 * bit
    return tl.where(k > 0, x, 0.0)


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
    weights = _power(decay.g, tl.where(t < decay.T, k, 0), CHUNK, SLOPE)
    if decay.IS_PACKED:
        if WHICH == "a":
            joined = document(decay, t) < t - k
        else:
            joined = document(decay, t + k - 1) <= t
        weights = tl.where(joined & (t < decay.T), weights, 0.0)
    return weights


@triton.jit
def state_weight(decay, c, CHUNK: tl.constexpr, SLOPE: tl.constexpr = False):
    """g^C for chunk c."""
    k = tl.minimum(CHUNK, decay.T - c * CHUNK)
    if decay.IS_PACKED:
        k = tl.maximum(k, 0)
    weight = _power(decay.g, k, CHUNK, SLOPE)
    if decay.IS_PACKED:
        weight = tl.where(document(decay, c * CHUNK + k - 1) < c * CHUNK, weight, 0.0)
    return weight


@triton.jit
def lags(decay, t, s, R: tl.constexpr, C: tl.constexpr):
    """t - s for a tile of scores, which is positive where M is not 0. Rows past T count as not causal."""
    rows = t + tl.arange(0, R)[:, None]
    return tl.where(rows < decay.T, rows - s, 0) - tl.arange(0, C)[None, :]


@triton.jit
def within_documents(x, decay, t, s):
    """A tile of scores, with zeros across a reset. As a part of `lags`, this would spill registers."""
    if decay.starts is not None:
        first = document(decay, t + tl.arange(0, x.shape[0])) - s
        x = tl.where(tl.arange(0, x.shape[1])[None, :] >= first[:, None], x, 0.0)
    return x


@triton.jit
def causal(x, decay, lag, CHUNK: tl.constexpr, FEWER: tl.constexpr = 0):
    """M * x, with FEWER factors of g."""
    return tl.where(lag > 0, _times_power(x, decay.g, lag - FEWER, CHUNK - 1), 0.0)
