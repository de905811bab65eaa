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
)
from dragon_iree.kernels.triton.bodies.tiles import matrices, own_tiles, padded, prefetch, tokens, vector


@triton.jit
def project(
    x, weight, bias, threshold, mask, position, units, rest, starts, gate, gated, seed, rate,
    out, query, dgate, B, T, share, H: tl.constexpr, D: tl.constexpr, N: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PARTS: tl.constexpr, LOOPS: tl.constexpr,
    TMA: tl.constexpr,
):  # fmt: skip
    """out = relu(x W + bias - threshold) * mask * gate, with dropout if there is a `seed`; query = rope(out).

    With `gated` it is `gate_backward` instead.
    """
    across, down = tl.cdiv(N, BN), tl.cdiv(T, BM)
    PART: tl.constexpr = BN // PARTS
    X = tokens(x, B * H // share, T, padded(D, TMA), BM, BK, TMA)
    W = matrices(weight, H, D, N, BK, BN, TMA)
    Out = tokens(out, B * H, T, N, BM, BN, TMA, PARTS)
    if query is not None:
        Query = tokens(query, B * H, T, N, BM, BN, TMA, PARTS)
    if gate is not None:
        Gate = tokens(gate, B * H, T, N, BM, BN, TMA, PARTS)
    if gated is not None:
        Gated = tokens(gated, B * H, T, N, BM, BN, TMA, PARTS)
        DGate = tokens(dgate, B * H, T, N, BM, BN, TMA, PARTS)
    # With one stage the stores reuse the operands' shared memory, so that two programs fit side by side.
    for turn in tl.range(own_tiles(H * B * down * across, LOOPS), num_stages=1):
        tile = tl.program_id(0) + turn * tl.num_programs(0)
        first, t, others = tile % across * BN, tile // across % down * BM, tile // across // down
        h, b = others // B, others % B
        bh, whole = b * H + h, tl.zeros((BM, BN), tl.float32)
        if gate is not None:
            prefetch(gate, bh, T, t, first, N, BM, BN)
        if gated is not None:
            prefetch(gated, bh, T, t, first, N, BM, BN)
        for d in range(0, D, BK):
            whole = tl.dot(X.load(bh // share, t, d), W.load(h, d, first), whole)
        for part in tl.static_range(PARTS):
            z, n = columns_of(whole, part, PARTS), first + part * PART
            if gated is not None:
                y, both = gate_gradients(z, Gate.load(bh, t, n), Gated.load(bh, t, n), tl.load(rate))
                DGate.store(bh, t, n, both)
            else:
                y = relu(z - (tl.load(threshold) - vector(bias + h * N, n, N, PART, BN))[None, :])
                m = vector(mask, n, N, PART, BN)[None, :]
                y = tl.where(m == 0, 0.0, y * m)
                if gate is not None:
                    y *= Gate.load(bh, t, n).to(tl.float32)
                if seed is not None:
                    lines, latents = bh * T + t + tl.arange(0, BM)[:, None], n + tl.arange(0, PART)[None, :]
                    y = dropped(y, lines, latents, tl.load(seed), tl.load(seed + 1), tl.load(rate))
            Out.store(bh, t, n, y)
            if query is not None:
                at = first_position(position, starts, b, t, T, BM, 1)
                Query.store(bh, t, n, rotated(y, at, frequencies(units, rest, n, N, PART), 1))
