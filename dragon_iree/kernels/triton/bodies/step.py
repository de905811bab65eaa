"""Token by token, in f32: context = q S, then S <- g (S + outer(q, v))."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.chunk_weights import document, head_decay
from dragon_iree.kernels.triton.bodies.tiles import matrices, vector


@triton.jit
def _token(x, index, start, WIDTH: tl.constexpr, C: tl.constexpr):
    return vector(x + tl.cast(index, tl.int64) * WIDTH, start, WIDTH, C).to(tl.float32)


@triton.jit
def step(
    query, value, rho, decay, parts, final, B, share,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, SPAN: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    """One token over SPAN rows of S, whose share of the context goes to `parts` [B,H,spans,D].

    Each element of S is read and then written by one program, so `final` may be `rho` itself.
    """
    tile, across, spans = tl.program_id(0), tl.cdiv(D, BN), tl.cdiv(N, SPAN)
    d, top, bh = tile % across * BN, tile // across % spans * SPAN, tile // across // spans
    Rho, Final = matrices(rho, B * H, N, D, BM, BN, False), matrices(final, B * H, N, D, BM, BN, False)
    g, v = tl.load(decay + bh % H), _token(value, bh // share, d, D, BN)[None, :]
    read = tl.zeros((BM, BN), tl.float32)
    for n in range(top, tl.minimum(top + SPAN, N), BM):
        q, S = _token(query, bh, n, N, BM)[:, None], Rho.load(bh, n, d)
        read += q * S
        Final.store(bh, n, d, g * (S + q * v))
    columns = d + tl.arange(0, BN)
    tl.store(parts + (tile // across).to(tl.int64) * D + columns, tl.sum(read, 0), columns < D)


@triton.jit
def history(
    query, value, rho, decay, starts, lengths, out, B, T, share,
    H: tl.constexpr, N: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    """out[t] = S before token t"""
    tile, across, down = tl.program_id(0), tl.cdiv(D, BN), tl.cdiv(N, BM)
    d, n, bh = tile % across * BN, tile // across % down * BM, tile // across // down
    row = head_decay(decay, starts, lengths, bh, T, H)
    S = matrices(rho, B * H, N, D, BM, BN, False).load(bh, n, d)
    Out = matrices(out, B * H * T, N, D, BM, BN, False)
    for t in range(T):
        if starts is not None:
            S = tl.where(document(row, t) == t, 0.0, S)
        Out.store(bh * T + t, n, d, S)
        q, v = _token(query, bh * T + t, n, N, BM), _token(value, bh // share * T + t, d, D, BN)
        S = tl.where(t < row.T, row.g * (S + q[:, None] * v[None, :]), S)
