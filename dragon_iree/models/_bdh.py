"""The BDH model in JAX. `ops/layer/passes.py` has the equations of a layer."""

from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Tail
from dragon_iree.ops import sampling
from dragon_iree.ops.attention import tail
from dragon_iree.ops.layer import stack


def _rows(table: jax.Array, tokens: jax.Array) -> jax.Array:
    return table.at[tokens].get(mode="clip", wrap_negative_indices=False)


def _computed_in(dtype: Any, x: jax.Array) -> Any:
    """The test vectors are computed in float64 throughout."""
    return x.dtype if x.dtype == jnp.float64 else dtype


def _embedded(weights: dict[str, Any], tokens: jax.Array) -> jax.Array:
    """[B,1,T,D]"""
    tables = jax.tree.leaves(weights["embed"])
    embedded, span = _rows(tables[0], tokens), len(tables[0])
    for number, table in enumerate(tables[1:], 1):
        embedded = jnp.where(
            tokens[..., None] < number * span, embedded, _rows(table, tokens - number * span)
        )
    if "embed_scales" in weights:
        # Each 32-bit word has four steps, since IREE's own code for Vulkan reads no bytes.
        shifts = 24 - 8 * jnp.arange(4, dtype=jnp.int32)
        steps = (embedded[..., None] << shifts >> 24).reshape(*tokens.shape, -1)
        embd = weights["encoder"]["rows"].shape[2]
        embedded = steps[..., :embd] * _rows(weights["embed_scales"], tokens)[..., None]
    return embedded[:, None]


def _logits(weights: dict[str, Any], x: jax.Array, dtype: Any) -> jax.Array:
    heads = jax.tree.leaves(weights["lm_head"])
    scales = jax.tree.leaves(weights.get("lm_head_scales")) or [None] * len(heads)
    return jnp.concatenate([stack.logits(x, *each, dtype) for each in zip(heads, scales, strict=True)], 3)


def forward(
    weights: dict[str, Any],
    tokens: jax.Array,
    position: jax.Array,
    *rhos: jax.Array,
    dtype: Any,
    state: str,
    scale: Any = None,
    last: bool = False,
    neurons: bool = False,
) -> dict[str, Any]:
    """`tokens` is [B,T], and `position` [B] counts the tokens before them. With `last`, the logits' T is 1.

    With `neurons`, each layer's `a` is a result too. The embedding and the head are each an array, or a list
    of slabs of the vocabulary.
    """
    embedded, time = _embedded(weights, tokens), tokens.shape[1]
    dtype = _computed_in(dtype, embedded)
    x, finals, a, scale = stack.layers(
        embedded, rhos, weights, position, scale, dtype, state, neurons=neurons
    )
    logits = _logits(weights, x[:, :, -1:] if last else x, dtype)
    return {"logits": logits.squeeze(1), "position": position + time, "rho": finals, "scale": scale, "a": a}


def _on_the_device(filled: jax.Array, queries: jax.Array) -> jax.Array:
    """A bound call has it in the host's memory, from where each of a GPU's workgroups would fetch it."""
    return jnp.clip(filled, 0, queries.shape[2])


def decode_tail(
    weights: dict[str, Any],
    tokens: jax.Array,
    filled: jax.Array,
    position: jax.Array,
    *states: jax.Array,
    dtype: Any,
    state: str,
    scale: Any = None,
) -> dict[str, Any]:
    """`forward` for a few tokens. `states` are each layer's rho, then its tail's queries, then its values."""
    embedded, layers = _embedded(weights, tokens), len(states) // 3
    dtype, rhos = _computed_in(dtype, embedded), states[:layers]
    filled = _on_the_device(filled, states[layers])
    tails = [Tail(states[at], states[at + layers], filled) for at in range(layers, 2 * layers)]
    x, finals = stack.layers_with_tails(embedded, rhos, weights, position, scale, dtype, state, tails=tails)
    queries, values = zip(*finals, strict=True)
    logits = _logits(weights, x, dtype)
    return {
        "logits": logits.reshape(*tokens.shape, logits.shape[3]),
        "position": position + tokens.shape[1],
        "queries": queries,
        "values": values,
    }


def fold_tail(
    weights: dict[str, Any], rho: jax.Array, *given: jax.Array, scale: Any = None
) -> dict[str, Any]:
    """One layer, so that the scratch is only that one's. `given` are the fields of a `Tail`."""
    queries, values, filled = given
    return {
        "rho": tail.fold(rho, Tail(queries, values, _on_the_device(filled, queries)), weights["decay"], scale)
    }


def sample(weights: dict[str, Any], logits: jax.Array, settings: jax.Array) -> dict[str, Any]:
    return {"tokens": sampling.sample(logits, settings)}


def activations(
    weights: dict[str, Any], tokens: jax.Array, x: jax.Array, layer: jax.Array, *, dtype: Any
) -> dict[str, Any]:
    """One layer, so that a device holds only that one's neurons. Layer 0 reads the tokens, and the rest x."""
    return stack.activations(_embedded(weights, tokens), x, layer == 0, weights, _computed_in(dtype, x))


def with_scale(function: Any, weights: dict[str, Any], *inputs: jax.Array, **options: Any) -> Any:
    """`function`, whose scale is the last input."""
    return function(weights, *inputs[:-1], scale=inputs[-1], **options)
