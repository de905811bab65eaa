"""Submits work to a device, and waits until it has finished."""

import os
import time
from collections.abc import Callable
from typing import Any

import iree.runtime as rt

# What IREE's statuses become in Python.
FAILURES = (RuntimeError, ValueError, IndexError)
# Past this, the time that a sleeping caller takes to wake no longer matters.
POLL_SECONDS = 0.02
# A caller that cannot poll sleeps, each time for a share of the time so far.
SLEEP_SHARE, LONGEST_SLEEP, FIRST_SLEEP = 1 / 50, 2e-3, 0.85
_give_way = getattr(os, "sched_yield", lambda: time.sleep(0))


class Timeline:
    """With `polls`, a caller stays awake while it waits. It must then take no core from the device."""

    def __init__(self, hal: Any, *, polls: bool) -> None:
        self._polls, self._goal = polls, 0
        # How many semaphores have failed.
        self.failures = 0
        # In one tuple, so that the device outlives the semaphore. `Storage` says why.
        self._held = hal, hal.create_semaphore(0)

    def fence(self) -> Any:
        """What the work of the next `run` must signal."""
        self.advance(fence := rt.HalFence(1))
        return fence

    def advance(self, fence: Any, wait: Any = None) -> None:
        """Makes `fence` that, and `wait` the one before. Each must be new, or have served this semaphore."""
        if wait is not None:
            wait.insert(self._held[1], self._goal)
        self._goal += 1
        fence.insert(self._held[1], self._goal)

    def run(self, submit: Callable[..., Any], *arguments: Any, expected: float = 0) -> None:
        """`submit` runs no Python, so an interrupt can come only after it has queued.

        Each waking takes a core from a worker, so a sleep lasts for most of any seconds that are `expected`.
        """
        (hal, done), goal = self._held, self._goal
        began = time.perf_counter()
        try:
            submit(*arguments)
            while done.query() != goal:
                waited = time.perf_counter() - began
                if self._polls and waited < POLL_SECONDS:
                    _give_way()
                elif self._polls:
                    done.wait(goal)
                else:
                    # IREE's wait ends by spinning until the worker that woke it has moved on. If it has
                    # just taken that worker's core, that lasts for a whole time slice.
                    time.sleep(max(min(waited * SLEEP_SHARE, LONGEST_SLEEP), expected * FIRST_SLEEP - waited))
        except FAILURES:
            # A semaphore that has failed stays failed.
            self._held, self.failures = (hal, hal.create_semaphore(0)), self.failures + 1
            raise
        except BaseException:
            # The caller is about to release storage that the device still writes.
            done.wait(goal)
            raise
