"""The scan that carries the state across chunks, and the causal scores within each chunk."""

import triton
import triton.language as tl

from dragon_iree.kernels.cuda.bodies.powers import power, power_slope
from dragon_iree.kernels.cuda.bodies.tiles import matrices, tokens


@triton.jit
def _scan(
    tile, query, weighted, decay, initial, probe, states, final, terms,
    B, T, has_initial, has_probe, wants_final,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CHUNK: tl.constexpr, REVERSE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STAGES: tl.constexpr, TMA: tl.constexpr,
    PRECISION: tl.constexpr,
):  # fmt: skip
    """S <- g^C S + Q' weighted, for one tile of S that stays in registers across all chunks."""
    across, down, chunks = tl.cdiv(D, BN), tl.cdiv(N, BM), tl.cdiv(T, CHUNK)
    d, n, bh = tile % across * BN, tile // across % down * BM, tile // across // down
    Q, Weighted = tokens(query, B * H, T, N, BK, BM, TMA), tokens(weighted, B * H, T, D, BK, BN, TMA)
    States = matrices(states, B * H * chunks, N, D, BM, BN, False)
    g = tl.load(decay + bh % H)
    S = tl.zeros((BM, BN), tl.float32)
    if has_initial:
        S = matrices(initial, B * H, N, D, BM, BN, False).load(bh, n, d)
    dg = 0.0
    for i in range(chunks):
        c = chunks - 1 - i if REVERSE else i
        length = tl.minimum(CHUNK, T - c * CHUNK)
        if i + has_initial > 0:
            States.store(bh * chunks + c, n, d, S)
            if probe is not None:
                if c + has_probe > 0:
                    other = matrices(probe, B * H * chunks, N, D, BM, BN, False).load(bh * chunks + c, n, d)
                    dg += power_slope(g, length, CHUNK) * tl.sum(S * other)
        if i < chunks - 1 + wants_final:
            S *= power(g, length, CHUNK)
            for t in tl.range(c * CHUNK, c * CHUNK + length, BK, num_stages=STAGES):
                S = tl.dot(Q.load(bh, t, n).T, Weighted.load(bh, t, d), S, input_precision=PRECISION)
    if wants_final:
        matrices(final, B * H, N, D, BM, BN, False).store(bh, n, d, S)
    if probe is not None:
        tl.store(terms + (bh % H * B + bh // H) * (down * across) + tile % (down * across), dg)


@triton.jit
def _scores(
    tile, query, value, grad, decay, a, p, terms, B, T, share,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CHUNK: tl.constexpr,
    SIDE: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """A = M * (Q Q'), and with `grad` P + P' for P = M * (dO V'): one tile below the diagonal, and its mirror."""
    SIDES: tl.constexpr = CHUNK // SIDE
    PAIRS: tl.constexpr = SIDES * (SIDES + 1) // 2
    chunks = tl.cdiv(T, CHUNK)
    pair, start, bh = tile % PAIRS, tile // PAIRS % chunks * CHUNK, tile // PAIRS // chunks
    i = tl.zeros((), tl.int32)
    for row in tl.static_range(1, SIDES):
        i += (pair >= row * (row + 1) // 2).to(tl.int32)
    j = pair - i * (i + 1) // 2
    t, s = start + i * SIDE, start + j * SIDE
    dg = 0.0
    if t < T:
        Q, A = tokens(query, B * H, T, N, SIDE, BK, TMA), tokens(a, B * H, T, CHUNK, SIDE, SIDE, False)
        qq = tl.zeros((SIDE, SIDE), tl.float32)
        if i == j:
            for n in range(0, N, BK):
                q = Q.load(bh, t, n)
                qq = tl.dot(q, q.T, qq, input_precision=PRECISION)
        else:
            for n in range(0, N, BK):
                qq = tl.dot(Q.load(bh, t, n), Q.load(bh, s, n).T, qq, input_precision=PRECISION)
            A.store(bh, s, i * SIDE, tl.zeros((SIDE, SIDE), a.dtype.element_ty))
        g = tl.load(decay + bh % H)
        ts = t + tl.arange(0, SIDE)[:, None]
        lag = tl.where(ts < T, ts - s, 0) - tl.arange(0, SIDE)[None, :]
        below = power(g, lag - 1, CHUNK - 1)
        A.store(bh, t, j * SIDE, tl.where(lag > 0, below * g * qq, 0.0))

        if grad is not None:
            DO, V = (
                tokens(grad, B * H, T, D, SIDE, 16, False),
                tokens(value, B * H // share, T, D, SIDE, 16, False),
            )
            dov = tl.zeros((SIDE, SIDE), tl.float32)
            for d in range(0, D, 16):
                dov = tl.dot(DO.load(bh, t, d), V.load(bh // share, s, d).T, dov, input_precision=PRECISION)
            dov *= below
            dg = tl.sum(tl.where(lag > 0, lag * qq * dov, 0.0))
            lower = tl.where(lag > 0, g * dov, 0.0).to(p.dtype.element_ty)
            P = tokens(p, B * H, T, CHUNK, SIDE, SIDE, False)
            if i == j:
                P.store(bh, t, j * SIDE, tl.where(lag > 0, lower, lower.T))
            else:
                P.store(bh, t, j * SIDE, lower)
                P.store(bh, s, i * SIDE, lower.T)
    if grad is not None:
        tl.store(terms + (bh % H * B + bh // H) * (chunks * PAIRS) + tile % (chunks * PAIRS), dg)


@triton.jit
def sweep(
    query, weighted, value, grad, decay, initial, probe, states, final, a, p, terms,
    B, T, share, has_initial, has_probe, wants_final, between,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CHUNK: tl.constexpr, REVERSE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STAGES: tl.constexpr, SCAN_TMA: tl.constexpr,
    SIDE: tl.constexpr, DEPTH: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """The scan if `states` is given, and the scores if `a` is.

    With both, each chunk's score tiles are followed by `between` scan tiles, and the rest of the scan
    comes last. The scan's memory traffic then overlaps the scores' arithmetic.
    """
    tile = tl.program_id(0)
    if states is None:
        scoring: tl.constexpr = True
    elif a is None:
        scoring: tl.constexpr = False
    else:
        PAIRS: tl.constexpr = CHUNK // SIDE * (CHUNK // SIDE + 1) // 2
        group = tl.minimum(tile // (PAIRS + between), B * H * tl.cdiv(T, CHUNK) - 1)
        place = tile - group * (PAIRS + between)
        scoring = place < PAIRS
        tile = tl.where(scoring, group * PAIRS + place, group * between + place - PAIRS)
    if scoring:
        _scores(
            tile, query, value, grad, decay, a, p, terms, B, T, share,
            H, N, D, CHUNK, SIDE, DEPTH, TMA, PRECISION,
        )  # fmt: skip
    else:
        _scan(
            tile, query, weighted, decay, initial, probe, states, final, terms,
            B, T, has_initial, has_probe, wants_final,
            H, N, D, CHUNK, REVERSE, BM, BN, BK, STAGES, SCAN_TMA, PRECISION,
        )  # fmt: skip
