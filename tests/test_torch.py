"""The ops inside PyTorch, on the device that --on names."""

import itertools
import json
import logging
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only

from dragon_iree import BlockPattern, DragonError, reference
from dragon_iree import torch as ours
from dragon_iree._frameworks import bundles as in_use
from dragon_iree._frameworks import first_use
from dragon_iree.bundle._entry_points import Sizes
from dragon_iree.conformance._cases import CASES
from dragon_iree.torch import _calls
from tests import plain_torch

B, H, T, D, N = 2, 3, 67, 8, 16
SHAPES = {
    "x": (B, 1, T, D), "weight": (H, D, N), "bias": (H, N), "gate": (B, H, T, N),
    "query": (B, H, T, N), "value": (B, 1, T, D), "rho": (B, H, N, D), "y": (B, H, T, N),
}  # fmt: skip


@pytest.fixture(autouse=True)
def device(device_with):
    return device_with("options", "fused_options")


@pytest.fixture
def draw(device):
    """Quarters, so that no rounding flips a gate."""

    def tensors(*names, **shapes):
        shapes = {name: SHAPES[name] for name in names} | shapes
        return {
            name: (torch.randint(-3, 4, shape, device=device) / 4).requires_grad_()
            for name, shape in shapes.items()
        }

    return tensors


def assert_like_the_formula(name, inputs, function=None, limit=2e-5, used=slice(None)):
    """The results, and the gradients that flow from those that are `used`."""
    wide = tree_map_only(torch.Tensor, lambda each: each.detach().cpu(), inputs)
    for key, each in inputs.items():
        if isinstance(each, torch.Tensor) and each.is_floating_point():
            wide[key] = wide[key].double().requires_grad_(each.requires_grad)
    sides = []
    for op, given in ((function or getattr(ours, name), inputs), (getattr(plain_torch, name), wide)):
        results = [each for each in tree_leaves(op(**given)) if each is not None]
        wanted = [each for each in given.values() if getattr(each, "requires_grad", False)]
        grads = [(torch.arange(each.numel()) % 7 - 3).reshape(each.shape).to(each) for each in results]
        sides.append(
            [*results, *torch.autograd.grad(results[used], wanted, grads[used], materialize_grads=True)]
        )
    for result, expected in zip(*sides, strict=True):
        assert result.shape == expected.shape
        assert (result.cpu() - expected).norm() <= limit * expected.norm()
    return sides[0]


@pytest.mark.parametrize("x_heads", [1, H])
@pytest.mark.parametrize("option", ["plain", "gate", "rope"])
def test_the_projection_computes_only_the_gradients_that_are_needed(draw, device, calls, option, x_heads):
    tensors = draw("weight", "bias", *["gate"] * (option == "gate"), x=(B, x_heads, T, D))
    fixed = {"threshold": 0.25, "mask": torch.tensor([1, 0, 0.5, 1] * 4, device=device)}
    fixed |= {"rope": torch.tensor([10**6, 0], device=device)} if option == "rope" else {}
    suffixes = {
        ("x",): "_x", ("weight",): "_weight_bias", ("bias",): "_weight_bias", ("x", "weight"): "_x_weight",
        tuple(tensors): "", **({("gate",): "_gate"} if option == "gate" else {}),
    }  # fmt: skip
    for needs, suffix in suffixes.items():
        inputs = {name: each.detach().requires_grad_(name in needs) for name, each in tensors.items()}
        assert_like_the_formula("relu_lowrank", inputs | fixed)
        assert calls[-1][0].removesuffix("_per_head").partition("_backward")[1:] == ("_backward", suffix)


