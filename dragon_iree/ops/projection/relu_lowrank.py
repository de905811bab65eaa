"""relu_lowrank and its VJP, composed from the projection's primitives."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core import shapes
from dragon_iree._core.operands import Relu, Rope
from dragon_iree._core.pattern import BlockPattern
from dragon_iree.ops._arguments import document_starts, floating
from dragon_iree.ops._primitive import accumulation_dtype, contract, core, each_head
from dragon_iree.ops.projection import primitives
from dragon_iree.ops.projection.rope import checked, rotated

Gradients = dict[str, jax.Array]


def relu_lowrank(
    x: Any,
    weight: Any,
    bias: Any = None,
    threshold: Any = 0.0,
    mask: Any = None,
    *,
    rope: Any = None,
    freqs: Any = None,
    gate: Any = None,
    reset: Any = None,
) -> Any:
    """y[b,h,t,n] = max(sum_d x[b,h',t,d] * weight[h,d,n] + bias[h,n] - threshold, 0) * mask[n]

    Args:
        x: [B,1,T,D], shared by all heads, or [B,H,T,D]. Its dtype is the result's.
        weight: [H,D,N], [1,H,D,N] or [B,H,D,N].
        bias: [H,N], [H,1,N], [1,1,N] or None.
        threshold: a scalar.
        mask: [N], [1,1,1,N], a BlockPattern or None. It is a constant, and gets no gradient.
        rope: the position of the first token, one integer or [B]. The result is then (y, rope(y)).
        freqs: [N] or [1,1,1,N], in turns for a token; a pair takes its first. None means pathwaycom/bdh's.
        gate: [B,H,T,N]. The result is then y * gate.
        reset: with `rope`, booleans [B,T]. The position is 0 again at such a token.
    """
    x, weight = floating("x", x), floating("weight", weight)
    if weight.ndim not in (3, 4):
        raise shapes.mismatch("weight", weight.shape, (("H", "D", "N"), (1, "H", "D", "N")))
    heads, embd, latent = weight.shape[-3:]
    batch, time = (x.shape[0], x.shape[2]) if x.ndim == 4 else ("B", "T")
    shapes.require("x", x.shape, shapes.input_shapes(batch, heads, time, embd))
    shared_weight = shapes.weight_shapes(heads, embd, latent)
    shapes.require("weight", weight.shape, (*shared_weight, (batch, heads, embd, latent)))

    sums = accumulation_dtype(x.dtype)
    bias = jnp.zeros((heads, latent), sums) if bias is None else floating("bias", bias)
    shapes.require("bias", bias.shape, shapes.bias_shapes(heads, latent))
    bias = jnp.broadcast_to(bias.astype(sums).reshape(bias.shape[0], latent), (heads, latent))
    threshold = floating("threshold", threshold, any_real=True).astype(sums)
    shapes.require("threshold", threshold.shape, ((),))
    if isinstance(mask, BlockPattern):
        mask = mask.mask(latent)
    mask = jnp.ones(latent, sums) if mask is None else floating("mask", mask, any_real=True)
    shapes.require("mask", mask.shape, shapes.mask_shapes(latent))
    mask = jax.lax.stop_gradient(mask.astype(sums).reshape(latent))

    shapes.require_one_option(rope, freqs, gate, reset)
    if rope is not None:
        rope = checked(rope, freqs, batch, latent, sums)._replace(starts=document_starts(reset, batch, time))
    if gate is not None:
        gate = floating("gate", gate).astype(x.dtype)
        shapes.require("gate", gate.shape, ((batch, heads, time, latent),))

    relu = Relu(bias, threshold, mask)
    if weight.shape in shared_weight:
        return core(_relu_lowrank)(x, weight.reshape(heads, embd, latent), relu, rope, gate)
    z = contract("bhtd,bhdn->bhtn", each_head(x, heads), weight.astype(x.dtype))
    y = primitives.activate(z, relu).astype(x.dtype)
    if rope:
        return y, rotated(y, rope).astype(y.dtype)
    return y if gate is None else y * gate


def gradients(x: Any, weight: Any, dz: Any, mask: Any, needs: Collection[str], /, **known: Any) -> Gradients:
    """Adds to the `known` ones those of "x" and "weight" that `needs` names."""
    if "x" in needs and "x" not in known:
        known["x"] = primitives.input_gradient(dz, weight, mask, x.shape[1])
    if "weight" in needs:
        known["weight"] = primitives.weight_gradient(x, dz, mask)
    return {name: each for name, each in known.items() if each is not None}


def backward(
    x: Any, weight: Any, relu: Relu, grad: Any, needs: Collection[str], gate: Any = None
) -> Gradients:
    """The gradients that `needs` names, out of "x", "weight" and "bias", and that of any "gate"."""
    dz, dgate, dbias = primitives.relu_backward(x, weight, relu, grad, gate, summed="bias" in needs)
    return gradients(x, weight, dz, relu.mask, needs, bias=dbias, gate=dgate)


def backward_rope(
    x: Any, weight: Any, relu: Relu, rope: Rope, y: Any, grad: Any, grad_query: Any, needs: Collection[str]
) -> Gradients:
    """The ReLU was active where y is not 0. The attention's caller keeps y, or has computed it again."""
    given = grad_query, grad, y, relu.mask, rope
    if "x" in needs and "bias" not in needs:
        dz, dx = primitives.rope_input_gradient(*given, weight, x.shape[1])
        return gradients(x, weight, dz, relu.mask, needs, x=dx)
    dz, dbias = primitives.rope_backward(*given, summed="bias" in needs)
    return gradients(x, weight, dz, relu.mask, needs, bias=dbias)


# The weight is cast inside, so that an f32 weight beside a 16-bit x gets an unrounded gradient.
@jax.custom_vjp
def _relu_lowrank(x: jax.Array, weight: jax.Array, relu: Relu, rope: Rope | None, gate: Any) -> Any:
    if rope:
        return primitives.project_rope(x, weight.astype(x.dtype), relu, rope)
    return primitives.project(x, weight.astype(x.dtype), relu, gate)


def _vjp_forward(x: Any, weight: Any, relu: Relu, rope: Rope | None, gate: Any) -> tuple[Any, Any]:
    results = _relu_lowrank(x, weight, relu, rope, gate)
    return results, (x, weight, relu, rope, gate, results[0] if rope else None)


def _vjp_backward(saved: Any, grad: Any) -> tuple[Any, ...]:
    # Each gradient has primitives of its own, so a compiler drops those that nothing uses.
    (x, weight, relu, rope, gate, y), needs = saved, ("x", "weight", "bias")
    if rope:
        g = backward_rope(x, weight.astype(x.dtype), relu, rope, y, grad[0], grad[1], needs)
    else:
        g = backward(x, weight.astype(x.dtype), relu, grad, needs, gate)
    return (
        g["x"],
        g["weight"].astype(weight.dtype),
        Relu(g["bias"], -g["bias"].sum(), None),
        None,
        g.get("gate"),
    )


_relu_lowrank.defvjp(_vjp_forward, _vjp_backward)
