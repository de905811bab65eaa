"""Packed and padded rows in PyTorch and JAX, beside each document alone; and pathwaycom/bdh's interface."""

import jax
import numpy as np
import pytest
import torch

import dragon_iree.jax
from dragon_iree import BDHConfig, BlockPattern, DragonError, reference
from dragon_iree import torch as ours
from dragon_iree.torch import BDH, State, _layers, pathway
from tests.test_jax import launched  # noqa: F401
from tests.test_layers import assert_alike

CONFIG = BDHConfig(
    2, 3, 8, 16, 50, decay=(1, 0.9, -0.5), threshold=(0.01, -0.02),
    pattern=BlockPattern.from_blocks(4, [0, 3]), learned_norm=True, tied_head=True,
)  # fmt: skip
TIME, RESETS, LENGTHS = 70, [[0, 64], [3, 69], [], [9]], [70, 66, 40, 0]


@pytest.fixture(autouse=True)
def device(device_with):
    return device_with("options", "fused_options", "layer", "reset", "layer_every_option")


@pytest.fixture
def batch(device):
    """A model, and the arguments of a call that goes on from five tokens."""
    model, tokens = BDH.from_config(CONFIG).to(device), torch.randint(50, (4, TIME), device=device)
    with torch.no_grad():
        for each in model.parameters():
            each += torch.randn_like(each) / 4
        _, state = model(tokens[:, :5], model.initial_state(4))
    reset = torch.tensor([[t in row for t in range(TIME)] for row in RESETS], device=device)
    lengths = torch.tensor(LENGTHS, device=device)
    return (
        model,
        tokens.masked_fill(torch.arange(TIME, device=device) >= lengths[:, None], -100),
        state,
        reset,
        lengths,
    )


def gradients(model, logits):
    return torch.autograd.grad(logits.sin().sum(), list(model.parameters()))


def alone(model, tokens, state):
    """The logits and the state, from a call for each document."""
    rows, ends = [], []
    for row, (resets, length) in enumerate(zip(RESETS, LENGTHS, strict=True)):
        own, pieces = State(state.position[row, None], tuple(each[row, None] for each in state.rhos)), []
        for number, piece in enumerate(tokens[row, :length].tensor_split([t for t in resets if t < length])):
            logits, own = model(piece[None], model.initial_state(1) if number else own)
            pieces.append(logits[0])
        rows.append(torch.nn.functional.pad(torch.cat(pieces), (0, 0, 0, TIME - length)))
        ends.append([own.position, *own.rhos])
    return torch.stack(rows), *map(torch.cat, zip(*ends, strict=True))


@pytest.mark.parametrize("way", ["fused", "op by op", "slabs", "compiled"])
def test_the_model_gives_each_document_what_it_gets_alone(batch, monkeypatch, way):
    model, tokens, state, reset, lengths = batch
    model.fused = False
    expected, position, *rhos = alone(model, tokens, state)
    model.fused, forward = way != "op by op", model
    if way == "slabs":
        monkeypatch.setattr(_layers, "SLAB", 1)
        model.recompute = True
    if way == "compiled":
        forward = torch.compile(model, fullgraph=True, backend="aot_eager")
    logits, after = forward(tokens, state, reset, lengths)
    assert after.position.tolist() == position.tolist() == [6, 63, 45, 5]
    assert_alike(
        [logits, *after.rhos, *gradients(model, logits)], [expected, *rhos, *gradients(model, expected)]
    )
    if way == "fused":
        fresh, *_ = alone(model, tokens, model.initial_state(4))
        assert_alike(model(tokens, reset=reset, lengths=LENGTHS)[:1], [fresh])


