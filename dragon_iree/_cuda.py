"""Asks NVIDIA's driver about its devices. IREE does not report compute capability."""

import ctypes
import functools
import sys
from typing import NamedTuple

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    # The newest CUDA that the driver supports.
    driver: tuple[int, int]


@functools.cache
def cards() -> tuple[Card, ...]:
    """The visible cards, in the driver's order. There are none without a driver."""
    try:
        driver = ctypes.CDLL(LIBRARY)
    except OSError:
        return ()

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def card(device: int) -> Card:
        name, version = ctypes.create_string_buffer(256), ask("cuDriverGetVersion")
        driver.cuDeviceGetName(name, len(name), device)
        major, minor = (
            ask("cuDeviceGetAttribute", part, device) for part in (CAPABILITY_MAJOR, CAPABILITY_MINOR)
        )
        return Card(name.value.decode(), (major, minor), (version // 1000, version % 1000 // 10))

    if driver.cuInit(0) != 0:
        return ()
    return tuple(card(ask("cuDeviceGet", index)) for index in range(ask("cuDeviceGetCount")))


def absence() -> str:
    """Why there are no cards, and the remedy."""
    try:
        status = ctypes.CDLL(LIBRARY).cuInit(0)
    except OSError:
        return f"{LIBRARY} is missing, so install NVIDIA's driver"
    return f"NVIDIA's driver shows no card (status {status}), so check nvidia-smi and CUDA_VISIBLE_DEVICES"


@functools.cache
def _primary_context(index: int) -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    driver, device, context = ctypes.CDLL(LIBRARY), ctypes.c_int(), ctypes.c_void_p()
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return driver, context


def make_current(index: int) -> None:
    """IREE allocates in the calling thread's context, and sets it only on the thread that opened the card."""
    driver, context = _primary_context(index)
    driver.cuCtxSetCurrent(context)