def test_the_projections_other_forms(draw, device):
    for bias in ((H, 1, N), (1, 1, N)):
        assert_like_the_formula("relu_lowrank", draw("x", weight=(1, H, D, N), bias=bias, threshold=()))
    inputs = draw("x", "weight")
    freqs = torch.rand(N, device=device) * 4 - 2
    for used in (slice(1), slice(1, 2)):
        assert_like_the_formula("relu_lowrank", inputs | {"rope": 7, "freqs": freqs}, used=used)
    pattern = BlockPattern.from_blocks(4, [0, 2])
    masked = ours.relu_lowrank(**inputs, mask=pattern)
    assert masked.equal(ours.relu_lowrank(**inputs) * torch.tensor(pattern.mask(N), device=device))


@pytest.mark.parametrize("x_heads", [1, H])
@pytest.mark.parametrize("time", [1, T])
def test_the_attention_computes_only_what_is_needed(draw, device, calls, x_heads, time):
    tensors = draw("rho", query=(B, H, time, N), value=(B, x_heads, time, D))
    tensors["decay"] = torch.tensor([0.9, 0, -0.7], device=device, requires_grad=True)
    for given, frozen, final, suffix in (
        (("rho", "decay"), (), True, ""),
        (("rho", "decay"), (), False, "_no_grad_rho"),
        (("rho", "decay"), ("rho", "decay"), False, "_query_value"),
        ((), (), True, ""),
        ((), (), False, "_stateless"),
    ):
        inputs = {name: tensors[name] for name in ("query", "value", *given)}
        inputs |= {name: inputs[name].detach() for name in frozen}
        assert_like_the_formula("recurrent_attention", inputs | {"final_state": final})
        assert calls[-1][0].removesuffix("_per_head") == "recurrent_attention_backward" + suffix
    assert_like_the_formula("recurrent_attention", tensors, used=slice(1))
    assert "_no_grad_rho" in calls[-1][0]
    assert_like_the_formula("recurrent_attention", tensors, used=slice(1, 2))
    history = ours.recurrent_attention(**tensors, history=True)[2]
    expected = reference.recurrent_history(**{name: each.detach().cpu() for name, each in tensors.items()})
    np.testing.assert_allclose(history.cpu(), expected, atol=1e-5)


@pytest.mark.parametrize("has_state", [False, True])
def test_the_attention_saves_its_scores_where_a_bundle_has_both_passes(
    draw, device, calls, bundle_for, monkeypatch, has_state
):
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    ours.use(bundle_for(CASES["saved_scores"], "f32"))
    saving, plain = ("_scores", "_query_value") if has_state else ("_stateless_scores", "_stateless")
    for latent, suffix in ((520, saving), (N, plain)):
        inputs = draw("value", query=(B, H, T, latent)) | {"final_state": has_state}
        inputs["rho"] = torch.randn(B, H, latent, D, device=device) if has_state else None
        assert_like_the_formula("recurrent_attention", inputs, used=slice(1))
        assert calls[-1][0] == "recurrent_attention_backward" + suffix
    # A gradient of the final state takes an entry point that has no use for them.
    assert_like_the_formula("recurrent_attention", inputs)
    given = inputs["query"], inputs["value"], inputs["rho"], None
    # What an older bundle leaves unwritten cannot be compared.
    torch.library.opcheck(
        torch.ops.dragon_iree.recurrent_attention_saving, given, test_utils=("test_schema", "test_faketensor")
    )


def test_scores_that_a_forward_bundle_did_not_write_are_never_read(draw, device, bundle, monkeypatch):
    def refuse(name, *rest):
        raise DragonError(f"would build {name}.")

    opened = in_use.read(bundle)
    forward = tuple(each for each in opened.manifest.entries if "backward" not in each.name)
    monkeypatch.setattr(
        in_use, "_given", [replace(opened, manifest=replace(opened.manifest, entries=forward))]
    )
    monkeypatch.setattr(_calls, "SAVES_CHUNKS", (device.type,))
    monkeypatch.setattr(first_use, "build", refuse)
    context, _ = ours.recurrent_attention(**draw("query", "value"), final_state=False)
    with pytest.raises(DragonError, match=r"would build recurrent_attention_backward_stateless\."):
        context.sum().backward()


