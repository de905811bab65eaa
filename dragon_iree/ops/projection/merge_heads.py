"""merge_heads and its VJP: the way back from the latents, on the projection's own primitives."""

from typing import Any

import jax

from dragon_iree._core import shapes
from dragon_iree.ops._arguments import floating
from dragon_iree.ops._primitive import core
from dragon_iree.ops.projection import primitives


def merge_heads(y: Any, weight: Any) -> jax.Array:
    """out[b,0,t,d] = sum_h sum_n y[b,h,t,n] * weight[h,n,d]

    Args:
        y: [B,H,T,N]. Its dtype is the result's.
        weight: [H,N,D].
    """
    y, weight = floating("y", y), floating("weight", weight)
    if weight.ndim != 3:
        raise shapes.mismatch("weight", weight.shape, (("H", "N", "D"),))
    batch, time = (y.shape[0], y.shape[2]) if y.ndim == 4 else ("B", "T")
    shapes.require("y", y.shape, ((batch, weight.shape[0], time, weight.shape[1]),))
    return core(_merge_heads)(y, weight)


def forward(y: jax.Array, weight: jax.Array) -> jax.Array:
    """Here and in `backward` the weight is [H,D,N], as the projection's is."""
    return primitives.input_gradient(y, weight, primitives.no_mask(y), 1)


def backward(y: jax.Array, weight: jax.Array, grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    return primitives.linear(grad, weight), primitives.weight_gradient(grad, y, primitives.no_mask(y))


@jax.custom_vjp
def _merge_heads(y: jax.Array, weight: jax.Array) -> jax.Array:
    rows = weight.astype(y.dtype)
    return primitives.merge_token(y, rows) if y.shape[2] == 1 else forward(y, rows.mT)


def _vjp_backward(inputs: tuple[jax.Array, ...], grad: jax.Array) -> tuple[jax.Array, ...]:
    y, weight = inputs
    dy, dweight = backward(y, weight.astype(y.dtype).mT, grad)
    return dy, dweight.mT.astype(weight.dtype)


_merge_heads.defvjp(lambda *inputs: (_merge_heads(*inputs), inputs), _vjp_backward)
