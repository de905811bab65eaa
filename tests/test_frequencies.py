"""Rope's frequencies in the BDH module, which no cast may round."""

import copy

import pytest
import torch
from safetensors.torch import load_file

from dragon_iree.torch import BDH
from tests.test_layers import SMALL


@pytest.fixture
def device(device_with):
    return device_with("layer")


def replace_data(model):
    """As some wrappers for mixed precision cast."""
    for each in (*model.parameters(), *model.buffers()):
        each.data = each.data.bfloat16()
    return model


@pytest.mark.parametrize(
    "cast",
    [
        BDH.bfloat16,
        BDH.half,
        lambda model: model.to(torch.bfloat16),
        lambda model: model.type(torch.half),
        replace_data,
    ],
)
def test_the_frequencies_stay_exact_under_a_cast(device, cast, tmp_path):
    model, tokens = BDH(**SMALL, dropout=0), torch.randint(256, (1, 300), device=device)
    model.attn.freqs.mul_(0.7)
    exact, cast_model = model.attn.freqs.clone(), cast(copy.deepcopy(model).to(device))
    cast_model.save(tmp_path / "saved")
    assert load_file(tmp_path / "saved")["attn.freqs"].equal(exact)
    for ours, theirs in zip(model.parameters(), cast_model.parameters(), strict=True):
        ours.data = theirs.data.float()
    assert cast_model.float()(tokens)[0].equal(model.to(device)(tokens)[0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_state_dict_with_rounded_frequencies_gives_the_exact_ones(caplog, dtype):
    model = BDH(**SMALL)
    exact = model.attn.freqs.clone()
    model.load_state_dict({name: each.to(dtype) for name, each in model.state_dict().items()})
    assert (model.attn.freqs.equal(exact), "taking the exact ones" in caplog.text) == (True, True)