def test_merge_heads(draw, calls):
    tensors = draw("y", weight=(H, N, D))
    for needs, suffix in {("y",): "_y", ("weight",): "_weight", ("y", "weight"): ""}.items():
        inputs = {name: each.detach().requires_grad_(name in needs) for name, each in tensors.items()}
        assert_like_the_formula("merge_heads", inputs)
        assert calls[-1][0] == "merge_heads_backward" + suffix


def test_no_tokens_and_no_rows(draw):
    for batch, time in ((B, 0), (0, 5)):
        assert_like_the_formula("relu_lowrank", draw("weight", "bias", x=(batch, 1, time, D)))
        inputs = draw(query=(batch, H, time, N), value=(batch, 1, time, D), rho=(batch, H, N, D))
        context, final = ours.recurrent_attention(**inputs)
        (3 * final).sum().backward()
        assert (context.shape, final.equal(inputs["rho"])) == ((batch, H, time, D), True)
        assert (inputs["rho"].grad == 3).all()


def test_opcheck(draw, device):
    x, weight, bias, gate, query, value, rho, y = draw(*SHAPES).values()
    mask, decay = torch.ones(N, device=device), torch.rand(H, device=device, requires_grad=True)
    rope = *(torch.ones(size, dtype=torch.int32, device=device) for size in (B, N)), mask / 2**33
    forward = [
        ("relu_lowrank", x, weight, None, None, None, 0.0),
        ("relu_lowrank", x, weight, bias, gate, mask, 0.25),
        ("relu_lowrank_rotated", x, weight, bias, mask, *rope, 0.25),
        ("recurrent_attention", query, value, rho, decay, True),
        ("recurrent_attention", query, value, None, None, False),
        ("merge_heads", y, weight),
    ]
    without_gradients = [
        ("relu_lowrank_backward", x, weight, bias, gate, mask, 0.25, y, [True] * 4),
        ("relu_lowrank_rotated_backward", x, weight, None, None, *rope, y, gate, query, [True, True, False]),
        ("recurrent_attention_backward", query, value, rho, decay, None, rho, [True] * 4),
        ("recurrent_attention_history", query, value, rho, decay),
        ("merge_heads_backward", y, weight, x, [False, True]),
    ]
    for name, *arguments in forward + tree_map_only(torch.Tensor, torch.Tensor.detach, without_gradients):
        report = torch.library.opcheck(getattr(torch.ops.dragon_iree, name), tuple(arguments))
        assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_argument_passes_through_one_compiled_graph(draw, device, dynamic):
    def compiled(op):
        return torch.compile(op, fullgraph=True, dynamic=dynamic, backend="aot_eager")

    torch.compiler.reset()
    inputs = draw("x", "weight", "bias")
    for more in ({"threshold": 0.25, "rope": 5}, draw("gate", threshold=())):
        assert_like_the_formula("relu_lowrank", inputs | more, compiled(ours.relu_lowrank))
    for mask in (
        BlockPattern.from_blocks(4, [1]),
        BlockPattern.from_blocks(4, [0, 2]),
        BlockPattern.dense(4),
    ):
        assert compiled(ours.relu_lowrank)(**inputs, mask=mask).equal(ours.relu_lowrank(**inputs, mask=mask))
    inputs = draw("query", "value", "rho", decay=(H,))
    assert_like_the_formula("recurrent_attention", inputs, compiled(ours.recurrent_attention))
    assert_like_the_formula("merge_heads", draw("y", weight=(H, N, D)), compiled(ours.merge_heads))


def test_tensors_cross_without_a_copy_where_their_layout_allows(draw, calls):
    x, weight = draw("x", "weight").values()
    y = ours.relu_lowrank(x, weight)
    assert {x.data_ptr(), weight.data_ptr(), y.data_ptr()} <= set(calls[-1][1])
    # Only memory from PyTorch's own allocator can be resized.
    assert y.untyped_storage().resizable()

    flat = draw(flat=(5000,))["flat"]
    for view in (
        flat[1:][: x.numel()].view_as(x),
        flat[16:][: x.numel()].view_as(x),
        flat[::2][: x.numel()].view_as(x),
        flat[: x.numel()].view(B, 1, D, T).mT,
        flat[:D].expand_as(x),
    ):
        calls.clear()
        assert_like_the_formula("relu_lowrank", {"x": view, "weight": weight.mT.contiguous().mT})
        assert (view.data_ptr() in calls[0][1]) == (view.storage_offset() == 16)


