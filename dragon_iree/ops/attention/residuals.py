"""The primitives that save the chunk states and scores of a call, for its backward pass.

What they save is each target's own, and means something only to the same target with the same query, value
and decay. These definitions save the scores where a chunk fills their room. For the rest they save zeros,
and compute it again.
"""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Decay
from dragon_iree._core.residuals import widths
from dragon_iree.ops._primitive import primitive
from dragon_iree.ops.attention.primitives import chunk_states, chunk_states_scores

# The "scores", and maybe the "states".
Residuals = dict[str, jax.Array]


@primitive
def zeros(query: jax.Array, *, width: int) -> jax.Array:
    return jnp.zeros((*query.shape[:3], width), query.dtype)


@primitive
def save_chunks(
    query: jax.Array, decayed: jax.Array, decay: Decay, initial: Any, names: Collection[str], *, chunk: int
) -> tuple[jax.Array, jax.Array | None, jax.Array, Residuals]:
    """The states, the final S if there is an `initial`, the scores, and the residuals that `names` has.

    "states" is only for a call from no state.
    """
    states, last, scores, _ = chunk_states_scores(
        query, decayed, decay, initial, final=initial is not None, for_decay=False, chunk=chunk
    )
    room = widths(decayed.shape[3], query.shape[3], names)
    kept = {"scores": scores} if chunk == room["scores"] else {}
    saved = {name: kept[name] if name in kept else zeros(query, width=room[name]) for name in names}
    return states, last, scores, saved


@primitive
def restore_chunks(
    query: jax.Array, decayed: jax.Array, decay: Decay, initial: Any, residuals: Residuals, *, chunk: int
) -> tuple[jax.Array, ...]:
    """The same states and scores."""
    if chunk == residuals["scores"].shape[3]:
        states, *_ = chunk_states(query, decayed, decay, initial, reverse=False, final=False, chunk=chunk)
        return states, residuals["scores"]
    return chunk_states_scores(query, decayed, decay, initial, final=False, for_decay=False, chunk=chunk)[::2]
