"""The context of a few tokens, from a rho that is only read and the tail beside it."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.chunk_weights import faded
from dragon_iree.kernels.triton.bodies.tiles import span_of, tokens


@triton.jit
def _rows(pointer, first, wanted, column, COLUMNS: tl.constexpr, C: tl.constexpr):
    """Rows of [any, COLUMNS] from the `first` on. Those that are not `wanted` are not read, and are zeros."""
    r, c = tl.arange(0, wanted.shape[0])[:, None], tl.arange(0, C)[None, :]
    inside = wanted[:, None]
    if COLUMNS % C != 0:
        inside &= c < COLUMNS - column
    return tl.load(pointer + (tl.cast(first, tl.int64) * COLUMNS + column) + (r * COLUMNS + c), inside, 0.0)


@triton.jit
def read_state(
    query, value, rho, earlier_queries, earlier_values, filled, decay, scale, out, B, T, splits,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, K: tl.constexpr, STAGES: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """out [H,B,splits,T,D] has a part of the context for each span of the latents.

    A token has p = filled + t before it that rho has not had:
        c = g^p scale (q rho) + the sum over s < p of g^(p-s) (q . query[s]) value[s]
    For a single token, rows of rho with a q of zero are not read. Each tile has a column for each token,
    since Triton shares only the rows of these matmuls among its warps.
    """
    dtype: tl.constexpr = query.dtype.element_ty
    across, down = tl.cdiv(D, BN), tl.cdiv(T, BM)
    split, tile = tl.program_id(0) % splits, tl.program_id(0) // splits
    d, t, bh = tile % across * BN, tile // across % down * BM, tile // across // down
    b, hb, span = bh // H, bh % H * B + bh // H, span_of(split, splits, N, BK)
    Q, V = tokens(query, H * B, T, N, BM, BK, False), tokens(value, B, T, D, BM, BN, False)
    held = tl.maximum(tl.minimum(tl.load(filled + b), K), 0)
    s = tl.arange(0, max(triton.next_power_of_2(K), 16))
    # An f32 is read as two bf16, of which the second is that number cut short, and the first's sums are
    # dropped. Rounding it would take the tile through the registers, and a tenth more time.
    HALVES: tl.constexpr = 2 if rho.dtype.element_ty == tl.float32 and dtype == tl.bfloat16 else 1
    state = rho + bh.to(tl.int64) * N * D
    if HALVES == 2:
        state = state.to(tl.pointer_type(dtype))
    total, earlier = tl.zeros((HALVES * BN, BM), tl.float32), tl.zeros((s.shape[0], BM), tl.float32)
    own = tl.zeros((BM, BM), tl.float32)
    tl.assume(span[0] < span[1])
    for n in tl.range(span[0], span[1], BK, num_stages=STAGES):
        latents = n + tl.arange(0, BK)
        first = tl.load(query + (hb.to(tl.int64) * T + t) * N + latents, latents < N, 0.0)
        wanted = (first != 0) | (latents < tl.where(T > 1, N, 0))
        S = _rows(state, n, wanted, HALVES * d, HALVES * D, HALVES * BN)
        q = Q.load(hb, t, n)
        total = tl.dot(S.to(dtype).T, q.T, total, input_precision=PRECISION)
        keys = _rows(earlier_queries, bh * K, s < held, n, N, BK)
        earlier = tl.dot(keys, q.T, earlier, input_precision=PRECISION)
        own = tl.dot(q, q.T, own, input_precision=PRECISION)
    if HALVES == 2:
        _, total = total.reshape(BN, 2, BM).permute(0, 2, 1).split()

    g, columns, most = tl.load(decay + bh % H), t + tl.arange(0, BM)[None, :], held + T
    aged = tl.where(held + columns > 0, faded(tl.full((1, BM), 1, tl.float32), g, held + columns, most), 1.0)
    total *= aged if scale is None else aged * tl.load(scale + bh)
    weights = faded(earlier, g, tl.where(s[:, None] < held, held + columns - s[:, None], 0), most).to(dtype)
    values = _rows(earlier_values, b * K, s < held, d, D, BN)
    total = tl.dot(values.T, weights, total, input_precision=PRECISION)
    for start in tl.range(0, t + 1, BM, num_stages=1):
        scores = own
        if start < t:
            scores = tl.zeros((BM, BM), tl.float32)
            for n in tl.range(span[0], span[1], BK, num_stages=1):
                scores = tl.dot(Q.load(hb, start, n), Q.load(hb, t, n).T, scores, input_precision=PRECISION)
        recent = faded(scores, g, columns - start - tl.arange(0, BM)[:, None], most).to(dtype)
        total = tl.dot(V.load(b, start, d).T, recent, total, input_precision=PRECISION)
    tokens(out, H * B * splits, T, D, BM, BN, False).store(hb * splits + split, t, d, total.T)
