"""Loads PTX and queues work on a CUDA stream, through NVIDIA's driver. Only `wait` waits for the GPU."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from dragon_iree._core.errors import DragonError
from dragon_iree._platform import cuda

MOST_DYNAMIC_SHARED_BYTES = 8
# A stream that waits for no other, and a capture during which memory may still be freed.
NON_BLOCKING, RELAXED = 1, 2
MEMSETS = {1: "cuMemsetD8Async", 2: "cuMemsetD16Async", 4: "cuMemsetD32Async"}
ARGUMENTS: dict[str, list[Any]] = {
    "cuModuleLoadData": [c_void_p, c_char_p],
    "cuModuleGetFunction": [c_void_p, c_void_p, c_char_p],
    "cuFuncSetAttribute": [c_void_p, c_int, c_int],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "cuMemcpyDtoDAsync_v2": [c_uint64, c_uint64, c_size_t, c_void_p],
    "cuStreamCreate": [c_void_p, c_uint],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamEndCapture": [c_void_p, c_void_p],
    "cuStreamSynchronize": [c_void_p],
    "cuGraphInstantiateWithFlags": [c_void_p, c_void_p, c_uint64],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuGraphDestroy": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
    **{name: [c_uint64, c_uint, c_size_t, c_void_p] for name in MEMSETS.values()},
}


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(cuda.LIBRARY)
    for name, types in ARGUMENTS.items():
        getattr(library, name).argtypes = types
    return library


class Driver:
    """One GPU's primary context, which PyTorch and JAX use too. What it loads is never unloaded."""

    def __init__(self, index: int) -> None:
        self._index, self._library = index, _library()
        self._modules: dict[bytes, c_void_p] = {}

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            self._library.cuGetErrorName(status, ctypes.byref(text := c_char_p()))
            raise DragonError(
                f"cuda:{self._index}: {name} failed with {(text.value or b'').decode() or status}"
            )

    def enter(self) -> None:
        """A thread must do this before anything else."""
        cuda.make_current(self._index)

    def load(self, code: bytes, name: str, shared_bytes: int) -> Any:
        if code not in self._modules:
            self._call("cuModuleLoadData", ctypes.byref(module := c_void_p()), code)
            self._modules[code] = module
        self._call(
            "cuModuleGetFunction", ctypes.byref(kernel := c_void_p()), self._modules[code], name.encode()
        )
        self._call("cuFuncSetAttribute", kernel, MOST_DYNAMIC_SHARED_BYTES, shared_bytes)
        return kernel

    def launch(self, kernel: Any, sizes: Sequence[int], parameters: int, stream: int) -> None:
        """`sizes` are the grid, the threads and the shared bytes. `parameters` is an array of pointers."""
        self._call("cuLaunchKernel", kernel, *sizes, stream, parameters, None)

    def fill(self, address: int, length: int, pattern: int, pattern_bytes: int, stream: int) -> None:
        self._call(
            MEMSETS[pattern_bytes], address, pattern % 256**pattern_bytes, length // pattern_bytes, stream
        )

    def copy(self, source: int, target: int, length: int, stream: int) -> None:
        self._call("cuMemcpyDtoDAsync_v2", target, source, length, stream)

    @functools.cached_property
    def _stream(self) -> int:
        """The graphs' own."""
        self._call("cuStreamCreate", ctypes.byref(stream := c_void_p()), NON_BLOCKING)
        return stream.value or 0

    def capture(self, launch: Callable[[int], None]) -> c_void_p:
        """A graph of what `launch` queues on the stream that it is given."""
        self.enter()
        self._call("cuStreamBeginCapture_v2", self._stream, RELAXED)
        try:
            launch(self._stream)
        finally:
            self._call("cuStreamEndCapture", self._stream, ctypes.byref(captured := c_void_p()))
        try:
            self._call("cuGraphInstantiateWithFlags", ctypes.byref(graph := c_void_p()), captured, 0)
        finally:
            self._library.cuGraphDestroy(captured)
        return graph

    def replay(self, graph: c_void_p) -> None:
        self.enter()
        self._call("cuGraphLaunch", graph, self._stream)

    def wait(self) -> None:
        """Until every replay has finished."""
        self.enter()
        self._call("cuStreamSynchronize", self._stream)

    def destroy(self, graph: c_void_p) -> None:
        self._library.cuGraphExecDestroy(graph)


@functools.cache
def driver_of(index: int) -> Driver:
    """One for all models, so that loading a bundle again loads no more code."""
    return Driver(index)
