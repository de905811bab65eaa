"""Asks NVIDIA's driver about its devices. IREE does not report compute capability."""

import ctypes
import functools
import os
import sys
from typing import NamedTuple

from dragon_iree._core.errors import FORKED

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
# IREE opens the driver by this name, which is a link that many containers lack.
LINK = LIBRARY.removesuffix(".1")
CAPABILITY_MAJOR, CAPABILITY_MINOR, NOT_INITIALIZED = 75, 76, 3
# The CUDA that a driver must be for: to read the PTX that IREE writes, and Triton's for each target.
IREE_DRIVER = (11, 6)
TRITON_DRIVER = {"cuda-sm90": (12, 8), "cuda-sm80": (12, 0)}
# The process that started the driver, if one of ours has.
_owners: list[int] = []


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    # The newest CUDA that the driver supports.
    driver: tuple[int, int]

    @property
    def target(self) -> str:
        """The one with the fastest kernels that it runs."""
        is_hopper = self.capability == (9, 0) and self.driver >= TRITON_DRIVER["cuda-sm90"]
        return "cuda-sm90" if is_hopper else "cuda-sm80" if self.capability >= (8, 0) else "cuda-sm75"

    @property
    def runs_triton(self) -> bool:
        """Whether its driver is new enough for any of Triton's kernels that its target has."""
        return self.driver >= TRITON_DRIVER.get(self.target, IREE_DRIVER)


def owner() -> int | None:
    return _owners[0] if _owners else None


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """The visible GPUs, in the driver's order. There are none without a driver."""
    try:
        driver = ctypes.CDLL(LIBRARY)
    except OSError:
        return ()

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def gpu(device: int) -> Gpu:
        name, version = ctypes.create_string_buffer(256), ask("cuDriverGetVersion")
        driver.cuDeviceGetName(name, len(name), device)
        major, minor = (
            ask("cuDeviceGetAttribute", part, device) for part in (CAPABILITY_MAJOR, CAPABILITY_MINOR)
        )
        return Gpu(name.value.decode(), (major, minor), (version // 1000, version % 1000 // 10))

    if driver.cuInit(0) != 0:
        return ()
    _owners.append(os.getpid())
    return tuple(gpu(ask("cuDeviceGet", index)) for index in range(ask("cuDeviceGetCount")))


def absence() -> str:
    """Why there are no GPUs, and the remedy."""
    if sys.platform == "darwin":
        return "macOS has no CUDA, so use the CPU"
    try:
        status = ctypes.CDLL(LIBRARY).cuInit(0)
    except OSError:
        return f"{LIBRARY} is missing, so install NVIDIA's driver"
    if status == NOT_INITIALIZED:
        return FORKED
    return f"NVIDIA's driver shows no GPU (status {status}), so check nvidia-smi and CUDA_VISIBLE_DEVICES"


def missing_link() -> str | None:
    """If IREE will not find the driver, why, and the remedy."""
    try:
        ctypes.CDLL(LINK)
    except OSError:
        return (
            f"IREE opens the driver as {LINK}, and this machine has only {LIBRARY}; "
            f"link to it as {LINK} in a folder on LD_LIBRARY_PATH (`ldconfig -p` shows where it is)"
        )
    return None


@functools.cache
def _primary_context(index: int) -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    driver, device, context = ctypes.CDLL(LIBRARY), ctypes.c_int(), ctypes.c_void_p()
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return driver, context


def make_current(index: int) -> None:
    """IREE allocates in the calling thread's context, and sets it only on the thread that opened the GPU."""
    driver, context = _primary_context(index)
    driver.cuCtxSetCurrent(context)
