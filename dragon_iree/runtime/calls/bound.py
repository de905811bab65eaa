"""An entry point that is called again and again on one state, with a single submission each time."""

import operator
import time as clock
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import F32
from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import Entry
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime.backends.storage import Pool, Storage
from dragon_iree.runtime.calls import by_name
from dragon_iree.runtime.calls.engine import Engine
from dragon_iree.runtime.calls.executable import Arguments, Slot

_STORAGE = operator.attrgetter("_storage")


class Bound:
    """All but the state lies in host memory that the device reads and writes, which saves two copies."""

    def __init__(
        self,
        engine: Engine,
        pool: Pool,
        entry: Entry,
        inputs: Mapping[str, Any],
        inplace: tuple[str, ...],
        held: tuple[str, ...],
    ) -> None:
        given, signature = by_name.checked(engine, entry, inputs, inplace, owned=True)
        self._engine, self._usage, self._signature = engine, engine.usage[entry.name], signature
        self._state: dict[str, DeviceArray] = {name: given[name] for name in inplace}
        for name in held:
            dtype = next((slot.dtype for slot in signature.inputs if slot.name == name), None)
            if not (
                type(array := given.get(name)) is DeviceArray
                and (array._device, array._dtype) == (engine.device, dtype)
            ):
                raise DragonError(
                    f"held: got {name!r}, needs an input that is on {engine.device.name} in its own dtype"
                )
        self._held: dict[str, DeviceArray] = {name: given[name] for name in held} | self._state
        with engine.device.lock:
            self._inputs, self._results = (
                {slot.name: self._shared(slot) for slot in slots if slot.name not in resident}
                for slots, resident in ((signature.inputs, self._held), (signature.results, self._state))
            )
            # A state that cannot be written where it lies goes to a spare, and then the two change places.
            self._spares = {
                name: DeviceArray(
                    engine.device, pool.take(array.nbytes), array.shape, array.dtype, self._usage
                )
                for name, array in self._state.items()
                if name not in engine.aliases[entry.name]
            }
            self._scratch = DeviceArray(engine.device, pool.take(signature.scratch), (), F32, self._usage)
        # The arguments, for each of the two places of the state.
        self._known: dict[Any, Arguments] = {}
        self._arrays, self._executable = [*self._held.values(), *self._spares.values()], engine.executable
        engine.device.holders.add(self)
        # With the sizes that the first inputs had.
        self._tensors = {
            tensor.name: replace(tensor, shape=slot.shape)
            for tensor, slot in zip(entry.inputs, signature.inputs, strict=True)
        }
        self._expected = 0.0

    def _shared(self, slot: Slot) -> tuple[Storage, np.ndarray]:
        size = -(-slot.size // 4) * 4
        buffer, window = self._engine.device.allocate_shared(size)
        storage = Storage(self._engine.device, buffer, size)
        return storage, window[: slot.size].view(slot.dtype).reshape(slot.shape)

    def _storages(self) -> list[Storage]:
        state, written = self._state, self._state | self._spares
        return [
            *(
                self._held[name]._storage if name in self._held else self._inputs[name][0]
                for name, *_ in self._signature.inputs
            ),
            *(
                written[name]._storage if name in state else self._results[name][0]
                for name, *_ in self._signature.results
            ),
            self._scratch._storage,
        ]

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Takes every input but the state, and returns every result but the state."""
        began, usage, state, device = clock.perf_counter(), self._usage, self._state, self._engine.device
        if not (type(inputs) is dict or isinstance(inputs, Mapping)) or inputs.keys() != self._inputs.keys():
            raise DragonError(f"{self._signature.name}: needs a dict of {', '.join(self._inputs)}")
        with device.lock:
            for name, (_, window) in self._inputs.items():
                array = inputs[name]
                if not (
                    type(array) is np.ndarray and array.dtype == window.dtype and array.shape == window.shape
                ):
                    array = by_name.fitted(self._tensors[name], array, {})
                window[...] = array
                usage.bytes_to_device += window.nbytes
            places = device.timeline.failures, *map(_STORAGE, self._arrays)
            if (arguments := self._known.get(places)) is None:
                if len(self._known) > 1:
                    self._known.clear()
                arguments = self._known[places] = self._executable.arguments(
                    self._signature, self._storages()
                )
            submitted = clock.perf_counter()
            self._executable.submit(self._signature, arguments, self._expected)
            # One slow call must not make the next ones sleep for long.
            self._expected = min(clock.perf_counter() - submitted, 1.25 * self._expected + 1e-4)
            for name, spare in self._spares.items():
                state[name]._storage, spare._storage = spare._storage, state[name]._storage
            results = {}
            for name, (_, window) in self._results.items():
                results[name] = window.copy()
                usage.bytes_from_device += window.nbytes
            usage.calls += 1
            usage.seconds += clock.perf_counter() - began
        return results

    def restart(self) -> None:
        self._known.clear()

    def close(self) -> None:
        del self._known
