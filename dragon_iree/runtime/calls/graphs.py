"""Replays a model's short calls as CUDA graphs, which spares most of the time between their kernels."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from typing import Any

from dragon_iree.bundle import Bundle, Target
from dragon_iree.runtime.backends.device import Device
from dragon_iree.runtime.backends.storage import Storage
from dragon_iree.runtime.calls.executable import Executable, Signature
from dragon_iree.runtime.calls.scheduled import Scheduled


class Graph:
    """It is of use only while the storage of its calls lives."""

    def __init__(self, driver: Any, handle: ctypes.c_void_p) -> None:
        def destroy(owner: int) -> None:
            # The driver does not survive a fork.
            if os.getpid() == owner:
                driver.destroy(handle)

        self.handle = handle
        weakref.finalize(self, destroy, os.getpid()).atexit = False


class Graphs:
    """Hold the device's lock around every call, and `wait` before releasing it."""

    def __init__(
        self, opened: Bundle, target: Target, executable: Executable, device: Device, driver: Any
    ) -> None:
        assert target.schedule
        self._runner, self._device = Scheduled(opened, target, target.schedule, driver), device
        self._driver, self._executable = driver, executable
        self._entries = {each.name: each for each in opened.manifest.entries if self._runner.has(each.name)}

    def has(self, name: str) -> bool:
        return name in self._entries

    def capture(self, calls: Sequence[tuple[Signature, Sequence[Storage]]]) -> Graph:
        """Each call has the storage of its inputs, its results and its scratch. Nothing runs yet."""
        weights, launches = self._executable.addresses, []
        for signature, storages in calls:
            addresses = [each.address or self._device.address_of(each.buffer) for each in storages]
            inputs = {slot.name: each for slot, each in zip(signature.inputs, storages, strict=False)}
            results = zip(signature.results, storages[len(inputs) :], strict=False)
            in_place = tuple(inputs.get(slot.name) is each for slot, each in results)
            own = self._runner.signature(
                self._entries[signature.name], signature.batch, signature.time, in_place
            )
            launches.append((own, [*addresses, *weights]))

        def launch_all(stream: int) -> None:
            for each in launches:
                self._runner.call(*each, stream)

        return Graph(self._driver, self._driver.capture(launch_all))

    def launch(self, graph: Graph) -> None:
        self._driver.replay(graph.handle)

    def wait(self) -> None:
        self._driver.wait()
