"""From logits to tokens, for a device that must not wait for the host between two steps."""

import jax
import jax.numpy as jnp

from dragon_iree.ops._primitive import primitive

# Below this, exp gives no normal number in f32.
LEAST_EXPONENT = -87


@primitive
def sample(logits: jax.Array, settings: jax.Array) -> jax.Array:
    """The token [B,1] that each row's draw falls on, or -1 where its logits [B,1,V] are not all finite.

    `settings` [B,5] has the temperature, top_k, top_p and min_p, which apply in that order, and a draw in
    [0, 1). Of equal logits, the lower id ranks first.
    """
    logits, ids = logits.squeeze(1), jnp.arange(logits.shape[2], dtype=jnp.int32)
    temperature, top_k, top_p, min_p, draw = jnp.split(settings, 5, 1)
    distance = logits - logits.max(1, keepdims=True)
    odds = jnp.exp(distance / jnp.maximum(temperature, 1e-30))
    odds = jnp.where(distance >= LEAST_EXPONENT * temperature, odds, 0)

    order = jnp.argsort(-logits, 1, stable=True).astype(jnp.int32)
    few = (ids + 1 <= top_k) | (ids == 0)
    totals = jnp.where(few, jnp.take_along_axis(odds, order, 1), 0).cumsum(1)
    nucleus = 1 + (totals < top_p * totals[:, -1:]).sum(1, keepdims=True)
    count = jnp.where(top_p < 1, nucleus, few.sum(1, keepdims=True))

    totals = jnp.where((jnp.argsort(order, 1) < count) & (odds >= min_p), odds, 0).cumsum(1)
    tokens = jnp.minimum((totals <= draw * totals[:, -1:]).sum(1, keepdims=True), len(ids) - 1)
    return jnp.where(jnp.isfinite(logits).all(1, keepdims=True), tokens, -1).astype(jnp.int32)
