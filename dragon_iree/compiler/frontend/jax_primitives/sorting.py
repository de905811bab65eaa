"""Rules for sorting, by a stable merge sort of the places."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import elementary, kernels
from dragon_iree.compiler.frontend.jax_primitives.elementwise import is_float
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Rule
from dragon_iree.compiler.frontend.jax_primitives.reductions import most, widened


def _rank(x: Array) -> Array:
    """An i32 that sorts as x does in XLA's total order: -NaN, -inf, -0, 0, inf, NaN."""
    if not is_float(x):
        return x.astype(jnp.int32) ^ (elementary.SIGN if x.dtype == jnp.uint32 else 0)
    bits = elementary.bits_of(widened(x))
    return jnp.where(bits < 0, bits ^ ~elementary.SIGN, bits)


def _sort_key(x: Array) -> Array:
    """`lax.sort` has one zero, and every NaN last."""
    if not is_float(x):
        return _rank(x)
    return jnp.where(elementary.is_nan(widened(x)), ~elementary.SIGN, jnp.where(x == 0, 0, _rank(x)))


def argsort(keys: Sequence[Array]) -> Array:
    """Each row's places, in the order of the first of the i32 keys [R,n], then of the second, and so on."""
    order = lax.broadcasted_iota(jnp.int32, keys[0].shape, 1)
    for key in reversed(keys):
        for bit in range((most(order.shape[1]) - 1).bit_length()):
            order = kernels.merge(key, order, 1 << bit)
    return order


def _as_rows(x: Array, axis: int) -> tuple[Array, Callable[[Array], Array]]:
    """[R,n], and the way back."""
    x = jnp.moveaxis(x, axis, -1)
    outer = x.shape[:-1]
    return x.reshape(math.prod(outer), x.shape[-1]), lambda y: jnp.moveaxis(
        y.reshape(*outer, y.shape[1]), -1, axis
    )


def sort(equation: Equation, *operands: Array) -> list[Array]:
    rows, backs = zip(*(_as_rows(x, equation["dimension"]) for x in operands), strict=True)
    order = argsort([_sort_key(x) for x in rows[: equation["num_keys"]]])
    return [backs[0](kernels.take_in_rows(x, order)) for x in rows]


def top_k(equation: Equation, x: Array) -> list[Array]:
    rows, back = _as_rows(x, equation["axis"])
    order = kernels.take(argsort([~_rank(rows)]), lax.iota(jnp.int32, equation["k"]), 1)
    return [back(kernels.take_in_rows(rows, order)), back(order)]


def in_total_order(compare: Callable[[Array, Array], Array]) -> Rule:
    return lambda equation, a, b: compare(_rank(a), _rank(b))