def test_a_cuda_stream_that_is_not_the_default(draw, device):
    if device.type != "cuda":
        pytest.skip("needs --on with a CUDA target")
    x, weight = draw("x", "weight").values()
    expected = ours.relu_lowrank(x, weight)
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        for factor in (2, 4, 8):
            torch.cuda._sleep(10**8)
            assert ours.relu_lowrank(x * factor, weight).equal(expected * factor)


def test_autocast_and_a_build_on_first_use(draw, device, bundle_for, caplog, request):
    if prebuilt := request.config.getoption("--bundles"):
        ours.use(bundle_for(CASES["options"], "bf16"))
    inputs = draw("x", "weight")
    with caplog.at_level(logging.INFO, "dragon_iree"):
        for _ in range(2):
            op = torch.autocast(device.type, torch.bfloat16)(ours.relu_lowrank)
            found = assert_like_the_formula("relu_lowrank", inputs, op, 1e-2)
    assert [each.dtype for each in found] == [torch.bfloat16, torch.float32, torch.float32]
    assert caplog.text.count("building relu_lowrank") == (0 if prebuilt else 2)


@pytest.mark.slow
def test_a_build_on_first_use_is_checked_until_it_has_passed(tmp_path, monkeypatch, setup, caplog):
    if setup.device != "cpu":
        pytest.skip("needs the compiler")

    def command(*arguments):
        ran.append(arguments[0])
        if arguments[0] == "verify" and arguments[1].name == "wrong":
            (arguments[1] / "cpu.vmfb").write_bytes(b"")
        if arguments[0] == "verify" and arguments[1].name == "busy":
            rows = [{"status": "not run", "detail": "the device is busy"}]
            return subprocess.CompletedProcess(arguments, 1, json.dumps({"rows": rows}), "")
        return real(*arguments)

    ran, real = [], first_use._command
    monkeypatch.setattr(first_use, "CHECKED", ("cpu",))
    monkeypatch.setattr(first_use, "_command", command)
    monkeypatch.setenv("DRAGON_IREE_CACHE", str(tmp_path / "cache"))
    with pytest.raises(DragonError, match=r"merge_heads: was built, and fails its check on cpu: .*altered"):
        first_use.build("merge_heads", Sizes(1, 2, 4, "f32"), "cpu", tmp_path / "wrong")
    for name in ("busy", "first", "second"):
        first_use.build("merge_heads", Sizes(1, 2, 4, "f32"), "cpu", tmp_path / name)
    assert ran == ["build", "verify"] * 3 + ["build"]
    assert caplog.text.count("merge_heads: is not checked on cpu: the device is busy") == 1


def test_a_build_that_fails_says_why(device):
    with pytest.raises(
        DragonError, match=r"no bundle given to `use` has it .*(may be at most|building needs)"
    ):
        ours.relu_lowrank(torch.ones(1, 1, 1, 1, device=device), torch.ones(1, 1, 2**21, device=device))


