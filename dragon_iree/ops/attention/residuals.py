"""The primitives that save the chunk states and scores of a call from no state, for its backward pass.

What they save is each target's own, and means something only to the same target with the same query, value
and decay. These definitions save zeros, and compute both again.
"""

from collections.abc import Collection

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Decay
from dragon_iree._core.residuals import widths
from dragon_iree.ops._primitive import primitive
from dragon_iree.ops.attention.primitives import chunk_states_scores

# The "scores", and maybe the "states".
Residuals = dict[str, jax.Array]


@primitive
def zeros(query: jax.Array, *, width: int) -> jax.Array:
    return jnp.zeros((*query.shape[:3], width), query.dtype)


@primitive
def save_chunks(
    query: jax.Array, decayed: jax.Array, decay: Decay, names: Collection[str], *, chunk: int
) -> tuple[jax.Array, jax.Array, Residuals]:
    """The states and the scores for `chunk_output`, and the residuals that `names` has."""
    states, _, scores, _ = chunk_states_scores(
        query, decayed, decay, None, final=False, for_decay=False, chunk=chunk
    )
    room = widths(decayed.shape[3], query.shape[3])
    return states, scores, {name: zeros(query, width=room[name]) for name in names}


@primitive
def restore_chunks(
    query: jax.Array, decayed: jax.Array, decay: Decay, residuals: Residuals, *, chunk: int
) -> tuple[jax.Array, ...]:
    """The same states and scores."""
    return save_chunks(query, decayed, decay, (), chunk=chunk)[:2]
