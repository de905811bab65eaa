"""The primitives of the projection.

x is [B,1,T,D] or [B,H,T,D], a weight [H,D,N], and y, a gate and dz [B,H,T,N], all in the compute dtype.
z is x W. A forward primitive's weight may also be `Rows`.
"""

from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Dropout, Relu, Rope, Rows
from dragon_iree.ops._primitive import accumulation_dtype, contract, each_head, fold_heads, primitive
from dragon_iree.ops.projection.dropout import kept
from dragon_iree.ops.projection.rope import rotated


def activate(z: jax.Array, relu: Relu, passed: jax.Array | None = None) -> jax.Array:
    """mask * passed where the ReLU is active, and exactly 0 elsewhere. A NaN counts as active.

    By default what passes is z + bias - threshold.
    """
    bias, threshold, mask = relu
    excess = z + (bias - threshold)[:, None, :]
    return jnp.where((excess <= 0) | (mask == 0), 0, (excess if passed is None else passed) * mask)


def _times_weight(x: jax.Array, weight: jax.Array) -> jax.Array:
    # In this order N is the matmul's last axis. With T there, IREE's own shader takes twice as long.
    return contract("hdn,bhtd->bhtn", weight, each_head(x, weight.shape[0]))


@primitive
def dequantize(weight: Rows, dtype: Any) -> jax.Array:
    rows, scales = weight
    return (rows if scales is None else rows.astype(scales.dtype) * scales[..., None]).astype(dtype).mT


def _dense(weight: Rows, relu: Relu, dtype: Any) -> tuple[jax.Array, Relu]:
    return dequantize(weight, dtype), relu._replace(bias=jnp.zeros(weight.rows.shape[:2], relu.mask.dtype))


@primitive
def project(
    x: jax.Array, weight: Any, relu: Relu, gate: jax.Array | None = None, dropout: Dropout | None = None
) -> jax.Array:
    """y = max(z + bias - threshold, 0) * mask, times any gate. Dropout scales what it keeps."""
    if isinstance(weight, Rows):
        return project(x, *_dense(weight, relu, x.dtype), gate, dropout)
    y = activate(_times_weight(x, weight), relu)
    y = y if gate is None else y * gate
    if dropout:
        y = jnp.where(kept(y.shape, dropout), y / (1 - dropout.rate), 0)
    return y.astype(x.dtype)


@primitive
def rotate(y: jax.Array, rope: Rope) -> jax.Array:
    return rotated(y, rope).astype(y.dtype)


@primitive
def project_rope(x: jax.Array, weight: Any, relu: Relu, rope: Rope | None) -> tuple[jax.Array, jax.Array]:
    """y, and the query: rope(y), or without rope y itself."""
    if isinstance(weight, Rows):
        return project_rope(x, *_dense(weight, relu, x.dtype), rope)
    y = project(x, weight, relu)
    return y, rotate(y, rope) if rope else y


@primitive
def linear(x: jax.Array, weight: jax.Array) -> jax.Array:
    """z itself."""
    return _times_weight(x, weight).astype(x.dtype)


@primitive
def relu_backward(
    x: jax.Array, weight: jax.Array, relu: Relu, grad: jax.Array, gate: Any = None, *, summed: bool
) -> tuple[jax.Array, jax.Array | None, jax.Array | None]:
    """dz, the gradient of any gate, and if `summed` the bias's. It computes z again, as y is not kept."""
    z = _times_weight(x, weight)
    dz = activate(z, relu, grad if gate is None else grad.astype(z.dtype) * gate)
    dgate = None if gate is None else (activate(z, relu) * grad).astype(x.dtype)
    return dz.astype(x.dtype), dgate, dz.sum((0, 2)) if summed else None


@primitive
def gate_backward(
    x: jax.Array, weight: jax.Array, gate: jax.Array, gated: jax.Array, rate: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """dz and the gate's gradient, where x W is the gradient of `gated`: a y with its gate and its dropout.

    `gated` is 0 where the ReLU was inactive or the place dropped, and over the gate it is y. So no mask is
    kept, and z is not computed again. The gate is a ReLU's result: where it is 0 its gradient is anything,
    and a kernel may leave a mark there for its own `latent_gradient`.
    """
    grad = _times_weight(x, weight)
    dz = jnp.where(gated == 0, 0, grad * gate / (1 - rate))
    y = gated / jnp.maximum(gate.astype(grad.dtype), 2.0**-126)
    return dz.astype(x.dtype), (grad * y).astype(x.dtype)


@primitive
def project_rope_gate_backward(
    x: jax.Array,
    weight: jax.Array,
    relu: Relu,
    rope: Rope | None,
    grad: Any,
    decoder: Any,
    gated: Any,
    rate: Any,
) -> tuple[jax.Array, ...]:
    """y and the query, and then `gate_backward` of `grad` and `decoder` with y for its gate.

    As in a layer, the bias is zero and the mask has only zeros and ones. A kernel may leave out y, if its own
    `latent_gradient` needs none.
    """
    y, query = project_rope(x, weight, relu, rope)
    return y, query, *gate_backward(grad, decoder, y, gated, rate)


@primitive
def rope_backward(
    grad_query: jax.Array, grad: jax.Array, y: jax.Array, mask: jax.Array, rope: Rope, *, summed: bool
) -> tuple[jax.Array, jax.Array | None]:
    """dz = (grad + grad_query rotated back) * mask, where y is not 0, and if `summed` the bias's gradient."""
    dz = jnp.where(y == 0, 0, (grad + rotated(grad_query, rope, way=-1)) * mask)
    return dz.astype(y.dtype), dz.sum((0, 2)) if summed else None


@primitive
def rope_input_gradient(
    grad_query: jax.Array, grad: jax.Array, y: jax.Array, mask: jax.Array, rope: Rope, weight: Any, heads: int
) -> tuple[jax.Array, jax.Array]:
    """That dz, and the gradient of an x of `heads` heads."""
    dz, _ = rope_backward(grad_query, grad, y, mask, rope, summed=False)
    return dz, input_gradient(dz, weight, mask, heads)


@primitive
def input_gradient(dz: jax.Array, weight: Any, mask: jax.Array, heads: int) -> jax.Array:
    """dx = dz W', for an x of `heads` heads. dz is 0 where mask is, so a kernel may skip there.

    With one head this is also `merge_heads`.
    """
    if isinstance(weight, Rows):
        return input_gradient(dz, dequantize(weight, dz.dtype), mask, heads)
    return fold_heads(contract("bhtn,hdn->bhtd", dz, weight), heads).astype(dz.dtype)


@primitive
def weight_gradient(x: jax.Array, dz: jax.Array, mask: jax.Array) -> jax.Array:
    """dW = x' dz, summed over B and not rounded. dz is 0 where mask is, so a kernel may skip there."""
    return contract("bhtd,bhtn->hdn", each_head(x, dz.shape[1]), dz)


def no_mask(y: jax.Array) -> jax.Array:
    return jnp.ones(y.shape[3], accumulation_dtype(y.dtype))


@primitive
def merge_token(y: jax.Array, rows: jax.Array) -> jax.Array:
    """`merge_heads` for one token, and [H,N,D] of any dtype. A kernel may skip the rows where y is 0."""
    return input_gradient(y, rows.astype(y.dtype).mT, no_mask(y), 1)
