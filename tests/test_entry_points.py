"""The table of built-in entry points, and the selection among them."""

import pytest

from dragon_iree.bundle._entry_points import SPECIFICATION, Sizes, covers, entries_of, picked
from dragon_iree.compiler.entries.built_in import FUNCTIONS
from tests.commands import ROOT

SIZES = Sizes(2, 8, 1024, "bf16")


def test_every_released_entry_point_keeps_its_name_and_signature():
    def listed(tensors):
        return " ".join(str(tensor).replace(" ", "") for tensor in tensors)

    found = {
        f"{each.name} ({each.op}): {listed(each.inputs)} -> {listed(each.results)}"
        for _, each in picked(SIZES, ["all"])
    }
    assert found >= set((ROOT / "tests" / "data" / "entry-points.txt").read_text().splitlines())
    assert FUNCTIONS.keys() == SPECIFICATION.keys()


@pytest.mark.parametrize("op", SPECIFICATION)
def test_each_entry_point_is_the_first_to_cover_its_own_call(op):
    entries = list(entries_of(op, SIZES))
    assert len({entry.name for entry in entries}) == len(entries)
    for entry in entries:
        _, heads, time, _ = entry.inputs[op.startswith("recurrent")].shape
        given, wanted = ([tensor.name for tensor in side] for side in (entry.inputs, entry.results))
        assert next(e for e in entries if covers(e, heads, 1 if time == 1 else 9, given, wanted)) == entry


def test_only_an_input_that_has_a_neutral_value_may_be_left_out():
    named = {each.name: each for each in entries_of("layer_backward", SIZES, with_options=False)}
    stateless, keeping, general = (named[f"layer_backward{each}"] for each in ("_stateless", "_keeping", ""))
    given = [tensor.name for tensor in stateless.inputs]
    assert [covers(each, 1, 9, given, ["x"]) for each in (stateless, keeping, general)] == [True, False, True]
