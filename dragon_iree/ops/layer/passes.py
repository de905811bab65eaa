"""One layer, forward and backward.

    a      = relu_lowrank(x, encoder)
    c, rho = recurrent_attention(rope(a), x, rho, decay)
    y      = relu_lowrank(LayerNorm(c), encoder_v)
    x      = LayerNorm(x + LayerNorm(merge_heads(dropout(a * y), decoder)))

x and its gradient are in the accumulation dtype, and `rounded` is x in the compute dtype. Of the [B,H,T,N]
tensors a caller may pass all, a * y alone, or none from one pass to the other. The rest are computed again.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Decay, Dropout, Norm, Relu, Rope, Rows, Weights
from dragon_iree.ops._primitive import primitive
from dragon_iree.ops.attention import recurrent_attention as attention
from dragon_iree.ops.attention.primitives import chunk_output
from dragon_iree.ops.attention.residuals import Residuals
from dragon_iree.ops.norm.primitives import add, cast, layer_norm, layer_norm_backward, parameter_gradients
from dragon_iree.ops.projection import relu_lowrank as projection
from dragon_iree.ops.projection.primitives import (
    gate_backward,
    input_gradient,
    project,
    project_rope,
    project_rope_gate_backward,
    rope_backward,
    weight_gradient,
)

MATRICES = "encoder", "encoder_v", "decoder"


class Saved(NamedTuple):
    """What the backward pass takes from the forward one."""

    context: jax.Array
    ay: jax.Array | None
    merged: jax.Array
    chunks: Residuals
    a: jax.Array | None
    query: jax.Array | None


class Output(NamedTuple):
    x: jax.Array
    rho: jax.Array | None
    # For the next layer in inference, and for the backward pass in training or whoever asked for activations.
    rounded: jax.Array | None = None
    saved: Any = None


def weights_of(arrays: Mapping[str, Any], sums: Any) -> Weights:
    """`arrays` has the three matrices, a config's `constants`, and any "starts" and "lengths"."""
    encoder, encoder_v, decoder = (arrays[name] for name in MATRICES)
    (heads, _, latent), mask = encoder.shape, jnp.asarray(arrays["mask"], sums)
    bias = None if isinstance(encoder, Rows) else jnp.zeros((heads, latent), sums)
    relu, relu_v = (Relu(bias, jnp.asarray(arrays["threshold"][name], sums), mask) for name in MATRICES[:2])
    decay = Decay(jnp.asarray(arrays["decay"], sums), arrays.get("starts"), arrays.get("lengths"))
    norm = {name: jnp.asarray(each, sums) for name, each in arrays.get("norm", {}).items()}
    return Weights(encoder, relu, decay, encoder_v, relu_v, decoder, Norm(**norm) if norm else None)


def _after_attention(
    c: jax.Array, a: jax.Array, x: jax.Array, weights: Weights, dropout: Dropout | None
) -> tuple[jax.Array, ...]:
    ay = project(cast(layer_norm(c, weights.norm), a.dtype), weights.encoder_v, weights.relu_v, a, dropout)
    merged = input_gradient(ay, weights.decoder, weights.relu_v.mask, 1)
    return layer_norm(merged, weights.norm, x), ay, merged


@primitive
def layer_output(c: jax.Array, a: jax.Array, x: jax.Array, weights: Weights) -> tuple[jax.Array, jax.Array]:
    """The next x, and that rounded. Nothing is saved, so a kernel need not write a * y."""
    x, _, _ = _after_attention(c, a, x, weights, None)
    return x, cast(x, a.dtype)


