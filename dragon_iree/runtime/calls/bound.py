"""An entry point that is called again and again on one state, with a single submission each time."""

import operator
import time as clock
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dragon_iree._core.dtypes import F32
from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import Entry
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime.backends.storage import Pool, Storage
from dragon_iree.runtime.calls import by_name
from dragon_iree.runtime.calls.engine import Engine
from dragon_iree.runtime.calls.executable import Call, Signature, Slot

_STORAGE = operator.attrgetter("_storage")
# By name, storage in the host's memory and the array that is there.
Windows = dict[str, tuple[Storage, np.ndarray]]


class _Turn(NamedTuple):
    inputs: Windows
    results: Windows
    # For each of the two places of the state: IREE's calls, or a graph.
    calls: dict[Any, Any]


class Bound:
    """All but the state lies in host memory that the device reads and writes, which saves two copies.

    With `then`, that entry point follows each call. It takes the first one's results by name, on the device,
    and gives its own in their place.
    """

    def __init__(
        self,
        engine: Engine,
        pool: Pool,
        entry: Entry,
        inputs: Mapping[str, Any],
        inplace: tuple[str, ...],
        held: tuple[str, ...],
        then: Entry | None = None,
    ) -> None:
        given, first = by_name.checked(engine, entry, inputs, inplace, owned=True)
        self._engine, self._executable, self._signatures = engine, engine.executable, [first]
        self._state: dict[str, DeviceArray] = {name: given[name] for name in inplace}
        for name in held:
            dtype = next((slot.dtype for slot in first.inputs if slot.name == name), None)
            if not (
                type(array := given.get(name)) is DeviceArray
                and (array._device, array._dtype) == (engine.device, dtype)
            ):
                raise DragonError(
                    f"held: got {name!r}, needs an input that is on {engine.device.name} in its own dtype"
                )
        self._held: dict[str, DeviceArray] = {name: given[name] for name in held} | self._state
        self._signatures += [engine.signature(then, first.batch, first.time)] if then else []
        # From its second call on, since a capture takes as long as several calls.
        self._graphs: Any = None
        self._pool = pool
        self._usages = [engine.usage[each.name] for each in self._signatures]

        def array_of(size: int) -> DeviceArray:
            return DeviceArray(engine.device, pool.take(size), (), F32, self._usages[0])

        with engine.device.lock:
            # A state that cannot be written where it lies goes to a spare, and then the two change places.
            self._spares = {
                name: array_of(array.nbytes)
                for name, array in self._state.items()
                if name not in engine.aliases[entry.name]
            }
            passed = [slot for slot in first.results if then and slot.name not in self._state]
            self._held |= {slot.name: array_of(slot.size) for slot in passed}
            self._scratch = array_of(max(each.scratch for each in self._signatures))
            self._inputs = [
                slot for each in self._signatures for slot in each.inputs if slot.name not in self._held
            ]
            self._results = [slot for slot in self._signatures[-1].results if slot.name not in self._state]
            self._turns = [_Turn(self._windows(self._inputs), self._windows(self._results), {})]
        self._arrays = [*self._held.values(), *self._spares.values()]
        engine.device.holders.add(self)
        # With the sizes that the first inputs had.
        tensors = {each.name: each for each in (*entry.inputs, *(then.inputs if then else ()))}
        self._tensors = {slot.name: replace(tensors[slot.name], shape=slot.shape) for slot in self._inputs}
        self._expected = 0.0

    def _share_scratch(self, other: "Bound") -> None:
        """Before its first call. `other` must be bound to the same entry point and sizes."""
        self._scratch = other._scratch

    def _windows(self, slots: Iterable[Slot]) -> Windows:
        windows = {}
        for name, shape, dtype, size in slots:
            storage, window = self._pool.lend_shared(size, self)
            windows[name] = storage, window[:size].view(dtype).reshape(shape)
        return windows

    def _calls(self, number: int) -> Any:
        """Those of a turn. In each odd one the state lies in the spares."""
        turn, earlier = self._turns[number], self._turns[number - 1].results if number else {}
        read, written = (self._held, self._held | self._spares)[:: -1 if number % 2 else 1]
        inputs = {name: storage for name, (storage, _) in (earlier | turn.inputs).items()}
        results = {name: storage for name, (storage, _) in turn.results.items()}
        calls: list[tuple[Signature, list[Storage]]] = []
        for signature in self._signatures:
            storages = [
                *(read[name]._storage if name in read else inputs[name] for name, *_ in signature.inputs),
                *(results.get(name) or written[name]._storage for name, *_ in signature.results),
                self._scratch._storage,
            ]
            calls.append((signature, storages))
            read = written
        if self._graphs:
            return self._graphs.capture(calls)
        return [
            (signature, self._executable.arguments(signature, storages, follows=bool(number or place)))
            for place, (signature, storages) in enumerate(calls)
        ]

    def _write(self, number: int, inputs: Mapping[str, Any]) -> None:
        if number == len(self._turns):
            own = (slot for slot in self._inputs if slot.name not in self._turns[0].results)
            self._turns.append(_Turn(self._windows(own), self._windows(self._results), {}))
        windows = self._turns[number].inputs
        if not (type(inputs) is dict or isinstance(inputs, Mapping)) or inputs.keys() != windows.keys():
            raise DragonError(f"{self._signatures[0].name}: needs a dict of {', '.join(windows)}")
        for name, (_, window) in windows.items():
            array = inputs[name]
            if not (
                type(array) is np.ndarray and array.dtype == window.dtype and array.shape == window.shape
            ):
                array = by_name.fitted(self._tensors[name], array, {})
            window[...] = array
            self._usages[0].bytes_to_device += window.nbytes

    def _prepared(self, turns: Sequence[Mapping[str, Any]]) -> Iterator[Any]:
        """Writes each turn's inputs, and gives its calls."""
        places = self._engine.device.timeline.failures, *map(_STORAGE, self._arrays)
        for number, inputs in enumerate(turns):
            self._write(number, inputs)
            if places not in (known := self._turns[number].calls):
                if len(known) > 1:
                    known.clear()
                known[places] = self._calls(number)
            yield known[places]

    def _replay(self, turns: Sequence[Mapping[str, Any]]) -> None:
        """The GPU starts on a turn while the next is prepared."""
        try:
            for graph in self._prepared(turns):
                self._graphs.launch(graph)
        finally:
            self._graphs.wait()

    def _submit(self, turns: Sequence[Mapping[str, Any]]) -> None:
        calls: list[Call] = [call for own in self._prepared(turns) for call in own]
        submitted, count = clock.perf_counter(), len(turns)
        self._executable.submit_each(calls, count * self._expected)
        # One slow call must not make the next ones sleep for long.
        self._expected = min((clock.perf_counter() - submitted) / count, 1.25 * self._expected + 1e-4)

    def _in_turn(self, turns: Sequence[Mapping[str, Any]]) -> list[dict[str, np.ndarray]]:
        """Queues a call for each dict of inputs, and waits once. Each takes the results of the one before."""
        began, state, device, count = clock.perf_counter(), self._state, self._engine.device, len(turns)
        with device.lock:
            if self._graphs:
                self._replay(turns)
            else:
                self._submit(turns)
                if (graphs := self._engine.graphs) and all(
                    graphs.has(each.name) for each in self._signatures
                ):
                    self._graphs = graphs
                    self.restart()
            for name, spare in self._spares.items() if count % 2 else ():
                state[name]._storage, spare._storage = spare._storage, state[name]._storage
            results = [
                {name: window.copy() for name, (_, window) in turn.results.items()}
                for turn in self._turns[:count]
            ]
            for usage in self._usages:
                usage.calls += count
            self._usages[-1].bytes_from_device += count * sum(slot.size for slot in self._results)
            self._usages[0].seconds += clock.perf_counter() - began
        return results

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Takes every input but the state, and returns every result but the state."""
        return self._in_turn([inputs])[0]

    def restart(self) -> None:
        for turn in self._turns:
            turn.calls.clear()

    def close(self) -> None:
        del self._turns
