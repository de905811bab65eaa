"""Reads the states and a chunk's own tokens:

context    O  = a (Q S)   + A V
value      dV = b (Q dS)  + A' dO
query      dQ = a (dO S') + (b V) dS' + (P + P') Q
"""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.chunk_weights import head_decay, token_weights
from dragon_iree.kernels.triton.bodies.epilogues import (
    columns_of,
    first_position,
    frequencies,
    rotated,
    through_relu,
)
from dragon_iree.kernels.triton.bodies.sums import is_done
from dragon_iree.kernels.triton.bodies.tiles import (
    matrices,
    own_tiles,
    prefetch,
    span_of,
    state_index,
    store_term,
    tokens,
)


@triton.jit
def _states(
    pointer, count, K: tl.constexpr, WIDTH: tl.constexpr, BK: tl.constexpr, BN: tl.constexpr,
    TRANSPOSED: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    if TRANSPOSED:
        States = matrices(pointer, count, WIDTH, K, BN, BK, TMA)
    else:
        States = matrices(pointer, count, K, WIDTH, BK, BN, TMA)
    return States


@triton.jit
def _read(X, States, bh, state, t, column, span, total, TRANSPOSED: tl.constexpr, PRECISION: tl.constexpr):
    """total + X S, or total + X S', over a `span` of X's columns."""
    # Around a loop that may be empty, ptxas would wait for each matmul.
    tl.assume(span[0] < span[1])
    for k in range(span[0], span[1], X.C):
        if TRANSPOSED:
            S = States.load(state, column, k).T
        else:
            S = States.load(state, k, column)
        total = tl.dot(X.load(bh, t, k), S, total, input_precision=PRECISION)
    return total


@triton.jit
def chunk_output(
    x, states, scores, y, decay, starts, lengths, bv, ds, probe, dgate, position, units, rest, parts,
    out, terms, B, T, tiles, splits, count, y_share, probe_share, first, has_ds,
    H: tl.constexpr, K: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr, FORM: tl.constexpr,
    OVERLAP: tl.constexpr, PACKED: tl.constexpr, PARTS: tl.constexpr, LOOPS: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
    RESTARTS: tl.constexpr, ONLY_SPLIT: tl.constexpr,
):  # fmt: skip
    """out [B,H,T,WIDTH] = w (x states) + scores y, for x [B,H,T,K]. Each program loops over tiles.

    With an OVERLAP of 2, a tile's store overlaps the next tile, for a tile's worth of shared memory.
    With `dgate`, dQ goes on through rope and the ReLU, and `out` is the projection's dz. With RESTARTS, that
    rope has the `starts` too. With `splits`, out is [B,H,splits,T,WIDTH], a part for each span of K.
    """
    if is_done(parts, out, splits, count, T, WIDTH, ONLY_SPLIT):
        return
    TRANSPOSED: tl.constexpr = FORM == "query"
    WHICH: tl.constexpr = "b" if FORM == "value" else "a"
    across, down, chunks = tl.cdiv(WIDTH, BN), tl.cdiv(T, BM), tl.cdiv(T, CHUNK)
    # Where the copy engine cannot read the states, their addresses take registers that a deep step lacks.
    RK: tl.constexpr = 16 if TRANSPOSED and TMA and K % 8 != 0 else BK
    X, Y = tokens(x, B * H, T, K, BM, RK, TMA), tokens(y, B * H // y_share, T, WIDTH, BK, BN, TMA)
    States = _states(states, B * H * chunks, K, WIDTH, RK, BN, TRANSPOSED, TMA)
    if FORM == "value":
        Scores = tokens(scores, B * H, T, CHUNK, BK, BM, TMA)
    else:
        Scores = tokens(scores, B * H, T, CHUNK, BM, BK, TMA)
    if FORM == "query":
        BV, DS = (
            tokens(bv, B * H, T, K, BM, RK, TMA),
            _states(ds, B * H * chunks, K, WIDTH, RK, BN, True, TMA),
        )
    if probe is not None:
        Probe = tokens(probe, B * H // probe_share, T, WIDTH, BM, BN, TMA)
    if dgate is not None:
        DGate = tokens(dgate, B * H, T, WIDTH, BM, BN, TMA, PARTS)
    spans = 1 if splits is None else splits
    Out = tokens(out, B * H * spans, T, WIDTH, BM, BN, TMA and FORM != "value" and splits is None, PARTS)

    for turn in tl.range(own_tiles(tiles, LOOPS), num_stages=OVERLAP):
        tile = tl.program_id(0) + turn * tl.num_programs(0)
        split, place = tile % spans, tile // spans
        column, t, bh = place % across * BN, place // across % down * BM, place // across // down
        span = (0, K) if splits is None else span_of(split, splits, K, RK)
        if dgate is not None:
            prefetch(dgate, bh, T, t, column, WIDTH, BM, BN)
        c = t // CHUNK
        start, stop = c * CHUNK, tl.minimum(c * CHUNK + CHUNK, T)
        total, dg = tl.zeros((BM, BN), tl.float32), 0.0
        # A scan with no initial state stored nothing for the chunk that it entered first.
        entered = chunks - 1 - c if FORM == "value" else c
        if splits is not None or entered + first > 0:
            state = state_index(bh, c, chunks, PACKED)
            total = _read(X, States, bh, state, t, column, span, total, TRANSPOSED, PRECISION)
            g, rows = head_decay(decay, starts, lengths, bh, T, H), t + tl.arange(0, BM)
            if probe is not None:
                along = tl.sum(total * Probe.load(bh // probe_share, t, column), 1)
                dg = tl.sum(token_weights(g, rows, WHICH, CHUNK, SLOPE=True) * along)
            total *= token_weights(g, rows, WHICH, CHUNK)[:, None]
        if probe is not None:
            store_term(terms, tile, tiles, B, H, dg)
        if FORM == "query":
            if c < chunks - 1 + has_ds:
                total = _read(BV, DS, bh, bh * chunks + c, t, column, span, total, True, PRECISION)

        # A is zero above its diagonal.
        low = t if FORM == "value" else start
        high = tl.minimum(t + BM, stop) if FORM == "context" else stop
        if splits is not None:
            # The first span is the shortest.
            high = tl.where(split == 0, high, low)
        elif FORM != "query":
            tl.assume(low // BK < tl.cdiv(high, BK))
        for step in range(low // BK, tl.cdiv(high, BK)):
            s = step * BK
            if FORM == "value":
                weights = Scores.load_transposed(bh, s, t - start)
            else:
                weights = Scores.load(bh, t, s - start)
            total = tl.dot(weights, Y.load(bh // y_share, s, column), total, input_precision=PRECISION)
        for part in tl.static_range(PARTS):
            done, n = columns_of(total, part, PARTS), column + part * (BN // PARTS)
            if units is not None:
                at = first_position(position, starts if RESTARTS else None, bh // H, t, T, BM, 1)
                done = rotated(done, at, frequencies(units, rest, n, WIDTH, BN // PARTS), -1)
            if dgate is not None:
                done = through_relu(done, DGate.load(bh, t, n))
            Out.store(bh * spans + split, t, n, done)
