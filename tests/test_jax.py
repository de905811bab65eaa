"""`dragon_iree.jax`. Without a GPU, CPU modules stand in for CUDA's, and take XLA's buffers."""

import functools
import os
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import dragon_iree.jax as ours
from dragon_iree import BDHConfig, BlockPattern, DragonError, models, ops, reference
from dragon_iree.conformance._cases import CASES
from dragon_iree.jax import _calls
from tests.commands import ROOT, succeed

B, H, T, D, N = 2, 3, 67, 8, 16
CONFIG = BDHConfig(2, H, D, N, 50)
SHAPES = {
    "x": (B, 1, T, D), "weight": (H, D, N), "bias": (H, N), "threshold": (), "gate": (B, H, T, N),
    "query": (B, H, T, N), "value": (B, 1, T, D), "rho": (B, H, N, D), "y": (B, H, T, N), "decay": (H,),
}  # fmt: skip


@pytest.fixture
def launched(setup, bundle_for, monkeypatch):
    """The names of the entry points that have run."""

    def on_a_cpu(runner, signature, context, buffers):
        runner.call(signature, [np.asarray(each).ctypes.data for each in buffers])

    if setup.device not in ("cpu", "cuda"):
        pytest.skip("JAX has no such device")
    for case in ("options", "fused_options", "layer"):
        ours.use(bundle_for(CASES[case], "f32"))
    seen, launch = [], on_a_cpu if setup.device == "cpu" else _calls._launch
    if setup.device == "cpu":
        monkeypatch.setattr(_calls, "PLATFORM", "cpu")
        monkeypatch.setattr(_calls, "_devices", lambda: {0: "cpu"})
    monkeypatch.setattr(_calls, "_launch", lambda *given: (seen.append(given[1].name), launch(*given)))
    return seen


def draw(*names, **shapes):
    random = np.random.default_rng(0)
    arrays = {name: random.normal(size=(SHAPES | shapes)[name]).astype("f4") for name in (*names, *shapes)}
    return arrays | ({"decay": np.float32([1, 0.9, -0.5])} if "decay" in arrays else {})


def tokens_of(time=T, batch=B):
    return np.random.default_rng(time).integers(CONFIG.vocabulary, size=(batch, time))


def assert_alike(found, expected, limit=1e-4):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for each, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert each.shape == other.shape
        assert np.linalg.norm(np.float64(each) - np.float64(other)) <= limit * np.linalg.norm(
            np.float64(other)
        )


def weighted(results):
    return sum(
        (each * jnp.cos(jnp.arange(each.size)).reshape(each.shape)).sum() for each in jax.tree.leaves(results)
    )


def both_passes(function, varied, **fixed):
    def loss(varied):
        results = function(**varied, **fixed)
        return weighted(results), results

    return jax.block_until_ready(jax.jit(jax.grad(loss, has_aux=True))(varied))


@pytest.mark.parametrize(
    ("name", "varied", "fixed", "backward"),
    [
        ("relu_lowrank", draw("x", "weight", "bias", "threshold"), {"mask": np.arange(N) % 3}, ""),
        ("relu_lowrank", draw("x"), draw("weight"), "_x"),
        ("relu_lowrank", draw("weight", x=(B, H, T, D)), {}, "_x_weight_per_head"),
        ("relu_lowrank", draw("x", "weight"), {"rope": np.array([0, 10**6])}, "_x_weight"),
        ("relu_lowrank", draw("gate"), draw("x", "weight"), "_gate"),
        ("recurrent_attention", draw("query", "value"), {"final_state": False}, "_stateless"),
        ("recurrent_attention", draw("query", "value", "rho", "decay"), {}, ""),
        ("recurrent_attention", draw("rho", query=(B, H, 1, N), value=(B, H, 1, D)), {}, "_per_head"),
        ("merge_heads", draw("y", weight=(H, N, D)), {}, ""),
        ("merge_heads", draw("y"), draw(weight=(H, N, D)), "_y"),
    ],
)
def test_each_op_is_that_of_ops_and_takes_the_least_work(launched, name, varied, fixed, backward):
    found = both_passes(getattr(ours, name), varied, **fixed)
    assert len(launched) == 2
    assert [each.partition("_backward")[2] for each in launched if "_backward" in each] == [backward]
    assert_alike(found, both_passes(getattr(ops, name), varied, **fixed))
    assert len(launched) == 2


