"""The three matmuls of relu_lowrank. Tiles of the latent axis where the mask is all zero are dead."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.dropout import dropped
from dragon_iree.kernels.triton.bodies.epilogues import gate_gradients, relu, rounded_now
from dragon_iree.kernels.triton.bodies.planes import add_matmul, stacked
from dragon_iree.kernels.triton.bodies.sums import is_done
from dragon_iree.kernels.triton.bodies.tiles import (
    in_mma_layout,
    matrices,
    padded,
    prefetch,
    side_by_side,
    tokens,
    vector,
)

# The most numbers of a mask that a program holds at once.
HELD_MASK = tl.constexpr(16384)


@triton.jit
def next_run(mask, start, stop, N: tl.constexpr, BN: tl.constexpr):
    """The first run of live tiles in [start, stop). A loop over a run has no branch, so it pipelines.

    It looks at most HELD_MASK latents ahead, and so a run may be empty.
    """
    tile = tl.arange(0, triton.next_power_of_2(triton.cdiv(min(N, HELD_MASK), BN)))
    if N > HELD_MASK:
        tile, stop = start + tile, tl.minimum(stop, start + tile.shape[0])
    n = tile[:, None] * BN + tl.arange(0, BN)[None, :]
    live = tl.max((tl.load(mask + n, n < N, 0.0) != 0).to(tl.int32), 1) != 0
    first = tl.minimum(tl.min(tl.where(live & (tile >= start), tile, stop)), stop)
    end = tl.minimum(tl.min(tl.where(~live & (tile >= first), tile, stop)), stop)
    return first, end


@triton.jit
def _any(flags):
    return tl.max(flags.to(tl.int32))


@triton.jit
def next_tokens(bh, t, T, H: tl.constexpr, STEP: tl.constexpr):
    """The next tile of one head's tokens, in this batch row or in the next."""
    more = t + STEP < T
    return tl.where(more, bh, bh + H), tl.where(more, t + STEP, 0)


@triton.jit
def in_registers(w, dtype: tl.constexpr):
    """Rounds an f32 tile. Triton keeps a loaded operand in shared memory, but not a matmul's result."""
    return rounded_now(in_mma_layout(w), dtype)


