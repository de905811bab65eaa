"""Rules for reductions, running totals and matmuls.

IREE keeps one running total, which in f32 stops growing at about 2^24 terms, and lavapipe ends a loop after
65,535 rounds. So an axis that is long, or free, is reduced in stages.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import elementary, indexing, kernels
from dragon_iree.compiler.frontend.jax_primitives.elementwise import is_float
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Refusal, Rule, is_fixed

# The most terms in one running total, and the most that a free axis may hold.
BLOCK, LONGEST = 1024, 2**31
# Each element of a running total repeats the work of those before it in its block.
PREFIX_BLOCK = 32
COMBINE = {
    "add": (lax.add, lax.reduce_sum),
    "mul": (lax.mul, lax.reduce_prod),
    "max": (lax.max, lax.reduce_max),
    "min": (lax.min, lax.reduce_min),
    "and": (lax.bitwise_and, lax.reduce_and),
    "or": (lax.bitwise_or, lax.reduce_or),
    "xor": (lax.bitwise_xor, lax.reduce_xor),
}


def widened(x: Array) -> Array:
    return x if x.dtype.itemsize == 4 else x.astype(jnp.float32 if is_float(x) else jnp.int32)


def identity(combine: str, dtype: Any) -> np.ndarray:
    if combine in ("max", "min"):
        ends = (
            (-np.inf, np.inf) if np.dtype(dtype).kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return np.array(ends[combine == "min"], dtype)
    return np.array({"mul": 1, "and": -1}.get(combine, 0)).astype(dtype)


def most(size: Any) -> int:
    return size if is_fixed(size) else LONGEST


def _around(x: Array, first: int, last: int) -> Array:
    """[R,n,W], where n is the axes from `first` to `last`."""
    parts = x.shape[:first], x.shape[first : last + 1], x.shape[last + 1 :]
    return x.reshape([math.prod(part) for part in parts])


def _in_stages(x: Array, combine: str, longest: int) -> Array:
    neutral = identity(combine, x.dtype)
    while longest > 2 * BLOCK:
        x, longest = kernels.fold(x, combine, neutral, "blocks", BLOCK), -(-longest // BLOCK)
    return kernels.fold_whole(x, combine, neutral)


def reduce(x: Array, combine: str, axes: Sequence[int]) -> Array:
    kept, dtype = [size for axis, size in enumerate(x.shape) if axis not in axes], x.dtype
    short, long, terms = list[int](), list[int](), 1
    for axis in sorted(axes, reverse=True):
        if terms * most(x.shape[axis]) <= BLOCK and kernels.fuses_reductions():
            short, terms = [axis, *short], terms * x.shape[axis]
        else:
            long.append(axis)
    x = lax.expand_dims(COMBINE[combine][1](widened(x), short), short)
    while long:
        first = last = long.pop(0)
        while long and all(size == 1 for size in x.shape[long[0] + 1 : first]):
            first = long.pop(0)
        shape, lines = (
            (*x.shape[:first], *[1] * (last + 1 - first), *x.shape[last + 1 :]),
            _around(x, first, last),
        )
        x = _in_stages(lines, combine, most(lines.shape[1])).reshape(shape)
    return x.reshape(kept).astype(dtype)


def reduction(combine: str) -> Rule:
    return lambda equation, x: reduce(x, combine, equation["axes"])


def arg_reduction(combine: str) -> Rule:
    """The first place of the best element, or of a NaN."""

    def rule(equation: Equation, x: Array) -> Array:
        (axis,), x = equation["axes"], widened(x)
        found = x == lax.expand_dims(reduce(x, combine, [axis]), [axis])
        found |= elementary.is_nan(x) if is_float(x) else False
        places = jnp.where(found, lax.broadcasted_iota(jnp.int32, x.shape, axis), LONGEST - 1)
        return reduce(places, "min", [axis]).astype(equation["index_dtype"])

    return rule


def custom_reduction(equation: Equation, *operands: Array) -> list[Array]:
    """Halves the terms until one is left."""
    arrays, starts, axes = (
        operands[: len(operands) // 2],
        operands[len(operands) // 2 :],
        equation["dimensions"],
    )
    terms, shape = math.prod(arrays[0].shape[axis] for axis in axes), equation.results[0].shape
    if not is_fixed(terms):
        raise Refusal("a reduction by your own function needs a fixed length; use sum, max or the like")

    def combine(*both: Array) -> list[Array]:
        each = functools.partial(jax.core.eval_jaxpr, body.jaxpr, body.consts)
        return jax.vmap(each)(*(x.reshape(-1) for x in both))

    body = equation["jaxpr"]
    lines = [
        jnp.concatenate(
            [
                jnp.full((1, math.prod(shape)), start),
                jnp.moveaxis(x, axes, range(len(axes))).reshape(terms, -1),
            ]
        )
        for x, start in zip(arrays, starts, strict=True)
    ]
    while (count := lines[0].shape[0]) > 1:
        pairs = [lax.slice_in_dim(x, side, count - 1 + side, 2) for side in (0, 1) for x in lines]
        halves = [x.reshape(pairs[0].shape) for x in equation.rewritten(combine, *pairs)]
        lines = [
            jnp.concatenate([half, x[-1:]]) if count % 2 else half
            for half, x in zip(halves, lines, strict=True)
        ]
    return [x.reshape(shape) for x in lines]


def _running(x: Array, combine: str, longest: int, block: int = PREFIX_BLOCK) -> Array:
    """Along the middle axis of [R,n,W]."""
    neutral = identity(combine, x.dtype)
    if longest <= 2 * block:
        return kernels.fold(x, combine, neutral, "prefixes", 2 * block)
    # The next level has so few elements that it can afford longer blocks.
    totals = _running(
        kernels.fold(x, combine, neutral, "blocks", block), combine, -(-longest // block), BLOCK
    )
    earlier = lax.div(lax.iota(jnp.int32, x.shape[1]), block) - 1
    before = jnp.where(earlier[:, None] < 0, neutral, kernels.take(totals, earlier, 1))
    return COMBINE[combine][0](before, kernels.fold(x, combine, neutral, "prefixes", block))


def cumulative(combine: str) -> Rule:
    def rule(equation: Equation, x: Array) -> Array:
        axis, flips = equation["axis"], [1] * equation["reverse"]
        lines = indexing.reverse(_around(widened(x), axis, axis), flips)
        totals = _running(lines, combine, most(x.shape[axis]))
        return indexing.reverse(totals, flips).reshape(x.shape).astype(x.dtype)

    return rule


def cumulative_logsumexp(equation: Equation, x: Array) -> Array:
    """Each round doubles the span that an element holds."""
    axis, y = equation["axis"], widened(x)
    places, length = lax.iota(jnp.int32, x.shape[axis]), kernels.size(x.shape[axis])
    for bit in range((most(x.shape[axis]) - 1).bit_length()):
        others = places + (1 << bit) * (1 if equation["reverse"] else -1)
        inside = lax.broadcast_in_dim((others >= 0) & (others < length), x.shape, [axis])
        y = equation.rewritten(jnp.logaddexp, y, jnp.where(inside, kernels.take(y, others, axis), -np.inf))
    return y.astype(x.dtype)


def matmul(left: Array, right: Array, numbers: Any) -> Array:
    """`lax.dot_general` with sums in 32 bits."""
    (summed, shared), sums = numbers, jnp.float32 if is_float(left) else jnp.int32
    if not is_float(left):
        left, right = left.astype(sums), right.astype(sums)
    terms = math.prod(left.shape[axis] for axis in summed[0])
    if most(terms) <= BLOCK:
        return lax.dot_general(left, right, numbers, preferred_element_type=sums)
    blocks = (terms - 1) // BLOCK + 1
    each = (terms - 1) // blocks + 1

    def split(x: Array, side: int) -> Array:
        """[shared..., blocks, each, others...]"""
        axes, count = (*shared[side], *summed[side]), len(shared[side])
        x = jnp.moveaxis(x, axes, range(len(axes)))
        outer, inner = x.shape[:count], x.shape[len(axes) :]
        padded = indexing.pad_axis(
            x.reshape(*outer, terms, *inner), count, 0, blocks * each, jnp.zeros((), x.dtype)
        )
        return padded.reshape(*outer, blocks, each, *inner)

    axis = len(shared[0])
    batch = tuple(range(axis + 1))
    parts = lax.dot_general(
        split(left, 0), split(right, 1), (((axis + 1,),) * 2, (batch, batch)), preferred_element_type=sums
    )
    total = _in_stages(_around(parts, axis, axis), "add", most(terms) // BLOCK + (is_fixed(terms)))
    return total.reshape(parts.shape[:axis] + parts.shape[axis + 1 :])


def dot(equation: Equation, left: Array, right: Array) -> Array:
    numbers, dtype = equation["dimension_numbers"], equation.results[0].dtype
    if jnp.iscomplexobj(left) or jnp.iscomplexobj(right):
        (a, b), (c, d) = ((jnp.real(x), jnp.imag(x)) for x in (left, right))
        ac, bd, ad, bc = (matmul(*pair, numbers) for pair in ((a, c), (b, d), (a, d), (b, c)))
        return lax.complex(ac - bd, ad + bc)
    if left.dtype != right.dtype or is_float(left) != is_float(equation.results[0]):
        left, right = left.astype(dtype), right.astype(dtype)
    return matmul(left, right, numbers).astype(dtype)