@pytest.mark.parametrize("used", [0, 1])
@pytest.mark.parametrize(
    ("name", "varied", "fixed"),
    [("relu_lowrank", ["x", "weight"], {"rope": 5}), ("recurrent_attention", ["query", "value"], {})],
)
def test_a_result_may_be_left_unused(launched, name, varied, fixed, used):
    def one(side, **given):
        return getattr(side, name)(**given)[used]

    assert_alike(*(both_passes(one, draw(*varied), side=side, **fixed) for side in (ours, ops)))
    assert len(launched) == 2


def test_eager_calls_vmap_and_bf16(launched, bundle_for):
    ours.use(bundle_for(CASES["options"], "bf16"))
    x, weight = draw("x", "weight").values()
    xs = jnp.stack([x, -x]).astype(jnp.bfloat16)
    found, expected = (jax.vmap(side.relu_lowrank, (0, None))(xs, weight) for side in (ours, ops))
    assert_alike(found, expected, 1e-2)
    assert (found.dtype, launched) == (jnp.bfloat16, ["relu_lowrank"] * 2)
    assert ours.relu_lowrank(x[:, :, :0], weight).shape == (B, H, 0, N)
    with pytest.raises(DragonError, match="x: got shape"):
        ours.relu_lowrank(x[..., :3], weight)


def large_params(config=CONFIG):
    """At their first size, the layers would add little to the logits."""
    return jax.tree.map(lambda each: 20 * each, ours.init(config, jax.random.key(0)))


@pytest.mark.parametrize(
    ("time", "has_state", "suffix"), [(T, False, "_scores"), (520, False, "_keeping"), (T, True, "")]
)
def test_the_model_on_our_kernels_is_the_model_on_xla(launched, monkeypatch, time, has_state, suffix):
    config, varied, tokens = replace(CONFIG, dropout=0.3), {"params": large_params()}, tokens_of(time)

    def function(params, rhos=None):
        return ours.apply(
            config, params, tokens, rhos and ours.State(np.array([3, 900]), rhos), key=jax.random.key(1)
        )

    if has_state:
        varied["rhos"] = (draw("rho")["rho"],) * 2
    found = both_passes(function, varied)
    assert launched == [f"layer{suffix}"] * 2 + [f"layer_backward{suffix or '_rho'}"] * 2
    monkeypatch.setattr(_calls, "_devices", dict)
    assert_alike(found, both_passes(function, varied), 1e-3)
    assert len(launched) == 4


def test_a_weight_that_is_not_differentiated_costs_no_gradient(launched, frozen):
    ours.use(frozen)
    params = large_params()

    def function(**varied):
        return ours.apply(CONFIG, params | varied, tokens_of())

    found, _ = both_passes(function, {"encoder_v": params["encoder_v"]})
    assert launched[2:] == ["layer_backward_scores_frozen_encoder_frozen_decoder"] * 2
    assert_alike(found["encoder_v"], both_passes(function, params)[0]["encoder_v"])


OPTIONS = {"rope": False, "decay": "alibi", "threshold": (0.1, 0.2), "pattern": BlockPattern(4, {0, 2, 3})}


@pytest.mark.parametrize("options", [{}, {"rope_theta": 100.0}, OPTIONS])
def test_the_model_is_the_references_whole_and_in_pieces(launched, bundle_for, options):
    config, params, tokens = replace(CONFIG, **options), large_params(), tokens_of()
    if options is OPTIONS:
        ours.use(
            bundle_for(replace(CASES["layer"], name="no_rope", entries=("=layer_no_rope_options",)), "f32")
        )
    expected, apply = reference.logits(config, params, tokens), jax.jit(ours.apply, static_argnums=0)
    whole, none = apply(config, params, tokens)
    first, state = apply(config, params, tokens[:, :30], ours.initial_state(config, B))
    rest, state = apply(config, params, tokens[:, 30:], state)
    assert_alike([whole, jnp.concatenate([first, rest], 1)], [expected] * 2)
    assert (none, list(state.position)) == (None, [T] * B)
    assert len(launched) == 3 * config.layers


