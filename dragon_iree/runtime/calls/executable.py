"""A .vmfb on a device, called by the one convention: inputs, storage for each result, scratch."""

import contextlib
import functools
import itertools
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import iree.runtime as rt
import numpy as np
from iree.runtime.version import VERSION

from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import Entry, Tensor
from dragon_iree.bundle._schedule import HELD_BUFFERS
from dragon_iree.runtime.backends.device import Device, first_line
from dragon_iree.runtime.backends.storage import Storage
from dragon_iree.runtime.backends.timeline import FAILURES

# The device, any fence to wait for, the fence to signal, and IREE's lists of arguments and results.
# `Storage` says why in a tuple.
Arguments = tuple[Any, Any, Any, Any, Any]


class Slot(NamedTuple):
    """An entry point's input or result at one B and T."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    size: int

    @classmethod
    def of(cls, tensor: Tensor, batch: int, time: int) -> "Slot":
        return cls(
            tensor.name, tensor.shape_at(batch, time), ELEMENTS[tensor.dtype], tensor.bytes_at(batch, time)
        )


class Signature(NamedTuple):
    name: str
    function: Any
    inputs: tuple[Slot, ...]
    results: tuple[Slot, ...]
    scratch: int
    batch: int
    time: int

    @property
    def is_empty(self) -> bool:
        """No module takes such a call."""
        return 0 in (self.batch, self.time)


Call = tuple[Signature, Arguments]


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:2]]


def require_version(built_by: str) -> None:
    """An older runtime often loads a module too, but IREE promises nothing about it."""
    if _release(VERSION) < (needed := _release(built_by)):
        raise DragonError(
            f"the bundle was built by IREE {built_by}, and this IREE runtime is {VERSION}, which is older; "
            f"upgrade dragon-iree, or iree-base-runtime to {needed[0]}.{needed[1]}"
        )


@functools.cache
def _instance() -> Any:
    return rt.VmInstance()


def _parameters(weights: bytes) -> Any:
    """The module that serves a safetensors file's tensors."""
    index = rt.ParameterIndex()
    index.load_from_file_handle(rt.FileHandle.wrap_memory(weights), "safetensors")
    return rt.create_io_parameters_module(_instance(), index.create_provider(scope="weights"))


class Executable:
    """A VmContext is not thread-safe: hold the device's lock around every call."""

    def __init__(self, vmfb: bytes, device: Device, built_by: str, weights: bytes | None) -> None:
        self._device, self._at_once = device, rt.HalFence(0).ref
        try:
            # A module that wraps the caller's bytes, rather than copying them, can crash at exit.
            self._module, self._weights = rt.VmModule.copy_buffer(_instance(), vmfb), weights
            self.restart()
        except FAILURES as error:
            raise DragonError(
                f"device {device.name}: IREE {VERSION} cannot load this module of IREE {built_by}: "
                f"{first_line(error)}; update the device's driver, or build the bundle again"
            ) from error
        device.holders.add(self)

    def restart(self) -> None:
        device = self._device
        device.enter()
        hal = rt.create_hal_module(_instance(), device.hal)
        modules = [hal, *([_parameters(self._weights)] if self._weights else []), self._module]
        self._context = rt.VmContext(_instance(), modules=modules)
        if device.backend.binding_bytes and "set_binding_limit" in self._module.function_names:
            self._call("set_binding_limit", device.backend.binding_bytes)

    def close(self) -> None:
        del self._context, self._module, self._at_once

    def _function(self, name: str) -> Any:
        if (function := self._module.lookup_function(name)) is None:
            raise DragonError(f"the module has no {name}, as its manifest says; build the bundle again")
        return function

    def _call(self, function: str, *numbers: int) -> Any:
        arguments, results = rt.VmVariantList(len(numbers)), rt.VmVariantList(1)
        for number in numbers:
            arguments.push_int(number)
        self._context.invoke(self._function(function), arguments, results)
        return results

    @functools.cached_property
    def addresses(self) -> list[int]:
        """On CUDA, those of the buffers that the module holds, in the order of its schedule's `weights`."""
        buffers = self._call(HELD_BUFFERS)
        return [
            self._device.address_of(buffers.get_as_object(at, rt.HalBuffer)) for at in range(len(buffers))
        ]

    def signature(self, entry: Entry, batch: int, time: int) -> Signature:
        inputs, results = (
            tuple(Slot.of(tensor, batch, time) for tensor in tensors)
            for tensors in (entry.inputs, entry.results)
        )
        function = self._function(f"{entry.name}_async")
        scratch = self.size(entry, "scratch", batch, time)
        return Signature(entry.name, function, inputs, results, scratch, batch, time)

    def size(self, entry: Entry, what: str, batch: int, time: int) -> int:
        """The bytes of the entry point's "scratch", or of its largest "binding"."""
        return self._call(f"{entry.name}_{what}_size", batch, time).get_variant(0)

    def arguments(
        self, signature: Signature, storages: Sequence[Storage], *, follows: bool = False
    ) -> Arguments:
        """`storages` are the inputs', the results' and the scratch's.

        They serve many calls, until the timeline has another semaphore. One that `follows` waits on the
        device for the call before it.
        """
        values, fence = rt.VmVariantList(len(storages) + 2), rt.HalFence(1)
        push = values.push_ref
        for storage, (_, shape, dtype, _) in zip(storages, signature.inputs, strict=False):
            push(storage.view(shape, dtype))
        for storage in storages[len(signature.inputs) :]:
            push(storage.ref)
        wait = rt.HalFence(1) if follows else None
        push(self._at_once if wait is None else wait.ref)
        push(fence.ref)
        return self._device.hal, wait, fence, values, rt.VmVariantList(4)

    def submit(self, signature: Signature, arguments: Arguments) -> None:
        self.submit_each([(signature, arguments)])

    def submit_each(self, calls: Sequence[Call], expected: float = 0) -> None:
        """Queues the calls, and returns when the device has finished them: after about `expected` seconds."""
        timeline, invocations = self._device.timeline, []
        for signature, (_, wait, fence, values, results) in calls:
            timeline.advance(fence, wait)
            invocations.append((signature.function, values, results))
        left = iter(invocations)
        try:
            # `list` runs no Python between two calls, so an interrupt can come only once all are queued.
            timeline.run(list, itertools.starmap(self._context.invoke, left), expected=expected)
        except FAILURES as error:
            *queued, (signature, _) = calls[: len(calls) - operator.length_hint(left)]
            # Their storage is about to be released.
            for _, (_, _, fence, _, _) in queued:
                with contextlib.suppress(*FAILURES):
                    fence.wait()
            raise DragonError(
                f"{signature.name} failed on {self._device.name}: {first_line(error)}"
            ) from error