def forward(
    x: jax.Array,
    rounded: jax.Array,
    weights: Weights,
    rope: Rope | None,
    rho: jax.Array | None,
    *,
    scale: jax.Array | None = None,
    dropout: Dropout | None = None,
    saves_chunks: Collection[str] = (),
    activations: bool = False,
    attend: Callable[[jax.Array, jax.Array], Any] | None = None,
) -> Output:
    """With `dropout`, even at rate 0, this is training. `saves_chunks` names residuals, and takes no rho.

    With `scale` [B,H,1,1] the state is scale * rho, before and after. `activations` saves a and a * y.
    `attend` takes the query and the value in the attention's place, and gives the context and the next state.
    """
    a, query = project_rope(rounded, weights.encoder, weights.relu, rope)
    # The attention is linear in its state and its value together.
    value, chunks = rounded if scale is None else cast(x / scale, rounded.dtype), Residuals()
    if attend:
        context, rho = attend(query, value)
    elif saves_chunks:
        context, rho, chunks = attention.forward_saving(query, value, rho, weights.decay, saves_chunks)
    else:
        context, rho = attention.forward(query, value, rho, weights.decay, rho is not None)
    context = context if scale is None else cast(context, x.dtype) * scale
    if dropout is not None:
        x, ay, merged = _after_attention(context, a, x, weights, dropout)
        return Output(x, rho, saved=Saved(context, ay, merged, chunks, a, query))
    x, rounded = layer_output(context, a, x, weights)
    if not activations:
        return Output(x, rho, rounded)
    # This projection reads stored rows wherever the first does, so a model needs no copy of a weight for it.
    y, _ = project_rope(
        cast(layer_norm(context, weights.norm), a.dtype), weights.encoder_v, weights.relu_v, None
    )
    a, y = cast(a, x.dtype), cast(y, x.dtype)
    return Output(x, rho, rounded, (a, a * y))


@primitive
def latent_gradient(a: Any, da: Any, mask: Any, rope: Rope | None, *arguments: Any, **options: Any) -> Any:
    """`chunk_output` for the query's gradient, which joins `gate_backward`'s `da` in the encoder's dz."""
    dquery, terms = chunk_output(*arguments, **options)
    if rope:
        return rope_backward(dquery, da, a, mask, rope, summed=False)[0], terms
    return add(dquery, da, dtype=a.dtype, gate=a), terms


def backward(
    x: jax.Array,
    rounded: jax.Array,
    weights: Weights,
    rope: Rope | None,
    rho: jax.Array | None,
    saved: Saved,
    dropout: Dropout,
    grad: jax.Array,
    needs: Collection[str] = (),
) -> dict[str, Any]:
    """The gradients of x, the matrices, and those of "rho", "gamma" and "beta" that `needs` has.

    None comes from the final state.
    """
    (context, ay, merged, chunks, a, query), mask, norm = saved, weights.relu.mask, weights.norm
    total = add(x, layer_norm(merged, norm), dtype=x.dtype)
    dsum = layer_norm_backward(total, norm, grad)
    dmerged = layer_norm_backward(merged, norm, dsum)
    normal, encoding = layer_norm(context, norm), (rounded, weights.encoder, weights.relu, rope)
    if ay is None:
        a, query = project_rope(*encoding)
        ay = project(normal, weights.encoder_v, weights.relu_v, a, dropout)
    if a is None or query is None:
        a, query, dz, da = project_rope_gate_backward(*encoding, dmerged, weights.decoder, ay, dropout.rate)
    else:
        dz, da = gate_backward(dmerged, weights.decoder, a, ay, dropout.rate)
    ddecoder = weight_gradient(dmerged, ay, mask)
    second = projection.gradients(normal, weights.encoder_v, dz, mask, ("x", "weight"))
    dcontext = layer_norm_backward(context, norm, second["x"])
    onward = functools.partial(latent_gradient, a, da, mask, rope)
    through = attention.backward(query, rounded, dcontext, rho, weights.decay, None, needs, chunks, onward)
    first = projection.gradients(rounded, weights.encoder, through["query"], mask, ("x", "weight"))
    uses = (total, grad), (merged, dsum), (context, second["x"])
    return (parameter_gradients(norm, *uses) if norm and "gamma" in needs else {}) | {
        "x": add(dsum, through["value"], first["x"], dtype=x.dtype),
        "encoder": first["weight"],
        "encoder_v": second["weight"],
        "rho": through.get("rho"),
        "decoder": ddecoder,
    }
