"""The BDH model as functions of a config and a dict of parameters, which has a checkpoint's names."""

import itertools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree import BDHConfig, DragonError, _checkpoints
from dragon_iree._core import shapes
from dragon_iree._core.config import BETA, GAMMA, constants, layer_options, tensor_shapes
from dragon_iree._core.dtypes import DTYPES, dtype_name
from dragon_iree._core.operands import Norm, Rope
from dragon_iree._core.rope import are_usual
from dragon_iree.bundle._entry_points import CHUNKS, SAVED
from dragon_iree.jax._calls import Arrays, one_chunk, run, serves
from dragon_iree.ops._arguments import document_starts, floating, integers, row_lengths
from dragon_iree.ops._primitive import accumulation_dtype, alike, contract
from dragon_iree.ops._vjp import differentiable
from dragon_iree.ops.entry_points import FUNCTIONS
from dragon_iree.ops.layer.passes import MATRICES
from dragon_iree.ops.norm.primitives import layer_norm
from dragon_iree.ops.projection import rope

FREQS = "attn.freqs"


class State(NamedTuple):
    """What each row has had so far: the count of its tokens, [B], and each layer's rho."""

    position: jax.Array
    rhos: tuple[jax.Array, ...]


def init(config: BDHConfig, key: Any) -> dict[str, jax.Array]:
    """Parameters in f32, drawn as pathwaycom/bdh draws them. A learned norm starts as one without."""
    pairs = zip(tensor_shapes(config).items(), itertools.cycle(jax.random.split(key, 5)))
    return {
        name: jnp.full(shape, name == GAMMA, jnp.float32)
        if name in (GAMMA, BETA)
        else 0.02 * jax.random.normal(own, shape, jnp.float32)
        for (name, shape), own in pairs
    }


def save(
    path: str | os.PathLike[str], config: BDHConfig, params: Mapping[str, Any], tokenizer: Any = None
) -> None:
    """Writes the checkpoint that `dragon_iree.torch.BDH.save` writes. `tokenizer` is as in `models.build`."""
    arrays = _parameters(config, params) | ({FREQS: params[FREQS]} if FREQS in params else {})
    _checkpoints.save(
        path,
        config,
        {name: np.array(each, np.float32, order="C") for name, each in arrays.items()},
        tokenizer,
    )


def load(path: str | os.PathLike[str], **options: Any) -> tuple[BDHConfig, dict[str, jax.Array]]:
    """The config and the parameters of any checkpoint that `models.build` reads, with that one's options."""
    saved = _checkpoints.read(path, **options)
    if saved.window:
        raise DragonError(f"{path}: has an attention window, which `apply` cannot hold a text to")
    tensors = dict(saved.tensors)
    # An optimizer would change them, so they stay only where the formula does not give them.
    if FREQS in tensors and are_usual(tensors[FREQS], saved.config.rope_theta):
        del tensors[FREQS]
    return saved.config, jax.tree.map(jnp.asarray, tensors)


def initial_state(config: BDHConfig, batch: int) -> State:
    shape = batch, config.heads, config.latent, config.embd
    return State(
        jnp.zeros(batch, jnp.int32), tuple(jnp.zeros(shape, jnp.float32) for _ in range(config.layers))
    )


def _layer(dtype: Any, shape: tuple[int, ...]) -> Any:
    """One layer as a function of its entry points' inputs. `shape` is that of x."""
    on_kernels = serves(dtype, *shape)

    def call(op: str, wanted: list[str], inputs: Arrays) -> Arrays:
        if on_kernels:
            return run(op, inputs["encoder"].shape, jax.ShapeDtypeStruct(shape, dtype), wanted, **inputs)
        rounded = {name: inputs[name].astype(dtype) for name in MATRICES}
        return FUNCTIONS[op](tuple(wanted), **inputs | rounded)

    def forward(saves: bool, **inputs: Any) -> tuple[Arrays, Arrays]:
        wanted, saved = ["x"] if inputs["rho"] is None else ["x", "rho"], SAVED.split() * saves
        if saves and on_kernels and inputs["rho"] is None:
            saved += CHUNKS.split()[shape[2] <= one_chunk(inputs["encoder"].shape, dtype) :]
        results = call("layer", wanted + saved, inputs)
        return {name: results[name] for name in wanted}, {name: results.get(name) for name in saved}

    def backward(needs: tuple[str, ...], grads: Arrays, saved: Arrays, seed: Any, **inputs: Any) -> Arrays:
        wanted = ["x", *(name for name in (*MATRICES, "rho") if name in needs)]
        wanted += ["gamma", "beta"] * ("gamma" in inputs)
        return call("layer_backward", wanted, inputs | saved | {"grad": grads["x"]})

    return alike(differentiable(forward, backward))


