"""Keeps lavapipe's idle threads from taking the cores that the tests need.

Mesa waits for any of several semaphores by spinning, so an open device keeps two of IREE's threads busy.

usage: python -m tests.lavapipe ARGUMENTS    is `dragon-iree ARGUMENTS` with that
"""

import contextlib
import os
import time
from pathlib import Path

from dragon_iree import cli
from dragon_iree.runtime.backends import drivers

THREADS = Path("/proc/self/task")
NICENESS = 19


def start_politely(name, threads, start=drivers.start):
    """`drivers.start`. The new threads that do not go to sleep get a low priority."""
    before = set(THREADS.glob("*"))
    backend = start(name, threads)
    if backend.longest_axis == drivers.SOFTWARE_AXIS:
        time.sleep(0.05)
        for thread in set(THREADS.glob("*")) - before:
            with contextlib.suppress(OSError):
                if (thread / "stat").read_text().rpartition(")")[2].split()[0] == "R":
                    os.setpriority(os.PRIO_PROCESS, int(thread.name), NICENESS)
    return backend


if __name__ == "__main__":
    drivers.start = start_politely
    cli.main()
