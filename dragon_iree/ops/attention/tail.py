"""An attention that only reads rho, for a few tokens in each of many rows.

Beside rho lies a tail: the latest `filled` queries and values of each row, which rho has not had yet. With
f = filled, the row's state is

    S = g^f scale rho + sum over s < f of g^(f-s) outer(queries[s], values[s])

New tokens come side by side as [1,H,B*T,X], so that each matmul around the attention reads its weight once.
"""

from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Decay, Rope, Tail
from dragon_iree.ops._primitive import chunk_size, primitive
from dragon_iree.ops.attention import primitives
from dragon_iree.ops.attention import recurrent_attention as attention
from dragon_iree.ops.norm.primitives import cast
from dragon_iree.ops.projection.primitives import rotate


def _by_row(x: jax.Array, batch: Any) -> jax.Array:
    _, heads, tokens, width = x.shape
    return x.reshape(heads, batch, tokens // batch, width).swapaxes(0, 1)


def _side_by_side(x: jax.Array) -> jax.Array:
    batch, heads, time, width = x.shape
    return x.swapaxes(0, 1).reshape(1, heads, batch * time, width)


@primitive
def append(earlier: jax.Array, x: jax.Array, filled: jax.Array, rope: Rope | None) -> tuple[jax.Array, ...]:
    """`earlier` [B,H,K,X] with rope(x) from each row's `filled` on, as far as it fits, and that rope(x)."""
    batch, _, room, _ = earlier.shape
    new = rotate(_by_row(x, batch), rope) if rope else _by_row(x, batch)
    t = (jnp.arange(room, dtype=jnp.int32) - jnp.clip(filled, 0, room)[:, None])[:, None, :, None]
    placed = jnp.take_along_axis(new, jnp.maximum(t, 0), 2, mode="clip")
    return jnp.where((t >= 0) & (t < new.shape[2]), placed, earlier), _side_by_side(new)


@primitive
def final_state(query: jax.Array, decayed: jax.Array, decay: Decay, initial: jax.Array, *, chunk: int) -> Any:
    """`chunk_states` for no more than a chunk, without the copy of `initial` that it would keep."""
    return primitives.chunk_states(query, decayed, decay, initial, reverse=False, final=True, chunk=chunk)[1]


def fold(rho: jax.Array, tail: Tail, g: jax.Array, scale: jax.Array | None) -> jax.Array:
    """The rho that gives the same S with an empty tail. The scale stays."""
    decay, chunk = Decay(g, lengths=tail.filled), chunk_size(tail.queries.shape[2])
    queries, values = (primitives.without_padding(each, tail.filled) for each in tail[:2])
    values = values if scale is None else cast(cast(values, g.dtype) / scale[:, :, None, None], values.dtype)
    decayed = primitives.decayed_values(values, decay, weights="b", chunk=chunk)
    return final_state(queries, decayed, decay, rho, chunk=chunk)


@primitive
def read_state(query: Any, value: Any, rho: Any, tail: Tail, g: Any, scale: Any) -> jax.Array:
    """The new tokens' context. A kernel may skip the rows of rho where a query is 0."""
    state = rho.astype(g.dtype) * (1 if scale is None else scale[:, :, None, None])
    query, value = (_by_row(each, rho.shape[0]) for each in (query, value))
    return _side_by_side(attention.forward(query, value, fold(state, tail, g, None), Decay(g), False)[0])


def attend(a: Any, value: Any, rho: Any, tail: Tail, rope: Rope | None, g: Any, scale: Any) -> Any:
    """The context for the query rope(a), and the tail with the new tokens."""
    queries, query = append(tail.queries, a, tail.filled, rope)
    values, _ = append(tail.values, value, tail.filled, None)
    return read_state(query, value, rho, tail, g, scale), (queries, values)
