"""The few kernels that the rules are built on. Their templates are in `mlir/primitives/`.

But for `put`, which is a copy, a thread computes one element of the result and writes nothing else. So none
can race, and no input can make one write outside its buffer.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, Literal

import jax
import jax.numpy as jnp

from dragon_iree.compiler.frontend.calls import Calls
from dragon_iree.compiler.frontend.jax_primitives.equation import is_fixed

_calls: contextvars.ContextVar[Calls] = contextvars.ContextVar("calls")


@contextlib.contextmanager
def recorded_in(calls: Calls) -> Iterator[None]:
    token = _calls.set(calls)
    try:
        yield
    finally:
        _calls.reset(token)


def _call(
    template: str, shape: Any, dtype: Any, tensors: dict[str, Any], sizes: Any = None, **values: Any
) -> jax.Array:
    result = jax.ShapeDtypeStruct(tuple(shape), dtype)
    return _calls.get().call(template, tensors, sizes or {}, {"y": result}, **values)["y"]


def fuses_reductions() -> bool:
    return _calls.get().fuses_reductions


def size(count: Any) -> jax.Array:
    """A size as an i32 scalar. A call in which it would not fit fails."""
    if is_fixed(count):
        return jnp.int32(count)
    return _call("primitives/size", (), jnp.int32, {}, {"size": count})


def take(x: jax.Array, indices: jax.Array, axis: int) -> jax.Array:
    """`jnp.take` in the mode "clip"."""
    shape = *x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]
    lookup = list(range(axis, axis + indices.ndim))
    others = iter(each for each in range(len(shape)) if each not in lookup)
    axes = [(0, None) if each == axis else (None, next(others)) for each in range(x.ndim)]
    return _gather(x, indices, shape, axes=axes, lookup=lookup)


def take_in_rows(x: jax.Array, indices: jax.Array) -> jax.Array:
    """y[r,j,...] = x[r,indices[r,j],...], with the index clamped."""
    axes = [(None, 0), (0, None), *((None, axis) for axis in range(2, x.ndim))]
    return _gather(x, indices, (*indices.shape, *x.shape[2:]), axes=axes, lookup=[0, 1])


def indexable(x: jax.Array) -> jax.Array:
    """IREE would convert a whole array of booleans for each one that a thread reads."""
    return x.astype(jnp.int32) if x.dtype == bool else x


def _gather(x: jax.Array, indices: jax.Array, shape: Any, **values: Any) -> jax.Array:
    tensors = {"x": indexable(x), "indices": indices}
    return _call("primitives/gather", shape, tensors["x"].dtype, tensors, **values).astype(x.dtype)


def put(x: jax.Array, row: jax.Array, place: jax.Array) -> jax.Array:
    """x.at[place].set(row), for an array that a rule has made itself, and a place within it."""
    return _call("primitives/put", x.shape, x.dtype, {"x": x, "row": row[None], "place": place})


def fold(
    x: jax.Array, combine: str, identity: Any, over: Literal["blocks", "prefixes"], block: int
) -> jax.Array:
    """Combines x [R,n,W] along n, within blocks: each whole block, or each element and those before it."""
    count = (x.shape[1] - 1) // block + 1 if over == "blocks" else x.shape[1]
    return _fold({"x": x}, count, combine, identity, over=over, block=block, step=1)


def fold_whole(x: jax.Array, combine: str, identity: Any) -> jax.Array:
    """[R,n,W] as [R,1,W]."""
    return _fold({"x": x}, 1, combine, identity, over="blocks", block=2**30, step=1)


def fold_ranges(
    x: jax.Array, combine: str, identity: Any, starts: jax.Array, stops: jax.Array, step: int
) -> jax.Array:
    """y[r,j] combines x[r, starts[r,j] : stops[r,j] : step]. The ranges must lie within x."""
    tensors = {"x": x, "starts": starts, "stops": stops}
    return _fold(tensors, starts.shape[1], combine, identity, over="ranges", step=step)


def _fold(tensors: dict[str, Any], count: Any, combine: str, identity: Any, **values: Any) -> jax.Array:
    (rows, _, width), dtype = tensors["x"].shape, tensors["x"].dtype
    bits = int(identity.astype(dtype).view("int32"))
    return _call(
        "primitives/fold", (rows, count, width), dtype, tensors,
        combine=combine, kind=dtype.kind, identity=bits, **values,
    )  # fmt: skip


def count_below(keys: jax.Array, count: Any) -> jax.Array:
    """y[r,j] is how many of the sorted keys[r] are less than j, for each j below `count`."""
    return _call("primitives/count_below", (keys.shape[0], count), jnp.int32, {"keys": keys})


def merge(keys: jax.Array, order: jax.Array, width: int) -> jax.Array:
    """One pass of a stable merge sort. In each row, runs of `width` in `order` are sorted by their keys."""
    return _call("primitives/merge", order.shape, jnp.int32, {"keys": keys, "order": order}, {"width": width})


def shifted_remainder(x: jax.Array, shift: jax.Array, divisor: jax.Array) -> jax.Array:
    """(x * 2^shift) mod divisor, for vectors of integers below 2^24."""
    tensors = {"x": x, "shift": shift, "divisor": divisor}
    return _call("primitives/shifted_remainder", x.shape, jnp.int32, tensors)
