"""Device arrays, storage, plans, the profile and refusals, on the compiled modules."""

import copy
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from dragon_iree import DragonError, reference, runtime
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import forward_only
from dragon_iree.runtime.backends import device

pytestmark = pytest.mark.each_device


def total(module, field):
    return sum(getattr(usage, field) for usage in module.profile().values())


def placed(module, inputs):
    return {name: module.to_device(array, array.dtype) for name, array in inputs.items()}


def test_result_types(trial_for, dtype):
    trial = trial_for(CASES["options"], dtype)
    module, recurrent, lowrank = trial.module, trial.recurrent_inputs(), trial.lowrank_inputs()
    forward = (
        *module.recurrent_attention(**forward_only(recurrent)),
        module.relu_lowrank(**forward_only(lowrank)),
    )
    results = (
        *forward,
        *module.recurrent_attention_backward(**recurrent),
        *module.relu_lowrank_backward(**lowrank),
    )
    own, f32 = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}[dtype], "float32"
    assert [np.asarray(each).dtype.name for each in results] == [
        own,
        f32,
        own,
        own,
        own,
        f32,
        f32,
        own,
        f32,
        f32,
    ]


def test_results_stay_on_the_device_until_they_are_read(trial):
    module, inputs = trial.module, trial.lowrank_inputs()
    x, weight = module.to_device(inputs["x"]), module.to_device(inputs["weight"])
    module.recurrent_attention(module.relu_lowrank(x, weight), x)
    module.reset_profile()
    context, _ = module.recurrent_attention(module.relu_lowrank(x, weight), x)
    assert (total(module, "bytes_to_device"), total(module, "bytes_from_device")) == (0, 0)
    expected, _ = reference.recurrent_attention(reference.relu_lowrank(x, weight), x)
    assert reference.judge(context, expected, "f32").passed
    assert module.profile()["recurrent_attention_from_zero"].bytes_from_device == context.nbytes


def test_profile_counts_and_resets(trial, setup):
    module, inputs = trial.module, forward_only(trial.recurrent_inputs())
    module.reset_profile()
    for _ in range(3):
        module.recurrent_attention(**inputs)
    ((name, usage),) = module.profile().items()
    assert (name, usage.calls) == ("recurrent_attention", 3)
    assert usage.bytes_to_device == 3 * sum(array.nbytes for array in inputs.values())
    assert usage.seconds > 0
    assert usage.kernels == setup.kernels
    assert ("chunk_output" in usage.dispatches) == (setup.kernels != "codegen")
    module.reset_profile()
    assert module.profile() == {}
    assert usage.calls == 3


@pytest.mark.parametrize(
    ("time", "absent", "options", "entry"),
    [
        (1, (), {}, "recurrent_attention_step"),
        (1, ("rho",), {"final_state": False}, "recurrent_attention_step"),
        (2, (), {}, "recurrent_attention"),
        (2, ("rho",), {}, "recurrent_attention_from_zero"),
        (2, (), {"final_state": False}, "recurrent_attention_no_final"),
        (2, ("rho",), {"final_state": False}, "recurrent_attention_stateless"),
    ],
)
def test_a_call_takes_the_entry_point_with_the_least_work(trial, time, absent, options, entry):
    trial.module.reset_profile()
    trial.module.recurrent_attention(
        **forward_only(trial.recurrent_inputs(time=time)) | dict.fromkeys(absent), **options
    )
    assert list(trial.module.profile()) == [entry]


def test_a_plan_allocates_ahead_of_its_calls(trial):
    module, plan = trial.module, trial.module.plan(2, 65)
    inputs = placed(module, trial.recurrent_inputs())
    module.reset_profile()
    for _ in range(3):
        plan.recurrent_attention(**forward_only(inputs))
        plan.recurrent_attention_backward(**inputs)
    assert (total(module, "calls"), total(module, "allocations")) == (6, 0)


def test_a_plan_never_overwrites_a_held_result(trial):
    plan = trial.module.plan(2, 65)
    inputs = [forward_only(trial.recurrent_inputs()) for _ in range(5)]
    for each, (context, _) in zip(inputs, [plan.recurrent_attention(**each) for each in inputs], strict=True):
        assert reference.judge(context, reference.recurrent_attention(**each)[0], "f32").passed


def test_a_plan_refuses_other_sizes(trial):
    with pytest.raises(DragonError, match=r"query: got shape \[2,3,64,16\], needs \[2,3,65,16\]"):
        trial.module.plan(2, 65).recurrent_attention(**forward_only(trial.recurrent_inputs(time=64)))
    for sizes, message in (
        ((-1, 4), "batch: got -1"),
        ((1, 2.5), "time: got 2.5"),
        ((2**20, 2**20), "the limit is"),
    ):
        with pytest.raises(DragonError, match=message):
            trial.module.plan(*sizes)


def test_idle_storage_is_reused_and_bounded(bundle, trial, setup):
    module, inputs = runtime.load(bundle, setup.device), trial.lowrank_inputs(time=400)
    for time in [*range(1, 400), 399, 399]:
        module.reset_profile()
        module.relu_lowrank(inputs["x"][:, :, :time], inputs["weight"])
    assert total(module, "allocations") == 0
    largest_call = inputs["x"].nbytes + inputs["weight"].nbytes + inputs["grad"].nbytes
    assert sum(size * count for size, count in module._pool._counts.items()) < 2.1 * largest_call


