"""One IREE device: its buffers, and copies to, from and within it."""

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import iree.runtime as rt
import numpy as np

from dragon_iree._core.errors import DragonError, Unsupported
from dragon_iree._platform import dlpack, huge_pages
from dragon_iree.runtime.backends import drivers
from dragon_iree.runtime.backends.timeline import FAILURES, Timeline

STAGING_BYTES = 16 << 20
USAGE = int(rt.BufferUsage.DEFAULT)
MAPPABLE = USAGE | int(rt.BufferUsage.MAPPING)
HOST_MEMORY = int(rt.MemoryType.HOST_LOCAL) | int(rt.MemoryType.DEVICE_VISIBLE)
CPU_MEMORY = int(rt.MemoryType.DEVICE_LOCAL) | int(rt.MemoryType.HOST_VISIBLE)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def no_room(place: str, size: int) -> Unsupported:
    return Unsupported(
        f"{place}: has no room for {size:,} more bytes; use a smaller B or T, or release earlier results"
    )


def _bytes_at(address: int, size: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


def _bytes_of(buffer: Any) -> np.ndarray:
    """A host-visible buffer's memory. It stays mapped for as long as the buffer lives."""
    size = buffer.byte_length()
    # IREE's Python mapping is marked read-only, though the memory is not.
    return _bytes_at(buffer.map().asarray((size,), np.dtype(np.uint8)).ctypes.data, size)


class Device:
    """All work on it is done under `lock`, and has finished when the lock is released."""

    opened: ClassVar["weakref.WeakValueDictionary[Any, Device]"] = weakref.WeakValueDictionary()
    opening = threading.Lock()

    @classmethod
    def open(cls, name: str, threads: int | None = None) -> "Device":
        """Modules on one device share it, so that the results of one can feed another."""
        with cls.opening:
            drivers.require_startable(name)
            device = cls.opened[name, threads] = cls.opened.get((name, threads)) or cls(name, threads)
            return device

    def __init__(self, name: str, threads: int | None) -> None:
        self.name, self._threads = name, threads
        self.lock: Any = threading.RLock()
        # Whatever holds one of IREE's objects on this device. Each has a `close`, and some a `restart`.
        self.holders: weakref.WeakSet[Any] = weakref.WeakSet()
        self.restart()

    def restart(self) -> None:
        """Starts IREE's device and its threads. In a forked child that is for the second time."""
        try:
            self.backend = drivers.start(self.name, self._threads)
        except FAILURES as error:
            raise DragonError(
                f"device {self.name}: IREE cannot open it: {first_line(error)}; "
                "check its driver, or name another"
            ) from error
        self.hal, self.enter = self.backend.hal, self.backend.enter
        self._allocator, self._host_visible = self.hal.allocator, self.backend.host_visible
        self.timeline = Timeline(self.hal, polls=self.backend.polls)
        for holder in list(self.holders):
            if hasattr(holder, "restart"):
                holder.restart()

    def close(self) -> None:
        for holder in list(self.holders):
            holder.close()
        vars(self).pop("_staging", None)
        del self.timeline, self._allocator, self.backend, self.hal

    def allocate(self, size: int) -> Any:
        """Raises MemoryError where the device has no room."""
        self.enter()
        # On CUDA a mappable device buffer would be managed memory, which is slow.
        usage = MAPPABLE if self._host_visible else USAGE
        try:
            buffer = self._allocator.allocate_buffer(int(rt.MemoryType.DEVICE_LOCAL), usage, size)
        except RuntimeError as error:
            raise MemoryError(first_line(error)) from error
        if self._host_visible:
            huge_pages.prefer_huge(_bytes_of(buffer).ctypes.data, size)
        return buffer

    def allocate_shared(self, size: int) -> tuple[Any, np.ndarray]:
        """A buffer in host memory that the device can use, and its bytes."""
        self.enter()
        try:
            buffer = self._allocator.allocate_buffer(HOST_MEMORY | self.backend.caching, MAPPABLE, size)
        except RuntimeError:
            raise no_room("the host", size) from None
        return buffer, _bytes_of(buffer)

    def wrap(self, address: int, size: int) -> Any:
        """A buffer for memory on this CPU or CUDA GPU that stays another library's."""
        try:
            if self._host_visible:
                # A capsule's buffer would refuse a fill or a copy here.
                return self._allocator.import_host_allocation(_bytes_at(address, size), CPU_MEMORY, MAPPABLE)
            capsule = dlpack.capsule(address, size, dlpack.CUDA, int(self.name.partition(":")[2]))
            return self.hal.from_dlpack_capsule(capsule).get_buffer()
        except FAILURES as error:
            raise DragonError(f"device {self.name}: cannot share a tensor: {first_line(error)}") from error

    def address_of(self, buffer: Any) -> int:
        """That of a buffer in this CUDA GPU's memory."""
        view = rt.HalBufferView(buffer, (buffer.byte_length(),), rt.HalElementType.UINT_8)
        index = int(self.name.partition(":")[2])
        return dlpack.address_in(self.hal.create_dlpack_capsule(view, dlpack.CUDA, index))

    @functools.cached_property
    def _staging(self) -> tuple[Any, np.ndarray]:
        return self.allocate_shared(STAGING_BYTES)

    def _submit(self, record: Callable[..., None], *arguments: Any) -> None:
        try:
            commands = rt.HalCommandBuffer(self.hal)
            record(commands, *arguments, end=True)
            self.timeline.run(self.hal.queue_execute, commands, [], self.timeline.fence())
        except FAILURES as error:
            raise DragonError(f"a copy failed on {self.name}: {first_line(error)}") from error

    def fill(self, buffer: Any, size: int, byte: bytes = b"\0") -> None:
        self._submit(rt.HalCommandBuffer.fill, buffer, byte, 0, size)

    def copy(self, source: Any, target: Any, size: int) -> None:
        self._submit(rt.HalCommandBuffer.copy, source, target, 0, 0, size)

    def _submit_each(self, record: Callable[..., None], ranges: list[tuple[Any, ...]]) -> None:
        def all_of_them(commands: Any, *, end: bool) -> None:
            for number, arguments in enumerate(ranges, 1):
                record(commands, *arguments, end=number == len(ranges))

        if ranges:
            self._submit(all_of_them)

    def fill_ranges(self, ranges: list[tuple[Any, ...]]) -> None:
        """Each is a buffer, a pattern, an offset and a length. They go as one submission, in any order."""
        self._submit_each(rt.HalCommandBuffer.fill, ranges)

    def copy_ranges(self, ranges: list[tuple[Any, ...]]) -> None:
        """Each is a source, a target, an offset in each and a length."""
        self._submit_each(rt.HalCommandBuffer.copy, ranges)

    def upload(self, source: np.ndarray, buffer: Any) -> None:
        """`source` is a vector of bytes, as is `target` in `download`."""
        if self._host_visible:
            _bytes_of(buffer)[: source.size] = source
            return
        staging, window = self._staging
        for start in range(0, source.size, STAGING_BYTES):
            piece = source[start : start + STAGING_BYTES]
            window[: piece.size] = piece
            self._submit(rt.HalCommandBuffer.copy, staging, buffer, 0, start, piece.size)

    def download(self, buffer: Any, target: np.ndarray) -> None:
        if self._host_visible:
            target[:] = _bytes_of(buffer)[: target.size]
            return
        staging, window = self._staging
        for start in range(0, target.size, STAGING_BYTES):
            piece = target[start : start + STAGING_BYTES]
            self._submit(rt.HalCommandBuffer.copy, buffer, staging, start, 0, piece.size)
            piece[:] = window[: piece.size]
