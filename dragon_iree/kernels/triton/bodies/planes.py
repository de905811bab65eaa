"""f32 matmuls on the tensor cores. An f32 number is exactly the sum of three bf16 planes.

Triton can split both operands itself, but it does so for every tile again, and passes one of them through
shared memory twice. Here the smaller operand is split once beforehand, and the other in registers.
"""

import triton
import triton.language as tl

from dragon_iree.kernels.triton.bodies.tiles import tokens

PLANES = tl.constexpr(3)


@triton.constexpr_function
def stacked(precision):
    """How many matrices stand for each one of the operand that is split beforehand."""
    return PLANES.value if precision == "planes" else 1


@triton.jit
def _planes(x, dtype: tl.constexpr):
    # Rounding toward zero, so that the largest numbers stay finite.
    high = x.to(dtype, fp_downcast_rounding="rtz")
    rest = x - high.to(tl.float32)
    middle = rest.to(dtype)
    return high, middle, (rest - middle.to(tl.float32)).to(dtype)


@triton.jit
def split_bf16(
    x, out, count, rows, COLUMNS: tl.constexpr, WIDER: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """out [count, 3, rows, WIDER] = the planes of x [count, rows, COLUMNS], and zeros"""
    tile, across, down = tl.program_id(0), tl.cdiv(WIDER, BN), tl.cdiv(rows, BM)
    column, row, index = tile % across * BN, tile // across % down * BM, tile // across // down
    whole = tokens(x, count, rows, COLUMNS, BM, BN, False).load(index, row, column)
    planes, Out = (
        _planes(whole, out.dtype.element_ty),
        tokens(out, count * PLANES, rows, WIDER, BM, BN, False),
    )
    for plane in tl.static_range(PLANES):
        Out.store(index * PLANES + plane, row, column, planes[plane])


@triton.jit
def _load(Y, index, row, column, TRANSPOSED: tl.constexpr):
    y = Y.load(index, row, column)
    return y.T if TRANSPOSED else y


@triton.jit
def add_matmul(total, x, Y, index, row, column, TRANSPOSED: tl.constexpr, PRECISION: tl.constexpr):
    """total + x y, or total + x y', for a tile y of Y. With a PRECISION of "planes", Y holds y's planes."""
    if PRECISION == "planes":
        y0 = _load(Y, index * PLANES, row, column, TRANSPOSED)
        y1 = _load(Y, index * PLANES + 1, row, column, TRANSPOSED)
        y2 = _load(Y, index * PLANES + 2, row, column, TRANSPOSED)
        x0, x1, x2 = _planes(x, y0.dtype)
        small = tl.dot(x2, y0, tl.dot(x1, y1, tl.dot(x0, y2)))
        # Tensor cores cut each sum short and do not round it, so a long sum must be kept outside them.
        total += tl.dot(x0, y0, tl.dot(x1, y0, tl.dot(x0, y1, small)))
    else:
        total = tl.dot(x, _load(Y, index, row, column, TRANSPOSED), total, input_precision=PRECISION)
    return total
