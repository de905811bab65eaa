"""Powers of the decay g, from products alone, and the weights a[t] = g^t and b[t] = g^(C-t)."""

import triton
import triton.language as tl

from dragon_iree.kernels.cuda.bodies.tiles import tokens


@triton.jit
def times_power(x, g, k, CHUNK: tl.constexpr):
    """x g^k, for whole k from 0 to CHUNK."""
    # Each squaring doubles a rounding error, so the few squares are kept in f64.
    square = g.to(tl.float64)
    for bit in tl.static_range(13):
        if (1 << bit) <= CHUNK:
            x = tl.where(k & (1 << bit) != 0, x * square.to(tl.float32), x)
            square = square * square
    return x


@triton.jit
def power(g, k, CHUNK: tl.constexpr):
    return times_power(1.0, g, k, CHUNK)


@triton.jit
def power_slope(g, k, CHUNK: tl.constexpr):
    """d(g^k)/dg = k g^(k-1)"""
    return k * power(g, tl.maximum(k - 1, 0), CHUNK)


@triton.jit
def exponents(t, T, WEIGHTS: tl.constexpr, CHUNK: tl.constexpr):
    """The power of g in a[t] or b[t]. Past T it is 0, where a large g could overflow."""
    if WEIGHTS == "a":
        k = t % CHUNK
    else:
        k = tl.minimum(CHUNK - t % CHUNK, T - t)
    return tl.where(t < T, k, 0)


@triton.jit
def weigh(
    x, decay, out, B, T, share,
    H: tl.constexpr, D: tl.constexpr, WEIGHTS: tl.constexpr, CHUNK: tl.constexpr,
    BT: tl.constexpr, BD: tl.constexpr,
):  # fmt: skip
    """out = a x, or b x"""
    tile, across, down = tl.program_id(0), tl.cdiv(D, BD), tl.cdiv(T, BT)
    d, t, bh = tile % across * BD, tile // across % down * BT, tile // across // down
    w = power(tl.load(decay + bh % H), exponents(t + tl.arange(0, BT), T, WEIGHTS, CHUNK), CHUNK)
    X = tokens(x, B * H // share, T, D, BT, BD, False)
    tokens(out, B * H, T, D, BT, BD, False).store(bh, t, d, w[:, None] * X.load(bh // share, t, d))
