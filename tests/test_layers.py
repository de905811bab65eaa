"""The BDH module's fused layers beside its ops one by one, on the device that --on names."""

import copy
import functools
import re
from dataclasses import replace

import pytest
import torch

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._frameworks import bundles
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import Sizes
from dragon_iree.conformance._verify import verify
from dragon_iree.runtime.calls.borrowed import Borrower
from dragon_iree.torch import BDH, State, _calls, _layers, use
from tests.commands import python

SMALL = {"layers": 3, "heads": 3, "embd": 8, "latent": 16}
# torch.compile can keep a caller's globals, and so ours, past the interpreter's end.
KEPT = """
import ctypes, sys, torch
from dragon_iree.torch import BDH, use
use(sys.argv[1])
BDH(1, 3, 8, 16).to(sys.argv[2])(torch.zeros(1, 2, dtype=torch.int64, device=sys.argv[2]))[0].sum().backward()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(use))
"""


@pytest.fixture(autouse=True)
def device(device_with):
    return device_with("options", "fused_options", "layer")


def passes(model, forward, tokens, *state):
    """The logits, any final rhos, and the gradients."""
    model.zero_grad()
    logits, state = forward(tokens[:, :-1], *state)
    torch.nn.functional.cross_entropy(logits.mT, tokens[:, 1:]).backward()
    return [logits, *(state.rhos if state else ()), *(each.grad for each in model.parameters())]


def spare(monkeypatch, size):
    monkeypatch.setattr(_calls, "spare_bytes", lambda device: size)


def assert_alike(found, expected):
    for result, wanted in zip(found, expected, strict=True):
        assert (result - wanted).norm() <= 1e-4 * wanted.norm()


@pytest.mark.parametrize(
    ("suffix", "time"), [("_stateless", 70), ("_scores", 70), ("_latents", 70), ("_keeping", 1100), ("", 70)]
)
def test_the_fused_layers_give_what_the_ops_give(device, calls, monkeypatch, suffix, time):
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", () if suffix == "_stateless" else (device.type,))
    spare(monkeypatch, 0 if suffix == "_scores" else 2**30)
    model = BDH(**SMALL, dropout=0, fused=False).to(device)
    tokens = torch.randint(256, (2, time), device=device)
    state = [] if suffix else [model(tokens, model.initial_state(2))[1]]
    expected, model.fused = passes(model, model, tokens, *state), True
    calls.clear()
    assert_alike(passes(model, model, tokens, *state), expected)
    assert [name for name, _ in calls] == [f"layer{suffix}"] * 3 + [f"layer_backward{suffix}"] * 3
    with torch.no_grad():
        assert_alike(model(tokens[:, :-1], *state)[:1], expected[:1])
    assert model(tokens[:, :0])[0].shape == (2, 0, 256)


def test_dropout_follows_pytorchs_seed_and_has_the_gradient_of_its_own_mask(device):
    model, tokens = BDH(**SMALL, dropout=0.25).to(device), torch.randint(256, (2, 30), device=device)

    def seeded(seed):
        torch.manual_seed(seed)
        return passes(model, model, tokens)

    logits, *gradients = seeded(1)
    assert (logits.equal(seeded(1)[0]), logits.equal(seeded(2)[0])) == (True, False)
    # The decoder's gradient passes through every later layer's mask.
    start, way, losses = model.decoder.detach().clone(), gradients[0] / gradients[0].norm(), []
    for step in (1e-4, -1e-4):
        model.decoder.data = start + step * way
        losses.append(torch.nn.functional.cross_entropy(seeded(1)[0].double().mT, tokens[:, 1:]).item())
    assert (losses[0] - losses[1]) / 2e-4 == pytest.approx(gradients[0].norm().item(), rel=0.02)
    model.eval()
    assert seeded(1)[0].equal(seeded(2)[0])


