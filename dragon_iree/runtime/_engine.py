"""Runs checked arguments through the entry point that fits them."""

import math
import time as clock
from typing import Any

import numpy as np

from dragon_iree._errors import DragonError, Unsupported
from dragon_iree.bundle import FUNCTION, MOST_ROWS, Entry, Manifest, Target
from dragon_iree.runtime._array import DeviceArray, as_bytes
from dragon_iree.runtime._device import Device, no_room
from dragon_iree.runtime._executable import Executable, Signature, Slot
from dragon_iree.runtime._profile import Usage
from dragon_iree.runtime._storage import Pool

TRANSFERS = "to_device"
MOST_REMEMBERED = 1024
SPLIT = "split the batch, or split the tokens and carry rho"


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
            self._executable = Executable(vmfb, device, manifest.iree_version, weights)
        self._signatures: dict[Any, Signature] = {}

    def signature(self, entry: Entry, batch: int, time: int) -> Signature:
        """Refuses sizes past a limit of the modules or of the device."""
        backend, name = self.device.backend, self.device.name
        if batch * self.manifest.heads * time > MOST_ROWS:
            raise Unsupported(
                f"B * H * T: got {batch} * {self.manifest.heads} * {time}, "
                f"and the limit is {MOST_ROWS}; {SPLIT}"
            )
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
            largest = self._executable.size(entry, "binding", batch, time)
            if largest > backend.binding_bytes:
                raise Unsupported(
                    f"{entry.name}: B={batch} and T={time} take a tensor of {largest:,} bytes, "
                    f"and the limit on {name} is {backend.binding_bytes:,}; {SPLIT}"
                )
        return self._executable.signature(entry, batch, time)

    def _choose(
        self, op: str, shape: tuple[int, ...], given: tuple[str, ...], wanted: tuple[str, ...]
    ) -> Signature:
        """The first entry point that covers the call. They are listed from the least work to the most."""
        batch, streams, time, _ = shape
        if op[0] == "=":
            return self.signature(
                next(each for each in self.manifest.entries if each.name == op[1:]), batch, time
            )
        for entry in (each for each in self.manifest.entries if each.op == op):
            inputs = {tensor.name: tensor.shape for tensor in entry.inputs}
            stream = inputs.get("x") or inputs["value"]
            if (
                stream[1] == streams
                and stream[2] in ("T", time)
                and inputs.keys() >= set(given)
                and {tensor.name for tensor in entry.results} >= set(wanted)
            ):
                return self.signature(entry, batch, time)
        if self.manifest.only_functions:
            raise DragonError(f"{op}: this bundle holds compiled functions, and not the ops; use `call`")
        raise DragonError(f"{op}: this bundle has no entry point for the call; build it with --entries {op}")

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

    def _zeros(self, pool: Pool, slot: Slot, usage: Usage) -> DeviceArray:
        array = DeviceArray(self.device, pool.take(slot.size), slot.shape, slot.dtype, usage)
        self.device.fill(array._storage.buffer, array._storage.size)
        return array

    def run(
        self,
        pool: Pool,
        op: str,
        stream: tuple[int, ...],
        inputs: dict[str, Any],
        wanted: tuple[str, ...],
        inplace: tuple[str, ...] = (),
    ) -> dict[str, DeviceArray]:
        """`stream` is the shape of `x` or `value`. An input that `inputs` lacks is zeros.

        `op` may be "=" and the name of one entry point. Each result in `inplace` is the input of that name.
        """
        began, device = clock.perf_counter(), self.device
        for array in inputs.values():
            if type(array) is DeviceArray and array._device is not device:
                inputs = {name: self.within_reach(each) for name, each in inputs.items()}
                break
        with device.lock:
            key = op, stream, tuple(inputs), wanted
            if (signature := self._signatures.get(key)) is None:
                if len(self._signatures) >= MOST_REMEMBERED:
                    self._signatures.clear()
                signature = self._signatures[key] = self._choose(*key)
            usage, allocations = self.usage[signature.name], pool.allocations

            placed, references = {}, []
            for slot in signature.inputs:
                name, shape, dtype, _ = slot
                array = inputs.get(name)
                if array is None:
                    array = self._zeros(pool, slot, usage)
                elif type(array) is not DeviceArray or array._dtype != dtype:
                    array = self.upload(pool, array, dtype, usage)
                placed[name] = array
                references.append(array._storage.view(shape, dtype))

            results, aliases = {}, self.aliases[signature.name]
            for name, shape, dtype, size in signature.results:
                if name in inplace and name in aliases:
                    results[name] = placed[name]
                else:
                    results[name] = DeviceArray(device, pool.take(size), shape, dtype, usage)
                references.append(results[name]._storage.ref)

            if 0 in stream:
                self._pass_through(placed, results)
            else:
                references.append(pool.scratch(signature.scratch).ref)
                self._executable.invoke(signature, self._executable.arguments(references))
            for name in inplace:
                if name not in aliases:
                    new, old = results[name], placed[name]
                    if op[0] == "=":
                        new._storage, old._storage = old._storage, new._storage
                    else:
                        # A plan keeps its storage.
                        device.copy(new._storage.buffer, old._storage.buffer, old.nbytes)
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
