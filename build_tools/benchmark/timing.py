"""The two ways in which jobs take turns, so that none disturbs the timing of another."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import statistics
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from build_tools.benchmark.results import Record

# It measures, and returns its record.
Turn = Callable[[], Record]
READY = "ready"
# Long enough for the kernels that stopped processes had queued.
DRAIN_SECONDS = 0.1
# Thread pools spin for a while after their last work, and would take cores from the next contender.
PAUSE_SECONDS = 0.15
# Jobs are forked from a process that has imported these. None of them may start CUDA.
PRELOAD = ["torch", "jax", "sympy"]


class Job(NamedTuple):
    """`prepare` compiles, checks and warms up."""

    label: Record
    prepare: Callable[[], Turn]


def in_rounds(jobs: Sequence[Job], rounds: int) -> Iterator[tuple[int, Record]]:
    """For a CPU, whose cores are shared and drift in speed: a row's jobs take short turns in alternation."""
    for _, group in itertools.groupby(enumerate(jobs), lambda each: each[1].label.get("row")):
        turns = {index: job.prepare() for index, job in group}
        taken: dict[int, list[Record]] = {index: [] for index in turns}
        for _, (index, turn) in itertools.product(range(rounds), turns.items()):
            time.sleep(PAUSE_SECONDS)
            taken[index].append(turn())
        for index, records in taken.items():
            record = max(records, key=lambda each: each.get("error_share", 0))
            if times := [each["milliseconds"] for each in records if "milliseconds" in each]:
                record |= {"milliseconds": statistics.median(times), "turns": times}
            yield index, record


def _work(job: Job, pipe: Connection) -> None:
    # A group of its own, so that its compile workers stop with it.
    os.setpgid(0, 0)
    try:
        turn = job.prepare()
        pipe.send(READY)
        pipe.recv()
        pipe.send(turn())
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


def in_turns(jobs: Sequence[Job], workers: int, seconds: float) -> Iterator[tuple[int, Record]]:
    """For a GPU: jobs prepare side by side in processes of their own, and are timed one at a time.

    The others are stopped meanwhile, so each has the GPU and the CPU to itself.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOAD)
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
