"""LayerNorm and its VJP. A program takes BM whole rows, of [lines, D].

`eps`, `centred`, `gamma` and `beta` are those of a `Norm`, or None.
"""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.tiles import tokens


@triton.jit
def _beside(x, parameter, D: tl.constexpr):
    columns = tl.arange(0, x.shape[1])[None, :]
    return tl.load(parameter + columns, columns < D, 0.0)


@triton.jit
def _subtracted(x, centred):
    """The sum of each row, or for RMSNorm 0."""
    total = tl.sum(x, 1, keep_dims=True)
    if centred is not None:
        total *= tl.load(centred)
    return total


@triton.jit
def _centred(x, eps, centred, D: tl.constexpr):
    """x less its mean, and the factor that makes that its LayerNorm."""
    c = tl.where(tl.arange(0, x.shape[1])[None, :] < D, x - _subtracted(x, centred) / D, 0.0)
    return c, tl.rsqrt(tl.sum(c * c, 1, keep_dims=True) / D + (1e-5 if eps is None else tl.load(eps)))


@triton.jit
def norm(x, eps, centred, gamma, beta, D: tl.constexpr):
    """Of each row's first D numbers. The others are 0, before and after."""
    c, factor = _centred(x, eps, centred, D)
    normal = c * factor
    if gamma is not None:
        normal = normal * _beside(x, gamma, D) + _beside(x, beta, D)
    return normal


@triton.jit
def _rows(pointer, lines, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    return tokens(pointer, 1, lines, D, BM, BK, False).load(0, tl.program_id(0) * BM, 0).to(tl.float32)


@triton.jit
def layer_norm(
    x, residual, eps, centred, gamma, beta, out, lines, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr
):
    """out = LayerNorm(x), or LayerNorm(residual + LayerNorm(x))"""
    normal = norm(_rows(x, lines, D, BM, BK), eps, centred, gamma, beta, D)
    if residual is not None:
        normal = norm(_rows(residual, lines, D, BM, BK) + normal, eps, centred, gamma, beta, D)
    tokens(out, 1, lines, D, BM, BK, False).store(0, tl.program_id(0) * BM, 0, normal)


@triton.jit
def layer_norm_backward(
    x, grad, eps, centred, gamma, beta, out, lines, D: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr
):
    """out = the gradient of x, given that of LayerNorm(x)"""
    c, factor = _centred(_rows(x, lines, D, BM, BK), eps, centred, D)
    normal, given = c * factor, _rows(grad, lines, D, BM, BK)
    if gamma is not None:
        given *= _beside(given, gamma, D)
    fitted = (_subtracted(given, centred) + normal * tl.sum(given * normal, 1, keep_dims=True)) / D
    tokens(out, 1, lines, D, BM, BK, False).store(0, tl.program_id(0) * BM, 0, factor * (given - fitted))
