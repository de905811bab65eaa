"""How the runtime waits for a device, with a timer standing in for the device's work."""

import contextlib
import threading
from pathlib import Path

import numpy as np
import pytest

from dragon_iree import DragonError, runtime
from dragon_iree.conformance._trial import forward_only
from dragon_iree.runtime.backends import drivers
from dragon_iree.runtime.backends.device import Device
from dragon_iree.runtime.backends.timeline import POLL_SECONDS, Timeline
from tests.commands import eventually


@pytest.fixture(params=[True, False], ids=["polling", "sleeping"])
def timeline(request):
    return Timeline(Device.open("cpu").hal, polls=request.param)


def later(seconds, log, finish):
    threading.Timer(seconds, lambda: (log.append("finished"), finish())).start()


@pytest.mark.parametrize("seconds", [POLL_SECONDS / 10, 3 * POLL_SECONDS])
def test_a_run_ends_after_its_work(timeline, seconds):
    log = []
    for count in (1, 2):
        timeline.run(later, seconds, log, timeline.fence().signal)
        assert len(log) == count


def test_an_interrupt_is_held_back_until_the_work_has_finished(timeline):
    def interrupted(fence):
        later(0.05, log, fence.signal)
        raise KeyboardInterrupt

    log = []
    with pytest.raises(KeyboardInterrupt):
        timeline.run(interrupted, timeline.fence())
    assert log == ["finished"]


def test_work_that_fails_is_reported_and_the_next_runs(timeline):
    fence, log = timeline.fence(), []
    with pytest.raises(RuntimeError, match="broke"):
        timeline.run(later, 0.001, log, lambda: fence.fail("it broke"))
    timeline.run(later, 0.001, log, timeline.fence().signal)
    assert len(log) == 2


@pytest.mark.parametrize(
    ("system", "release", "polls"),
    [
        ("Linux", "6.19.0-1-amd64", True),
        ("Linux", "7.0", True),
        ("Linux", "6.8.0-45-generic", False),
        ("Linux", "", False),
        ("Darwin", "24.1.0", False),
    ],
)
def test_a_cpu_caller_polls_only_where_that_takes_no_core(monkeypatch, system, release, polls):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.release", lambda: release)
    assert drivers.start("cpu", 1).polls == polls


@pytest.mark.parametrize(("threads", "workers"), [(1, 0), (3, 3)])
def test_the_thread_count_sets_the_workers_and_not_the_result(bundle, trial, threads, workers):
    def running():
        """Ids and not a count, as other tests' threads may be ending."""
        found = set()
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):
                if (task / "comm").read_text().startswith("iree-worker"):
                    found.add(task.name)
        return found

    inputs, before = forward_only(trial.recurrent_inputs(time=300)), running()
    module = runtime.load(bundle, "cpu", threads=threads)
    for result, usual in zip(
        module.recurrent_attention(**inputs), trial.module.recurrent_attention(**inputs), strict=True
    ):
        np.testing.assert_array_equal(result, usual)
    # A worker names itself when it first runs, and the others may have finished the call by then.
    eventually(lambda: len(running() - before) >= workers)
    assert len(running() - before) == workers


@pytest.mark.parametrize("threads", [0, 1.5, 64])
def test_a_bad_thread_count_is_refused(bundle, threads):
    with pytest.raises(DragonError, match=f"threads: got {threads}"):
        runtime.load(bundle, threads=threads)
