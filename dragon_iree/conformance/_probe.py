"""Calls one entry point by its name, for checks. Whatever it fails to write comes back as NaN."""

from typing import Any

from dragon_iree.bundle import Entry
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime._module import Module
from dragon_iree.runtime.backends.storage import Pool, Storage
from dragon_iree.runtime.calls.by_name import call


class _PoisonedPool(Pool):
    """Reused storage might still hold the right answer, from another entry point."""

    def _poisoned(self, storage: Storage) -> Storage:
        self.device.fill(storage.buffer, storage.size, b"\xff")
        return storage

    def take(self, size: int) -> Storage:
        return self._poisoned(super().take(size))

    def scratch(self, size: int) -> Storage:
        return self._poisoned(super().scratch(size))


class Probe:
    def __init__(self, module: Module) -> None:
        self._engine, self._pool = module._engine, _PoisonedPool(module._engine.device)

    def __call__(
        self, entry: Entry, inputs: dict[str, Any], inplace: tuple[str, ...] = ()
    ) -> dict[str, DeviceArray]:
        """`inputs` are host arrays, by name. Those that the entry point does not take are left out."""
        given = {tensor.name: inputs[tensor.name] for tensor in entry.inputs}
        return call(self._engine, self._pool, entry, given, inplace, owned=False)
