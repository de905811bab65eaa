"""Sizes and arrays as every set of kernels sees them while an entry point is traced."""

from typing import Any, NamedTuple

# An int, or a symbolic size.
Size = Any
# Anything with a shape and a dtype.
Array = Any


class Result(NamedTuple):
    """An array that a kernel writes."""

    shape: tuple[Size, ...]
    dtype: Any


def tiles_over(size: Size, tile: Size) -> Size:
    return (size + tile - 1) // tile


def next_power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
