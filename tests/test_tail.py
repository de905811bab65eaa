"""Many rows or a few tokens only read rho, and keep their latest queries and values beside it."""

import numpy as np
import pytest

from dragon_iree import DragonError, models
from dragon_iree.models import _stream, _tail
from tests.small_model import ODD_DECAY, SMALL, V, error, loop, rounded

ROWS = 16
TOKENS = np.random.default_rng(3).integers(V, size=(ROWS, 80))


@pytest.fixture(autouse=True)
def a_tail_for_every_step(monkeypatch):
    monkeypatch.setitem(_tail.LEAST_TOKENS, "cpu", (1, ROWS))


def calls(model):
    return {name: usage.calls for name, usage in model.module.profile().items() if usage.calls}


@pytest.mark.each_device(slow_on_vulkan=True)
def test_rho_is_written_only_when_the_tail_is_full_with_every_kind_of_decay(int8, setup):
    model, expected = models.load(int8, setup.device), loop(TOKENS, tensors=rounded(SMALL), decay=ODD_DECAY)
    # Three steps of `decode` leave a scale that is not 1.
    singles = [model.stream() for _ in range(ROWS)]
    stream = model.stream(ROWS)
    for row, single in enumerate(singles):
        single.feed(TOKENS[row, :3])
        stream.replace([row], single)
    before = np.array(stream._state["rho.1"])
    model.module.reset_profile()
    logits = [stream.feed(piece) for piece in np.split(TOKENS[:, 3:35], [1, 2, 5, 21, 30, 31], 1)]
    assert calls(model) == {"decode_tail": 7}
    np.testing.assert_array_equal(stream._state["rho.1"], before)
    logits += [stream.feed(piece) for piece in np.split(TOKENS[:, 35:], [1, 17, 20, 40], 1)]
    assert calls(model) == {"decode_tail": 11, "fold_tail": 4, "prefill": 1}
    assert error(np.concatenate(logits, 1), expected[:, 3:]) < 1e-4


@pytest.mark.each_device(slow_on_vulkan=True)
def test_nothing_past_a_rows_own_tail_is_read_and_a_fork_has_the_same_bits(small, setup, tmp_path):
    model = models.load(small, setup.device)
    (stream := model.stream(ROWS)).feed(TOKENS[:, :2])
    for name, array in stream._tail.arrays.items():
        spoiled = np.array(array)
        spoiled[:, :, 2:] = spoiled[5] = np.nan
        stream._tail.arrays[name] = model.module.to_device(spoiled)
    stream._bound.clear()
    stream.reset([5])
    twin, expected = stream.fork(), loop(TOKENS[:, :9])[:, 2:]
    expected[5] = loop(TOKENS[5:6, 2:9])[0]
    logits = stream.feed(TOKENS[:, 2:6])
    np.testing.assert_array_equal(twin.feed(TOKENS[:, 2:6]), logits)
    stream.save(tmp_path / "state")
    for each in (stream, twin, model.restore(tmp_path / "state")):
        assert error(np.concatenate([logits, each.feed(TOKENS[:, 6:9])], 1), expected) < 1e-4


@pytest.mark.each_device(slow_on_vulkan=True)
def test_a_tail_in_other_storage_is_copied_there(small, setup):
    module, random = models.load(small, setup.device).module, np.random.default_rng(0)
    entry = next(each for each in module.manifest.entries if each.name == "decode_tail")
    inputs = {each.name: random.standard_normal(each.shape_at(2, 3)) for each in entry.inputs}
    inputs |= {"tokens": TOKENS[:2, :3], "position": [4, 31], "filled": [4, 31]}
    changed = (
        np.asarray(module.call("decode_tail", inputs)["values.0"]) != np.float32(inputs["values.0"])
    ).any(3)
    assert [np.flatnonzero(row).tolist() for row in changed] == [[4, 5, 6], [31]]


def test_one_row_takes_no_memory_for_a_tail_and_nor_does_a_cached_state(small):
    model = models.load(small, "cpu")
    (single := model.stream()).feed([1])
    (many := model.stream(ROWS)).feed(TOKENS[:, :1])
    kept = many.fork([3])._compact()
    assert (single._tail.arrays, kept._tail.arrays, len(many._tail.arrays)) == ({}, {}, 4)
    assert error(kept.feed(TOKENS[3, 1:2]), loop(TOKENS[3:4, :2])[0, 1:]) < 1e-4


def test_a_stream_keeps_the_logits_memory_of_only_one_large_feed(small, monkeypatch):
    monkeypatch.setattr(_stream, "KEPT_LOGITS", 2 * ROWS * V)
    stream = models.load(small, "cpu").stream(ROWS)
    logits = [stream.feed(piece) for piece in np.split(TOKENS[:, :15], [1, 3, 6, 10], 1)]
    assert [time for _, time, _ in stream._bound] == [1, 5]
    assert error(np.concatenate(logits, 1), loop(TOKENS[:, :15])) < 1e-4


def test_only_an_array_on_the_device_can_be_held(small):
    stream = models.load(small, "cpu").stream()
    inputs = stream._state | {"tokens": [[1]]}
    for name in ("tokens", "nothing"):
        with pytest.raises(DragonError, match=f"held: got '{name}', needs an input that is on cpu"):
            stream._module.bind("decode", inputs, held=name)