def test_opcheck(device):
    x, weights = torch.randn(2, 1, 9, 8, device=device), list(torch.randn(3, 3, 8, 16, device=device))
    rope = [torch.ones(size, dtype=torch.int32, device=device) for size in (2, 16)]
    rope, rhos = [*rope, torch.zeros(16, device=device)], list(torch.randn(2, 2, 3, 16, 8, device=device))
    seeds = torch.ones(2, _layers.ALIGNED, dtype=torch.int32, device=device)
    saved = _layers.layers(x, weights, rope, [], seeds, 0.5, 5)[2:]
    recomputing = False, "position units rest", "", True
    for op, *arguments in (
        (_layers.layers, x, weights, rope, rhos, seeds, 0.5, 3),
        (_layers.layers, x, weights, rope, [], seeds, 0.0, 0),
        (_layers.layers_backward, [x, x], weights, rope, [], saved, seeds, 0.5, x),
        (_layers.layers_backward, [x, x], weights, rope, rhos, saved[:6], seeds, 0.5, x, True),
        (_layers.layers, x, weights, rope, rhos, seeds, 0.5, 2, True),
        (_layers.layers_backward, [x, x], weights, rope, [], saved[:4], seeds, 0.5, x, *recomputing),
    ):
        assert set(torch.library.opcheck(op, tuple(arguments)).values()) == {"SUCCESS"}
    # Saved scores have room that nothing writes, so two calls' results cannot be compared.
    given, checks = (x, weights, rope, [], seeds, 0.5, 6), ("test_schema", "test_faketensor")
    assert set(torch.library.opcheck(_layers.layers, given, test_utils=checks).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("suffix", "time", "lacking"),
    [("_stateless", 70, 1), ("_scores", 70, 0), ("_scores", 600, 0), ("", 70, 0)],
)
def test_recompute_keeps_nothing_of_size_n_and_changes_no_result(
    device, calls, monkeypatch, suffix, time, lacking
):
    """The spare memory is `lacking` so many bytes for the scores."""

    def run(recompute):
        def keep(tensor):
            sizes.append(tensor.shape)
            return tensor

        model.recompute, sizes = recompute, []
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            found = passes(model, model, tokens, *state)
        gradients = [rho.grad.clone() for each in state for rho in each.rhos]
        for rho in (rho for each in state for rho in each.rhos):
            rho.grad = None
        return found + gradients, (5, 3, time, 16) in sizes

    # Two rows at a time, and one left over.
    monkeypatch.setattr(_layers, "SLAB", 2 * 3 * time * 16)
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    spare(monkeypatch, 3 * (5 * 3 * time * 512) * 4 - lacking)
    model, tokens = BDH(**SMALL, dropout=0.25).to(device), torch.randint(256, (5, time + 1), device=device)
    state = [] if suffix else [model(tokens, model.initial_state(5))[1]]
    state = [
        State(each.position + torch.arange(5, device=device), [r.requires_grad_() for r in each.rhos])
        for each in state
    ]
    expected, keeps = run(False)
    calls.clear()
    found, still_keeps = run(True)
    assert_alike(found, expected)
    assert (keeps, still_keeps) == (True, False)
    assert [name for name, _ in calls] == [f"layer{suffix}"] * 9 + [f"layer_backward_recompute{suffix}"] * 9
    model.fused = False
    with pytest.raises(DragonError, match="recompute: needs the fused layers"):
        model(tokens)


def test_the_ops_that_save_their_scores_compile_within_the_models_checkpoints(device, monkeypatch):
    model, tokens = BDH(**SMALL, dropout=0).to(device), torch.randint(256, (2, 30), device=device)
    expected, model.fused = passes(model, model, tokens), False
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    for forward in (model, torch.compile(model, backend="aot_eager", fullgraph=True)):
        assert_alike(passes(model, forward, tokens), expected)


def test_a_cpu_takes_a_short_text_as_one_chunk(device, calls, bundle_for):
    if device.type != "cpu":
        pytest.skip("a GPU always saves the scores")
    sizes = Sizes(2, 24, 512)
    for entries in (("=layer_backward_scores_reset",), ("=layer_reset", "=layer_backward_reset")):
        use(bundle_for(Case(entries[0][1:], None, sizes, entries), "f32"))
    model = BDH(1, *sizes, dropout=0)
    # The two ways round differently. With few distinct ReLUs after the attention, none is that near its edge.
    model.encoder_v.data = model.encoder_v.data[..., :8].repeat(1, 1, 64)
    for time, name in ((96, "layer_backward_scores_reset"), (97, "layer_backward_reset")):
        tokens, reset = torch.randint(256, (2, time + 1)), torch.rand(2, time) < 0.02
        # A state of zeros takes the usual chunks.
        expected = passes(model, model, tokens, model.initial_state(2), reset)
        assert_alike(passes(model, model, tokens, None, reset), expected[:1] + expected[2:])
        assert calls[-1][0] == name


def test_the_latents_are_saved_only_within_the_spare_memory(device, calls, monkeypatch):
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    model, tokens = BDH(**SMALL, dropout=0.25).to(device), torch.randint(256, (2, 71), device=device)
    size, found = 2 * 3 * (2 * 3 * 70 * 16) * 4, []
    for room, suffix in ((0, "_scores"), (size - 1, "_scores"), (size, "_latents")):
        spare(monkeypatch, room)
        torch.manual_seed(1)
        found.append(passes(model, model, tokens))
        assert calls[-1][0] == f"layer_backward{suffix}"
        assert_alike(found[-1], found[0])
    model.drop.p = 0.0
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_alike(passes(model, compiled, tokens), passes(model, model, tokens))
    assert {name for name, _ in calls[-12:]} == {"layer_latents", "layer_backward_latents"}


