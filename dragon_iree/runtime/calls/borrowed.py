"""Calls an entry point on memory that another library owns, such as PyTorch's tensors."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from dragon_iree._platform import huge_pages
from dragon_iree.bundle import Entry
from dragon_iree.runtime._module import Module
from dragon_iree.runtime.backends.storage import Storage
from dragon_iree.runtime.backends.timeline import Timeline
from dragon_iree.runtime.calls.engine import MOST_REMEMBERED
from dragon_iree.runtime.calls.executable import Signature

# What IREE asks of every buffer's address.
ALIGNMENT = 64


class Borrower:
    """It keeps IREE's wrapper for each address and size, as an allocator hands those out again. A wrapper
    holds no memory, and is used only while a caller vouches for it.
    """

    def __init__(self, module: Module) -> None:
        self.module, self._engine = module, module._engine
        self._wrappers: dict[tuple[int, int], Storage] = {}
        # A call has a timeline of its own, so that one that fails hides no earlier one that still runs.
        self._queued: list[tuple[Signature, Timeline]] = []

    def signature(self, entry: Entry, batch: int, time: int) -> Signature:
        return self._engine.signature(entry, batch, time)

    def _wrapped(self, address: int, size: int) -> Storage:
        if (storage := self._wrappers.get((address, size))) is None:
            device, whole = self._engine.device, size + -size % 4
            buffer = device.wrap(address, whole)
            storage = self._wrappers[address, size] = Storage(device, buffer, whole)
        return storage

    @contextlib.contextmanager
    def queue(self) -> Iterator[None]:
        """The calls within it run in order. However it ends, they have all finished by then."""
        with self._engine.device.lock, contextlib.ExitStack() as waits:
            try:
                yield
            finally:
                while self._queued:
                    waits.callback(self._engine.executable.finish, *self._queued.pop())

    def call(self, signature: Signature, addresses: Sequence[int], wait: Callable[[], None]) -> None:
        """`addresses` are the inputs', the results' and the scratch's.

        `wait` returns once the inputs that come from no queued call are ready.
        """
        engine, slots = self._engine, (*signature.inputs, *signature.results)
        places = list(
            zip(addresses, [*(slot.size for slot in slots), max(signature.scratch, ALIGNMENT)], strict=True)
        )
        if len(self._wrappers) >= MOST_REMEMBERED:
            self._wrappers.clear()
        if engine.device.backend.host_visible:
            for place in places[len(signature.inputs) :]:
                huge_pages.prefer_huge(*place)
        after = self._queued[-1][1].reached() if self._queued else None
        arguments = engine.executable.arguments(signature, [self._wrapped(*place) for place in places], after)
        self._queued.append((signature, timeline := engine.device.new_timeline()))
        wait()
        engine.executable.submit(signature, arguments, queue=timeline)
