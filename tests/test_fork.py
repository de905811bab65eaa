"""Forked children, as multiprocessing, a DataLoader's workers and prefork servers make them."""

import sys

import pytest

from dragon_iree.conformance._cases import CASES
from tests.commands import FORMAT_1, python

START = """
import multiprocessing, os, signal, sys, threading, numpy as np
from dragon_iree import DragonError, models, runtime
def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(60)
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
"""
ON_A_CPU = """
ops, model, threads = sys.argv[1], sys.argv[2], int(sys.argv[3])
x, weight = np.ones((1, 1, 300, 4)), np.ones((2, 4, 8))
module, model = runtime.load(ops, "cpu", threads=threads), models.load(model, "cpu", threads=threads)
earlier, plan, stream = module.relu_lowrank(x, weight), module.plan(1, 300), model.stream()
stream.feed([1, 2]), stream.feed([3])
twin = stream.fork()
expected = twin.feed([4]), twin.feed([5, 6])
def check(depth=0):
    for each in (module, plan, runtime.load(ops, "cpu", threads=threads), runtime.load(ops, "cpu")):
        assert (np.asarray(each.relu_lowrank(x, weight)) == 4).all()
        assert np.asarray(each.recurrent_attention(earlier, x)[0]).max() == 299 * 128
    if depth:
        in_a_child(lambda: check(depth - 1))
    assert (stream.feed([4]) == expected[0]).all() and (stream.feed([5, 6]) == expected[1]).all()
    return True
def busy():
    while True:
        module.relu_lowrank(x, weight)
in_a_child(lambda: None)
in_a_child(lambda: in_a_child(check))
threading.Thread(target=busy, daemon=True).start()
for _ in range(5):
    in_a_child(lambda: check(1))
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    assert pool.map(check, [0] * 4, 1) == [True] * 4
assert check()
"""
ON_A_GPU = """
path, device = sys.argv[1:]
module, x, weight = runtime.load(path, device), np.ones((1, 1, 3, 8)), np.ones((3, 8, 16))
earlier = module.relu_lowrank(x, weight)
def refused():
    global module, earlier
    uses = lambda: module.relu_lowrank(x, weight), earlier.__array__, lambda: runtime.load(path, device)
    for use in uses:
        try:
            use()
        except DragonError as error:
            print(error)
    del module, earlier, uses, use
in_a_child(lambda: None)
in_a_child(refused)
assert (np.asarray(module.relu_lowrank(x, weight)) == 8).all()
"""
A_DATA_LOADER = """
import torch
from dragon_iree.torch import relu_lowrank, use
use(sys.argv[1])
def total(batch):
    return relu_lowrank(torch.full((1, 1, 9, 8), float(batch[0])), torch.ones(3, 8, 16)).max().item()
assert total([1]) == 8
options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
loader = torch.utils.data.DataLoader(range(4), collate_fn=total, **options)
assert list(loader) == [0, 8, 16, 24]
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")


def run(program, *arguments):
    done = python("-W", "ignore", "-c", START + program, *arguments, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("threads", [1, 2])
def test_on_a_cpu_a_child_uses_what_it_inherits_and_what_it_loads(threads):
    run(ON_A_CPU, FORMAT_1, FORMAT_1.with_name("format-2") / "model", threads)


def test_a_data_loaders_workers_use_the_ops(bundle_for):
    run(A_DATA_LOADER, bundle_for(CASES["options"], "f32"))


@pytest.mark.each_device
def test_on_a_gpu_a_child_is_refused_at_once(setup, bundle):
    printed = run(ON_A_GPU, bundle, setup.device)
    assert printed.count("start it with 'spawn'") == (0 if setup.device == "cpu" else 3)
