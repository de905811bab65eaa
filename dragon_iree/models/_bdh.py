"""The BDH model in JAX. `ops/layer/passes.py` has the equations of a layer."""

from typing import Any

import jax
import jax.numpy as jnp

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
    x, heads = x[:, :, -1:] if last else x, jax.tree.leaves(weights["lm_head"])
    scales = jax.tree.leaves(weights.get("lm_head_scales")) or [None] * len(heads)
    logits = jnp.concatenate([stack.logits(x, *each, dtype) for each in zip(heads, scales, strict=True)], 3)
    return {"logits": logits.squeeze(1), "position": position + time, "rho": finals, "scale": scale, "a": a}


def activations(
    weights: dict[str, Any], tokens: jax.Array, x: jax.Array, layer: jax.Array, *, dtype: Any
) -> dict[str, Any]:
    """One layer, so that a device holds only that one's neurons. Layer 0 reads the tokens, and the rest x."""
    return stack.activations(_embedded(weights, tokens), x, layer == 0, weights, _computed_in(dtype, x))


def forward_with_scale(weights: dict[str, Any], *inputs: jax.Array, **options: Any) -> dict[str, Any]:
    return forward(weights, *inputs[:-1], scale=inputs[-1], **options)
