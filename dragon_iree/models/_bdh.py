"""The BDH model in JAX. All layers share one set of weights, and each has a rho of its own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree import ops


def layer_norm(x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)


def rope_weights(freqs: np.ndarray) -> dict[str, np.ndarray]:
    """Each frequency, in turns for a token, as a whole number of 2^-32 and the rest."""
    units = np.round(freqs % 1 * 2**32)
    return {
        "units": units.astype(np.int64).astype(np.int32),
        "rest": np.float32(freqs % 1 - units * 2.0**-32),
    }


def angles(positions: jax.Array, units: jax.Array, rest: jax.Array) -> jax.Array:
    """[B,1,T,N]. The product of integers wraps around once for each turn, so no position loses digits."""
    at = positions[:, None, :, None]
    return 2 * np.pi * ((at * units).astype(rest.dtype) * 2.0**-32 + at.astype(rest.dtype) * rest)


def rope(a: jax.Array, angle: jax.Array) -> jax.Array:
    """out[2i] = a[2i] cos - a[2i+1] sin, and out[2i+1] = a[2i+1] cos + a[2i] sin"""
    partner = jnp.flip(a.reshape(*a.shape[:3], -1, 2), 4).reshape(a.shape)
    sign = np.resize(np.array([-1, 1], np.float32), a.shape[3])
    return (a * jnp.cos(angle) + partner * sign * jnp.sin(angle)).astype(a.dtype)


def forward(
    weights: dict[str, Any], tokens: jax.Array, position: jax.Array, *rhos: jax.Array
) -> dict[str, Any]:
    """`tokens` is [B,T], and `position` [B] counts the tokens before them. Between the ops, x is f32."""
    embed, dtype, time = weights["embed"], weights["encoder"].dtype, tokens.shape[1]
    x = layer_norm(embed.at[tokens].get(mode="clip"))[:, None]
    angle = None
    if "rope" in weights:
        angle = angles(position[:, None] + jnp.arange(time, dtype=jnp.int32), **weights["rope"])

    def project(x: jax.Array, name: str) -> jax.Array:
        threshold = weights["threshold"][name]
        return ops.relu_lowrank(x.astype(dtype), weights[name], None, threshold, weights["mask"])

    finals = []
    for rho in rhos:
        a = project(x, "encoder")
        c, rho = ops.recurrent_attention(a if angle is None else rope(a, angle), x, rho, weights["decay"])
        y = project(layer_norm(c.astype(x.dtype)), "encoder_v")
        x = layer_norm(x + layer_norm(ops.merge_heads(a * y, weights["decoder"]).astype(x.dtype)))
        finals.append(rho)
    logits = ops.merge_heads(x.astype(dtype), weights["lm_head"]).astype(x.dtype)
    return {"logits": logits.squeeze(1), "position": position + time, "rho": finals}
