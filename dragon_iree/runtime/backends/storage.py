"""Reuses device memory between calls: allocating would cost more than most calls do."""

import weakref
from typing import Any

import iree.runtime as rt
import numpy as np

from dragon_iree._core.dtypes import DTYPES, ELEMENTS
from dragon_iree.runtime.backends.device import Device, no_room

ELEMENT_TYPES = {
    DTYPES["f32"]: rt.HalElementType.FLOAT_32,
    DTYPES["f16"]: rt.HalElementType.FLOAT_16,
    DTYPES["bf16"]: rt.HalElementType.BFLOAT_16,
    ELEMENTS["i32"]: rt.HalElementType.INT_32,
}
# Sizes are rounded up to this, which also gives an empty array a buffer.
GRAIN = 256
# Host memory for the device is slow to allocate and to free, so pieces of up to this size are kept.
KEPT_SHARED = 2**16


class Shelf(list["Storage"]):
    """Idle storage of one size. Storage knows it weakly, or a cycle would hold the memory and the device."""

    def __init__(self) -> None:
        # Kept here too, since a collection clears a reference that only garbage holds.
        self.weakly = weakref.ref(self)


class Storage:
    """A device buffer. Whoever holds it calls `release` when done.

    A reference to a buffer does not keep its device alive, and freeing it afterwards crashes on Vulkan. At
    exit Python clears attributes in any order, but it frees a tuple from the end. So the device leads each.
    """

    __slots__ = ("__weakref__", "_held", "_home", "_view", "address", "size")

    def __init__(
        self, device: Device, buffer: Any, size: int, home: Shelf | None = None, address: int = 0
    ) -> None:
        """`address` is that of a buffer in the host's memory."""
        self._held, self.size, self.address = (device.hal, buffer, buffer.ref), size, address
        self._home = None if home is None else home.weakly
        self._view: tuple[Any, Any, Any] = device.hal, None, None
        device.holders.add(self)

    def release(self) -> None:
        """Returns it to its pool, if that still lives."""
        if self._home and (home := self._home()) is not None:
            home.append(self)

    def close(self) -> None:
        del self._view, self._held

    @property
    def buffer(self) -> Any:
        return self._held[1]

    @property
    def ref(self) -> Any:
        return self._held[2]

    def view(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        """A reference to the buffer as a tensor, for an entry point's argument."""
        if self._view[1] != (shape, dtype):
            hal, buffer, _ = self._held
            self._view = hal, (shape, dtype), rt.HalBufferView(buffer, shape, ELEMENT_TYPES[dtype]).ref
        return self._view[2]


class Pool:
    """Storage that nothing refers to any more, by size, and the scratch that all calls share.

    Results come back from their finalizers, on any thread and without the device's lock. So they only
    append to a list, and all counting happens when something new is allocated.
    """

    def __init__(self, device: Device, *, keeps_all: bool = False) -> None:
        self.device, self.allocations, self.keeps_all = device, 0, keeps_all
        self._free: dict[int, Shelf] = {}
        self._counts: dict[int, int] = {}
        self._peak = 0
        self._scratch: Storage | None = None
        self._shared: dict[int, list[tuple[Storage, np.ndarray]]] = {}

    def take(self, size: int) -> Storage:
        size = -(-size // GRAIN) * GRAIN or GRAIN
        if free := self._free.get(size):
            return free.pop()
        # Where B and T vary, a size seldom comes twice.
        if larger := [each for each, free in self._free.items() if free and size < each <= 2 * size]:
            return self._free[min(larger)].pop()
        in_use = size + sum(each * (count - len(self._free[each])) for each, count in self._counts.items())
        self._peak = max(self._peak, in_use)
        if not self.keeps_all:
            self._shrink(2 * self._peak - in_use)
        buffer = self._allocate(size)
        self._counts[size] = self._counts.get(size, 0) + 1
        # The sizes that were allocated longest ago come first, and are dropped first.
        home = self._free[size] = self._free.pop(size, Shelf())
        return Storage(self.device, buffer, size, home)

    def lend_shared(self, size: int, borrower: Any) -> tuple[Storage, np.ndarray]:
        """Storage in the host's memory that the device can use, and its bytes, while `borrower` lives."""
        size = max(1 << (size - 1).bit_length(), GRAIN) if size <= KEPT_SHARED else -(-size // 4) * 4
        if free := self._shared.get(size):
            piece = free.pop()
        else:
            buffer, window = self.device.allocate_shared(size)
            piece = Storage(self.device, buffer, size, address=window.ctypes.data), window
        if size <= KEPT_SHARED:
            weakref.finalize(borrower, self._shared.setdefault(size, []).append, piece).atexit = False
        return piece

    def scratch(self, size: int) -> Storage:
        if self._scratch is None or self._scratch.size < size:
            self._scratch, size = None, max(size, GRAIN)
            self._scratch = Storage(self.device, self._allocate(size), size)
        return self._scratch

    def _shrink(self, most_idle: int) -> None:
        idle = sum(size * len(free) for size, free in self._free.items())
        for size, free in list(self._free.items()):
            while free and idle > most_idle:
                free.pop()
                idle -= size
                self._counts[size] -= 1
            if not self._counts[size]:
                del self._counts[size], self._free[size]

    def _allocate(self, size: int) -> Any:
        self.allocations += 1
        try:
            return self.device.allocate(size)
        except MemoryError:
            self._scratch = None
            self._shrink(0)
        try:
            return self.device.allocate(size)
        except MemoryError:
            # What the refused call has taken so far is no reason to keep that much.
            self._peak = 0
            raise no_room(f"device {self.device.name}", size) from None
