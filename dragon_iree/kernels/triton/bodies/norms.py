"""LayerNorm and its VJP. A program takes BM whole rows, of [lines, D]."""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.tiles import tokens


@triton.jit
def _centred(x, D: tl.constexpr):
    """x less its mean, and the factor that makes that its LayerNorm."""
    centred = tl.where(tl.arange(0, x.shape[1])[None, :] < D, x - tl.sum(x, 1, keep_dims=True) / D, 0.0)
    return centred, tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / D + 1e-5)


@triton.jit
def norm(x, D: tl.constexpr):
    """Of each row's first D numbers. The others are 0, before and after."""
    centred, factor = _centred(x, D)
    return centred * factor


@triton.jit
def _rows(pointer, lines, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    return tokens(pointer, 1, lines, D, BM, BK, False).load(0, tl.program_id(0) * BM, 0).to(tl.float32)


@triton.jit
def layer_norm(x, residual, out, lines, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    """out = LayerNorm(x), or LayerNorm(residual + LayerNorm(x))"""
    normal = norm(_rows(x, lines, D, BM, BK), D)
    if residual is not None:
        normal = norm(_rows(residual, lines, D, BM, BK) + normal, D)
    tokens(out, 1, lines, D, BM, BK, False).store(0, tl.program_id(0) * BM, 0, normal)


@triton.jit
def layer_norm_backward(x, grad, out, lines, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    """out = the gradient of x, given that of LayerNorm(x)"""
    centred, factor = _centred(_rows(x, lines, D, BM, BK), D)
    normal, given = centred * factor, _rows(grad, lines, D, BM, BK)
    fitted = (tl.sum(given, 1, keep_dims=True) + normal * tl.sum(given * normal, 1, keep_dims=True)) / D
    tokens(out, 1, lines, D, BM, BK, False).store(0, tl.program_id(0) * BM, 0, factor * (given - fitted))
