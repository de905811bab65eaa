"""Keeps IREE's CUDA threads on the caller's core for the length of a call.

A call passes from the caller to a thread that launches, to one that waits, and back. Only one of the
three runs at a time. Spread over three cores, each core falls into a deep sleep during any call of over
about 0.2 ms, and waking them costs as much as the kernels do. docs/speed.md has the figures.
"""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

TASKS = Path("/proc/self/task")
OWN_NAME = Path("/proc/thread-self/comm")
SWITCH = "DRAGON_IREE_PIN_THREADS"
MARK = "iree-queue"


def _marked() -> set[int]:
    found = set()
    for task in TASKS.iterdir():
        with contextlib.suppress(OSError):  # The thread has just ended.
            if (task / "comm").read_text().strip() == MARK:
                found.add(int(task.name))
    return found


def create(make_device: Callable[[], Any]) -> tuple[Any, Any]:
    """The device, and the context in which to wait for it. Pinning needs Linux, and can be switched off."""
    try:
        name, before = OWN_NAME.read_text().removesuffix("\n"), _marked()
        # The names that IREE gives its queue's threads are too long for Linux, so they keep their creator's.
        OWN_NAME.write_text(MARK)
    except OSError:
        return make_device(), contextlib.nullcontext()
    try:
        device = make_device()
    finally:
        OWN_NAME.write_text(name)
    return device, contextlib.nullcontext() if os.environ.get(SWITCH) == "0" else SameCore(_marked() - before)


class SameCore:
    """A context for one call. The caller's own affinity is put back when it ends."""

    def __init__(self, helpers: set[int]) -> None:
        self._helpers, self._core = helpers, -1
        self._current_core = ctypes.PyDLL(None).sched_getcpu

    def __enter__(self) -> None:
        self._allowed, core = os.sched_getaffinity(0), self._current_core()
        if core != self._core:
            self._core = core
            for helper in self._helpers:
                _pin(helper, (core,))
        _pin(0, (core,))

    def __exit__(self, *error: object) -> None:
        _pin(0, self._allowed)


def _pin(thread: int, cores: Iterable[int]) -> None:
    try:  # noqa: SIM105
        os.sched_setaffinity(thread, cores)
    except OSError:
        pass  # A sandbox may forbid pinning. That costs time, and changes no result.