@triton.jit
def _resident(W, h, D0: tl.constexpr, n, DEPTH: tl.constexpr):
    """DEPTH rows of W, transposed, in registers. It is joined from thin tiles: a whole one would spill."""
    if DEPTH > W.R:
        w = side_by_side(_resident(W, h, D0, n, DEPTH // 2), _resident(W, h, D0 + DEPTH // 2, n, DEPTH // 2))
    else:
        w = W.load(h, D0, n).T
        if w.dtype.primitive_bitwidth == 16:
            w = in_registers(w.to(tl.float32), w.dtype)
    return w


@triton.jit
def project(
    x, weight, bias, threshold, mask, grad, gate, gated, seed, rate, out, dgate, sums,
    B, T, share, groups, H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, STAGES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out = mask * (x W + bias - threshold), or mask * grad, where the ReLU is active; times any `gate`.

    With both, `dgate` is the first with grad for its gate. With no bias, out = x W.
    A `seed` adds dropout, and with `gated` this is `gate_backward`.

    A program takes BN latents of one head through one of `groups` spans of the tokens, so its bias and
    mask stay in registers. It computes z' = W' x', and where D fits in one step W stays too.
    `sums` [groups, H, N] gets the sum of `out` over the span.
    """
    across, down = tl.cdiv(N, BN), tl.cdiv(T, BM)
    n, rest = tl.program_id(0) % across * BN, tl.program_id(0) // across
    h, span = rest % H, tl.cdiv(B * down, groups)
    first = rest // H * span
    tiles = tl.minimum(span, B * down - first)
    bh, t = first // down * H + h, first % down * BM

    RESIDENT: tl.constexpr = BK >= D and PRECISION != "planes"
    if RESIDENT:
        prefetch(weight, h, D, 0, n, N, BK, BN)
    Out = tokens(out, B * H, T, N, BM, BN, TMA and RESIDENT)
    if dgate is not None:
        DGate = tokens(dgate, B * H, T, N, BM, BN, TMA and RESIDENT)
    columns, total = n + tl.arange(0, BN), tl.zeros((BN,), tl.float32)
    if mask is None:
        is_dead: tl.constexpr = False
    else:
        m = vector(mask, n, N, BN)
        is_dead, masked = _any(m != 0) == 0, _any((m != 1) & (columns < N)) != 0
    if is_dead:
        for _ in range(tiles):
            Out.store(bh, t, n, tl.zeros((BM, BN), tl.float32))
            if dgate is not None:
                DGate.store(bh, t, n, tl.zeros((BM, BN), tl.float32))
            bh, t = next_tokens(bh, t, T, H, BM)
    else:
        W = matrices(weight, H, D, N, BK, BN, TMA, SLABS=max(BK // 32, 1) if RESIDENT else 1)
        if RESIDENT:
            w = _resident(W, h, 0, n, BK)
        X = tokens(x, B * H // share * stacked(PRECISION), T, padded(D, TMA), BM, BK, TMA)
        if grad is not None:
            Grad = tokens(grad, B * H, T, N, BM, BN, TMA and RESIDENT)
        if gate is not None:
            Gate = tokens(gate, B * H, T, N, BM, BN, TMA and RESIDENT)
        if gated is not None:
            Gated = tokens(gated, B * H, T, N, BM, BN, TMA and RESIDENT)
        if rate is not None:
            chance = tl.load(rate)
        if seed is not None:
            first_seed, second_seed = tl.load(seed), tl.load(seed + 1)
        if bias is not None:
            # Subtracted, since Triton would turn an addend into a second accumulator, and there is no room.
            level = tl.load(threshold) - vector(bias + h * N, n, N, BN)
        # Only a loop that names its stages loads ahead what no matmul takes.
        for _ in tl.range(tiles, num_stages=STAGES if RESIDENT and TMA else None):
            z = tl.zeros((BN, BM), tl.float32)
            if RESIDENT:
                z = add_matmul(z, w, X, bh // share, t, 0, True, PRECISION)
            else:
                for d in range(0, D, BK):
                    z = add_matmul(z, W.load(h, d, n).T, X, bh // share, t, d, True, PRECISION)
            if bias is None:
                y = z
            elif grad is None:
                y = relu(z - level[:, None])
                if gate is not None:
                    y *= Gate.load(bh, t, n).T.to(tl.float32)
            else:
                y = tl.where(z <= level[:, None], 0.0, Grad.load(bh, t, n).T.to(tl.float32))
            # The work after each matmul is what limits this kernel, and a mask of ones would double it.
            if mask is not None:
                if masked:
                    y = tl.where((m == 0)[:, None], 0.0, y * m[:, None])
            if seed is not None:
                lines = bh * T + t + tl.arange(0, BM)
                y = dropped(y, lines[None, :], columns[:, None], first_seed, second_seed, chance)
            if gated is not None:
                y, both = gate_gradients(y, Gate.load(bh, t, n).T, Gated.load(bh, t, n).T, chance)
                DGate.store(bh, t, n, both.T)
            elif dgate is not None:
                DGate.store(bh, t, n, (y * (z - level[:, None])).to(out.dtype.element_ty).T)
                y *= Gate.load(bh, t, n).T.to(tl.float32)
            Out.store(bh, t, n, y.to(out.dtype.element_ty).T)
            if sums is not None:
                total += tl.sum(y, 1)
            bh, t = next_tokens(bh, t, T, H, BM)
    if sums is not None:
        tl.store(sums + rest * N + columns, total, columns < N)


@triton.jit
def input_gradient(
    dz, weight, mask, parts, out, B, T, splits, count,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, SHARE: tl.constexpr, ONLY_SPLIT: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out [B,H/SHARE,T,D] = dz W', summed over each SHARE heads.

    `splits` is 1 or a multiple of SHARE. With more, out has a part for each span of one head's latents.
    """
    if is_done(parts, out, splits, count, T, D, ONLY_SPLIT):
        return
    spans = 1 if splits is None else splits
    # Programs that run at once are in one head, whose weights then stay in L2.
    tiles, across, down = tl.num_programs(0) // spans, tl.cdiv(D, BN), tl.cdiv(T, BM)
    tile, split = tl.program_id(0) % tiles, tl.program_id(0) // tiles
    d, t, rest = tile % across * BN, tile // across % down * BM, tile // across // down
    b, group = rest % B, rest // B
    DZ, W = tokens(dz, B * H, T, N, BM, BK, TMA), matrices(weight, H * stacked(PRECISION), D, N, BN, BK, TMA)
    dx = tl.zeros((BM, BN), tl.float32)
    each = tl.cdiv(spans, SHARE)
    span, head = tl.cdiv(tl.cdiv(N, BK), each), group * SHARE + split // each
    start, stop = split % each * span, tl.minimum(split % each * span + span, tl.cdiv(N, BK))
    while start < stop:
        first, end = next_run(mask, start, stop, N, BK)
        for h in range(head, head + tl.cdiv(SHARE, spans)):
            for k in range(first, end):
                dx = add_matmul(dx, DZ.load(b * H + h, t, k * BK), W, h, d, k * BK, True, PRECISION)
        start = end
    part = (b * (H // SHARE) + group) * spans + split
    tokens(out, B * H // SHARE * spans, T, D, BM, BN, False).store(part, t, d, dx)


@triton.jit
def weight_gradient(
    x, dz, mask, out, B, T, share,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, SPLITS: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out[split,h] = x[:,h]' dz[:,h] over one of SPLITS spans of the tokens, computed as dz' x."""
    tile, across, down = tl.program_id(0), tl.cdiv(D, BN), tl.cdiv(N, BM)
    d, n, rest = tile % across * BN, tile // across % down * BM, tile // across // down
    h, steps = rest % H, tl.cdiv(T, BK)
    span = tl.cdiv(B * steps, SPLITS)
    first = rest // H * span
    X = tokens(x, B * H // share * stacked(PRECISION), T, padded(D, TMA), BK, BN, TMA)
    DZ = tokens(dz, B * H, T, N, BK, BM, TMA)
    dw = tl.zeros((BM, BN), tl.float32)
    bh, t = first // steps * H + h, first % steps * BK
    for _ in range(_any(vector(mask, n, N, BM) != 0) * tl.minimum(span, B * steps - first)):
        dw = add_matmul(dw, DZ.load_transposed(bh, t, n), X, bh // share, t, d, False, PRECISION)
        bh, t = next_tokens(bh, t, T, H, BK)
    matrices(out, SPLITS * H, D, N, BN, BM, False).store(rest, d, n, dw.T)
