"""The causal matmuls within a chunk. A program takes one tile on or below the diagonal, and its mirror."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.chunk_weights import causal, head_decay, lags, within_documents
from dragon_iree.kernels.triton.bodies.tiles import span_of, store_term, tokens


@triton.jit
def _place(tile, T, CHUNK: tl.constexpr, SIDE: tl.constexpr):
    """The tile's head, the first token of its chunk, and its row and column within the chunk."""
    SIDES: tl.constexpr = CHUNK // SIDE
    PAIRS: tl.constexpr = SIDES * (SIDES + 1) // 2
    pair, chunks, i = tile % PAIRS, tl.cdiv(T, CHUNK), tl.zeros((), tl.int32)
    for row in tl.static_range(1, SIDES):
        i += (pair >= row * (row + 1) // 2).to(tl.int32)
    return tile // PAIRS // chunks, tile // PAIRS % chunks * CHUNK, i * SIDE, (pair - i * (i + 1) // 2) * SIDE


@triton.jit
def _products(Q, bh, t, s, span, PRECISION: tl.constexpr):
    """Q[t] Q[s]' over a span of the latents."""
    qq = tl.zeros((Q.R, Q.R), tl.float32)
    tl.assume(span[0] < span[1])
    if t == s:
        for n in range(span[0], span[1], Q.C):
            q = Q.load(bh, t, n)
            qq = tl.dot(q, q.T, qq, input_precision=PRECISION)
    else:
        for n in range(span[0], span[1], Q.C):
            qq = tl.dot(Q.load(bh, t, n), Q.load(bh, s, n).T, qq, input_precision=PRECISION)
    return qq


@triton.jit
def partial_scores(
    query, parts, B, T, splits, H: tl.constexpr, N: tl.constexpr, CHUNK: tl.constexpr,
    SIDE: tl.constexpr, DEPTH: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """parts [B,H,splits,T,CHUNK] = Q Q' for each span of the latents. The last program does nothing."""
    if tl.program_id(0) < tl.num_programs(0) - 1:
        split = tl.program_id(0) % splits
        bh, start, row, column = _place(tl.program_id(0) // splits, T, CHUNK, SIDE)
        if start + row < T:
            Q, span = tokens(query, B * H, T, N, SIDE, DEPTH, TMA), span_of(split, splits, N, DEPTH)
            qq = _products(Q, bh, start + row, start + column, span, PRECISION)
            Parts = tokens(parts, B * H * splits, T, CHUNK, SIDE, SIDE, False)
            Parts.store(bh * splits + split, start + row, column, qq)


@triton.jit
def _weighted(qq, g, a, e, bh, t, s, B, T, H: tl.constexpr, CHUNK: tl.constexpr):
    R: tl.constexpr = qq.shape[0]
    C: tl.constexpr = qq.shape[1]
    E = causal(within_documents(qq, g, t, s), g, lags(g, t, s, R, C), CHUNK, FEWER=1)
    if e is not None:
        tokens(e, B * H, T, CHUNK, R, C, False).store(bh, t, s % CHUNK, E)
    tokens(a, B * H, T, CHUNK, R, C, False).store(bh, t, s % CHUNK, g.g * E)


@triton.jit
def _from_parts(
    parts, count, g, a, e, bh, t, s, B, T, H: tl.constexpr, CHUNK: tl.constexpr, SIDE: tl.constexpr
):
    """`_weighted` for the sum of `count` parts, a quarter of the tile at a time."""
    Parts = tokens(parts, B * H * count, T, CHUNK, SIDE // 4, SIDE, False)
    for top in range(t, tl.minimum(t + SIDE, T), SIDE // 4):
        total = tl.zeros((SIDE // 4, SIDE), tl.float32)
        for part in range(count):
            total += Parts.load(bh * count + part, top, s % CHUNK)
        _weighted(total, g, a, e, bh, top, s, B, T, H, CHUNK)


@triton.jit
def chunk_scores(
    tile, query, parts, decay, starts, lengths, a, e, B, T, splits,
    H: tl.constexpr, N: tl.constexpr, CHUNK: tl.constexpr,
    SIDE: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """E[t,s] = g^(t-s-1) Q[t] Q[s]' for s < t, and A = g E. E's mirror tiles are left unwritten.

    Unless `splits` is 0, the products are the sums of `parts`.
    """
    bh, start, row, column = _place(tile, T, CHUNK, SIDE)
    t, s = start + row, start + column
    if t < T:
        if parts is None or splits == 0:
            qq = _products(tokens(query, B * H, T, N, SIDE, BK, TMA), bh, t, s, (0, N), PRECISION)
            if e is None:
                _weighted(qq, head_decay(decay, starts, lengths, bh, T, H), a, e, bh, t, s, B, T, H, CHUNK)
            else:
                # The registers cannot hold all of E beside A, so the products pass through memory.
                tokens(e, B * H, T, CHUNK, SIDE, SIDE, False).store(bh, t, column, qq)
                tl.debug_barrier()
                g = head_decay(decay, starts, lengths, bh, T, H)
                _from_parts(e, 1, g, a, e, bh, t, s, B, T, H, CHUNK, SIDE)
        else:
            g = head_decay(decay, starts, lengths, bh, T, H)
            _from_parts(parts, splits, g, a, e, bh, t, s, B, T, H, CHUNK, SIDE)
        if row != column:
            zeros = tl.zeros((SIDE, SIDE), a.dtype.element_ty)
            tokens(a, B * H, T, CHUNK, SIDE, SIDE, False).store(bh, s, row, zeros)


@triton.jit
def chunk_scores_backward(
    value, grad, decay, starts, lengths, e, p, terms, B, T, share,
    H: tl.constexpr, D: tl.constexpr, CHUNK: tl.constexpr,
    SIDE: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """P + P' for P = M * (dO V'), and with E the terms of sum((t - s) * E * (dO V'))."""
    bh, start, row, column = _place(tl.program_id(0), T, CHUNK, SIDE)
    t, s = start + row, start + column
    dg = 0.0
    if t < T:
        DO = tokens(grad, B * H, T, D, SIDE, BK, False)
        V = tokens(value, B * H // share, T, D, SIDE, BK, False)
        dov = tl.zeros((SIDE, SIDE), tl.float32)
        for d in range(0, D, BK):
            dov = tl.dot(DO.load(bh, t, d), V.load(bh // share, s, d).T, dov, input_precision=PRECISION)
        g = head_decay(decay, starts, lengths, bh, T, H)
        dov, lag = within_documents(dov, g, t, s), lags(g, t, s, SIDE, SIDE)
        if e is not None:
            E = tokens(e, B * H, T, CHUNK, SIDE, SIDE, False).load(bh, t, column)
            dg = tl.sum(tl.where(lag > 0, lag * dov * E, 0.0))
        lower = causal(dov, g, lag, CHUNK).to(p.dtype.element_ty)
        P = tokens(p, B * H, T, CHUNK, SIDE, SIDE, False)
        if row == column:
            P.store(bh, t, column, tl.where(lag > 0, lower, lower.T))
        else:
            P.store(bh, t, column, lower)
            P.store(bh, s, row, lower.T)
    if e is not None:
        store_term(terms, tl.program_id(0), tl.num_programs(0), B, H, dg)
