"""Many threads, many calls, many exits, and too little memory."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dragon_iree import DragonError, reference, runtime
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import Trial
from tests.commands import FORMAT_1, python, succeed

STATUS = """
import sys, numpy as np
from dragon_iree import DragonError, runtime
def status(field):
    return 1024 * next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field))
"""
MANY_CALLS = """
import gc
from dragon_iree.runtime.backends.storage import Storage
m, random = runtime.load(*sys.argv[1:3]), np.random.default_rng(0)
x, weight = np.ones((3, 1, 40, 8), np.float32), m.to_device(np.ones((3, 8, 16)))
# The largest call comes first, as storage is kept up to its size.
m.recurrent_attention_backward(m.relu_lowrank(x, weight), x, np.ones((3, 3, 40, 8)))
def calls(count):
    m.reset_profile()
    for round in range(count // 2):
        part = x[: random.integers(1, 4), :, : random.integers(1, 41)]
        y = m.relu_lowrank(part, weight)
        if round % 16:
            np.asarray(m.relu_lowrank(part, weight))
        elif round % 32:
            np.asarray(m.recurrent_attention(y, part)[1])
        else:
            m.recurrent_attention_backward(y, part, np.ones((*y.shape[:3], 8)))
    # IREE's own count never falls on Vulkan.
    held = sum(each.size for each in gc.get_objects() if type(each) is Storage)
    return status("VmRSS"), held, sum(usage.allocations for usage in m.profile().values())
print(*calls(1000), *calls(int(sys.argv[3])))
"""
ENDINGS = (
    "",
    "cycle = [m, y]; cycle.append(cycle); del m, y",
    "del m",
    "plan = m.plan(1, 2); z = plan.relu_lowrank(x, weight); del m",
    "import builtins; builtins.kept = y; sys.exit()",
    "import atexit; atexit.register(np.asarray, y)",
    "threading.Thread(target=lambda kept=y: threading.Event().wait(), daemon=True).start()",
    "threading.Thread(target=lambda: [m.relu_lowrank(x, weight) for _ in range(50)]).start()",
    "try: m.relu_lowrank(y, weight)\nexcept DragonError as error: kept = error",
    "def run():\n while True: m.relu_lowrank(x, weight)\nthreading.Thread(target=run, daemon=True).start()",
)


@pytest.mark.each_device
def test_eight_threads_share_a_module(trial):
    def work(seed):
        own = Trial(trial.module, trial.sizes, trial.dtype, trial.chunk, seed)
        together.wait()
        for time in (1, 5 + seed, 70):
            own.recurrent("", own.recurrent_inputs(1 + seed % 3, time))
            own.lowrank("", own.lowrank_inputs(1 + seed % 3, time))
        return own.misses

    together = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [[]] * 8


@pytest.mark.each_device
def test_memory_stays_flat_over_thousands_of_calls(bundle, setup, briefly):
    count = 2000 if briefly else 10_000
    printed = succeed(sys.executable, "-c", STATUS + MANY_CALLS, bundle, setup.device, count)
    host, device, _, later_host, later_device, allocations = map(int, printed.split())
    # A leak of 400 bytes a call would show on the host, and one of 40 on the device.
    assert later_host - host < 400 * count
    assert 0 < later_device < device + 40 * count
    assert allocations < count / 5


@pytest.mark.each_device
def test_thirty_processes_that_hold_results_exit_cleanly(bundle_for, setup):
    start = """
import sys, threading, numpy as np
from dragon_iree import DragonError, runtime
m, x, weight = runtime.load(*sys.argv[1:]), np.ones((1, 1, 2, 32)), np.ones((4, 32, 16))
y = m.relu_lowrank(x, weight)
"""
    path = bundle_for(CASES["burn_dragon_lowrank_shared"], "f32")
    with ThreadPoolExecutor(3) as pool:
        exits = list(pool.map(lambda ending: python("-c", start + ending, path, setup.device), ENDINGS * 3))
    assert [(done.args[2].removeprefix(start), done.stderr) for done in exits if done.returncode] == []
    assert not any(word in done.stderr for done in exits for word in ("Traceback", "leaked"))


@pytest.mark.each_device
def test_a_device_can_be_opened_and_closed_again_and_again(bundle_for, setup):
    program = "for _ in range(20): runtime.load(*sys.argv[1:])"
    succeed(
        sys.executable,
        "-c",
        STATUS + program,
        bundle_for(CASES["burn_dragon_lowrank_shared"], "f32"),
        setup.device,
    )


def test_memory_that_really_runs_out_is_a_refusal_and_the_module_goes_on():
    program = """
import resource
m, weight = runtime.load(sys.argv[1], "cpu", threads=1), np.ones((2, 4, 8), np.float32)
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 2**28, resource.RLIM_INFINITY))
# The copy on the host, the result on the device, and the result's copy on the host.
for time in (2**25, 2**22, 2**21):
    try:
        np.asarray(m.relu_lowrank(np.broadcast_to(np.float32(1), (1, 1, time, 4)), weight))
    except DragonError as error:
        print(str(error).partition(": has no room")[0])
    assert (np.asarray(m.relu_lowrank(np.ones((1, 1, 2**19, 4), np.float32), weight)) == 4).all()
