"""Powers of the decay g, from products alone: g may be 0 or negative, so no division or logarithm."""

import jax
import jax.numpy as jnp
import numpy as np


def _squares(decay: jax.Array, count: int) -> jax.Array:
    """g, g^2, g^4, ... as [H, count]."""
    # Each squaring doubles a rounding error, and near 1 nothing damps it: g^512 would lose nine bits.
    # There the distance from 1 is squared instead, which keeps its relative accuracy.
    squares, distance = [decay], jnp.abs(decay) - 1
    for _ in range(1, count):
        distance = distance * (2 + distance)
        squares.append(jnp.where(jnp.abs(distance) < 0.5, 1 + distance, squares[-1] * squares[-1]))
    return jnp.stack(squares, axis=1)


def power(decay: jax.Array, exponent: jax.Array, most: int) -> jax.Array:
    """g^k as [H, *exponent.shape], for whole k from 0 to `most`."""
    count = most.bit_length()
    squares = _squares(decay, count).reshape(-1, *(1,) * exponent.ndim, count)
    bits = 1 << np.arange(count, dtype=np.int32)
    return jnp.where(exponent[..., None] & bits != 0, squares, 1).prod(-1)


def power_slope(decay: jax.Array, exponent: jax.Array, most: int) -> jax.Array:
    """d(g^k)/dg = k g^(k-1)"""
    return exponent * power(decay, jnp.maximum(exponent - 1, 0), most)
