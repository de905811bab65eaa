"""Keeps the thread that launches IREE's CUDA work on the caller's core.

That thread sleeps between calls. On a core of its own, the core falls into a deep sleep during any call
of over about 0.2 ms, and waking it delays the next launch.
"""

import contextlib
import ctypes
import os
from collections.abc import Callable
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


def create(make_device: Callable[[], Any]) -> tuple[Any, "Follower | None"]:
    """The device, and what moves its launching thread. That needs Linux, and can be switched off."""
    try:
        name, before = OWN_NAME.read_text().removesuffix("\n"), _marked()
        # The names that IREE gives its queue's threads are too long for Linux, so they keep their creator's.
        OWN_NAME.write_text(MARK)
    except OSError:
        return make_device(), None
    try:
        device = make_device()
    finally:
        OWN_NAME.write_text(name)
    started = _marked() - before
    # IREE starts the launching thread first. The second waits for the card, and is best left on its own core.
    return device, Follower(min(started)) if started and os.environ.get(SWITCH) != "0" else None


class Follower:
    def __init__(self, thread: int) -> None:
        self._thread, self._core = thread, -1
        self._current_core = ctypes.PyDLL(None).sched_getcpu

    def follow(self) -> None:
        """Moves the thread if the caller is on another core than at its last call."""
        if (core := self._current_core()) != self._core:
            self._core = core
            # A sandbox may forbid this. That costs time, and changes no result.
            with contextlib.suppress(OSError):
                os.sched_setaffinity(self._thread, (core,))
