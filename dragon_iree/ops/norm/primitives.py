"""LayerNorm runs over the last axis. A `Norm` makes it RMSNorm, or gives it parameters."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core.config import EPS
from dragon_iree._core.operands import Norm
from dragon_iree.ops._primitive import accumulation_dtype, primitive


def _norm(norm: Norm | None, x: jax.Array) -> jax.Array:
    mean = x.mean(-1, keepdims=True)
    centred = x - (mean * norm.centred if norm else mean)
    normal = centred * jax.lax.rsqrt(
        jnp.square(centred).mean(-1, keepdims=True) + (norm.eps if norm else EPS)
    )
    return normal * norm.gamma + norm.beta if norm and norm.gamma is not None else normal


@primitive
def layer_norm(x: jax.Array, norm: Norm | None, residual: jax.Array | None = None) -> jax.Array:
    """LayerNorm(x), or LayerNorm(residual + LayerNorm(x)) in the dtype of `residual`."""
    normal = _norm(norm, x.astype(accumulation_dtype(x.dtype)))
    return normal.astype(x.dtype) if residual is None else _norm(norm, residual + normal)


@primitive
def layer_norm_backward(x: jax.Array, norm: Norm | None, grad: jax.Array) -> jax.Array:
    """The gradient of x, given that of LayerNorm(x)."""
    sums = accumulation_dtype(x.dtype)
    return jax.vjp(functools.partial(_norm, norm), x.astype(sums))[1](grad.astype(sums))[0].astype(x.dtype)


@primitive
def sum_tokens(x: jax.Array, factor: jax.Array | None = None) -> jax.Array:
    """The sum of x * factor over all of [B,H,T], not rounded."""
    terms = x.astype(accumulation_dtype(x.dtype))
    return (terms if factor is None else terms * factor).sum(2).sum(1).sum(0)


def parameter_gradients(norm: Norm, *uses: tuple[jax.Array, jax.Array]) -> dict[str, jax.Array]:
    """Those of "gamma" and "beta". A use is an x, and the gradient of its LayerNorm."""
    bare = Norm(norm.eps, norm.centred)
    terms = {
        "gamma": [sum_tokens(grad, layer_norm(x, bare)) for x, grad in uses],
        "beta": [sum_tokens(grad) for _, grad in uses],
    }
    return {name: add(*each, dtype=each[0].dtype) for name, each in terms.items()}


@primitive
def add(*terms: jax.Array, dtype: Any, gate: jax.Array | None = None) -> jax.Array:
    """The sum of one to three arrays of any dtypes, rounded once. It is 0 wherever a `gate` is."""
    total = functools.reduce(jnp.add, (term.astype(accumulation_dtype(dtype)) for term in terms))
    return (total if gate is None else jnp.where(gate == 0, 0, total)).astype(dtype)


def cast(x: jax.Array, dtype: Any) -> jax.Array:
    """`astype` by a primitive, since IREE's own code for Vulkan has no 16-bit types."""
    return x if x.dtype == dtype else add(x, dtype=dtype)