@pytest.mark.parametrize("options", [{}, OPTIONS])
def test_the_gradient_is_the_references_slope(options):
    config, tokens = replace(CONFIG, **options), tokens_of(9)
    params = jax.tree.map(np.float64, large_params())
    with jax.enable_x64():
        gradients, _ = both_passes(functools.partial(ours.apply, config), {"params": params}, tokens=tokens)
        for name, gradient in gradients["params"].items():
            step = 1e-7 * np.random.default_rng(1).normal(size=gradient.shape)
            up, down = (
                weighted(reference.logits(config, params | {name: params[name] + way * step}, tokens))
                for way in (1, -1)
            )
            assert float((gradient * step).sum()) == pytest.approx(float(up - down) / 2, rel=1e-4)


def test_shard_map_over_the_batch(launched):
    devices = jax.local_devices()
    params, tokens = large_params(), tokens_of(batch=2 * len(devices))

    def forward(params, tokens):
        logits, _ = ours.apply(CONFIG, params, tokens)
        x = logits[:, None, :, :D]
        return ours.recurrent_attention(ours.relu_lowrank(x, params["encoder"]), x)[0]

    mesh = jax.sharding.Mesh(np.array(devices), ("rows",))
    rows = PartitionSpec("rows")
    sharded = jax.shard_map(forward, mesh=mesh, in_specs=(PartitionSpec(), rows), out_specs=rows)
    found = both_passes(lambda params: sharded(params, tokens), {"params": params})
    assert len(launched) == 8 * len(devices)
    assert_alike(found, both_passes(forward, {"params": params}, tokens=tokens))


def test_a_process_with_a_gpu_may_compute_on_its_cpu(launched, monkeypatch):
    if _calls.PLATFORM == "cpu":
        monkeypatch.setattr(_calls, "PLATFORM", "rocm")
        jax.clear_caches()
    params, tokens = jax.device_put((large_params(), tokens_of()), jax.devices("cpu")[0])
    gradients, (logits, _) = both_passes(
        functools.partial(ours.apply, CONFIG), {"params": params}, tokens=tokens
    )
    assert launched == []
    assert_alike(logits, reference.logits(CONFIG, params, np.asarray(tokens)))
    monkeypatch.setattr(_calls, "_devices", dict)
    assert_alike(
        gradients, both_passes(functools.partial(ours.apply, CONFIG), {"params": params}, tokens=tokens)[0]
    )
    jax.clear_caches()


def test_refusals():
    params, tokens = ours.init(CONFIG, jax.random.key(0)), tokens_of(4)
    for changes, message in [
        ({"config": {}}, "config: got dict"),
        ({"params": params | {"bias": 0}}, "params: got .*bias, needs a dict of embed.weight"),
        ({"params": params | {"decoder": params["encoder"]}}, "decoder: got shape"),
        ({"tokens": tokens[0]}, "tokens: got shape"),
        ({"tokens": tokens / 2}, "tokens: got dtype"),
        ({"state": ()}, "state: needs None, or a State of 2 layers"),
        ({"state": ours.initial_state(CONFIG, 3)}, "position: got shape"),
        ({"dtype": "int8"}, "dtype: got 'int8'"),
    ]:
        with pytest.raises(DragonError, match=message):
            ours.apply(**{"config": CONFIG, "params": params, "tokens": tokens} | changes)
    logits, _ = jax.jit(ours.apply, static_argnums=0)(CONFIG, params, np.array([[1], [50], [-1]]))
    assert np.isnan(logits).all((1, 2)).tolist() == [False, True, True]


@pytest.mark.slow
def test_the_example_trains_on_two_devices_and_its_checkpoint_builds(tmp_path):
    (text := tmp_path / "text").write_text("abcdefg" * 200)
    sizes = "--layers=1 --heads=2 --embd=16 --latent=16 --steps=300 --batch=2 --time=16"
    two = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    example, saved = ROOT / "examples" / "train_jax.py", tmp_path / "saved.safetensors"
    printed = succeed(sys.executable, example, text, *sizes.split(), "-o", saved, env=two)
    assert f"--checkpoint {saved} -o" in printed
    models.build(tmp_path / "model", saved, target="cpu", modules_only=True)
    assert models.load(tmp_path / "model").context == 16
    assert "".join(models.load(tmp_path / "model").generate("abc", 8, temperature=0)) == "defgabcd"
