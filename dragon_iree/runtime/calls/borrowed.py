"""Calls an entry point through IREE on memory that another library owns, such as PyTorch's tensors."""

from collections.abc import Sequence

from dragon_iree._platform import huge_pages
from dragon_iree.bundle import Entry
from dragon_iree.runtime._module import Module
from dragon_iree.runtime.backends.storage import Storage
from dragon_iree.runtime.calls.engine import MOST_REMEMBERED
from dragon_iree.runtime.calls.executable import Signature

# What IREE asks of every buffer's address.
ALIGNMENT = 64


class Borrower:
    """It keeps IREE's wrapper for each address and size, as an allocator hands those out again. A wrapper
    holds no memory, and is used only while a caller vouches for it.
    """

    def __init__(self, module: Module) -> None:
        self._engine = module._engine
        self._wrappers: dict[tuple[int, int], Storage] = {}

    def signature(self, entry: Entry, batch: int, time: int) -> Signature:
        return self._engine.signature(entry, batch, time)

    def _wrapped(self, address: int, size: int) -> Storage:
        if (storage := self._wrappers.get((address, size))) is None:
            device, whole = self._engine.device, size + -size % 4
            buffer = device.wrap(address, whole)
            storage = self._wrappers[address, size] = Storage(device, buffer, whole)
        return storage

    def call(self, signature: Signature, addresses: Sequence[int]) -> None:
        """`addresses` are the inputs', which must be ready, the results' and the scratch's."""
        engine, slots = self._engine, (*signature.inputs, *signature.results)
        sizes = *(slot.size for slot in slots), max(signature.scratch, ALIGNMENT)
        places = list(zip(addresses, sizes, strict=True))
        with engine.device.lock:
            if len(self._wrappers) >= MOST_REMEMBERED:
                self._wrappers.clear()
            if engine.device.backend.host_visible:
                for place in places[len(signature.inputs) :]:
                    huge_pages.prefer_huge(*place)
            storages = [self._wrapped(*place) for place in places]
            engine.executable.submit(signature, engine.executable.arguments(signature, storages))
