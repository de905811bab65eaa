"""The weights that decay gives a chunk of C tokens, with g the head's decay:

    a[t] = g^t        b[t] = g^(C-t)        M[t,s] = g^(t-s) for s < t, and 0 otherwise        g^C

The last chunk may be shorter, and C is then its own length. Padding shortens a chunk too, and has weights of
0. So has whatever would cross a reset. Powers come from products alone: g may be 0 or negative, so there
is no division or logarithm. Each kernel language has a `chunk_weights` to match.
"""

import functools
import operator
from typing import Any, Literal

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Decay


def _squares(decay: jax.Array, count: int) -> list[jax.Array]:
    """g, g^2, g^4, ..."""
    # Each squaring doubles a rounding error, and near 1 nothing damps it: g^512 would lose nine bits.
    # There the distance from 1 is squared instead, which keeps its relative accuracy.
    squares, distance = [decay], jnp.abs(decay) - 1
    for _ in range(1, count):
        distance = distance * (2 + distance)
        squares.append(jnp.where(jnp.abs(distance) < 0.5, 1 + distance, squares[-1] * squares[-1]))
    return squares


def power(decay: jax.Array, exponent: jax.Array, most: int) -> jax.Array:
    """g^k as [H, *exponent.shape], for whole k from 0 to `most`."""
    # A chain, and no reduction over the bits: IREE's Vulkan code for that one leaves elements unwritten.
    squares = _squares(decay.reshape(-1, *(1,) * exponent.ndim), most.bit_length())
    factors = [jnp.where(exponent & (1 << bit) != 0, square, 1) for bit, square in enumerate(squares)]
    return functools.reduce(operator.mul, factors)


def _weights(g: jax.Array, exponent: jax.Array, chunk: int, slope: bool) -> jax.Array:
    """g^k, or its slope k g^(k-1)"""
    return exponent * power(g, jnp.maximum(exponent - 1, 0), chunk) if slope else power(g, exponent, chunk)


def _in_rows(g: jax.Array, exponent: jax.Array, alive: jax.Array, chunk: int, slope: bool) -> jax.Array:
    """[B,H,X], and 0 where a row's [B,X] is not `alive`."""
    return jnp.where(alive, _weights(g, jnp.where(alive, exponent, 0), chunk, slope), 0).swapaxes(0, 1)


def _documents(decay: Decay, time: Any) -> tuple[jax.Array, jax.Array]:
    """The starts [B,T] and the lengths [B,1], with either filled in."""
    batch, end = (decay.lengths if decay.starts is None else decay.starts).shape[0], jnp.int32(time)
    starts = jnp.full((batch, time), -1, jnp.int32) if decay.starts is None else decay.starts
    lengths = jnp.full(batch, end) if decay.lengths is None else jnp.clip(decay.lengths, 0, end)
    return starts, lengths[:, None]


def _last_start(starts: jax.Array, end: jax.Array) -> jax.Array:
    return jnp.take_along_axis(starts, jnp.maximum(end - 1, 0), 1, mode="clip")


def _offsets(time: Any, chunk: int) -> tuple[jax.Array, jax.Array]:
    """Each token, and its place in its chunk, as [T,1]."""
    t = jax.lax.broadcasted_iota(jnp.int32, (time, 1), 0)
    return t, jax.lax.rem(t, jnp.int32(chunk))


def token_weights(
    decay: Decay, which: Literal["a", "b"], time: Any, chunk: int, *, slope: bool = False
) -> jax.Array:
    """a[t] or b[t], as [H,T,1] or [B,H,T,1]."""
    t, offset = _offsets(time, chunk)
    if not decay.is_packed:
        exponent = offset if which == "a" else jnp.minimum(chunk - offset, time - t)
        return _weights(decay.g, exponent, chunk, slope)
    (starts, length), t, first = _documents(decay, time), t.T, (t - offset).T
    end = jnp.minimum(first + chunk, length)
    exponent, joined = (
        (t - first, starts < first) if which == "a" else (end - t, _last_start(starts, end) <= t)
    )
    return _in_rows(decay.g, exponent, joined & (t < length), chunk, slope)[..., None]


def state_weights(decay: Decay, time: Any, chunk: int, *, slope: bool = False) -> jax.Array:
    """g^C for each chunk, as [H,chunks] or [B,H,chunks]."""
    first = chunk * jax.lax.iota(jnp.int32, (time + chunk - 1) // chunk)
    if not decay.is_packed:
        return _weights(decay.g, jnp.minimum(chunk, time - first), chunk, slope)
    starts, length = _documents(decay, time)
    count = jnp.clip(length - first[None], 0, chunk)
    alive = (count == 0) | (_last_start(starts, first[None] + count) < first[None])
    return _in_rows(decay.g, count, alive, chunk, slope)


def lags(decay: Decay, time: Any, chunk: int) -> tuple[jax.Array, jax.Array]:
    """The power of g in M as [T,C], and where M is not 0, as that or [B,1,T,C]."""
    t, offset = _offsets(time, chunk)
    lag = jnp.maximum(offset - jnp.arange(chunk, dtype=jnp.int32), 0)
    if not decay.is_packed:
        return lag, lag > 0
    starts, length = _documents(decay, time)
    reach = jnp.where(length > t.T, t.T - starts, 0)[:, None, :, None]
    return lag, (lag > 0) & (lag <= reach)


def steps(decay: Decay, time: Any) -> tuple[jax.Array, jax.Array]:
    """For a loop over tokens, as [B,1,T]: whether each is read, and whether it finds the state kept."""
    (starts, length), t = _documents(decay, time), jax.lax.iota(jnp.int32, time)[None]
    return (t < length)[:, None], ((starts != t) | (t >= length))[:, None]
