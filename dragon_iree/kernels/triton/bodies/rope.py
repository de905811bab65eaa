"""The projection with rope in the same kernel, forward and backward. Both are for 16 bits."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.epilogues import cos_sin, first_position, relu
from dragon_iree.kernels.triton.bodies.projection import in_registers, next_tokens
from dragon_iree.kernels.triton.bodies.tiles import matrices, padded, prefetch, side_by_side, tokens, vector


@triton.jit
def _level(threshold, bias, mask, h, latents, N: tl.constexpr):
    """Nothing passes an infinite threshold, so a mask of zeros and ones costs no work after a matmul."""
    dead, level = tl.load(mask + latents, latents < N, 0.0) == 0, tl.load(threshold)
    if bias is not None:
        level -= tl.load(bias + h * N + latents, latents < N, 0.0)
    return tl.where(dead, float("inf"), level)


@triton.jit
def _held(
    weight, rows, scales, h, n, dtype: tl.constexpr,
    D: tl.constexpr, N: tl.constexpr, BN: tl.constexpr, D0: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """DEPTH weights of the even and of the odd latents, in registers. A whole tile would spill as it loads.

    They come from `weight`, [H,D,N], or else from `rows`, [H,N,D], and their `scales`.
    """
    if DEPTH > 32:
        even, odd = _held(weight, rows, scales, h, n, dtype, D, N, BN, D0, DEPTH // 2)
        more = _held(weight, rows, scales, h, n, dtype, D, N, BN, D0 + DEPTH // 2, DEPTH // 2)
        even, odd = side_by_side(even, more[0]), side_by_side(odd, more[1])
    else:
        latents, d = n + tl.arange(0, BN)[None, :], D0 + tl.arange(0, DEPTH)[:, None]
        if weight is None:
            places = rows + (h * N + latents).to(tl.int64) * D + d
        else:
            places = weight + (h * D + d) * N + latents
        w = tl.load(places, (latents < N) & (d < D), 0).to(tl.float32)
        if scales is not None:
            w *= tl.load(scales + h * N + latents, latents < N, 0.0)
        even, odd = w.reshape(DEPTH, BN // 2, 2).split()
        even, odd = in_registers(even.T, dtype), in_registers(odd.T, dtype)
    return even, odd


@triton.jit
def project_rope(
    x, weight, rows, scales, bias, threshold, mask, position, units, rest, starts, a, query, B, T, groups,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, X_HEADS: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    """a = relu(x W + bias - threshold) * mask, and query = rope(a) if there are `units`.

    A program takes BN latents of one head through one of `groups` spans of the tokens, as `project` does. The
    even and the odd latents have a matmul each, so that a thread holds both of a pair.
    """
    across, down = tl.cdiv(N, BN), tl.cdiv(T, BM)
    n, others = tl.program_id(0) % across * BN, tl.program_id(0) // across
    h = others % H
    if weight is None:
        prefetch(rows, h, N, n, 0, D, BN, BK)
    else:
        prefetch(weight, h, D, 0, n, N, BK, BN)
    pairs = n + 2 * tl.arange(0, BN // 2)
    dtype: tl.constexpr = a.dtype.element_ty
    w_even, w_odd = _held(weight, rows, scales, h, n, dtype, D, N, BN, 0, BK)
    span = tl.cdiv(B * down, groups)
    first = others // H * span
    bh, t = first // down * H + h, first % down * BM
    X, A = tokens(x, B * X_HEADS, T, padded(D, TMA), BM, BK, TMA), tokens(a, B * H, T, N, BM, BN, TMA)
    level_even = _level(threshold, bias, mask, h, pairs, N)
    level_odd = _level(threshold, bias, mask, h, pairs + 1, N)
    if weight is not None:
        kept = vector(mask, n, N, BN)
        is_soft = tl.max(((kept != 0) & (kept != 1)).to(tl.int32)) != 0
    if units is not None:
        Query = tokens(query, B * H, T, N, BM, BN, TMA)
        whole, part = tl.load(units + pairs, pairs < N, 0), tl.load(rest + pairs, pairs < N, 0.0) * 2.0**32
    for _ in range(tl.minimum(span, B * down - first)):
        tile = X.load(bh // (H // X_HEADS), t, 0).T
        even = relu(tl.dot(w_even, tile) - level_even[:, None])
        odd = relu(tl.dot(w_odd, tile) - level_odd[:, None])
        if weight is not None:
            if is_soft:
                even *= tl.load(mask + pairs, pairs < N, 0.0)[:, None]
                odd *= tl.load(mask + pairs + 1, pairs + 1 < N, 0.0)[:, None]
        A.store(bh, t, n, tl.join(even.T, odd.T).reshape(BM, BN))
        if units is not None:
            at = first_position(position, starts, bh // H, t, T, BM, 0)
            cos, sin = cos_sin(at, tl.arange(0, BM)[None, :], whole[:, None], part[:, None])
            rotated = tl.join((even * cos - odd * sin).T, (odd * cos + even * sin).T)
            Query.store(bh, t, n, rotated.reshape(BM, BN))
        bh, t = next_tokens(bh, t, T, H, BM)


@triton.jit
def rope_input_gradient(
    grad_query, grad, y, mask, weight, position, units, rest, starts, dz, out, B, T,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, STAGES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    """dz as `rope_backward` gives it, and out[b,h] = dz[b,h] W[h]'. BN is all of D."""
    down = tl.cdiv(T, BM)
    t, others = tl.program_id(0) % down * BM, tl.program_id(0) // down
    h, b = others // B, others % B
    GradQuery, Grad = tokens(grad_query, B * H, T, N, BM, BK, TMA), tokens(grad, B * H, T, N, BM, BK, TMA)
    Y, DZ = tokens(y, B * H, T, N, BM, BK, TMA), tokens(dz, B * H, T, N, BM, BK, TMA)
    W, bh = matrices(weight, H, D, N, BN, BK, TMA), b * H + h
    at = first_position(position, starts, b, t, T, BM, 1)
    dx = tl.zeros((BM, BN), tl.float32)
    for n in tl.range(0, N, BK, num_stages=STAGES):
        pairs = n + 2 * tl.arange(0, BK // 2)[None, :]
        whole, part = tl.load(units + pairs, pairs < N, 0), tl.load(rest + pairs, pairs < N, 0.0) * 2.0**32
        cos, sin = cos_sin(at, tl.arange(0, BM)[:, None], whole, part)
        even, odd = GradQuery.load(bh, t, n).to(tl.float32).reshape(BM, BK // 2, 2).split()
        rotated = tl.join(even * cos + odd * sin, odd * cos - even * sin).reshape(BM, BK)
        both = (rotated + Grad.load(bh, t, n).to(tl.float32)) * vector(mask, n, N, BK)[None, :]
        tile = tl.where(Y.load(bh, t, n) == 0, 0.0, both).to(dz.dtype.element_ty)
        DZ.store(bh, t, n, tile)
        dx = tl.dot(tile, W.load(h, 0, n).T, dx)
    tokens(out, B * H, T, D, BM, BN, False).store(bh, t, 0, dx)
