"""The BDH model as functions of a config and a dict of parameters, which has a checkpoint's names."""

import functools
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree import BDHConfig, DragonError
from dragon_iree._core import residuals, shapes
from dragon_iree._core.config import constants, decays, thresholds
from dragon_iree._core.dtypes import DTYPES, dtype_name
from dragon_iree._core.operands import Rope
from dragon_iree.bundle._entry_points import CHUNKS, SAVED
from dragon_iree.jax._calls import Arrays, run, serves
from dragon_iree.jax._vjp import differentiable
from dragon_iree.ops._arguments import floating, integers
from dragon_iree.ops._primitive import accumulation_dtype, alike, contract
from dragon_iree.ops.entry_points import FUNCTIONS
from dragon_iree.ops.layer.passes import MATRICES
from dragon_iree.ops.norm.primitives import layer_norm
from dragon_iree.ops.projection import rope

FREQS = "attn.freqs"


class State(NamedTuple):
    """What each row has had so far: the count of its tokens, [B], and each layer's rho."""

    position: jax.Array
    rhos: tuple[jax.Array, ...]


def _shapes(config: BDHConfig) -> dict[str, tuple[int, ...]]:
    if not isinstance(config, BDHConfig):
        raise DragonError(f"config: got {type(config).__name__}, needs a BDHConfig")
    heads, embd, latent, vocabulary = config.heads, config.embd, config.latent, config.vocabulary
    return {
        "embed.weight": (vocabulary, embd),
        "encoder": (heads, embd, latent),
        "encoder_v": (heads, embd, latent),
        "decoder": (heads * latent, embd),
        "lm_head": (embd, vocabulary),
    }


def init(config: BDHConfig, key: Any) -> dict[str, jax.Array]:
    """Parameters in f32, drawn as pathwaycom/bdh draws them."""
    pairs = zip(_shapes(config).items(), jax.random.split(key, 5), strict=True)
    return {name: 0.02 * jax.random.normal(own, shape, jnp.float32) for (name, shape), own in pairs}


def initial_state(config: BDHConfig, batch: int) -> State:
    shape = batch, config.heads, config.latent, config.embd
    return State(
        jnp.zeros(batch, jnp.int32), tuple(jnp.zeros(shape, jnp.float32) for _ in range(config.layers))
    )


@functools.cache
def _fits_the_kernels(config: BDHConfig) -> bool:
    others = {
        "rope": not config.rope,
        "decay": (decays(config) != 1).any(),
        "threshold": thresholds(config).any(),
        "pattern": not constants(config)["mask"].all(),
    }
    if names := [name for name, differs in others.items() if differs]:
        logging.getLogger("dragon_iree").warning(
            "apply: runs on XLA, as the layer's kernels for training have only the default %s",
            ", ".join(names),
        )
    return not names


def _layer(config: BDHConfig, dtype: Any, shape: tuple[int, ...]) -> Any:
    """One layer as a function of its entry points' inputs. `shape` is that of x."""
    on_kernels = serves(dtype, *shape) and _fits_the_kernels(config)

    def call(op: str, wanted: list[str], inputs: Arrays) -> Arrays:
        if on_kernels:
            return run(op, inputs["encoder"].shape, jax.ShapeDtypeStruct(shape, dtype), wanted, **inputs)
        rounded = {name: inputs[name].astype(dtype) for name in MATRICES}
        return FUNCTIONS[op](tuple(wanted), **constants(config) | inputs | rounded)

    def forward(saves: bool, **inputs: Any) -> tuple[Arrays, Arrays]:
        wanted, saved = ["x"] if inputs["rho"] is None else ["x", "rho"], SAVED.split() * saves
        if saves and on_kernels and inputs["rho"] is None:
            # One chunk has no states.
            saved += CHUNKS.split()[shape[2] <= residuals.CHUNK :]
        results = call("layer", wanted + saved, inputs)
        return {name: results[name] for name in wanted}, {name: results.get(name) for name in saved}

    def backward(needs: tuple[str, ...], grads: Arrays, saved: Arrays, seed: Any, **inputs: Any) -> Arrays:
        wanted = ["x", *MATRICES, *["rho"] * ("rho" in needs)]
        return call("layer_backward", wanted, inputs | saved | {"grad": grads["x"]})

    return alike(differentiable(forward, backward))


