"""A training step in JAX: ours, and the tuned model of `plain.py` under jax.jit."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import dragon_iree.jax
from dragon_iree import BDHConfig
from dragon_iree._core.rope import usual_freqs

HALF = jnp.bfloat16


def _norm(x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-5)


def _tuned(config: BDHConfig, table: Any, params: Any, tokens: jax.Array) -> jax.Array:
    encoder, encoder_v, decoder, head = (
        params[name].astype(HALF) for name in ("encoder", "encoder_v", "decoder", "lm_head")
    )
    x, (cos, sin) = _norm(params["embed.weight"][tokens]), table
    for _ in range(config.layers):
        a = jax.nn.relu(jnp.einsum("btd,hdn->hbtn", x.astype(HALF), encoder))
        partner = jnp.flip(a.reshape(*a.shape[:3], -1, 2), 4).reshape(a.shape)
        query = (a * cos + partner * sin).astype(HALF)
        context = _norm(jnp.einsum("hbts,bsd->hbtd", jnp.tril(query @ query.mT, -1), x.astype(HALF)))
        ay = a * jax.nn.relu(jnp.einsum("hbtd,hdn->hbtn", context.astype(HALF), encoder_v))
        merged = jnp.einsum("hbtn,hnd->hbtd", ay, decoder.reshape(config.heads, config.latent, -1))
        x = _norm(x + _norm(merged.sum(0, jnp.float32)))
    return x.astype(HALF) @ head


def step(
    config: BDHConfig, bundle: Path | None, params: Any, tokens: np.ndarray
) -> tuple[Callable[[], Any], int]:
    """What gives the loss and the gradients, and the bytes that it takes. With a `bundle` it is ours."""
    angles = 2 * np.pi * (np.arange(tokens.shape[1] - 1)[:, None] * usual_freqs(np.arange(config.latent)) % 1)
    table = np.array([np.cos(angles), np.resize([-1, 1], config.latent) * np.sin(angles)], np.float32)
    if bundle:
        dragon_iree.jax.use(bundle)

    def loss(params: Any, tokens: jax.Array, table: Any) -> jax.Array:
        if bundle:
            logits, _ = dragon_iree.jax.apply(config, params, tokens[:, :-1], dtype=HALF)
        else:
            logits = _tuned(config, table, params, tokens[:, :-1])
        odds = jax.nn.log_softmax(logits.astype(jnp.float32))
        return -jnp.take_along_axis(odds, tokens[:, 1:, None], 2).mean()

    inputs = jax.device_put((params, tokens, table))
    compiled: Any = jax.jit(jax.value_and_grad(loss)).lower(*inputs).compile()
    memory = compiled.memory_analysis()
    size = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    return functools.partial(compiled, *inputs), size