def test_a_wide_model_has_longer_chunks_unless_its_bundle_is_older(device, calls, bundle_for, monkeypatch):
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    spare(monkeypatch, 2**30)
    sizes, older = Sizes(1, 258, 16), ("=layer_backward_keeping", "=layer_backward_stateless")
    model, tokens = BDH(1, *sizes, dropout=0).to(device), torch.randint(256, (1, 1026), device=device)
    use(bundle_for(Case("wide_keeping", None, sizes, older), "f32"))
    expected = passes(model, model, tokens[:, 1:])
    assert calls[-1][0] == "layer_backward_keeping"
    # It gives narrower scores than the op declares.
    x, weights = torch.randn(1, 1, 9, 258, device=device), list(torch.randn(3, 1, 258, 16, device=device))
    rope = [*(torch.ones(size, dtype=torch.int32, device=device) for size in (1, 16)), weights[0][0, 0]]
    given = x, weights, rope, [], torch.ones(1, _layers.ALIGNED, dtype=torch.int32, device=device), 0.0, 4
    torch.library.opcheck(_layers.layers, given, test_utils="test_faketensor")

    use(bundle_for(Case("wide_latents", None, sizes, ("=layer_backward_latents",)), "f32"))
    for forward in (model, torch.compile(model, backend="aot_eager", fullgraph=True)):
        assert_alike(passes(model, forward, tokens[:, 1:]), expected)
        assert calls[-1][0] == "layer_backward_latents"
    passes(model, model, tokens)
    assert calls[-1][0] == "layer_backward_keeping"


def test_scores_are_read_only_by_the_bundle_that_wrote_them(device, calls, bundle_for, frozen, monkeypatch):
    spare(monkeypatch, 0)
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    model, tokens = BDH(**SMALL, dropout=0).to(device), torch.randint(256, (2, 70), device=device)
    for name in ("encoder", "decoder"):
        getattr(model, name).requires_grad_(False)
    opened = bundle.read(frozen)
    backward = tuple(each for each in opened.manifest.entries if "backward" in each.name)
    bundles.use(replace(opened, manifest=replace(opened.manifest, entries=backward)))
    passes(model, model, tokens)
    assert [calls[0][0], calls[-1][0]] == ["layer_scores", "layer_backward_scores"]


def test_a_cpu_keeps_its_scratch_up_to_a_limit(device, calls, monkeypatch):
    if device.type != "cpu":
        pytest.skip("PyTorch keeps a GPU's")
    model, tokens = BDH(**SMALL, dropout=0), torch.randint(256, (2, 70))
    model(tokens)
    assert {addresses[-1] for _, addresses in calls} == {_calls._idle[0].data_ptr()}
    monkeypatch.setattr(_calls, "KEPT_SCRATCH", 0)
    model(tokens)
    assert _calls._idle == []


def test_a_bundle_that_saves_less_still_serves(device, calls, bundle_for, monkeypatch):
    model, tokens = BDH(**SMALL, dropout=0).to(device), torch.randint(256, (2, 30), device=device)
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    spare(monkeypatch, 2**30)
    expected, opened = passes(model, model, tokens), bundle.read(bundle_for(CASES["layer"], "f32"))
    for model.recompute, lacking, forward, backward in (
        (False, "_latents", "layer_scores", "layer_backward_scores"),
        (False, "_latents|_scores", "layer_keeping", "layer_backward_stateless"),
        (False, "_latents|_scores|_keeping", "layer_stateless", "layer_backward_stateless"),
        (True, "_recompute_scores", "layer_scores", "layer_backward_recompute_stateless"),
        (True, "_latents|_scores|_keeping", "layer_stateless", "layer_backward_recompute_stateless"),
    ):
        entries = tuple(each for each in opened.manifest.entries if not re.search(lacking, each.name))
        with monkeypatch.context() as patch:
            patch.setattr(
                bundle,
                "read",
                lambda _, e=entries: replace(opened, manifest=replace(opened.manifest, entries=e)),
            )
            use(opened.path)
            calls.clear()
            assert_alike(passes(model, model, tokens), expected)
        assert {name for name, _ in calls} == {forward, backward}


@pytest.mark.parametrize("way", ["graph", "reduce-overhead"])
def test_a_cuda_graph_holds_a_whole_step(device, way):
    if device.type != "cuda":
        pytest.skip("needs --on with a CUDA target")
    model, tokens = BDH(**SMALL, dropout=0).to(device), torch.randint(256, (2, 70), device=device)
    twin, compiled = copy.deepcopy(model), torch.compile(model, mode="reduce-overhead", fullgraph=True)
    passes(twin, twin, tokens)
    if way == "graph":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            found = passes(model, model, tokens)
    for _ in range(4):
        tokens.random_(256)
        if way == "graph":
            graph.replay()
        else:
            found = passes(model, compiled, tokens)
        assert_alike(found, passes(twin, twin, tokens))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_the_schedule_gives_the_modules_bits(device, monkeypatch):
    if device.type != "cuda":
        pytest.skip("needs --on with a CUDA target")
    model, tokens = BDH(**SMALL, dropout=0).to(device), torch.randint(256, (2, 600), device=device)
    scheduled = passes(model, model, tokens)
    through_iree = functools.cache(lambda path, device, _: Borrower(runtime.load(path, device)))
    monkeypatch.setattr(bundles, "_loaded", through_iree)
    bundles._find.cache_clear()
    assert all(map(torch.equal, scheduled, passes(model, model, tokens)))
    bundles._find.cache_clear()