def test_refusals(draw, device, tmp_path):
    lowrank, attention = draw("x", "weight"), draw("query", "value")
    x, query = lowrank["x"], attention["query"]
    for op, (changes, message) in itertools.chain(
        zip(itertools.repeat(ours.relu_lowrank), [
            ({"x": x.double()}, "x: got torch.float64, needs float32"),
            ({"x": np.ones(3)}, "x: got float64, needs a floating-point tensor"),
            ({"x": x[0]}, "x: got shape"),
            ({"x": x[..., :7]}, r"x: got shape \[2,1,67,7\]"),
            ({"weight": lowrank["weight"].long()}, "weight: got torch.int64"),
            ({"weight": lowrank["weight"].to("meta")}, "weight: is on meta"),
            ({"bias": "some"}, "bias: got str"),
            ({"mask": [1, 0]}, "mask: got shape"),
            ({"threshold": [1, 2]}, "threshold: got shape"),
            ({"rope": 0.5}, "rope: needs the position as an integer"),
            ({"rope": torch.arange(3, device=device)}, "rope: got shape"),
            ({"rope": 2**31}, "rope: .* 32 bits"),
            ({"rope": 0, "gate": query}, "gate: does not go with rope"),
            ({"freqs": torch.ones(N)}, "freqs: needs rope"),
            ({"gate": query[:1]}, "gate: got shape"),
        ]),
        zip(itertools.repeat(ours.recurrent_attention), [
            ({"value": x[:1]}, "value: got shape"),
            ({"rho": query}, "rho: got shape"),
            ({"decay": [1.0]}, "decay: got shape"),
        ]),
    ):  # fmt: skip
        with pytest.raises(DragonError, match=message):
            op(**(lowrank if op is ours.relu_lowrank else attention) | changes)
    with pytest.raises(DragonError, match="gate: got shape"):
        torch.ops.dragon_iree.relu_lowrank(*lowrank.values(), None, query[:1], None, 0.0)
    with pytest.raises(DragonError, match=r"manifest\.json"):
        ours.use(tmp_path)
    assert_like_the_formula("relu_lowrank", lowrank)


@pytest.mark.parametrize(
    ("name", "names", "options"),
    [
        ("relu_lowrank", ("x", "weight", "bias"), {}),
        ("relu_lowrank", ("x", "weight"), {"rope": 3}),
        ("recurrent_attention", ("query", "value", "rho"), {}),
        ("recurrent_attention", ("query", "value"), {"final_state": False}),
        ("merge_heads", ("y",), {"weight": torch.ones(H, N, D)}),
    ],
)
def test_the_transformations_of_torch_func(draw, device, name, names, options):
    inputs = {key: each.detach() for key, each in draw(*names).items()}
    options = tree_map_only(torch.Tensor, lambda each: each.to(device), options)

    def loss(inputs, library=ours):
        results = tree_leaves(getattr(library, name)(**inputs, **options))
        return sum(each.square().sum() for each in results if each is not None)

    def assert_near(found, expected):
        for result, wanted in zip(tree_leaves(found), tree_leaves(expected), strict=True):
            assert (result - wanted).norm() <= 2e-5 * wanted.norm()

    gradient, wanted = torch.func.grad(loss), [each.clone().requires_grad_() for each in inputs.values()]
    expected = torch.autograd.grad(loss(dict(zip(inputs, wanted, strict=True))), wanted)
    assert_near([gradient(inputs), torch.func.jacrev(loss)(inputs)], [expected] * 2)
    twice = {key: torch.stack([each, 2 * each], 1) for key, each in inputs.items()}
    doubled = gradient({key: 2 * each for key, each in inputs.items()})
    assert_near(
        torch.vmap(gradient, 1)(twice), list(map(torch.stack, zip(expected, doubled.values(), strict=True)))
    )

    def with_duals():
        with forward_ad.dual_level():
            return loss({key: forward_ad.make_dual(each, each) for key, each in inputs.items()})

    def jvp():
        return torch.func.jvp(loss, (inputs,), (inputs,))

    torch.compiler.reset()
    for forward_mode in (
        jvp,
        with_duals,
        torch.compile(jvp, backend="aot_eager"),
        lambda: torch.func.jvp(gradient, (inputs,), (inputs,)),
    ):
        with pytest.raises(DragonError, match="no forward-mode derivative"):
            forward_mode()
    with pytest.raises(DragonError, match="no second derivative"):
        torch.func.grad(lambda inputs: sum(each.sum() for each in gradient(inputs).values()))(inputs)