def test_a_result_that_a_collection_frees_is_reused(bundle, trial, setup):
    module = runtime.load(bundle, setup.device)
    inputs = placed(module, {name: trial.lowrank_inputs()[name] for name in ("x", "weight")})
    for _ in range(2):
        module.reset_profile()
        cycle = [module.relu_lowrank(**inputs)]
        cycle.append(cycle)
        del cycle
        gc.collect()
    assert total(module, "allocations") == 0


def test_a_full_device_is_a_refusal_and_the_module_goes_on(bundle, trial, setup, monkeypatch):
    def full(self, size):
        raise MemoryError

    module, inputs = runtime.load(bundle, setup.device), trial.lowrank_inputs()
    with monkeypatch.context() as patch:
        patch.setattr(device.Device, "allocate", full)
        with pytest.raises(DragonError, match="has no room for"):
            module.relu_lowrank(**forward_only(inputs))
    trial.module = module
    trial.lowrank("afterwards", inputs)
    assert trial.misses == []


def test_copies_through_the_staging_buffer(trial, monkeypatch):
    """A GPU's path, on any device, in several pieces and a partial one."""
    monkeypatch.setattr(trial.module._engine.device, "_host_visible", False)
    array = trial.normal(device.STAGING_BYTES // 2 + 3)
    np.testing.assert_array_equal(trial.module.to_device(array), array)


def test_results_feed_another_module_of_another_dtype(trial_for):
    projection = replace(CASES["options"], name="projection", entries=("=relu_lowrank",))
    narrow, wide = trial_for(projection, "f16"), trial_for(CASES["options"], "f32")
    inputs = narrow.lowrank_inputs()
    query = narrow.module.relu_lowrank(inputs["x"], inputs["weight"])
    context, _ = wide.module.recurrent_attention(query, inputs["x"])
    assert reference.judge(context, reference.recurrent_attention(query, inputs["x"])[0], "f32").passed


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda array: pickle.loads(pickle.dumps(array))]
)
def test_a_copy_of_a_result_does_not_share_its_storage(trial, duplicate):
    array = trial.module.to_device(np.ones(5))
    twin = duplicate(array)
    del array
    trial.module.to_device(np.zeros(5))
    assert np.asarray(twin).tolist() == [1] * 5


def test_threads_share_a_module_and_keep_their_cores(trial):
    def work(inputs):
        before = os.sched_getaffinity(0)
        contexts = [trial.module.recurrent_attention(**inputs)[0] for _ in range(10)]
        expected, _ = reference.recurrent_attention(**inputs)
        return os.sched_getaffinity(0) == before and all(
            reference.judge(each, expected, "f32").passed for each in contexts
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(
            pool.map(work, [forward_only(trial.recurrent_inputs(time=time)) for time in (1, 5, 33, 65)])
        )


@pytest.mark.parametrize(
    ("call", "changes", "message"),
    [
        ("recurrent_attention", {"inplace": True}, "rho: got a host array"),
        ("recurrent_attention", {"inplace": True, "rho": None}, "rho: got None"),
        ("recurrent_attention", {"query": None}, "query: got NoneType"),
        (
            "recurrent_attention",
            {"query": np.zeros((3, 65, 16))},
            r"query: got shape \[3,65,16\], needs \[B,3,T,16\]",
        ),
        ("recurrent_attention", {"decay": "fast"}, "decay: got str"),
        ("recurrent_attention", {"decay": [[1], [1, 2]]}, "decay: got list"),
        ("recurrent_attention", {"decay": np.ones(3, complex)}, "decay: got dtype complex128"),
        (
            "recurrent_attention_backward",
            {"grad_context": np.zeros((2, 1, 65, 8))},
            "grad_context: got shape",
        ),
        ("recurrent_attention_backward", {"grad_rho": np.zeros((2, 3, 8, 16))}, "grad_rho: got shape"),
        ("recurrent_attention_backward", {"needs": ("query", "key")}, "needs: got .*key"),
        ("relu_lowrank", {"weight": np.zeros((2, 3, 8, 16))}, r"weight: got shape \[2,3,8,16\]"),
        ("relu_lowrank", {"threshold": None}, "threshold: got NoneType"),
        ("relu_lowrank_backward", {"grad": np.zeros((2, 3, 64, 16))}, "grad: got shape"),
        ("relu_lowrank_backward", {"needs": 3}, "needs: got 3"),
    ],
)
def test_bad_input_is_refused_before_anything_is_launched(trial, call, changes, message):
    inputs = trial.lowrank_inputs() if "lowrank" in call else trial.recurrent_inputs()
    trial.module.reset_profile()
    with pytest.raises(DragonError, match=message):
        getattr(trial.module, call)(**(inputs if "backward" in call else forward_only(inputs)) | changes)
    assert total(trial.module, "calls") == 0


def test_a_refused_update_in_place_leaves_rho_alone(trial):
    host = forward_only(trial.recurrent_inputs(time=16, x_heads=3))
    inputs = placed(trial.module, host)
    for changes in ({"final_state": False}, {"value": inputs["rho"]}, {"decay": np.ones(2)}):
        with pytest.raises(DragonError):
            trial.module.recurrent_attention(**inputs | changes, inplace=True)
    np.testing.assert_array_equal(inputs["rho"], host["rho"])


def test_a_missing_entry_point_is_named(trial_for):
    trial = trial_for(CASES["burn_dragon_lowrank_shared"], "f32")
    with pytest.raises(DragonError, match="build it with --entries relu_lowrank_backward"):
        trial.module.relu_lowrank_backward(**trial.lowrank_inputs())
