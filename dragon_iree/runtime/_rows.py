"""Fills and copies whole rows of arrays where they lie, so that nothing passes through the host."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime._module import Module
from dragon_iree.runtime.calls.engine import TRANSFERS


def _row_bytes(array: DeviceArray) -> int:
    return math.prod(array.shape[1:]) * array.dtype.itemsize


def _runs(targets: Sequence[int], sources: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The first target, the first source and the count of each stretch of neighbours."""
    first = 0
    for end in range(1, len(targets) + 1):
        if end == len(targets) or (targets[end], sources[end]) != (
            targets[end - 1] + 1,
            sources[end - 1] + 1,
        ):
            yield targets[first], sources[first], end - first
            first = end


def empty(module: Module, shape: tuple[int, ...], dtype: np.dtype, room: int = 0) -> DeviceArray:
    """Its storage has `room` for at least so many rows."""
    engine = module._engine
    with engine.device.lock:
        storage = module._pool.take(max(shape[0], room) * math.prod(shape[1:]) * dtype.itemsize)
    return DeviceArray(engine.device, storage, shape, dtype, engine.usage[TRANSFERS])


def fill(module: Module, values: Iterable[tuple[DeviceArray, float]], rows: Sequence[int]) -> None:
    ranges = [
        (
            array._storage.buffer,
            np.full(4 // array.dtype.itemsize, value, array.dtype).tobytes(),
            first * size,
            count * size,
        )
        for array, value in values
        for size in [_row_bytes(array)]
        for first, _, count in _runs(rows, rows)
    ]
    with (device := module._engine.device).lock:
        device.fill_ranges(ranges)


def copy(
    module: Module,
    pairs: Iterable[tuple[DeviceArray, DeviceArray]],
    targets: Sequence[int],
    sources: Sequence[int],
) -> None:
    """Each pair is a target and its source. No row may be both."""
    ranges = [
        (source._storage.buffer, target._storage.buffer, start * size, first * size, count * size)
        for target, source in pairs
        for size in [_row_bytes(target)]
        for first, start, count in _runs(targets, sources)
    ]
    with (device := module._engine.device).lock:
        device.copy_ranges(ranges)


def resized(module: Module, array: DeviceArray, count: int) -> DeviceArray:
    """With that many rows, of which any new ones hold anything. It is `array` itself while that has room."""
    shape = count, *array.shape[1:]
    if count * _row_bytes(array) <= array._storage.size:
        array._shape = shape
        return array
    larger, kept = empty(module, shape, array.dtype, 1 << (count - 1).bit_length()), range(array.shape[0])
    copy(module, [(larger, array)], kept, kept)
    return larger
