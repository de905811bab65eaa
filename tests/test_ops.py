"""The JAX ops under XLA: the conformance cases, their VJPs against autodiff, and JAX's transformations."""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragon_iree import DragonError, ops, reference
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import Sizes, Trial, forward_only
from dragon_iree.ops._primitive import Lowering, lowering
from tests.commands import ROOT, succeed
from tests.jax_module import JaxModule

# XLA compiles each shape anew, so the cases with many shapes are left to the generated ones below.
MANY_SHAPES = ("ragged", "options", "many_tiles")
MATH = [case for case in CASES.values() if case.scope == "math" and not case.name.startswith(MANY_SHAPES)]
SHORT_CHUNKS = Lowering(32)


@pytest.mark.parametrize(("turn", "case"), list(enumerate(MATH)), ids=[case.name for case in MATH])
def test_case(turn, case):
    trial = Trial(
        JaxModule(SHORT_CHUNKS), case.sizes, case.dtypes[turn % len(case.dtypes)], SHORT_CHUNKS.chunk
    )
    case.run(trial)
    assert trial.verdicts
    assert trial.misses == []


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_narrow_types_in_both_passes(dtype):
    trial = Trial(JaxModule(), Sizes(), dtype, 512)
    trial.lowrank("", trial.lowrank_inputs())
    trial.recurrent("", trial.recurrent_inputs())
    assert trial.misses == []


def test_the_default_chunks():
    trial = Trial(JaxModule(), Sizes(), "f32", 512)
    for time in (7, 1030):
        trial.recurrent(f"T={time}", trial.recurrent_inputs(1, time))
    assert trial.misses == []


def token_loop(query, value, rho, decay):
    def token(state, pair):
        q, v = pair
        return decay[:, None, None] * (state + q[..., None] * v[:, :, None]), jnp.einsum(
            "bhn,bhnd->bhd", q, state
        )

    final, context = jax.lax.scan(token, rho, (jnp.moveaxis(query, 2, 0), jnp.moveaxis(value, 2, 0)))
    return jnp.moveaxis(context, 0, 2), final


def assert_same_vjp(ours, plain, inputs, random):
    cotangents = jax.tree.map(lambda out: random.standard_normal(out.shape), jax.eval_shape(plain, *inputs))

    def both_passes(function):
        outputs, pull = jax.vjp(function, *inputs)
        return outputs, pull(cotangents)

    results, expected = (
        jax.tree.leaves(jax.jit(both_passes, static_argnums=0)(each)) for each in (ours, plain)
    )
    for result, wanted in zip(results, expected, strict=True):
        assert result.dtype == np.float64
        np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-12 * max(1, np.abs(wanted).max()))


sizes = st.integers(1, 4)


@settings(max_examples=12)
@given(sizes, st.integers(1, 20), sizes, sizes, st.booleans(), st.sampled_from([4, 8]), st.integers(0, 99))
def test_recurrent_vjp_is_autodiff_of_the_loop(batch, time, latent, embd, shared, chunk, seed):
    random = np.random.default_rng(seed)
    decay = np.array([0.9, 0, -0.7, 1, 1.05])
    shapes = (batch, 5, time, latent), (batch, 1 if shared else 5, time, embd), (batch, 5, latent, embd)
    with jax.enable_x64(), lowering(Lowering(chunk)):
        assert_same_vjp(
            ops.recurrent_attention, token_loop, [*map(random.standard_normal, shapes), decay], random
        )


@settings(max_examples=12)
@given(sizes, sizes, sizes, sizes, st.booleans(), st.integers(0, 2), st.integers(0, 2))
def test_lowrank_vjp_is_autodiff_of_the_formula(batch, time, latent, embd, shared, weight_form, bias_form):
    random = np.random.default_rng(0)
    mask = random.choice([0, 0.5, 1], latent)
    weight = (*((), (1,), (batch,))[weight_form], 3, embd, latent)
    bias = ((3, latent), (3, 1, latent), (1, 1, latent))[bias_form]
    inputs = list(map(random.standard_normal, ((batch, 1 if shared else 3, time, embd), weight, bias, ())))

    def plain(x, weight, bias, threshold):
        return jax.nn.relu(x @ weight + bias.reshape(-1, 1, latent) - threshold) * mask

    with jax.enable_x64():
        assert_same_vjp(lambda *inputs: ops.relu_lowrank(*inputs, mask), plain, inputs, random)


