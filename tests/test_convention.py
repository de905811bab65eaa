"""Calls each entry point as a C program would, to see that it makes its own checks."""

import iree.runtime as rt
import numpy as np
import pytest

from dragon_iree import DragonError, reference
from dragon_iree.runtime.backends.storage import Storage
from dragon_iree.runtime.calls.executable import Slot

pytestmark = pytest.mark.each_device


def invoke(module, entry, batch=2, time=5, reshape=None, short=None, claim=lambda name, *true: true):
    """`reshape` gives one input other sizes. `short` takes a byte from one result or from scratch.

    `claim` gives the shape and dtype that an input's view states, whatever its buffer holds.
    """
    engine = module._engine
    signature = engine.signature(entry, batch, time)
    inputs = []
    for tensor in entry.inputs:
        slot = Slot.of(tensor, *(reshape[1:] if reshape and reshape[0] == tensor.name else (batch, time)))
        inputs.append(module.to_device(np.ones(slot.shape), slot.dtype))
    sizes = {slot.name: slot.size for slot in signature.results} | {"scratch": signature.scratch}
    buffers = [engine.device.allocate(max(size - (name == short), 1)) for name, size in sizes.items()]
    storages = [array._storage for array in inputs] + [Storage(engine.device, each, 0) for each in buffers]
    claimed = [
        Slot(tensor.name, *claim(tensor.name, array.shape, array.dtype), 0)
        for tensor, array in zip(entry.inputs, inputs, strict=True)
    ]
    engine.executable.submit(
        signature, engine.executable.arguments(signature._replace(inputs=claimed), storages)
    )


def test_storage_of_exactly_the_stated_size_is_enough_and_less_is_refused(trial):
    for entry in trial.module.manifest.entries:
        invoke(trial.module, entry)
        for tensor in entry.results:
            with pytest.raises(DragonError, match=r"length|OUT_OF_RANGE"):
                invoke(trial.module, entry, short=tensor.name)
        if trial.module._engine.signature(entry, 2, 5).scratch:
            with pytest.raises(DragonError, match=f"scratch: smaller than {entry.name}_scratch_size"):
                invoke(trial.module, entry, short="scratch")


def test_inputs_that_disagree_on_b_or_t_are_refused(trial):
    refused = 0
    for entry in trial.module.manifest.entries:
        for tensor in entry.inputs[1:]:
            for letter, sizes in (("B", (1, 5)), ("T", (2, 4))):
                if letter in tensor.shape:
                    with pytest.raises(DragonError, match=f"{tensor.name}: its {letter} differs"):
                        invoke(trial.module, entry, reshape=(tensor.name, *sizes))
                    refused += 1
    assert refused > len(trial.module.manifest.entries)


@pytest.mark.parametrize(
    "change",
    [
        lambda shape, dtype: ((*shape, 1), dtype),
        lambda shape, dtype: ((*shape[:-1], shape[-1] - 1) if shape else (1,), dtype),
        lambda shape, dtype: (shape, np.dtype(np.float16)),
    ],
    ids=["rank", "fixed size", "dtype"],
)
def test_an_input_of_another_type_is_refused(trial, change):
    for entry in trial.module.manifest.entries:
        for wrong in (tensor.name for tensor in entry.inputs):
            with pytest.raises(DragonError, match="mismatch"):
                invoke(
                    trial.module,
                    entry,
                    claim=lambda name, *true, w=wrong: change(*true) if name == w else true,
                )


def test_no_view_can_claim_more_than_its_buffer_holds(trial):
    """So checking an input's shape also checks its storage."""
    with pytest.raises(IndexError, match="exceeds backing buffer"):
        rt.HalBufferView(trial.module._engine.device.allocate(319), (2, 1, 5, 8), rt.HalElementType.FLOAT_32)


@pytest.mark.parametrize(("sizes", "letter"), [((0, 5), "B"), ((2, 0), "T")])
def test_empty_inputs_are_refused(trial, sizes, letter):
    for entry in trial.module.manifest.entries:
        if letter in entry.inputs[0].shape:
            with pytest.raises(DragonError, match=f"{letter} must be at least 1"):
                invoke(trial.module, entry, *sizes)


def test_the_entry_point_without_fences_returns_when_its_result_is_ready(trial):
    module, inputs = trial.module, trial.lowrank_inputs(time=4000) | {"mask": np.ones(16)}
    del inputs["grad"]
    executable, y = module._engine.executable, module.to_device(np.zeros((2, 3, 4000, 16)))
    placed = [module.to_device(array) for array in inputs.values()]
    scratch = module._pool.scratch(module._engine.signature(module.manifest.entries[0], 2, 4000).scratch)
    arguments, results = rt.VmVariantList(7), rt.VmVariantList(1)
    for array in placed:
        arguments.push_ref(array._storage.view(array.shape, array.dtype))
    arguments.push_ref(y._storage.ref)
    arguments.push_ref(scratch.ref)
    executable._context.invoke(executable._module.lookup_function("relu_lowrank"), arguments, results)
    assert reference.judge(y, reference.relu_lowrank(**inputs), "f32").passed
    assert results.get_as_object(0, rt.HalBufferView).shape == [2, 3, 4000, 16]


def test_the_module_allocates_nothing_itself(trial):
    allocator = trial.module._engine.device.hal.allocator
    inputs = {name: trial.module.to_device(array) for name, array in trial.recurrent_inputs().items()}
    trial.module.recurrent_attention_backward(**inputs)
    before = allocator.statistics
    trial.module.recurrent_attention_backward(**inputs)
    assert before["device_bytes_allocated"] + before["host_bytes_allocated"] > 0
    assert allocator.statistics == before


def test_scratch_grows_in_proportion_to_time(trial):
    for entry in trial.module.manifest.entries:
        size = trial.module._engine.executable.size
        short, long = (size(entry, "scratch", 1, time) for time in (4096, 40960))
        assert long <= 11 * short


def test_the_manifests_formula_for_scratch_is_the_modules(trial):
    (target,), size = trial.module.manifest.targets, trial.module._engine.executable.size
    for entry in trial.module.manifest.entries:
        for batch, time in ((1, 1), (2, 63), (3, 64), (1, 513), (7, 2049), (1, 2**24), (2**24, 1)):
            assert target.scratch_bytes(entry.name, batch, time) == size(entry, "scratch", batch, time)
