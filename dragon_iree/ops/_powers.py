"""Powers of the decay g, from products alone: g may be 0 or negative, so no division or logarithm."""

import functools
import operator

import jax
import jax.numpy as jnp


def _squares(decay: jax.Array, count: int) -> list[jax.Array]:
    """g, g^2, g^4, ..."""
    # Each squaring doubles a rounding error, and near 1 nothing damps it: g^512 would lose nine bits.
    # There the distance from 1 is squared instead, which keeps its relative accuracy.
    squares, distance = [decay], jnp.abs(decay) - 1
    for _ in range(1, count):
        distance = distance * (2 + distance)
        squares.append(jnp.where(jnp.abs(distance) < 0.5, 1 + distance, squares[-1] * squares[-1]))
    return squares


def power(decay: jax.Array, exponent: jax.Array, most: int) -> jax.Array:
    """g^k as [H, *exponent.shape], for whole k from 0 to `most`."""
    # A chain, and no reduction over the bits: IREE's Vulkan code for that one leaves elements unwritten.
    squares = _squares(decay.reshape(-1, *(1,) * exponent.ndim), most.bit_length())
    factors = [jnp.where(exponent & (1 << bit) != 0, square, 1) for bit, square in enumerate(squares)]
    return functools.reduce(operator.mul, factors)


def power_slope(decay: jax.Array, exponent: jax.Array, most: int) -> jax.Array:
    """d(g^k)/dg = k g^(k-1)"""
    return exponent * power(decay, jnp.maximum(exponent - 1, 0), most)