def turned(y, position, freqs):
    angles = 2 * np.pi * (position[:, None] + np.arange(y.shape[2]))[:, None, :, None] * freqs[::2]
    pairs = (y[..., ::2] + 1j * y[..., 1::2]) * np.exp(1j * angles)
    return jnp.stack([pairs.real, pairs.imag], -1).reshape(y.shape)


@pytest.mark.parametrize(("x_heads", "weight"), [(1, (3, 4, 6)), (3, (1, 3, 4, 6)), (1, (2, 3, 4, 6))])
def test_the_vjps_with_rope_and_with_a_gate_are_autodiff_of_the_formulas(x_heads, weight):
    random = np.random.default_rng(0)
    mask, position, freqs = np.array([1, 0, 0.5, 1, -2, 1]), np.array([0, 9]), random.uniform(-2, 2, 6)
    inputs = list(map(random.standard_normal, ((2, x_heads, 5, 4), weight, (3, 6), (), (2, 3, 5, 6))))

    def ours(*inputs):
        rotated = ops.relu_lowrank(*inputs[:4], mask, rope=position, freqs=freqs)
        return rotated, ops.relu_lowrank(*inputs[:4], mask, gate=inputs[4])

    def plain(x, weight, bias, threshold, gate):
        y = jax.nn.relu(x @ weight + bias[:, None] - threshold) * mask
        return (y, turned(y, position, freqs)), y * gate

    with jax.enable_x64():
        assert_same_vjp(ours, plain, inputs, random)


@pytest.mark.parametrize(
    ("latent", "options", "message"),
    [
        (3, {"rope": 0}, "rope: needs an even N"),
        (4, {"rope": 0.5}, "rope: got dtype float32"),
        (4, {"rope": [0, 1]}, "rope: got shape"),
        (4, {"rope": 2**31}, "fit in 32 bits"),
        (4, {"rope": np.array([2**31])}, "fit in 32 bits"),
        (4, {"rope": 0, "freqs": np.ones(2)}, "freqs: got shape"),
        (4, {"freqs": np.ones(4)}, "freqs: needs rope"),
        (4, {"gate": np.ones(4)}, "gate: got shape"),
        (4, {"rope": 0, "gate": np.ones((1, 1, 1, 4))}, "gate: does not go with rope"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(latent, options, message):
    with pytest.raises(DragonError, match=message):
        ops.relu_lowrank(np.ones((1, 1, 1, 2)), np.ones((1, 2, latent)), **options)


def test_checkpoint_vmap_and_shard_map_keep_the_loss_and_the_gradients():
    """JAX fixes the count of its devices when it starts."""
    succeed(
        sys.executable, "-m", "tests.transformed", cwd=ROOT, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    )


def test_vmap_of_grad_through_both_ops():
    trial = Trial(None, Sizes(), "f32", 0)
    xs, weight = trial.normal(2, 1, 1, 9, 8), trial.normal(3, 8, 16)

    def loss(x, weight):
        return ops.recurrent_attention(ops.relu_lowrank(x, weight), x)[0].sum()

    gradients = jax.jit(jax.vmap(jax.grad(loss, argnums=1), in_axes=(0, None)))(xs, weight)
    for x, gradient in zip(xs, gradients, strict=True):
        dquery = reference.recurrent_attention_backward(
            reference.relu_lowrank(x, weight), x, np.ones((1, 3, 9, 8))
        )
        trial.judge(
            "weight",
            gradient,
            reference.relu_lowrank_backward(x, weight, dquery["query"])["weight"],
            head_axis=0,
        )
    assert trial.misses == []


def test_a_gradient_flows_through_the_history():
    inputs = forward_only(Trial(None, Sizes(), "f32", 0).recurrent_inputs(1, 3))

    def last_state(rho):
        return ops.recurrent_attention(**inputs | {"rho": rho}, history=True)[2][:, :, -1].sum()

    expected = np.broadcast_to(inputs["decay"][:, None, None] ** 2, inputs["rho"].shape)
    np.testing.assert_allclose(jax.grad(last_state)(inputs["rho"]), expected, rtol=1e-6)


def test_backward_keeps_a_state_per_chunk_and_none_per_token():
    time, width = 4096, 256
    query = jax.ShapeDtypeStruct((1, 1, time, width), np.float32)
    gradient = jax.grad(lambda query, value: ops.recurrent_attention(query, value)[0].sum(), (0, 1))
    scratch = jax.jit(gradient).lower(query, query).compile().memory_analysis().temp_size_in_bytes
    assert scratch < 4 * time * width * width / 10
