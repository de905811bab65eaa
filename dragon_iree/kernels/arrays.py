"""Sizes and arrays as every set of kernels sees them while an entry point is traced."""

from typing import Any, Literal, NamedTuple

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Rows

# An int, or a symbolic size.
Size = Any
# Anything with a shape and a dtype.
Array = Any
# Whether a kernel supports a call: True, or the reason why not.
Support = Literal[True] | str
# A sum is split until it has about this many programs, which a large GPU runs all at once.
ENOUGH_PROGRAMS = 128
# The kernel for each form of the attention's `chunk_output`.
OUTPUTS = {"context": "chunk_output", "value": "value_gradient", "query": "query_gradient"}


class Result(NamedTuple):
    """An array that a kernel writes."""

    shape: tuple[Size, ...]
    dtype: Any


def tiles_over(size: Size, tile: Size) -> Size:
    return (size + tile - 1) // tile


def splits_for(tiles: Size, steps: int, programs: int = ENOUGH_PROGRAMS) -> Size:
    """Into how many spans a sum is cut: at least 1, at most its `steps`, and into no more than `programs`."""
    fit = programs // (tiles + programs // (steps + 1))
    # A symbolic size has no `max`.
    return fit + 1 - tiles_over(fit, programs)


def if_one(count: Size, then: Size, otherwise: Size) -> Size:
    """`then` where a positive `count` is 1. A symbolic size cannot be compared.

    JAX traces `count` again for each term of `then - otherwise`, so a long difference slows a build.
    """
    return otherwise + (then - otherwise) * (1 // count)


def next_power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def fields(*groups: Any, **arrays: Array) -> dict[str, Array]:
    """The arrays of some `operands` by name, and `arrays` under theirs. Any group may be None."""
    named: dict[str, Array] = {}
    for name, each in (*(("", group) for group in groups if group), *arrays.items()):
        named |= each._asdict() if hasattr(each, "_asdict") else {name: each}
    return named


def is_step(x: Array, weight: Any) -> bool:
    """A model's step has few tokens, side by side in a batch of 1."""
    return isinstance(weight, Rows) and isinstance(x.shape[0], int)


def state_dtype(initial: Array) -> Any:
    return F32 if initial is None else initial.dtype
