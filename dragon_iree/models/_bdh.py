"""The BDH model in JAX. `ops/layer/passes.py` has the equations of a layer."""

from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree import ops
from dragon_iree.ops.layer import stack


def _rows(table: jax.Array, tokens: jax.Array) -> jax.Array:
    return table.at[tokens].get(mode="clip", wrap_negative_indices=False)


def _embedded(weights: dict[str, Any], tokens: jax.Array) -> jax.Array:
    """[B,1,T,D]"""
    tables = jax.tree.leaves(weights["embed"])
    embedded, span = _rows(tables[0], tokens), len(tables[0])
    for number, table in enumerate(tables[1:], 1):
        embedded = jnp.where(
            tokens[..., None] < number * span, embedded, _rows(table, tokens - number * span)
        )
    return embedded[:, None]


def forward(
    weights: dict[str, Any],
    tokens: jax.Array,
    position: jax.Array,
    *rhos: jax.Array,
    scale: Any = None,
    last: bool = False,
) -> dict[str, Any]:
    """`tokens` is [B,T], and `position` [B] counts the tokens before them. With `last`, the logits' T is 1.

    The embedding and the head are each an array, or a list of slabs of the vocabulary.
    """
    heads = jax.tree.leaves(weights["lm_head"])
    dtype, time = heads[0].dtype, tokens.shape[1]
    x, finals, scale = ops.bdh_layers(_embedded(weights, tokens), rhos, weights, position, scale, dtype=dtype)
    x = x[:, :, -1:] if last else x
    parts = [ops.merge_heads(x if x.shape[2] == 1 else x.astype(dtype), head) for head in heads]
    logits = jnp.concatenate(parts, 3).astype(x.dtype)
    return {"logits": logits.squeeze(1), "position": position + time, "rho": finals, "scale": scale}


def activations(weights: dict[str, Any], tokens: jax.Array, x: jax.Array, layer: jax.Array) -> dict[str, Any]:
    """One layer, so that a device holds only that one's neurons. Layer 0 reads the tokens, and the rest x."""
    dtype = jax.tree.leaves(weights["lm_head"])[0].dtype
    return stack.activations(_embedded(weights, tokens), x, layer == 0, weights, dtype)


def forward_with_scale(weights: dict[str, Any], *inputs: jax.Array, last: bool = False) -> dict[str, Any]:
    return forward(weights, *inputs[:-1], scale=inputs[-1], last=last)