def _checked(config: BDHConfig, params: Any, tokens: Any, state: Any) -> tuple[Arrays, jax.Array]:
    needed = _shapes(config)
    if not isinstance(params, Mapping) or params.keys() - {FREQS} != needed.keys():
        got = ", ".join(map(str, params)) if isinstance(params, Mapping) else type(params).__name__
        raise DragonError(f"params: got {got}, needs a dict of {', '.join(needed)}")
    arrays = {name: floating(name, params[name]) for name in needed}
    for name, shape in needed.items():
        shapes.require(name, arrays[name].shape, (shape,))
    if len(shape := np.shape(tokens)) != 2:
        raise shapes.mismatch("tokens", shape, (("B", "T"),))
    if state is not None:
        if not (isinstance(state, State) and len(state.rhos) == config.layers):
            raise DragonError(f"state: needs None, or a State of {config.layers} layers")
        integers("position", state.position, (shape[:1],))
        for rho in state.rhos:
            shapes.require(
                "rho", floating("rho", rho).shape, ((shape[0], config.heads, config.latent, config.embd),)
            )
    return arrays, integers("tokens", tokens, (shape,))


def apply(
    config: BDHConfig,
    params: Mapping[str, Any],
    tokens: Any,
    state: State | None = None,
    *,
    dtype: Any = None,
    key: Any = None,
) -> tuple[jax.Array, State | None]:
    """The logits [B,T,V] after each of the tokens [B,T], and if there is a `state` the next one.

    No gradient flows back from that one. A token outside the vocabulary gives NaN.

    Args:
        dtype: that of the matmuls, whose sums are f32. By default it is the encoder's.
        key: draws the config's dropout. Without one there is none.
    """
    arrays, tokens = _checked(config, params, tokens, state)
    dtype = arrays["encoder"].dtype if dtype is None else DTYPES[dtype_name(dtype)]
    (batch, time), sums = tokens.shape, accumulation_dtype(dtype)
    if 0 in tokens.shape:
        return jnp.zeros((batch, time, config.vocabulary), sums), state
    position, rhos = state or (jnp.zeros(batch, jnp.int32), [None] * config.layers)
    inputs = {name: arrays[name] for name in MATRICES}
    inputs["decoder"] = arrays["decoder"].reshape(config.heads, config.latent, config.embd).mT
    if config.rope and FREQS in params:
        inputs |= rope.checked(position, params[FREQS], batch, config.latent, sums)._asdict()
    elif config.rope:
        inputs |= jax.tree.map(jnp.asarray, Rope(position, **constants(config)["rope"]))._asdict()
    rate = jnp.asarray(0 if key is None else config.dropout, jnp.float32)
    seeds = jnp.zeros((config.layers, 2), jnp.int32)
    if key is not None:
        seeds = jax.random.randint(key, seeds.shape, 0, 2**31 - 1, jnp.int32)

    rows = arrays["embed.weight"].at[tokens].get(mode="fill", wrap_negative_indices=False)
    x, finals = layer_norm(rows.astype(sums))[:, None], list[Any]()
    layer = _layer(config, dtype, x.shape)
    for seed, rho in zip(seeds, rhos, strict=True):
        results = layer(
            inputs
            | {"x": x, "seed": seed, "rate": rate, "rho": None if rho is None else jnp.asarray(rho, sums)}
        )
        x, finals = results["x"], [*finals, jax.lax.stop_gradient(results.get("rho"))]
    logits = contract("btd,dv->btv", x[:, 0].astype(dtype), arrays["lm_head"].astype(dtype))
    return logits, state and State(position + time, tuple(finals))
