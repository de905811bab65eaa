"""The JAX ops inside larger jitted functions, where XLA fuses them with their neighbours."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dragon_iree import ops, reference

# B, H, T, D and N. XLA hands only large enough matmuls to the library whose fusions were wrong.
SHAPES = [
    (8, 2, 256, 16, 32),
    (2, 2, 100, 16, 32),
    (4, 4, 512, 32, 64),
    (8, 3, 64, 64, 128),
    (16, 2, 128, 16, 32),
    (1, 2, 700, 16, 32),
    (3, 1, 333, 24, 40),
    (64, 4, 17, 8, 48),
    (5, 3, 1, 128, 256),
    (1, 5, 511, 7, 101),
]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: "x".join(map(str, shape)))


def inputs(batch, heads, time, embd, latent):
    """Their sums are exact in any dtype, so no rounding flips a ReLU."""
    random = np.random.default_rng(0)
    x, weight = (random.integers(-2, 3, each) for each in ((batch, 1, time, embd), (heads, embd, latent)))
    return np.float32(weight / 8), np.float32(x / 2)


def assert_close(found, expected, tolerance=2e-5):
    for result, wanted in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(np.float64(result) - wanted) <= tolerance * np.linalg.norm(wanted)


def loss(weight, x):
    context, _ = ops.recurrent_attention(ops.relu_lowrank(x, weight), x)
    return (context.astype(jnp.float32) ** 2).mean()


@shapes
def test_a_loss_and_its_gradients(shape):
    weight, x = inputs(*shape)
    y = reference.relu_lowrank(x, weight)
    context, _ = reference.recurrent_attention(y, x)
    attention = reference.recurrent_attention_backward(y, x, 2 * context / context.size)
    projection = reference.relu_lowrank_backward(x, weight, attention["query"])
    expected = (context**2).mean(), (projection["weight"], projection["x"] + attention["value"])
    assert_close(jax.jit(loss)(weight, x), expected[0])
    assert_close(jax.jit(jax.value_and_grad(loss, (0, 1)))(weight, x), expected)
    assert_close(jax.jit(loss)(weight, x.astype(jnp.bfloat16)), expected[0], 1e-2)


@shapes
def test_arguments_that_the_function_itself_fills_with_one_number(shape):
    """To XLA those are broadcasts, and so is the gradient of a sum."""
    (weight, x), (batch, heads, _, embd, latent) = inputs(*shape), shape
    y = np.float32(reference.relu_lowrank(x, weight))

    def energies(library, full, x, y):
        rho = full((batch, heads, latent, embd), 0.5)
        results = (
            library.relu_lowrank(x, full(weight.shape, 0.25)),
            library.relu_lowrank(full(x.shape, 0.5), weight),
            *library.recurrent_attention(y, x, rho),
            *library.recurrent_attention(y, full(x.shape, 2.0)),
            *library.recurrent_attention(full(y.shape, 0.25), x),
        )
        return [(each**2).sum(-1) for each in results]

    assert_close(
        jax.jit(lambda x, y: energies(ops, jnp.full, x, y))(x, y), energies(reference, np.full, x, y)
    )

    def total(y, x):
        context, rho = ops.recurrent_attention(y, x)
        return context.sum() + rho.sum() + ops.merge_heads(y, jnp.ones((heads, latent, embd))).sum()

    ones = np.ones((*y.shape[:3], embd)), None, None, np.ones((batch, heads, latent, embd))
    gradients = reference.recurrent_attention_backward(y, x, *ones)
    assert_close(
        jax.jit(lambda y, x: [(each**2).mean() for each in jax.grad(total, (0, 1))(y, x)])(y, x),
        [((gradients["query"] + embd) ** 2).mean(), (gradients["value"] ** 2).mean()],
    )