"""
    printed = succeed(sys.executable, "-c", STATUS + program, FORMAT_1)
    assert printed.splitlines() == ["the host", "device cpu", "the host"]


def test_threads_that_move_arrays_both_ways_between_devices(needs_vulkan):
    needs_vulkan()
    modules = [runtime.load(FORMAT_1, device) for device in ("cpu", "vulkan")]
    x, weight = np.random.default_rng(0).random((1, 1, 5, 4), np.float32), np.ones((2, 4, 8), np.float32)
    results = []

    def work(source, destination):
        there = source.to_device(x)
        for _ in range(200):
            y, moved = destination.relu_lowrank(there, weight), destination.to_device(there)
        results.append((y.device == moved.device != there.device, y))

    threads = [threading.Thread(target=work, args=pair, daemon=True) for pair in (modules, modules[::-1])]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    assert len(results) == 2
    assert all(
        moved and reference.judge(y, reference.relu_lowrank(x, weight), "f32").passed for moved, y in results
    )
    rho = modules[1].to_device(np.ones((1, 2, 8, 4)))
    with pytest.raises(DragonError, match=r"on vulkan:\d\), and inplace=True needs an f32 array on cpu"):
        modules[0].recurrent_attention(np.ones((1, 2, 5, 8)), x, rho, inplace=True)


def test_another_librarys_array_on_a_gpu_is_refused():
    class Tensor:
        device, __dlpack__ = "cuda:0", None

        def __array__(self, *arguments, **options):
            raise TypeError("copy it to the host first")

    with pytest.raises(DragonError, match=r"x: got a Tensor on cuda:0 that NumPy cannot read \(copy it"):
        runtime.load(FORMAT_1, "cpu").relu_lowrank(Tensor(), np.ones((2, 4, 8)))


@pytest.mark.parametrize(
    "use",
    [
        "m = runtime.load(ops, 'cpu'); y = m.relu_lowrank(x, weight)",
        "m = runtime.load(ops, 'cpu').plan(1, 2); y = m.relu_lowrank(x, weight)",
        "m = models.load(model, 'cpu'); y = m.stream(); y.feed([1, 2]); y.feed([3]); y = y, y.fork()",
    ],
    ids=["module", "plan", "stream"],
)
def test_storage_is_freed_with_its_last_owner_and_without_a_collection(use):
    program = f"""
import gc
from dragon_iree import models
from dragon_iree.runtime.backends.storage import Storage
(ops, model), x, weight = sys.argv[1:], np.ones((1, 1, 2, 4)), np.ones((2, 4, 8))
def held():
    return any(type(each) is Storage for each in gc.get_objects())
gc.disable()
{use}; del m; print(held()); del y; print(held())
{use}; del y; print(held()); del m; print(held())
"""
    printed = succeed(
        sys.executable, "-c", STATUS + program, FORMAT_1, FORMAT_1.with_name("format-2") / "model"
    )
    assert printed.split() == ["True", "False"] * 2
