"""The scan that carries the state across chunks, alone or in one launch with the scores."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.chunk_scores import chunk_scores
from dragon_iree.kernels.triton.bodies.chunk_weights import head_decay, state_weight, token_weights
from dragon_iree.kernels.triton.bodies.tiles import in_mma_layout, matrices, state_index, store_term, tokens


@triton.jit
def decayed_values(
    x, decay, starts, lengths, out, B, T, share,
    H: tl.constexpr, D: tl.constexpr, WEIGHTS: tl.constexpr, CHUNK: tl.constexpr,
    BT: tl.constexpr, BD: tl.constexpr,
):  # fmt: skip
    """out = a x, or b x"""
    tile, across, down = tl.program_id(0), tl.cdiv(D, BD), tl.cdiv(T, BT)
    d, t, bh = tile % across * BD, tile // across % down * BT, tile // across // down
    w = token_weights(head_decay(decay, starts, lengths, bh, T, H), t + tl.arange(0, BT), WEIGHTS, CHUNK)
    X = tokens(x, B * H // share, T, D, BT, BD, False)
    tokens(out, B * H, T, D, BT, BD, False).store(bh, t, d, w[:, None] * X.load(bh // share, t, d))


@triton.jit
def _scan(
    tile, query, decayed, decay, starts, lengths, initial, probe, states, final, terms,
    B, T, has_initial, has_probe, wants_final,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CHUNK: tl.constexpr, REVERSE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STAGES: tl.constexpr, TMA: tl.constexpr,
    PRECISION: tl.constexpr, PACKED: tl.constexpr,
):  # fmt: skip
    """S <- g^C S + Q' decayed, for one tile of S that stays in registers across all chunks."""
    across, down, chunks = tl.cdiv(D, BN), tl.cdiv(N, BM), tl.cdiv(T, CHUNK)
    d, n, bh = tile % across * BN, tile // across % down * BM, tile // across // down
    Q, Decayed = tokens(query, B * H, T, N, BK, BM, TMA), tokens(decayed, B * H, T, D, BK, BN, TMA)
    States = matrices(states, B * H * chunks, N, D, BM, BN, False)
    g = head_decay(decay, starts, lengths, bh, T, H)
    S = tl.zeros((BM, BN), tl.float32)
    if has_initial:
        S = matrices(initial, B * H, N, D, BM, BN, False).load(bh, n, d).to(tl.float32)
    # Otherwise Triton carries S through the loop twice, as loaded and as multiplied, and spills both.
    S = in_mma_layout(S)
    dg = 0.0
    # Addresses that were hoisted out of this loop would spill.
    for i in tl.range(chunks, num_stages=1, disable_licm=True):
        c = chunks - 1 - i if REVERSE else i
        length = tl.minimum(CHUNK, T - c * CHUNK)
        if i + has_initial > 0:
            States.store(state_index(bh, c, chunks, PACKED), n, d, S)
            if probe is not None:
                if c + has_probe > 0:
                    other = matrices(probe, B * H * chunks, N, D, BM, BN, False).load(bh * chunks + c, n, d)
                    dg += state_weight(g, c, CHUNK, SLOPE=True) * tl.sum(S * other)
        S *= state_weight(g, c, CHUNK)
        # The last chunk's update matters only to the final state.
        steps = tl.where(i < chunks - 1 + wants_final, tl.cdiv(length, BK), 0)
        for step in tl.range(steps, num_stages=STAGES):
            t = c * CHUNK + step * BK
            S = tl.dot(Q.load_transposed(bh, t, n), Decayed.load(bh, t, d), S, input_precision=PRECISION)
    if wants_final:
        matrices(final, B * H, N, D, BM, BN, False).store(bh, n, d, S)
    if probe is not None:
        store_term(terms, tile, tl.num_programs(0), B, H, dg)


@triton.jit
def chunk_states_scores(
    query, parts, decayed, decay, starts, lengths, initial, probe, states, final, a, e, terms,
    B, T, has_initial, has_probe, wants_final, between, splits,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, CHUNK: tl.constexpr, REVERSE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, STAGES: tl.constexpr, SCAN_TMA: tl.constexpr,
    SIDE: tl.constexpr, DEPTH: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr, PACKED: tl.constexpr,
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
        chunk_scores(
            tile, query, parts, decay, starts, lengths, a, e, B, T, splits,
            H, N, CHUNK, SIDE, DEPTH, TMA, PRECISION,
        )  # fmt: skip
    elif probe is not None or has_initial + wants_final + (T > CHUNK) > 0:
        # With one chunk and no state in or out, a scan has nothing to do.
        _scan(
            tile, query, decayed, decay, starts, lengths, initial, probe, states, final, terms,
            B, T, has_initial, has_probe, wants_final,
            H, N, D, CHUNK, REVERSE, BM, BN, BK, STAGES, SCAN_TMA, PRECISION, PACKED,
        )  # fmt: skip
