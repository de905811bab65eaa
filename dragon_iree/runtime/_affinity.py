"""Keeps IREE's CUDA threads on the caller's core for the length of a call.

A call passes from the caller to a thread that launches, to one that waits, and back. Only one of the
three runs at a time. Spread over three cores, each core falls into a deep sleep during any call of over
about 0.2 ms, and waking them can cost as much as the kernels do.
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
    """A context for one call. The caller's own affinity and policy are put back when it ends.

    All three threads run under SCHED_BATCH, where a thread that wakes does not preempt its waker. A caller
    that did would spin in IREE's wait, until the next tick, on a flag that the waker was about to set.
    """

    def __init__(self, helpers: set[int]) -> None:
        self._helpers, self._core = helpers, -1
        self._current_core, self._priority = ctypes.PyDLL(None).sched_getcpu, os.sched_param(0)
        self._allowed: set[int] | None = None

    def _place(self, thread: int, policy: int, cores: Iterable[int]) -> None:
        try:
            os.sched_setscheduler(thread, policy, self._priority)
            os.sched_setaffinity(thread, cores)
        except OSError:
            pass  # A sandbox may forbid this. That costs time, and changes no result.

    def __enter__(self) -> None:
        # A caller that has chosen a policy of its own is left as it is.
        self._allowed = os.sched_getaffinity(0) if os.sched_getscheduler(0) == os.SCHED_OTHER else None
        if self._allowed is not None:
            if (core := self._current_core()) != self._core:
                self._core = core
                for helper in self._helpers:
                    self._place(helper, os.SCHED_BATCH, (core,))
            self._place(0, os.SCHED_BATCH, (core,))

    def __exit__(self, *error: object) -> None:
        if self._allowed is not None:
            self._place(0, os.SCHED_OTHER, self._allowed)
