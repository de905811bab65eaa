"""Launches a CUDA module's kernels on the caller's stream, by its schedule. It never waits."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import Bundle, Entry, File, Target, _formula
from dragon_iree.bundle._schedule import Copy, Fill, Kernel, Launch, Schedule
from dragon_iree.runtime.calls.engine import MOST_REMEMBERED, check_rows
from dragon_iree.runtime.calls.executable import Signature, Slot


class _Commands(NamedTuple):
    """An entry point's, at one B and T. Each parameter is the address of a buffer, or 0, plus a number."""

    buffers: np.ndarray
    numbers: np.ndarray
    # What a call fills in, and a pointer to each for the driver.
    parameters: np.ndarray
    pointers: np.ndarray
    # Each takes the stream.
    queue: list[Callable[[int], None]]


class Scheduled:
    def __init__(self, opened: Bundle, target: Target, file: File, driver: Any) -> None:
        self._manifest, self._target, self._driver = opened.manifest, target, driver
        self._vmfb, self._lock = opened.content(target.file), threading.Lock()
        try:
            self._schedule = msgspec.json.decode(opened.content(file), type=Schedule)
        except msgspec.MsgspecError as error:
            raise DragonError(f"{file.name}: cannot be read as a schedule: {error}; build it again") from None
        self._loaded: dict[Kernel, Any] = {}
        self._signatures: dict[tuple[Any, ...], Signature] = {}

    def has(self, name: str) -> bool:
        return name in self._schedule.entries

    def signature(self, entry: Entry, batch: int, time: int, in_place: tuple[bool, ...] = ()) -> Signature:
        """For a model, `in_place` says of each result whether it has its input's storage."""
        if known := self._signatures.get(key := (entry.name, batch, time, in_place)):
            return known
        check_rows(self._manifest, batch, time)
        inputs, results = (
            tuple(Slot.of(tensor, batch, time) for tensor in side) for side in (entry.inputs, entry.results)
        )
        is_empty = 0 in (batch, time)
        scratch = 0 if is_empty else self._target.scratch_bytes(entry.name, batch, time)
        with self._lock:
            if len(self._signatures) >= MOST_REMEMBERED:
                self._signatures.clear()
            commands = None if is_empty else self._commands(entry, batch, time, in_place)
            known = self._signatures[key] = Signature(
                entry.name, commands, inputs, results, scratch, batch, time
            )
        return known

    def _load(self, kernel: Kernel) -> Any:
        start, length = kernel.ptx
        self._driver.enter()
        return self._driver.load(self._vmfb[start : start + length], kernel.name, kernel.shared_bytes)

    def _commands(self, entry: Entry, batch: int, time: int, in_place: tuple[bool, ...]) -> _Commands:
        steps, driver, kernels = self._schedule.entries[entry.name], self._driver, self._schedule.kernels
        used = {kernels[each.kernel] for each in steps.commands if isinstance(each, Launch)}
        if missing := used - self._loaded.keys():
            # The driver compiles each on its first load, which takes a second or so.
            with ThreadPoolExecutor() as pool:
                self._loaded |= zip(missing, pool.map(self._load, missing), strict=True)
        # The last address of a call is 0.
        size, none = _formula.operands(steps.formula, batch, time, in_place), -1

        def places(command: Launch | Fill | Copy) -> list[tuple[int, str]]:
            if isinstance(command, Launch):
                return [*command.buffers, *((none, each) for each in command.constants)]
            return [command.target] if isinstance(command, Fill) else [command.source, command.target]

        buffers, numbers = np.array(
            [(at, size(each)) for command in steps.commands for at, each in places(command)]
        ).T
        parameters = np.zeros(len(numbers), np.int64)
        pointers, first, queue = parameters.ctypes.data + 8 * np.arange(len(numbers)), 0, []

        def fill(at: int, length: int, pattern: int, width: int, stream: int) -> None:
            driver.fill(int(parameters[at]), length, pattern, width, stream)

        def copy(at: int, length: int, stream: int) -> None:
            driver.copy(int(parameters[at]), int(parameters[at + 1]), length, stream)

        for command in steps.commands:
            if isinstance(command, Launch):
                kernel, own = kernels[command.kernel], pointers[first:].ctypes.data
                sizes = *map(size, command.grid), *kernel.threads, kernel.shared_bytes
                # CUDA refuses an empty grid.
                if all(sizes[:3]):
                    queue.append(functools.partial(driver.launch, self._loaded[kernel], sizes, own))
            elif isinstance(command, Fill):
                how = size(command.length), size(command.pattern), command.pattern_bytes
                queue.append(functools.partial(fill, first, *how))
            else:
                queue.append(functools.partial(copy, first, size(command.length)))
            first += len(places(command))
        return _Commands(buffers, numbers, parameters, pointers, list(queue))

    def call(self, signature: Signature, addresses: Sequence[int], stream: int) -> None:
        """`addresses` are in the order of the schedule's places. Only `stream` may use them next."""
        commands: _Commands = signature.function
        with self._lock:
            self._driver.enter()
            np.add(np.array([*addresses, 0])[commands.buffers], commands.numbers, out=commands.parameters)
            for command in commands.queue:
                command(stream)
