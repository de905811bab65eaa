"""Runs checked arguments through the entry point that fits them."""

import math
import time as clock
from collections.abc import Iterable
from typing import Any

import numpy as np

from dragon_iree._core.errors import DragonError, Unsupported
from dragon_iree.bundle import FUNCTION, MOST_ROWS, Entry, Manifest, Target
from dragon_iree.bundle._entry_points import NEUTRAL, Sizes, covers, entries_of
from dragon_iree.runtime._array import DeviceArray, as_bytes
from dragon_iree.runtime.backends.device import Device, no_room
from dragon_iree.runtime.backends.storage import Pool
from dragon_iree.runtime.calls.executable import Executable, Signature, Slot
from dragon_iree.runtime.calls.profile import Usage

TRANSFERS = "to_device"
MOST_REMEMBERED = 1024
SPLIT = "split the batch, or split the tokens and carry rho"


def check_rows(manifest: Manifest, batch: int, time: int) -> None:
    if batch * manifest.heads * time > MOST_ROWS:
        raise Unsupported(
            f"B * H * T: got {batch} * {manifest.heads} * {time}, and the limit is {MOST_ROWS}; {SPLIT}"
        )


class Engine:
    def __init__(
        self, manifest: Manifest, target: Target, vmfb: bytes, device: Device, weights: bytes | None
    ) -> None:
        self.manifest, self.device = manifest, device
        # By entry point, the results that can be written where their input lies.
        self.aliases = {
            entry.name: target.aliases.get(entry.name, [])
            if entry.op == FUNCTION
            else ["rho"] * target.in_place
            for entry in manifest.entries
        }
        self.usage = {
            name: Usage(target.kernels, tuple(dispatches)) for name, dispatches in target.dispatches.items()
        }
        self.usage[TRANSFERS] = Usage()
        with device.lock:
            self.executable = Executable(vmfb, device, manifest.iree_version, weights)
        self._signatures: dict[Any, Signature] = {}
        # `Graphs`, where the module is a model's on CUDA.
        self.graphs: Any = None

    def _remembered(self, key: Any, signature: Signature) -> Signature:
        if len(self._signatures) >= MOST_REMEMBERED:
            self._signatures.clear()
        self._signatures[key] = signature
        return signature

    def entry(self, name: str) -> Entry:
        entry = next((entry for entry in self.manifest.entries if entry.name == name), None)
        if entry is None:
            known = ", ".join(entry.name for entry in self.manifest.entries)
            raise DragonError(f"name: got {name!r}, needs one of {known}")
        return entry

    def signature(self, entry: Entry, batch: int, time: int) -> Signature:
        if known := self._signatures.get(key := (entry.name, batch, time)):
            return known
        with self.device.lock:
            self._check_limits(entry, batch, time)
            return self._remembered(key, self.executable.signature(entry, batch, time))

    def _check_limits(self, entry: Entry, batch: int, time: int) -> None:
        """Refuses sizes past a limit of the modules or of the device."""
        backend, name = self.device.backend, self.device.name
        check_rows(self.manifest, batch, time)
        axes = {"B": batch, "T": time, "D": self.manifest.embd, "N": self.manifest.latent}
        axes["N"] = max(axes["N"], self.manifest.longest_merge)
        if self.usage[entry.name].kernels == "codegen":
            # It sums the projection's gradients over all tokens in one loop.
            axes["B * T"] = batch * time
        for letter, size in axes.items():
            if backend.longest_axis and size > backend.longest_axis:
                raise Unsupported(
                    f"{letter}: got {size}, and the limit on {name} is {backend.longest_axis}; use the CPU"
                )
        if backend.binding_bytes:
            largest = self.executable.size(entry, "binding", batch, time)
            if largest > backend.binding_bytes:
                raise Unsupported(
                    f"{entry.name}: B={batch} and T={time} take a tensor of {largest:,} bytes, "
                    f"and the limit on {name} is {backend.binding_bytes:,}; {SPLIT}"
                )

    def select(
        self, op: str, shape: tuple[int, ...], given: Iterable[str], wanted: tuple[str, ...]
    ) -> Signature:
        """The op's first entry point that covers the call. `shape` is that of `x` or `value`."""
        if known := self._signatures.get(key := (op, shape, given := tuple(given), wanted)):
            return known
        batch, heads, time, _ = shape
        for entry in self.manifest.entries:
            if entry.op == op and covers(entry, heads, time, given, wanted):
                return self._remembered(key, self.signature(entry, batch, time))
        if self.manifest.only_functions:
            raise DragonError(f"{op}: this bundle holds compiled functions, and not the ops; use `call`")
        remedy = op
        if {"starts", "lengths"} & set(given):
            sizes = Sizes(self.manifest.heads, self.manifest.embd, self.manifest.latent, self.manifest.dtype)
            first = next(each for each in entries_of(op, sizes) if covers(each, heads, time, given, wanted))
            remedy = f"all,={first.name}" if "history" in wanted else "all"
        raise DragonError(
            f"{op}: this bundle has no entry point for the call; build it with --entries {remedy}"
        )

    def within_reach(self, array: Any) -> Any:
        """Call it without the lock: two threads that each held one device and read the other would hang."""
        return np.asarray(array) if type(array) is DeviceArray and array._device is not self.device else array

    def upload(self, pool: Pool, array: Any, dtype: np.dtype, usage: Usage) -> DeviceArray:
        try:
            host = np.asarray(array).astype(dtype, order="C", copy=False)
        except MemoryError:
            raise no_room("the host", math.prod(array.shape) * dtype.itemsize) from None
        placed = DeviceArray(self.device, pool.take(host.nbytes), host.shape, dtype, usage)
        self.device.upload(as_bytes(host), placed._storage.buffer)
        usage.bytes_to_device += host.nbytes
        return placed

    def _neutral(self, pool: Pool, slot: Slot, usage: Usage) -> DeviceArray:
        array = DeviceArray(self.device, pool.take(slot.size), slot.shape, slot.dtype, usage)
        pattern = np.int32(NEUTRAL[slot.name]).tobytes() if slot.dtype == np.int32 else b"\0"
        self.device.fill(array._storage.buffer, array._storage.size, pattern)
        return array

    def run(
        self, pool: Pool, signature: Signature, inputs: dict[str, Any], inplace: tuple[str, ...] = ()
    ) -> dict[str, DeviceArray]:
        """An input that `inputs` lacks is neutral. Each result in `inplace` is the input of that name."""
        began, device = clock.perf_counter(), self.device
        for array in inputs.values():
            if type(array) is DeviceArray and array._device is not device:
                inputs = {name: self.within_reach(each) for name, each in inputs.items()}
                break
        with device.lock:
            usage, allocations = self.usage[signature.name], pool.allocations

            placed, storages = {}, []
            for slot in signature.inputs:
                name, _, dtype, _ = slot
                array = inputs.get(name)
                if array is None:
                    array = self._neutral(pool, slot, usage)
                elif type(array) is not DeviceArray or array._dtype != dtype:
                    array = self.upload(pool, array, dtype, usage)
                placed[name] = array
                storages.append(array._storage)

            results, aliases = {}, self.aliases[signature.name]
            for name, shape, dtype, size in signature.results:
                if name in inplace and name in aliases:
                    results[name] = placed[name]
                else:
                    results[name] = DeviceArray(device, pool.take(size), shape, dtype, usage)
                storages.append(results[name]._storage)

            if signature.is_empty:
                self._pass_through(placed, results)
            else:
                storages.append(pool.scratch(signature.scratch))
                self.executable.submit(signature, self.executable.arguments(signature, storages))
            for name in inplace:
                if name not in aliases:
                    new, old = results[name], placed[name]
                    if pool.keeps_all:
                        device.copy(new._storage.buffer, old._storage.buffer, old.nbytes)
                    else:
                        new._storage, old._storage = old._storage, new._storage
                    results[name] = placed[name]
            usage.calls += 1
            usage.allocations += pool.allocations - allocations
            usage.seconds += clock.perf_counter() - began
        return results

    def _pass_through(self, inputs: dict[str, DeviceArray], results: dict[str, DeviceArray]) -> None:
        """With no tokens, the state and its gradient pass unchanged, and every sum is zero."""
        state = inputs.get("grad_rho" if "grad_context" in inputs else "rho")
        for name, result in results.items():
            storage = result._storage
            if name != "rho" or state is None:
                self.device.fill(storage.buffer, storage.size)
            elif state is not result and state.nbytes:
                self.device.copy(state._storage.buffer, storage.buffer, state.nbytes)
