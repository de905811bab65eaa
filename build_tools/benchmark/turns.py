"""Runs jobs in processes of their own. They compile side by side, and are timed one at a time.

While one is timed the others are stopped, so it has the card and the CPU to itself.
"""

import contextlib
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

# A job compiles, calls its argument, which returns when its turn has come, and returns its record.
Job = Callable[[Callable[[], None]], dict[str, Any]]
READY = "ready"
# Long enough for the kernels that stopped processes had queued.
DRAIN_SECONDS = 0.1


def _work(job: Job, pipe: Connection) -> None:
    # A group of its own, so that its compile workers stop with it.
    os.setpgid(0, 0)

    def await_turn() -> None:
        pipe.send(READY)
        pipe.recv()

    try:
        pipe.send(job(await_turn))
    except Exception as error:
        traceback.print_exc(limit=-2)
        pipe.send({"failed": " ".join(f"{type(error).__name__}: {error}".split())[:200]})


def _signal(process: Any, number: int) -> None:
    try:
        os.killpg(process.pid, number)
    except ProcessLookupError:
        # It has ended, or has not made its group yet.
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


def _receive(pipe: Any, deadline: float) -> Any:
    try:
        return pipe.recv() if pipe.poll(max(deadline - time.monotonic(), 1)) else {"failed": "out of time"}
    except (EOFError, ConnectionError):
        return {"failed": "its process died"}


def run(
    jobs: Sequence[Job], workers: int, seconds: float, preload: list[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each job's index and record, as they finish."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(preload)
    waiting, deadline = list(enumerate(jobs)), time.monotonic() + seconds
    running: dict[Any, tuple[int, Any]] = {}
    ended: list[Any] = []
    retried: set[int] = set()
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < workers:
                (index, job), (pipe, far_end) = waiting.pop(0), context.Pipe()
                process = context.Process(target=_work, args=(job, far_end))
                process.start()
                far_end.close()
                running[pipe] = index, process
            # A process that ends gives its device memory back, which would disturb a measurement.
            while ended:
                ended.pop().join(10)
            ready: list[Any] = wait(list(running), deadline - time.monotonic())
            others = [process for pipe, (_, process) in running.items() if pipe not in ready]
            for other in others:
                _signal(other, signal.SIGSTOP)
            time.sleep(DRAIN_SECONDS)
            records = []
            for each in ready:
                if (record := _receive(each, deadline)) == READY:
                    each.send(None)
                    record = _receive(each, deadline)
                records.append((running[each][0], record))
            for other in others:
                _signal(other, signal.SIGCONT)
            for each in ready:
                ended.append(running.pop(each)[1])
                _signal(ended[-1], signal.SIGKILL)
            for index, record in records:
                # The others may have taken the memory that it needed, so a job gets a second try.
                if "failed" in record and index not in retried:
                    retried.add(index)
                    waiting.append((index, jobs[index]))
                else:
                    yield index, record
        for index, _ in (*running.values(), *waiting):
            yield index, {"failed": "out of time"}
    finally:
        for _, process in running.values():
            _signal(process, signal.SIGKILL)
