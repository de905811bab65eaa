"""The projection with rope, a gate or dropout, for any D. Both operands pass through shared memory."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.dropout import dropped
from dragon_iree.kernels.triton.bodies.epilogues import (
    columns_of,
    first_position,
    frequencies,
    gate_gradients,
    relu,
    rotated,
    rounded_now,
)
from dragon_iree.kernels.triton.bodies.tiles import matrices, own_tiles, padded, prefetch, tokens, vector


@triton.jit
def product(X, W, index, t, h, n, D: tl.constexpr, IS_ROWS: tl.constexpr = False):
    """A tile of X[index] W[h]. W is [H,D,N], or a model's rows [H,N,D] without their scales."""
    z = tl.zeros((X.R, W.R if IS_ROWS else W.C), tl.float32)
    for d in range(0, D, X.C):
        x = X.load(index, t, d)
        z = tl.dot(x, W.load(h, n, d).to(x.dtype).T if IS_ROWS else W.load(h, d, n), z)
    return z


@triton.jit
def project(
    x, weight, rows, scales, bias, threshold, mask, position, units, rest, starts, gate, grad, decoder, gated,
    seed, rate, out, query, dgate, B, T, share, H: tl.constexpr, D: tl.constexpr, N: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PARTS: tl.constexpr, LOOPS: tl.constexpr,
    TMA: tl.constexpr,
):  # fmt: skip
    """out = relu(x W + bias - threshold) * mask * gate, with dropout if there is a `seed`; query = rope(out).

    With `gated` it is `gate_backward` instead. With `grad` too it is both: the projection never leaves the
    registers, and is the gate in `gate_backward` of `grad` and `decoder`.
    """
    across, down = tl.cdiv(N, BN), tl.cdiv(T, BM)
    PART: tl.constexpr = BN // PARTS
    X = tokens(x, B * H // share, T, padded(D, TMA), BM, BK, TMA)
    W = matrices(rows, H, N, D, BN, BK, TMA) if weight is None else matrices(weight, H, D, N, BK, BN, TMA)
    Out = tokens(out, B * H, T, N, BM, BN, TMA, PARTS)
    if query is not None:
        Query = tokens(query, B * H, T, N, BM, BN, TMA, PARTS)
    if gate is not None:
        Gate = tokens(gate, B * H, T, N, BM, BN, TMA, PARTS)
    if grad is not None:
        Grad, Decoder = (
            tokens(grad, B, T, padded(D, TMA), BM, BK, TMA),
            matrices(decoder, H, D, N, BK, BN, TMA),
        )
    if gated is not None:
        Gated = tokens(gated, B * H, T, N, BM, BN, TMA, PARTS)
        DGate = tokens(dgate, B * H, T, N, BM, BN, TMA, PARTS)
    # With one stage the stores reuse the operands' shared memory, so that two programs fit side by side.
    for turn in tl.range(own_tiles(H * B * down * across, LOOPS), num_stages=1):
        tile = tl.program_id(0) + turn * tl.num_programs(0)
        first, t, others = tile % across * BN, tile // across % down * BM, tile // across // down
        h, b = others // B, others % B
        bh, gates = b * H + h, ()
        if gate is not None:
            prefetch(gate, bh, T, t, first, N, BM, BN)
        if gated is not None:
            prefetch(gated, bh, T, t, first, N, BM, BN)
        whole = product(X, W, bh // share, t, h, first, D, weight is None)
        for part in tl.static_range(0 if threshold is None else PARTS):
            z, n, level = columns_of(whole, part, PARTS), first + part * PART, tl.load(threshold)
            if scales is not None:
                z *= vector(scales + h * N, n, N, PART, BN)[None, :]
            if bias is not None:
                level -= vector(bias + h * N, n, N, PART, BN)[None, :]
            m = vector(mask, n, N, PART, BN)[None, :]
            y = tl.where(m == 0, 0.0, relu(z - level) * m)
            if gate is not None:
                y *= Gate.load(bh, t, n).to(tl.float32)
            if seed is not None:
                lines, latents = bh * T + t + tl.arange(0, BM)[:, None], n + tl.arange(0, PART)[None, :]
                y = dropped(y, lines, latents, tl.load(seed), tl.load(seed + 1), tl.load(rate))
            if grad is None:
                Out.store(bh, t, n, y)
            else:
                gates += (rounded_now(y, x.dtype.element_ty),)  # type: ignore[assignment]
            if units is not None:
                at = first_position(position, starts, b, t, T, BM, 1)
                y = rotated(y, at, frequencies(units, rest, n, N, PART), 1)
            if query is not None:
                Query.store(bh, t, n, y)
        if grad is not None:
            whole = product(Grad, Decoder, b, t, h, first, D)
        for part in tl.static_range(0 if gated is None else PARTS):
            n = first + part * PART
            a = Gate.load(bh, t, n) if grad is None else gates[part]
            dz, both = gate_gradients(columns_of(whole, part, PARTS), a, Gated.load(bh, t, n), tl.load(rate))
            DGate.store(bh, t, n, both)
            Out.store(bh, t, n, dz)
