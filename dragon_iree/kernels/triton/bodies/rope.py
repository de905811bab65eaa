"""The projection with rope in the same kernel, forward and backward. Both are for 16 bits."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.epilogues import (
    first_position,
    frequencies,
    gate_gradients,
    relu,
    rotated,
)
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
def _held(W, scales, h, n, dtype: tl.constexpr, IS_ROWS: tl.constexpr, D0: tl.constexpr, DEPTH: tl.constexpr):
    """DEPTH weights of each latent, in registers. They are joined from thin tiles, or would spill.

    W is [H,D,N], or a model's rows [H,N,D], which may have `scales`. Of each 16 latents the even ones come
    first. A thread gets rows r and r + 8 of a matmul, and so holds both latents of a pair.
    """
    THIN: tl.constexpr = W.C if IS_ROWS else W.R
    if DEPTH > THIN:
        left = _held(W, scales, h, n, dtype, IS_ROWS, D0, DEPTH // 2)
        w = side_by_side(left, _held(W, scales, h, n, dtype, IS_ROWS, D0 + DEPTH // 2, DEPTH // 2))
    else:
        w = (W.load(h, n, D0) if IS_ROWS else W.load(h, D0, n).T).to(tl.float32)
        if scales is not None:
            w *= scales[:, None]
        w = in_registers(w.reshape(w.shape[0] // 16, 8, 2, DEPTH).permute(0, 2, 1, 3).reshape(w.shape), dtype)
    return w


@triton.jit
def _in_order(z):
    """A product of `_held` weights, with a row for each token and the latents in order. No number moves."""
    return z.reshape(z.shape[0] // 16, 2, 8, z.shape[1]).permute(3, 0, 2, 1).reshape(z.shape[1], z.shape[0])


@triton.jit
def project_rope(
    x, weight, rows, scales, bias, threshold, mask, position, units, rest, starts, grad, decoder, gated, rate,
    out, query, dgate, B, T, groups,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, share: tl.constexpr, STAGES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    """out = relu(x W + bias - threshold) * mask, and query = rope(out) if there are `units`.

    With `grad`, that is the gate of `gate_backward` and never leaves the registers, and `out` is dz.
    A program takes BN latents of one head through one of `groups` spans of the tokens, as `project` does.
    """
    dtype: tl.constexpr = x.dtype.element_ty
    across, down = tl.cdiv(N, BN), tl.cdiv(T, BM)
    n, others = tl.program_id(0) % across * BN, tl.program_id(0) // across
    h = others % H
    PIECES: tl.constexpr = max(BK // 32, 1)
    if grad is not None:
        prefetch(decoder, h, D, 0, n, N, BK, BN)
    if weight is None:
        prefetch(rows, h, N, n, 0, D, BN, BK)
        steps = None if scales is None else vector(scales + h * N, n, N, BN)
        w = _held(matrices(rows, H, N, D, BN, BK, TMA, PARTS=PIECES), steps, h, n, dtype, True, 0, BK)
    else:
        prefetch(weight, h, D, 0, n, N, BK, BN)
        w = _held(matrices(weight, H, D, N, BK, BN, TMA, SLABS=PIECES), None, h, n, dtype, False, 0, BK)
    if grad is not None:
        v = _held(matrices(decoder, H, D, N, BK, BN, TMA, SLABS=PIECES), None, h, n, dtype, False, 0, BK)
    span = tl.cdiv(B * down, groups)
    first = others // H * span
    bh, t = first // down * H + h, first % down * BM
    X, Out = tokens(x, B * H // share, T, padded(D, TMA), BM, BK, TMA), tokens(out, B * H, T, N, BM, BN, TMA)
    if grad is not None:
        Grad, Gated = tokens(grad, B, T, padded(D, TMA), BM, BK, TMA), tokens(gated, B * H, T, N, BM, BN, TMA)
        DGate, chance = tokens(dgate, B * H, T, N, BM, BN, TMA), tl.load(rate)
    level = _level(threshold, bias, mask, h, n + tl.arange(0, BN), N)
    # A layer's mask has only zeros and ones.
    MAY_BE_SOFT: tl.constexpr = weight is not None and grad is None
    if MAY_BE_SOFT:
        kept = vector(mask, n, N, BN)
    if units is not None:
        Query, turns = tokens(query, B * H, T, N, BM, BN, TMA), frequencies(units, rest, n, N, BN)
    elif grad is not None:
        Query = tokens(query, B * H, T, N, BM, BN, TMA)
    for _ in tl.range(tl.minimum(span, B * down - first), num_stages=None if grad is None else STAGES):
        z = tl.dot(w, X.load(bh // share, t, 0).T)
        if grad is not None:
            merged = tl.dot(v, Grad.load(bh // H, t, 0).T)
        y = relu(_in_order(z) - level[None, :])
        if MAY_BE_SOFT:
            y *= kept[None, :]
        if grad is None:
            Out.store(bh, t, n, y)
        if units is not None:
            Query.store(
                bh, t, n, rotated(y, first_position(position, starts, bh // H, t, T, BM, 1), turns, 1)
            )
        elif grad is not None:
            Query.store(bh, t, n, y)
        if grad is not None:
            own, gates = gate_gradients(_in_order(merged), y.to(dtype), Gated.load(bh, t, n), chance)
            Out.store(bh, t, n, own)
            DGate.store(bh, t, n, gates)
        bh, t = next_tokens(bh, t, T, H, BM)


@triton.jit
def rope_input_gradient(
    grad_query, grad, y, mask, weight, position, units, rest, starts, dz, out, B, T,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, STAGES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    """dz as `rope_backward` gives it, and out[b,h] = dz[b,h] W[h]'.

    Where D is past BN, neighbouring programs make the same dz from what is in L2, and the first stores it.
    """
    tile, across, down = tl.program_id(0), tl.cdiv(D, BN), tl.cdiv(T, BM)
    d, t, others = tile % across * BN, tile // across % down * BM, tile // across // down
    h, b = others // B, others % B
    GradQuery, Grad = tokens(grad_query, B * H, T, N, BM, BK, TMA), tokens(grad, B * H, T, N, BM, BK, TMA)
    Y, DZ = tokens(y, B * H, T, N, BM, BK, TMA), tokens(dz, B * H, T, N, BM, BK, TMA)
    W, bh = matrices(weight, H, D, N, BN, BK, TMA), b * H + h
    at = first_position(position, starts, b, t, T, BM, 1)
    dx = tl.zeros((BM, BN), tl.float32)
    for n in tl.range(0, N, BK, num_stages=STAGES):
        turns = frequencies(units, rest, n, N, BK)
        unrotated = rotated(GradQuery.load(bh, t, n).to(tl.float32), at, turns, -1)
        both = (unrotated + Grad.load(bh, t, n).to(tl.float32)) * vector(mask, n, N, BK)[None, :]
        own = tl.where(Y.load(bh, t, n) == 0, 0.0, both).to(dz.dtype.element_ty)
        # A store past the last token is dropped, and a branch would end the loop's pipelining.
        DZ.store(bh, tl.where(d == 0, t, T), n, own)
        dx = tl.dot(own, W.load(h, d, n).T, dx)
    tokens(out, B * H, T, D, BM, BN, False).store(bh, t, d, dx)
