"""Training: the BDH module in PyTorch, and a whole step compiled from JAX."""

import copy
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dragon_iree import DragonError
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._verify import verify
from dragon_iree.torch import BDH, use
from tests.commands import ROOT, python_in, succeed
from tests.small_model import built, error

EXPECTED = np.load(ROOT / "tests" / "data" / "bdh-3m.expected.npz")
SMALL = {"layers": 2, "heads": 3, "embd": 8, "latent": 16}
STATELESS = "=layer_stateless,=layer_backward_stateless"


@pytest.fixture
def bundles(bundle_for):
    found = [bundle_for(CASES[case], "f32") for case in ("options", "fused_options", "layer")]
    for path in found:
        use(path)
    torch.manual_seed(0)
    return found


def loss_of(logits, tokens):
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())


def gradients_of(model, forward, tokens, *state):
    model.zero_grad()
    loss_of(forward(tokens[:, :-1], *state)[0], tokens[:, 1:]).backward()
    return {name: each.grad.numpy() for name, each in model.named_parameters()}


def assert_the_reference_models(loss, gradients):
    assert loss == pytest.approx(EXPECTED["loss"], rel=1e-3)
    assert error(gradients["embed.weight"], EXPECTED["grad.embed.weight"]) < 1e-3
    norms = {f"grad_norm.{name}": np.linalg.norm(np.float64(each)) for name, each in gradients.items()}
    assert norms == pytest.approx({key: float(EXPECTED[key]) for key in EXPECTED if "_norm" in key}, rel=1e-3)


def test_the_reference_models_loss_and_gradients_through_pytorch(shared):
    sizes = "--heads", 4, "--embd", 128, "--latent", 2048
    use(built(shared / "stateless", *sizes, "--entries", STATELESS, "--target", "cpu", "--modules-only"))
    model, saved = BDH(embd=128, latent=2048).eval(), load_file(ROOT / "examples" / "bdh-3m.safetensors")
    torch.testing.assert_close(model.attn.freqs, saved["attn.freqs"], rtol=1e-6, atol=0)
    model.load_state_dict(saved)
    tokens = torch.from_numpy(EXPECTED["tokens"]).long()[None]
    with torch.no_grad():
        loss = loss_of(model(tokens[:, :-1])[0], tokens[:, 1:]).item()
    assert_the_reference_models(loss, gradients_of(model, model, tokens))


@pytest.mark.slow
def test_the_reference_models_loss_and_gradients_through_the_compiled_jax_step(tmp_path, monkeypatch):
    """It is the one in the docs."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec(python_in("docs/training-jax.md"), names := {})
    tokens = EXPECTED["tokens"][None]
    given = {"tokens": tokens[:, :-1], "targets": tokens[:, 1:]} | names["weights"]
    results = {name: np.asarray(each) for name, each in names["module"].call("step", given).items()}
    assert_the_reference_models(
        results.pop("loss"), {name.removeprefix("grad."): each for name, each in results.items()}
    )
    assert verify(tmp_path / "out" / "step").passed


def test_the_python_in_the_docs_runs(bundles):
    exec(python_in("docs/training.md"), names := {})
    assert names["state"].position.tolist() == [0, 64]


def test_a_state_carries_each_row_on_until_it_is_reset(bundles):
    model, tokens = BDH(**SMALL, dropout=0), torch.randint(256, (2, 30))
    whole, none = model(tokens)
    first, state = model(tokens[:, :19], model.initial_state(2))
    second, state = model(tokens[:, 19:], state.reset(torch.tensor([False, True])))
    torch.testing.assert_close(first, whole[:, :19])
    torch.testing.assert_close(second, torch.stack([whole[0, 19:], model(tokens[1:, 19:])[0][0]]))
    assert (none, state.position.tolist()) == (None, [30, 11])
    assert not any(rho.requires_grad for rho in state.rhos)
    for arguments, message in (
        ((tokens[0],), "tokens: got shape"),
        ((tokens.float(),), "tokens: got torch.float32"),
        ((tokens, state._replace(rhos=state.rhos[1:])), "state: needs"),
        ((tokens, model.initial_state(3)), "state: needs"),
    ):
        with pytest.raises(DragonError, match=message):
            model(*arguments)
    with pytest.raises(DragonError, match="rows: needs"):
        state.reset(torch.tensor([1]))


def test_dropout_is_of_the_gated_latents_and_only_in_training(bundles):
    model, tokens, seen = BDH(**SMALL, dropout=0.25, fused=False), torch.randint(256, (4, 99)), []
    model.drop.register_forward_hook(lambda module, inputs, output: seen.append((*inputs, output)))
    assert not model(tokens)[0].equal(model(tokens)[0])
    before, after = seen[0]
    assert before.shape == (4, 3, 99, 16)
    assert (after[before != 0] == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)
    assert model.eval()(tokens)[0].equal(model(tokens)[0])


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(
    "backend", ["aot_eager_decomp_partition", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_the_model_compiles_as_one_graph_and_keeps_one_large_tensor_of_a_layer(
    bundles, tmp_path, monkeypatch, backend, fused
):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    model, tokens, kept = BDH(**SMALL, dropout=0, fused=fused), torch.randint(256, (2, 21)), []
    _, state = model(tokens, model.initial_state(2))
    expected = copy.deepcopy(gradients_of(model, model, tokens, state))
    with torch.autograd.graph.saved_tensors_hooks(
        lambda each: kept.append(each.shape) or each, lambda each: each
    ):
        found = gradients_of(model, torch.compile(model, fullgraph=True, backend=backend), tokens, state)
    assert max(error(found[name], expected[name]) for name in expected) < 1e-4
    assert kept.count((2, 3, 20, 16)) == SMALL["layers"]


SHARDED = """
import sys, torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from dragon_iree.torch import BDH
torch.manual_seed(0)
model = BDH(2, 3, 8, 16)
model.save(f"{sys.argv[1]}/whole")
fully_shard(model, mesh=init_device_mesh("cpu", (2,))).save(f"{sys.argv[1]}/sharded")
torch.distributed.destroy_process_group()
"""


def test_a_sharded_model_saves_the_whole_weights(tmp_path):
    (script := tmp_path / "sharded.py").write_text(SHARDED)
    succeed(
        sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2, script, tmp_path
    )
    torch.testing.assert_close(*(load_file(tmp_path / name) for name in ("sharded", "whole")), rtol=0, atol=0)
