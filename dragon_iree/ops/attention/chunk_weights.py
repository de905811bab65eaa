"""The weights that decay gives a chunk of C tokens, with g the head's decay:

    a[t] = g^t        b[t] = g^(C-t)        M[t,s] = g^(t-s) for s < t, and 0 otherwise        g^C

The last chunk may be shorter, and C is then its own length. Powers come from products alone: g may be 0 or
negative, so there is no division or logarithm. Each kernel language has a `chunk_weights` to match.
"""

import functools
import operator
from typing import Any, Literal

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


def token_exponents(weights: Literal["a", "b"], time: Any, chunk: int) -> jax.Array:
    """The power of g in a[t] or b[t], as [T,1]."""
    t = jax.lax.broadcasted_iota(jnp.int32, (time, 1), 0)
    offset = jax.lax.rem(t, jnp.int32(chunk))
    return offset if weights == "a" else jnp.minimum(chunk - offset, time - t)


def lags(time: Any, chunk: int) -> jax.Array:
    """The power of g in M, as [T,C], and 0 where s is not before t."""
    return jnp.maximum(token_exponents("a", time, chunk) - jnp.arange(chunk, dtype=jnp.int32), 0)


def chunk_lengths(time: Any, chunk: int) -> jax.Array:
    """The power of g by which each chunk decays the state."""
    return jnp.minimum(chunk, time - chunk * jax.lax.iota(jnp.int32, (time + chunk - 1) // chunk))
