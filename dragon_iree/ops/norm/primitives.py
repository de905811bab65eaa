"""LayerNorm has no parameters here, and runs over the last axis."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree.ops._primitive import accumulation_dtype, primitive


def _norm(x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)


@primitive
def layer_norm(x: jax.Array, residual: jax.Array | None = None) -> jax.Array:
    """LayerNorm(x), or LayerNorm(residual + LayerNorm(x)) in the dtype of `residual`."""
    normal = _norm(x.astype(accumulation_dtype(x.dtype)))
    return normal.astype(x.dtype) if residual is None else _norm(residual + normal)


@primitive
def layer_norm_backward(x: jax.Array, grad: jax.Array) -> jax.Array:
    """The gradient of x, given that of LayerNorm(x)."""
    sums = accumulation_dtype(x.dtype)
    return jax.vjp(_norm, x.astype(sums))[1](grad.astype(sums))[0].astype(x.dtype)


@primitive
def add(*terms: jax.Array, dtype: Any) -> jax.Array:
    """The sum of one to three arrays of any dtypes, rounded once."""
    return functools.reduce(jnp.add, (term.astype(accumulation_dtype(dtype)) for term in terms)).astype(dtype)
