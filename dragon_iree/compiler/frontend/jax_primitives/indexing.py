"""Rules for the primitives that move elements. Each becomes a read at an index that is clamped."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import kernels
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation


def as_index(indices: Array) -> Array:
    """In i32. What a u32 holds past that is out of any range."""
    if indices.dtype == jnp.uint32:
        indices = jnp.minimum(indices, np.uint32(2**31 - 1))
    return indices.astype(jnp.int32)


def reverse(x: Array, axes: Sequence[int]) -> Array:
    for axis in axes:
        x = kernels.take(x, kernels.size(x.shape[axis]) - 1 - lax.iota(jnp.int32, x.shape[axis]), axis)
    return x


def pad_axis(x: Array, axis: int, low: Any, length: Any, fill: Array, step: int = 1) -> Array:
    """`length` elements along the axis, of which x's are every `step`th from `low` on."""
    if (low, length, step) == (0, x.shape[axis], 1):
        return x
    shape = *x.shape[:axis], length, *x.shape[axis + 1 :]
    if x.shape[axis] == 0:
        return jnp.full(shape, fill)
    places = lax.iota(jnp.int32, length) - kernels.size(low)
    sources = lax.div(places, step)
    inside = (places >= 0) & (sources * step == places) & (sources < kernels.size(x.shape[axis]))
    return jnp.where(lax.broadcast_in_dim(inside, shape, [axis]), kernels.take(x, sources, axis), fill)


def pad(equation: Equation, x: Array, fill: Array) -> Array:
    for axis, (low, _, between) in enumerate(equation["padding_config"]):
        x = pad_axis(x, axis, low, equation.results[0].shape[axis], fill, between + 1)
    return x


def _start(start: Array, whole: Any, part: Any) -> Array:
    return jnp.clip(as_index(start), 0, kernels.size(whole - part))


def dynamic_slice(equation: Equation, x: Array, *starts: Array) -> Array:
    for axis, (start, length) in enumerate(zip(starts, equation["slice_sizes"], strict=True)):
        if length != x.shape[axis]:
            x = kernels.take(x, _start(start, x.shape[axis], length) + lax.iota(jnp.int32, length), axis)
    return x


def dynamic_update_slice(equation: Equation, x: Array, update: Array, *starts: Array) -> Array:
    inside = jnp.ones(x.shape, bool)
    for axis, (start, whole, part) in enumerate(zip(starts, x.shape, update.shape, strict=True)):
        if whole != part:
            sources = lax.iota(jnp.int32, whole) - _start(start, whole, part)
            inside &= lax.broadcast_in_dim((sources >= 0) & (sources < kernels.size(part)), x.shape, [axis])
            update = kernels.take(update, sources, axis)
    return jnp.where(inside, update, x)


def gather(equation: Equation, x: Array, indices: Array) -> Array:
    numbers, sizes, indices = equation["dimension_numbers"], equation["slice_sizes"], as_index(indices)
    y = lax.gather(kernels.indexable(x), indices, numbers, sizes, mode="promise_in_bounds").astype(x.dtype)
    if equation["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return y
    inside = jnp.ones(indices.shape[:-1], bool)
    for number, axis in enumerate(numbers.start_index_map):
        start = lax.index_in_dim(indices, number, -1, keepdims=False)
        inside &= (start >= 0) & (start <= kernels.size(x.shape[axis] - sizes[axis]))
    inside = lax.broadcast_in_dim(inside, y.shape, [k for k in range(y.ndim) if k not in numbers.offset_dims])
    fill = equation["fill_value"]
    return jnp.where(inside, y, np.array(fill if np.isscalar(fill) else 0, y.dtype))
