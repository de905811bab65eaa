"""Dropout's mask: a hash of each place and the seed, the same on every target."""

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree._core.operands import Dropout


def _signed(number: int) -> np.ndarray:
    return np.array(number, np.uint32).astype(np.int32)


def _folded(bits: jax.Array, shift: int) -> jax.Array:
    return bits ^ jax.lax.shift_right_logical(bits, np.int32(shift))


def _stirred(bits: jax.Array) -> jax.Array:
    return _folded(bits * _signed(0x85EBCA6B), 13) * _signed(0xC2B2AE35)


def _mixed(bits: jax.Array) -> jax.Array:
    """The finalizer of MurmurHash3, which is in the public domain."""
    return _folded(_stirred(_folded(bits, 16)), 16)


def kept(shape: tuple[int, ...], dropout: Dropout) -> jax.Array:
    """Whether each place of a [B,H,T,N] tensor is spared."""
    (seed, rate), (b, h, t, n) = dropout, (jax.lax.broadcasted_iota(jnp.int32, shape, i) for i in range(4))
    line = _mixed((b * shape[1] + h) * jnp.asarray(shape[2], jnp.int32) + t + seed[0])
    bits = _stirred(line ^ _mixed(n + seed[1]))
    return jax.lax.shift_right_logical(bits, np.int32(8)) >= (rate * 2**24).astype(jnp.int32)