def _parameters(config: BDHConfig, params: Any) -> Arrays:
    needed = tensor_shapes(config)
    if not isinstance(params, Mapping) or params.keys() - {FREQS} != needed.keys():
        got = ", ".join(map(str, params)) if isinstance(params, Mapping) else type(params).__name__
        raise DragonError(f"params: got {got}, needs a dict of {', '.join(needed)}")
    arrays = {name: floating(name, params[name]) for name in needed}
    for name, shape in needed.items():
        shapes.require(name, arrays[name].shape, (shape,))
    return arrays


def _tokens(config: BDHConfig, tokens: Any, state: Any) -> jax.Array:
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
    return integers("tokens", tokens, (shape,))


def _shared(config: BDHConfig, arrays: Arrays, freqs: Any, position: jax.Array, sums: Any) -> Arrays:
    """The inputs that every layer takes, by the names of its entry points."""
    inputs = {name: arrays[name] for name in MATRICES}
    inputs["decoder"] = arrays["decoder"].reshape(config.heads, config.latent, config.embd).mT
    inputs |= {name: jnp.asarray(each, sums) for name, each in layer_options(config).items()}
    if config.learned_norm:
        inputs |= {"gamma": arrays[GAMMA].astype(sums), "beta": arrays[BETA].astype(sums)}
    if config.rope and freqs is not None:
        inputs |= rope.checked(position, freqs, len(position), config.latent, sums)._asdict()
    elif config.rope:
        inputs |= jax.tree.map(jnp.asarray, Rope(position, **constants(config)["rope"]))._asdict()
    return inputs


def _next_position(position: jax.Array, count: jax.Array, starts: jax.Array | None) -> jax.Array:
    if starts is None:
        return position + count
    last = jnp.where(jnp.arange(starts.shape[1]) < count[:, None], starts, -1).max(1)
    return jnp.where(last < 0, position + count, count - last)


def apply(
    config: BDHConfig,
    params: Mapping[str, Any],
    tokens: Any,
    state: State | None = None,
    reset: Any = None,
    lengths: Any = None,
    *,
    dtype: Any = None,
    key: Any = None,
) -> tuple[jax.Array, State | None]:
    """The logits [B,T,V] after each of the tokens [B,T], and if there is a `state` the next one.

    No gradient flows back from that one. A token outside the vocabulary gives NaN.

    Args:
        reset: booleans [B,T]. Such a token starts a document, which sees nothing before it.
        lengths: integers [B]. Later tokens are padding: they may be any id, and their logits are 0.
        dtype: that of the matmuls, whose sums are f32. By default it is the encoder's.
        key: draws the config's dropout. Without one there is none.
    """
    arrays, tokens = _parameters(config, params), _tokens(config, tokens, state)
    dtype = arrays["encoder"].dtype if dtype is None else DTYPES[dtype_name(dtype)]
    (batch, time), sums = tokens.shape, accumulation_dtype(dtype)
    starts, lengths = document_starts(reset, batch, time), row_lengths(lengths, batch, time)
    if 0 in tokens.shape:
        return jnp.zeros((batch, time, config.vocabulary), sums), state
    position, rhos = state or (jnp.zeros(batch, jnp.int32), [None] * config.layers)
    # No token sees the padding after it, so only a state needs the kernels to know of it.
    inputs = _shared(config, arrays, params.get(FREQS), position, sums)
    inputs |= {"starts": starts, "lengths": lengths if state else None}
    count = jnp.full(batch, time, jnp.int32) if lengths is None else lengths
    is_padding = jnp.arange(time) >= count[:, None]
    rate = jnp.asarray(0 if key is None else config.dropout, jnp.float32)
    seeds = jnp.zeros((config.layers, 2), jnp.int32)
    if key is not None:
        seeds = jax.random.randint(key, seeds.shape, 0, 2**31 - 1, jnp.int32)

    rows = (
        arrays["embed.weight"]
        .at[jnp.where(is_padding, 0, tokens)]
        .get(mode="fill", wrap_negative_indices=False)
    )
    norm = Norm(*map(inputs.get, Norm._fields)) if "eps" in inputs else None
    x, finals = layer_norm(rows.astype(sums), norm)[:, None], list[Any]()
    layer = _layer(dtype, x.shape)
    for seed, rho in zip(seeds, rhos, strict=True):
        results = layer(
            inputs
            | {"x": x, "seed": seed, "rate": rate, "rho": None if rho is None else jnp.asarray(rho, sums)}
        )
        x, finals = results["x"], [*finals, jax.lax.stop_gradient(results.get("rho"))]
    head = arrays["embed.weight"].T if config.tied_head else arrays["lm_head"]
    logits = contract("btd,dv->btv", x[:, 0].astype(dtype), head.astype(dtype))
    logits = logits if lengths is None else jnp.where(is_padding[..., None], 0, logits)
    return logits, state and State(_next_position(position, count, starts), tuple(finals))