def test_a_program_that_never_lets_go_of_the_ops_ends_quietly(device, bundle_for):
    done = python("-c", KEPT, bundle_for(CASES["layer"], "f32"), device.type)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_frozen_weight_costs_no_gradient(device, calls, frozen, setup, bundle_for, monkeypatch):
    spare(monkeypatch, 0)
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    model, tokens = BDH(**SMALL, dropout=0).to(device), torch.randint(256, (2, 70), device=device)
    expected = dict(
        zip(["logits", *dict(model.named_parameters())], passes(model, model, tokens), strict=True)
    )
    for name in ("encoder", "decoder"):
        getattr(model, name).requires_grad_(False)
        del expected[name]
    # A bundle without the entry point still serves.
    for suffix in ("", "_frozen_encoder_frozen_decoder"):
        found = [each for each in passes(model, model, tokens) if each is not None]
        assert_alike(found, expected.values())
        assert calls[-1][0] == f"layer_backward_scores{suffix}"
        use(frozen)
    usual, fewer = (
        bundle.read(path).manifest.targets[0].dispatches[f"layer_backward_scores{suffix}"]
        for path, suffix in ((bundle_for(CASES["layer"], "f32"), ""), (frozen, suffix))
    )
    assert len(fewer) <= len(usual) - 2
    assert verify(frozen, setup.device).summary.endswith(" passed, 0 failed, 0 not run")


@pytest.mark.parametrize("is_frozen", [False, True])
def test_an_incoming_state_gets_its_gradient(device, is_frozen):
    model, tokens = (
        BDH(**SMALL, dropout=0).to(device).requires_grad_(not is_frozen),
        torch.randint(256, (2, 70), device=device),
    )
    start, found = model(tokens, model.initial_state(2))[1], []
    for model.fused in (True, False):
        rhos = [each.clone().requires_grad_() for each in start.rhos]
        found.append(
            torch.autograd.grad(model(tokens, State(start.position, tuple(rhos)))[0].square().sum(), rhos)
        )
    assert all(each.norm() > 0 for each in found[1])
    assert_alike(*found)


@pytest.mark.parametrize("fused", [True, False])
def test_grad_and_vmap_of_the_model(device, fused):
    model, tokens = (
        BDH(**SMALL, dropout=0, fused=fused).to(device),
        torch.randint(256, (3, 2, 20), device=device),
    )
    parameters = {name: each.detach() for name, each in model.named_parameters()}

    def loss(parameters, tokens):
        logits, _ = torch.func.functional_call(model, parameters, tokens[:, :-1])
        return torch.nn.functional.cross_entropy(logits.mT, tokens[:, 1:])

    expected = [passes(model, model, each) for each in tokens]
    logits, *gradients = map(torch.stack, zip(*expected, strict=True))
    assert_alike(torch.func.grad(loss)(parameters, tokens[0]).values(), expected[0][1:])
    assert_alike(torch.vmap(torch.func.grad(loss), (None, 0))(parameters, tokens).values(), gradients)

    mapped = torch.vmap(lambda tokens: model(tokens[:, :-1])[0])(tokens)
    total = sum(
        torch.nn.functional.cross_entropy(each.mT, row[:, 1:])
        for each, row in zip(mapped, tokens, strict=True)
    )
    assert_alike(
        [mapped, *torch.autograd.grad(total, list(model.parameters()))],
        [logits, *(each.sum(0) for each in gradients)],
    )

    ensemble = {name: torch.stack([each, each.flip(0)]) for name, each in parameters.items()}
    alone = [loss({name: each[member] for name, each in ensemble.items()}, tokens[0]) for member in range(2)]
    assert_alike(torch.vmap(loss, (0, None))(ensemble, tokens[0]), alone)
    with pytest.raises(DragonError, match="no forward-mode derivative"):
        torch.func.jvp(lambda parameters: loss(parameters, tokens[0]), (parameters,), (parameters,))

    model.drop.p = 0.5
    for randomness in ("same", "different"):
        first, second = torch.vmap(lambda tokens: model(tokens)[0], randomness=randomness)(tokens[[0, 0]])
        assert first.equal(second) == (randomness == "same")
