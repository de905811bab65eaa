"""Seeded random sizes and options, on the compiled modules."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragon_iree import BlockPattern
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import clear_of_gate

pytestmark = pytest.mark.each_device
batches, seeds = st.integers(0, 3), st.integers(0, 2**32)
# Short, or within a token of a multiple of 32.
times = st.integers(0, 40) | st.builds(
    lambda tiles, off: 32 * tiles + off, st.integers(1, 18), st.integers(-1, 1)
)
decays = st.sampled_from([0, 1, 1e-30, -1]) | st.floats(-1, 1.00390625, width=32)
masks = (
    st.none()
    | st.builds(BlockPattern.from_blocks, st.integers(1, 20), st.lists(st.integers(0, 8)))
    | st.lists(st.sampled_from([0, 0.5, 1]), min_size=16, max_size=16).map(np.float32)
)


def subsets(*names):
    return st.lists(st.sampled_from(names), min_size=1, unique=True)


@settings(max_examples=30)
@given(
    batch=batches,
    time=times,
    x_heads=st.sampled_from([1, 3]),
    decay=st.none() | st.lists(decays, min_size=3, max_size=3).map(np.float32),
    absent=st.sets(st.sampled_from(["rho", "grad_rho"])),
    needs=st.none() | subsets("query", "value", "rho", "decay"),
    final_state=st.booleans(),
    seed=seeds,
)
def test_recurrent_attention(trial_for, dtype, batch, time, x_heads, decay, absent, needs, final_state, seed):
    trial = trial_for(CASES["options"], dtype, seed)
    inputs = trial.recurrent_inputs(batch, time, x_heads) | {"decay": decay} | dict.fromkeys(absent)
    trial.recurrent("", inputs, needs, final_state)
    assert trial.misses == []


@settings(max_examples=30)
@given(
    batch=batches,
    time=times,
    x_heads=st.sampled_from([1, 3]),
    bias=st.sampled_from([None, (3, 16), (3, 1, 16), (1, 1, 16)]),
    threshold=st.floats(-2, 2, width=32),
    mask=masks,
    needs=st.none() | subsets("x", "weight", "bias"),
    seed=seeds,
)
def test_relu_lowrank(trial_for, dtype, batch, time, x_heads, bias, threshold, mask, needs, seed):
    trial = trial_for(CASES["options"], dtype, seed)
    options = {"bias": bias and trial.normal(*bias), "threshold": threshold, "mask": mask}
    trial.lowrank("", clear_of_gate(trial.lowrank_inputs(batch, time, x_heads) | options), needs)
    assert trial.misses == []
