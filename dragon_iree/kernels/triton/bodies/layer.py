"""A layer's work after its attention, in 16 bits."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.epilogues import relu
from dragon_iree.kernels.triton.bodies.norms import norm
from dragon_iree.kernels.triton.bodies.streamed import product
from dragon_iree.kernels.triton.bodies.tiles import matrices, padded, prefetch, span_of, tokens, vector


@triton.jit
def layer_output(
    normal, rows, scales, threshold, a, decoder, decoder_scales, out, B, T, splits,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    """out[b,h,split] = (a * relu(normal W - threshold)) decoder, over one of `splits` spans of N.

    Neither y nor a * y leaves the registers. It needs no mask, since a is 0 where that is.
    Nor do the sums, where BK is all of D. Otherwise a span is one tile, and both matmuls step through D.
    """
    dtype: tl.constexpr = a.dtype.element_ty
    down = tl.cdiv(T, BM)
    tile, split = tl.program_id(0) // splits, tl.program_id(0) % splits
    t, others = tile % down * BM, tile // down
    h = others // B
    bh = others % B * H + h
    part, span = bh * splits + split, span_of(split, splits, N, BN)
    if D <= BK:
        for n in range(span[0], tl.minimum(span[0] + 4 * BN, span[1]), BN):
            prefetch(rows, h, N, n, 0, D, BN, BK)
            prefetch(decoder, h, N, n, 0, D, BN, BK)
    else:
        prefetch(a, bh, T, t, span[0], N, BM, BN)
    Normal, A = tokens(normal, B * H, T, padded(D, TMA), BM, BK, TMA), tokens(a, B * H, T, N, BM, BN, TMA)
    W, Decoder = matrices(rows, H, N, D, BN, BK, TMA), matrices(decoder, H, N, D, BN, BK, TMA)
    Out, level = tokens(out, B * H * splits, T, D, BM, BK, False), tl.load(threshold)
    if D <= BK:
        held, total = Normal.load(bh, t, 0), tl.zeros((BM, BK), tl.float32)
    for n in range(span[0], span[1], BN):
        if D <= BK:
            z = tl.dot(held, W.load(h, n, 0).to(dtype).T)
        else:
            z = product(Normal, W, bh, t, h, n, D, True)
        if scales is not None:
            z *= vector(scales + h * N, n, N, BN)[None, :]
        y = relu(z - level)
        if decoder_scales is not None:
            y *= vector(decoder_scales + h * N, n, N, BN)[None, :]
        ay = y.to(dtype) * A.load(bh, t, n)
        if D <= BK:
            total = tl.dot(ay, Decoder.load(h, n, 0).to(dtype), total)
        else:
            for d in range(0, D, BK):
                Out.store(part, t, d, tl.dot(ay, Decoder.load(h, n, d).to(dtype)))
    if D <= BK:
        Out.store(part, t, 0, total)


@triton.jit
def residual_norm(
    parts, x, eps, centred, gamma, beta, out, rounded, B, T, count,
    D: tl.constexpr, BP: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """Both results are LayerNorm(x + LayerNorm(the sum of a token's `count` parts))."""
    t, b, d = tl.program_id(0) % T, tl.program_id(0) // T, tl.arange(0, BK)[None, :]
    total, residual = tl.zeros((BP, BK), tl.float32), tokens(x, B, T, D, 1, BK, False).load(b, t, 0)
    for first in tl.range(0, count, BP, loop_unroll_factor=4):
        part = first + tl.arange(0, BP)[:, None]
        total += tl.load(
            parts + ((b * count + part).to(tl.int64) * T + t) * D + d, (part < count) & (d < D), 0.0
        )
    both = residual + norm(tl.sum(total, 0, keep_dims=True), eps, centred, gamma, beta, D)
    normal = norm(both, eps, centred, gamma, beta, D)
    tokens(out, B, T, D, 1, BK, False).store(b, t, 0, normal)
    tokens(rounded, B, T, D, 1, BK, False).store(b, t, 0, normal)
