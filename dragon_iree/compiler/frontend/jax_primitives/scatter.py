"""The rule for scatters. The updates are sorted by their target, and each target then reads its own.

So repeated indices give the same bits each time, and an index that is out of range reaches nothing.
"""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import kernels, reductions, sorting
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Refusal, Rule
from dragon_iree.compiler.frontend.jax_primitives.indexing import as_index
from dragon_iree.compiler.frontend.jax_primitives.reductions import BLOCK, most, widened


def scatter_rows(x: Array, targets: Array, updates: Array, combine: str, is_sorted: bool = False) -> Array:
    """Combines updates[r,j] into x[r,targets[r,j]], for x [R,m,W]. A target of m is dropped.

    With "set" the last update stays, as on XLA's CPU back end.
    """
    count = x.shape[1]
    if not is_sorted:
        order = sorting.argsort([targets])
        targets, updates = kernels.take_in_rows(targets, order), kernels.take_in_rows(updates, order)
    bounds = kernels.count_below(targets, count + 1)
    starts, stops = lax.slice_in_dim(bounds, 0, count, axis=1), lax.slice_in_dim(bounds, 1, count + 1, axis=1)
    if combine == "set":
        return jnp.where((stops > starts)[..., None], kernels.take_in_rows(updates, stops - 1), x)

    # Each stage leaves the total of a longer span at that span's first place.
    updates, places, step = widened(updates), lax.broadcasted_iota(jnp.int32, targets.shape, 1), 1
    neutral = reductions.identity(combine, updates.dtype)
    first, end = kernels.take_in_rows(bounds, targets), kernels.take_in_rows(bounds, targets + 1)
    while most(targets.shape[1]) > 2 * BLOCK * step:
        span = jnp.where((places - first) & BLOCK * step - 1 == 0, jnp.minimum(end - places, BLOCK * step), 0)
        updates, step = (
            kernels.fold_ranges(updates, combine, neutral, places, places + span, step),
            BLOCK * step,
        )
    totals = kernels.fold_ranges(updates, combine, neutral, starts, stops, step)
    return reductions.COMBINE[combine][0](widened(x), totals).astype(x.dtype)


def _grouped(x: Array, *groups: list[int]) -> Array:
    """One axis for each group of axes."""
    moved = x.transpose([axis for group in groups for axis in group])
    return moved.reshape([math.prod(x.shape[axis] for axis in group) for group in groups])


def _scatter(equation: Equation, x: Array, indices: Array, updates: Array, combine: str) -> Array:
    numbers, indices = equation["dimension_numbers"], as_index(indices)
    indexed, shared = list(numbers.scatter_dims_to_operand_dims), list(numbers.operand_batching_dims)
    # For each axis of x that has a window, the axis of the updates that runs along it.
    windowed = [axis for axis in range(x.ndim) if axis not in (*numbers.inserted_window_dims, *shared)]
    along: dict[int, int] = dict(zip(windowed, numbers.update_window_dims, strict=True))
    whole = [axis for axis in windowed if axis not in indexed and updates.shape[along[axis]] == x.shape[axis]]
    addressed = [axis for axis in range(x.ndim) if axis not in (*shared, *whole)]
    # The axes of the updates: those that the indices have too, and those of windows that are not whole.
    listed = [axis for axis in range(updates.ndim) if axis not in along.values()]
    rows = [listed[axis] for axis in numbers.scatter_indices_batching_dims]
    several = [axis for axis in listed if axis not in rows]
    places = [*several, *(along[axis] for axis in addressed if axis in along)]
    widths = [along[axis] for axis in whole]

    shape: list[Any] = [1 if axis in widths else size for axis, size in enumerate(updates.shape)]
    targets, inside = jnp.zeros(shape, jnp.int32), jnp.ones(shape, bool)
    for axis in addressed:
        targets *= kernels.size(x.shape[axis])
        if axis in indexed:
            start = lax.index_in_dim(indices, indexed.index(axis), -1, keepdims=False)
            start = lax.broadcast_in_dim(start, shape, listed)
            last = kernels.size(x.shape[axis] - (updates.shape[along[axis]] if axis in along else 1))
            inside &= (start >= 0) & (start <= last) | (equation["mode"] == lax.GatherScatterMode.CLIP)
            targets += jnp.clip(start, 0, last)
        if axis in along:
            targets += lax.broadcasted_iota(jnp.int32, shape, along[axis])
    lines = _grouped(x, shared, addressed, whole)
    targets = jnp.where(inside, targets, kernels.size(lines.shape[1]))
    result = scatter_rows(
        lines,
        _grouped(targets, rows, places + widths),
        _grouped(updates, rows, places, widths),
        combine,
        is_sorted=all(updates.shape[axis] == 1 for axis in several),
    )
    order = [*shared, *addressed, *whole]
    return jnp.moveaxis(result.reshape([x.shape[axis] for axis in order]), range(x.ndim), order)


def combining(combine: str) -> Rule:
    return lambda equation, x, indices, updates: _scatter(equation, x, indices, updates, combine)


def subtract(equation: Equation, x: Array, indices: Array, updates: Array) -> Array:
    return _scatter(equation, x, indices, -updates, "add")


def replace(equation: Equation, x: Array, indices: Array, updates: Array) -> Array:
    body = equation["update_jaxpr"]
    if body is not None and (body.eqns or body.outvars != body.invars[1:]):
        raise Refusal("`at[].apply` takes any function; write x.at[i].set(f(x[i]))")
    return _scatter(equation, x, indices, updates, "set")
