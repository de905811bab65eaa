"""The three products of relu_lowrank. Tiles of the latent axis where the mask is all zero are dead."""

import triton
import triton.language as tl

from dragon_iree.kernels.cuda.bodies.tiles import matrices, tokens, vector


@triton.jit
def live_tiles(mask, N: tl.constexpr, BN: tl.constexpr):
    n = tl.arange(0, triton.next_power_of_2(triton.cdiv(N, BN)))[:, None] * BN + tl.arange(0, BN)[None, :]
    return tl.max((tl.load(mask + n, n < N, 0.0) != 0).to(tl.int32), 1) != 0


@triton.jit
def next_run(live, start, stop):
    """The first run of live tiles in [start, stop). A loop over a run has no branch, so it pipelines."""
    tile = tl.arange(0, live.shape[0])
    first = tl.minimum(tl.min(tl.where(live & (tile >= start), tile, stop)), stop)
    end = tl.minimum(tl.min(tl.where(~live & (tile >= first), tile, stop)), stop)
    return first, end


@triton.jit
def _store_sums(sums, row, n, values, N: tl.constexpr):
    columns = n + tl.arange(0, values.shape[0])
    tl.store(sums + row.to(tl.int64) * N + columns, values, columns < N)


@triton.jit
def _in_registers(x):
    """x + 0 0. Triton keeps a loaded operand in shared memory, and the result of a product in registers."""
    if x.dtype.primitive_bitwidth == 16:
        left, right = tl.zeros((x.shape[0], 16), x.dtype), tl.zeros((16, x.shape[1]), x.dtype)
        x = tl.dot(left, right, x.to(tl.float32)).to(x.dtype)
    return x


@triton.jit
def project(
    x, weight, bias, threshold, mask, grad, out, sums, B, T, share, groups,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr, STAGES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out = mask * (x W + bias - threshold), or mask * grad, where the gate is open.

    A program takes BM tokens of one head across one of `groups` spans of the latent axis.
    `sums` [row tiles, H, N] gets the sum of `out` over those tokens.
    """
    down = tl.cdiv(T, BM)
    row, rest = tl.program_id(0) % (B * down), tl.program_id(0) // (B * down)
    t, h = row % down * BM, rest // groups
    bh = row // down * H + h
    span = tl.cdiv(tl.cdiv(N, BN), groups)
    start = rest % groups * span
    stop = tl.minimum(start + span, tl.cdiv(N, BN))

    X = tokens(x, B * H // share, T, D, BM, BK, TMA)
    W = matrices(weight, H, D, N, BK, BN, TMA)
    Out = tokens(out, B * H, T, N, BM, BN, TMA)
    if grad is not None:
        Grad = tokens(grad, B * H, T, N, BM, BN, TMA)
    live, level = live_tiles(mask, N, BN), tl.load(threshold)
    if BK >= D:
        resident = _in_registers(X.load(bh // share, t, 0))

    while start < stop:
        first, end = next_run(live, start, stop)
        for dead in range(start, first):
            Out.store(bh, t, dead * BN, tl.zeros((BM, BN), tl.float32))
            if sums is not None:
                _store_sums(sums, row * H + h, dead * BN, tl.zeros((BN,), tl.float32), N)
        for tile in tl.range(first, end, flatten=BK < D, num_stages=STAGES):
            n = tile * BN
            if BK >= D:
                z = tl.dot(resident, W.load(h, 0, n), input_precision=PRECISION)
            else:
                z = tl.zeros((BM, BN), tl.float32)
                for d in range(0, D, BK):
                    z = tl.dot(X.load(bh // share, t, d), W.load(h, d, n), z, input_precision=PRECISION)
            m = vector(mask, n, N, BN)[None, :]
            excess = z + (vector(bias + h * N, n, N, BN) - level)[None, :]
            if grad is None:
                passed = excess
            else:
                passed = Grad.load(bh, t, n).to(tl.float32)
            y = tl.where((excess <= 0) | (m == 0), 0.0, passed * m)
            Out.store(bh, t, n, y)
            if sums is not None:
                _store_sums(sums, row * H + h, n, tl.sum(y, 0), N)
        start = end


@triton.jit
def project_back(
    dz, weight, mask, out, B, T,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out[b,h] = dz[b,h] W[h]'"""
    tile, across, down = tl.program_id(0), tl.cdiv(D, BN), tl.cdiv(T, BM)
    d, t, rest = tile % across * BN, tile // across % down * BM, tile // across // down
    h = rest // B
    bh = rest % B * H + h
    DZ, W = tokens(dz, B * H, T, N, BM, BK, TMA), matrices(weight, H, D, N, BN, BK, TMA)
    live = live_tiles(mask, N, BK)
    dx = tl.zeros((BM, BN), tl.float32)
    start, stop = tl.zeros((), tl.int32), tl.cdiv(N, BK)
    while start < stop:
        first, end = next_run(live, start, stop)
        for k in range(first, end):
            dx = tl.dot(DZ.load(bh, t, k * BK), W.load(h, d, k * BK).T, dx, input_precision=PRECISION)
        start = end
    tokens(out, B * H, T, D, BM, BN, False).store(bh, t, d, dx)


@triton.jit
def correlate(
    x, dz, mask, out, B, T, share,
    H: tl.constexpr, D: tl.constexpr, N: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out[h] = the sum over b of x[b,h]' dz[b,h]"""
    tile, down, across = tl.program_id(0), tl.cdiv(D, BM), tl.cdiv(N, BN)
    d, n, h = tile % down * BM, tile // down % across * BN, tile // down // across
    X, DZ = tokens(x, B * H // share, T, D, BK, BM, TMA), tokens(dz, B * H, T, N, BK, BN, TMA)
    steps, live = tl.cdiv(T, BK), tl.max((vector(mask, n, N, BN) != 0).to(tl.int32))
    dw = tl.zeros((BM, BN), tl.float32)
    bh, t = h, tl.zeros((), tl.int32)
    for _ in range(live * B * steps):
        dw = tl.dot(X.load(bh // share, t, d).T, DZ.load(bh, t, n), dw, input_precision=PRECISION)
        more = t + BK < T
        bh, t = tl.where(more, bh, bh + H), tl.where(more, t + BK, 0)
    matrices(out, H, D, N, BM, BN, False).store(h, d, n, dw)