@pytest.mark.parametrize("on_kernels", [False, True])
def test_jax_gives_what_pytorch_gives(batch, request, tmp_path, on_kernels):
    def loss(params):
        logits, after = dragon_iree.jax.apply(CONFIG, params, tokens, state, reset, lengths)
        return jax.numpy.sin(logits).sum(), (logits, after)

    model, *given = batch
    logits, after = model(*given)
    expected = dict(zip(dict(model.named_parameters()), gradients(model, logits), strict=True))
    model.save(tmp_path / "saved")
    config, params = dragon_iree.jax.load(tmp_path / "saved")
    tokens, state, reset, lengths = jax.tree.map(lambda each: each.cpu().numpy(), given)
    state, names = dragon_iree.jax.State(*state), request.getfixturevalue("launched") if on_kernels else []
    found, results = jax.jit(jax.grad(loss, has_aux=True))(params)
    pairs = zip(jax.tree.leaves([found, results]), jax.tree.leaves([expected, logits, after]), strict=True)
    for each, other in pairs:
        assert reference.judge(each, other.detach().cpu().numpy(), head_axis=None).passed
    assert (config, len(names)) == (CONFIG, 4 * on_kernels)
    dragon_iree.jax.save(tmp_path / "again", config, params)
    torch.testing.assert_close(BDH.load(tmp_path / "again").state_dict(), model.cpu().state_dict())


def test_the_attention_in_pytorch(batch, device):
    *_, reset, lengths = batch
    shapes = {"query": (4, 3, TIME, 16), "value": (4, 1, TIME, 8), "rho": (4, 3, 16, 8), "decay": (3,)}
    inputs = {name: torch.rand(shape, device=device, requires_grad=True) for name, shape in shapes.items()}
    context, final, states = ours.recurrent_attention(**inputs, reset=reset, lengths=lengths, history=True)
    found = torch.autograd.grad(context.sum() + final.sum(), list(inputs.values()))
    plain = {
        name: each.detach().cpu().numpy()
        for name, each in (inputs | {"reset": reset, "lengths": lengths}).items()
    }
    grads = {"grad_context": np.ones(context.shape), "grad_rho": np.ones(final.shape)}
    expected = *reference.recurrent_attention(**plain), reference.recurrent_history(**plain)
    expected += tuple(reference.recurrent_attention_backward(**plain, **grads).values())
    for each, other in zip((context, final, states, *found), expected, strict=True):
        assert reference.judge(each.detach().cpu(), other, head_axis=None).passed
    for wrong, message in (
        ({"reset": reset.int()}, "reset: got torch.int32, needs booleans"),
        ({"reset": reset[0]}, "reset: got shape"),
        ({"lengths": [1, 2, 3, 71]}, "lengths: got 71"),
        ({"lengths": lengths.float()}, "lengths: got torch.float32"),
    ):
        with pytest.raises(DragonError, match=message):
            ours.recurrent_attention(**inputs, **wrong)


def test_options_stay_exact_under_a_cast(batch):
    model, *_ = batch
    assert model.bfloat16()._options["decay"].tolist() == np.float32(CONFIG.decay).tolist()


def test_pathways_training_script_runs(device, calls, tmp_path):
    config = pathway.BDHConfig(n_layer=2, n_embd=8, n_head=3, mlp_internal_dim_multiplier=6, dropout=0.0)
    model = torch.compile(pathway.BDH(config).to(device), backend="aot_eager")
    names = ["decoder", "encoder", "encoder_v", "lm_head", "embed.weight", "attn.freqs"]
    assert (model.config, list(model._orig_mod.state_dict())) == (config, names)
    optimizer, text = (
        torch.optim.AdamW(model.parameters(), 0.03),
        torch.tensor([list(b"dragon, " * 4)], device=device),
    )
    for _ in range(60):
        logits, loss = model(text[:, :-1], text[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert (logits.shape, model(text)[1]) == ((1, 31, 256), None)
    calls.clear()
    assert model.eval().generate(text[:, :3], max_new_tokens=13, top_k=1).equal(text[:, :16])
    assert [name for name, _ in calls] == ["layer"] * 2 * 13
    model.save(tmp_path / "saved")
    assert pathway.BDH.load(tmp_path / "saved").config == config
