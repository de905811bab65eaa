"""The BDH model in JAX. `ops/layer/passes.py` has the equations of a layer."""

from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree import ops


def _rows(table: jax.Array, tokens: jax.Array) -> jax.Array:
    return table.at[tokens].get(mode="clip", wrap_negative_indices=False)


def forward(
    weights: dict[str, Any], tokens: jax.Array, position: jax.Array, *rhos: jax.Array, scale: Any = None
) -> dict[str, Any]:
    """`tokens` is [B,T], and `position` [B] counts the tokens before them.

    The embedding and the head are each an array, or a list of slabs of the vocabulary.
    """
    tables, heads = (jax.tree.leaves(weights[name]) for name in ("embed", "lm_head"))
    dtype, time, span = heads[0].dtype, tokens.shape[1], len(tables[0])
    embedded = _rows(tables[0], tokens)
    for number, table in enumerate(tables[1:], 1):
        embedded = jnp.where(
            tokens[..., None] < number * span, embedded, _rows(table, tokens - number * span)
        )
    x, finals, scale = ops.bdh_layers(embedded[:, None], rhos, weights, position, scale, dtype=dtype)
    parts = [ops.merge_heads(x if time == 1 else x.astype(dtype), head) for head in heads]
    logits = jnp.concatenate(parts, 3).astype(x.dtype)
    return {"logits": logits.squeeze(1), "position": position + time, "rho": finals, "scale": scale}


def forward_with_scale(weights: dict[str, Any], *inputs: jax.Array) -> dict[str, Any]:
    return forward(weights, *inputs[:-1], scale=inputs[-1])
