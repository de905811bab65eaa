"""Rotary position embedding, with its angles in fixed point."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree._core import shapes
from dragon_iree._core.errors import DragonError
from dragon_iree._core.operands import Rope
from dragon_iree._core.rope import fixed_point, usual_freqs
from dragon_iree.ops._arguments import floating, integers


def checked(position: Any, freqs: Any, batch: Any, latent: int, sums: Any) -> Rope:
    if latent % 2:
        raise DragonError(f"rope: needs an even N, and got {latent}")
    position = integers("rope", position, ((), (batch,)))
    if not isinstance(freqs, np.ndarray) or freqs.dtype != np.float64:
        freqs = usual_freqs(np.arange(latent)) if freqs is None else floating("freqs", freqs).astype(sums)
    shapes.require("freqs", freqs.shape, shapes.mask_shapes(latent))
    units, rest = fixed_point(freqs.reshape(-1)[::2].repeat(2))
    fixed = jnp.asarray(units.astype(np.int32)), jnp.asarray(rest.astype(sums))
    return Rope(jnp.broadcast_to(position, (batch,)), *jax.lax.stop_gradient(fixed))


def rotated(a: jax.Array, rope: Rope, *, way: int = 1) -> jax.Array:
    """out[2i] = a[2i] cos - a[2i+1] sin, and out[2i+1] = a[2i+1] cos + a[2i] sin"""
    position, units, rest, starts = rope
    first = position[:, None] if starts is None else jnp.where(starts < 0, position[:, None], -starts)
    # The product of integers wraps around once for each turn, so no position loses digits.
    at = (first + jnp.arange(a.shape[2], dtype=jnp.int32))[:, None, :, None]
    angle = 2 * np.pi * ((at * units).astype(rest.dtype) * 2.0**-32 + at.astype(rest.dtype) * rest)
    partner = jnp.flip(a.reshape(*a.shape[:3], a.shape[3] // 2, 2), 4).reshape(a.shape)
    sign = np.resize(np.array([-way, way], np.float32), a.shape[3])
    return a * jnp.cos(angle) + partner * sign * jnp.sin(angle)
