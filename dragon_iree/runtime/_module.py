import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from dragon_iree import bundle
from dragon_iree._core.errors import DragonError, Unsupported
from dragon_iree._core.shapes import whole_number
from dragon_iree._platform.cuda_launches import driver_of
from dragon_iree.bundle._entry_points import PACKED
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime._ops import Calls
from dragon_iree.runtime.backends.device import Device
from dragon_iree.runtime.backends.drivers import MOST_THREADS
from dragon_iree.runtime.backends.selection import Selection, select
from dragon_iree.runtime.backends.storage import Pool
from dragon_iree.runtime.calls import by_name
from dragon_iree.runtime.calls.bound import Bound
from dragon_iree.runtime.calls.engine import Engine
from dragon_iree.runtime.calls.executable import require_version
from dragon_iree.runtime.calls.graphs import Graphs
from dragon_iree.runtime.calls.profile import Usage


def _names(inplace: str | Iterable[str]) -> tuple[str, ...]:
    if not isinstance(inplace, Iterable):
        raise DragonError(f"inplace: got {inplace!r}, needs the names of inputs")
    return (inplace,) if isinstance(inplace, str) else tuple(dict.fromkeys(inplace))


class Plan(Calls):
    """A module's calls for one B and T, with storage that it keeps for as long as it lives.

    A result that the caller still holds is never overwritten: the plan grows by that result instead.
    """

    def __init__(self, engine: Engine, batch: int, time: int) -> None:
        super().__init__(engine, Pool(engine.device, keeps_all=True), (batch, time))
        # The history is too large to hold in reserve, and may be past a limit that the rest is within.
        # A padded call's copy of the query is left out too.
        entries = [
            entry
            for entry in engine.manifest.entries
            if entry.results[0].name != "history" and not entry.name.startswith(PACKED)
        ]
        with engine.device.lock:
            signatures = [engine.signature(entry, batch, time) for entry in entries]
            self.scratch_bytes = max((signature.scratch for signature in signatures), default=0)
            self._pool.scratch(self.scratch_bytes)
            # Room for the results of each op at once.
            results = {
                (entry.op, slot.name, slot.size)
                for entry, signature in zip(entries, signatures, strict=True)
                for slot in signature.results
            }
            for storage in [self._pool.take(size) for _, _, size in results]:
                storage.release()


class Module(Calls):
    """A bundle on one device. Threads may share it; their calls run one at a time."""

    def __init__(self, engine: Engine, selection: Selection, opened: bundle.Bundle) -> None:
        super().__init__(engine, Pool(engine.device))
        self.manifest, self.selection, self._bundle = engine.manifest, selection, opened

    def plan(self, batch: int, time: int) -> Plan:
        """Allocates the storage for calls with this B and T, and returns an object that makes them."""
        return Plan(self._engine, whole_number("batch", batch, least=0), whole_number("time", time, least=0))

    def call(
        self, name: str, inputs: Mapping[str, Any], *, inplace: str | Iterable[str] = ()
    ) -> dict[str, DeviceArray]:
        """Calls an entry point, such as a compiled function, and returns its results by name.

        Each input that `inplace` names is overwritten with the result of that name, and returned for it.
        """
        return by_name.call(self._engine, self._pool, self._engine.entry(name), inputs, _names(inplace))

    def bind(
        self,
        name: str,
        inputs: Mapping[str, Any],
        *,
        inplace: str | Iterable[str] = (),
        held: str | Iterable[str] = (),
    ) -> Bound:
        """Prepares a `call` that will be repeated with small inputs of these shapes, and does not make it.

        What `inplace` names is the state, and `held` names arrays on the device that it only reads. The
        result takes the other inputs, and returns NumPy arrays.
        """
        return Bound(
            self._engine, self._pool, self._engine.entry(name), inputs, _names(inplace), _names(held)
        )

    def profile(self) -> dict[str, Usage]:
        """What each entry point has done since the last reset, the calls of this module's plans included."""
        with self._engine.device.lock:
            return {
                name: replace(usage)
                for name, usage in self._engine.usage.items()
                if usage.calls or usage.bytes_to_device or usage.bytes_from_device
            }

    def reset_profile(self) -> None:
        with self._engine.device.lock:
            for usage in self._engine.usage.values():
                usage.reset()

    def __repr__(self) -> str:
        sizes = f"H={self.manifest.heads}, D={self.manifest.embd}, N={self.manifest.latent}"
        return f"Module({sizes}, {self.manifest.dtype}, {self.selection.target} on {self.selection.device})"


def _open_best(
    manifest: bundle.Manifest, request: str, target: str | None, threads: int | None
) -> tuple[bundle.Target, Selection, Device]:
    """Only "auto" goes on from a device that cannot be opened."""
    (chosen, selection), unopened = select(manifest, request, target), {}
    while True:
        try:
            return (
                chosen,
                selection,
                Device.open(selection.device, threads if chosen.device == "cpu" else None),
            )
        except DragonError as error:
            if request != "auto":
                raise
            unopened[selection.device] = str(error)
            try:
                chosen, selection = select(manifest, request, target, unopened)
            except Unsupported:
                raise error from None
            logging.getLogger("dragon_iree").warning("%s. Going on to %s", error, selection.device)


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    *,
    threads: int | None = None,
    target: str | None = None,
) -> Module:
    """Loads the bundle's best module for `device`: "auto", "cpu", "cuda", "vulkan", or one like "cuda:1".

    `threads` is how many cores a CPU module uses, by default all of them. A GPU ignores it.
    `target` names the module to take, such as "vulkan-portable", in place of the best.
    The module's `selection` says what was chosen, and why the others were passed over.
    """
    if threads is not None and (threads := whole_number("threads", threads, least=1)) > MOST_THREADS:
        raise DragonError(f"threads: got {threads}, and the limit is {MOST_THREADS}")
    opened = bundle.read(path)
    require_version(opened.manifest.iree_version)
    chosen, selection, hardware = _open_best(opened.manifest, device, target, threads)
    logging.getLogger("dragon_iree").info("%s: %s", opened.path, selection)
    vmfb, weights = opened.content(chosen.file), opened.manifest.weights
    engine = Engine(opened.manifest, chosen, vmfb, hardware, opened.content(weights) if weights else None)
    if chosen.device == "cuda" and chosen.schedule and weights:
        driver = driver_of(int(selection.device.partition(":")[2]))
        engine.graphs = Graphs(opened, chosen, engine.executable, hardware, driver)
    return Module(engine, selection, bundle.Bundle(opened.path.absolute(), opened.manifest))
