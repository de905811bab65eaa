"""The launches behind the primitives of `ops/norm` and `ops/layer`, whose definitions they must match."""

import math
from dataclasses import replace
from typing import Any

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Norm, Weights
from dragon_iree.kernels.arrays import (
    Array,
    Result,
    Support,
    fields,
    is_step,
    next_power_of_two,
    splits_for,
    tiles_over,
)
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import PLAIN, Launcher
from dragon_iree.kernels.triton.projection import padded_tokens

# How many numbers of a token's parts a warp of `residual_norm` loads at once.
RESIDUAL = 1024
# The numbers that one program of a LayerNorm takes, and the longest row that its registers hold.
NORMED, WIDEST = 2048, 8192


def holds_a_row(on: Launcher, x: Array, *rest: Any) -> Support:
    return x.shape[-1] <= WIDEST or f"D={x.shape[-1]} is past the {WIDEST} that its registers hold"


def _normed(on: Launcher, name: str, x: Array, dtype: Any, **more: Array) -> Array:
    *outer, embd = x.shape
    lines, width = math.prod(outer), next_power_of_two(embd)
    height = tiles_over(NORMED, width)
    return on.run(
        name, getattr(bodies.norms, name), tiles_over(lines, height), PLAIN,
        x=x, **more, out=Result(x.shape, dtype), lines=lines, D=embd, BM=height, BK=width,
    )["out"]  # fmt: skip


def layer_norm(on: Launcher, x: Array, norm: Norm | None, residual: Array = None) -> Array:
    dtype = (x if residual is None else residual).dtype
    return _normed(on, "layer_norm", x, dtype, residual=residual, **fields(norm))


def layer_norm_backward(on: Launcher, x: Array, norm: Norm | None, grad: Array) -> Array:
    return _normed(on, "layer_norm_backward", x, x.dtype, grad=grad, **fields(norm))


def fuses_output(on: Launcher, c: Array, a: Array, x: Array, weights: Weights) -> Support:
    for support in (on.has("layer_output", is_step(a, weights.decoder)), holds_a_row(on, c)):
        if support is not True:
            return support
    stored = weights.encoder_v.rows.dtype, weights.decoder.rows.dtype
    return F32 not in stored or "weights in f32 do not fit in shared memory"


def layer_output(on: Launcher, c: Array, a: Array, x: Array, weights: Weights) -> tuple[Array, Array]:
    (batch, heads, time, latent), embd, norm = a.shape, c.shape[3], fields(weights.norm)
    tile = on.tile("layer_output", few := is_step(a, weights.decoder), n=latent, k=embd)
    tiles, steps = batch * heads * tiles_over(time, tile.m), tiles_over(latent, tile.n)
    splits = splits_for(tiles, steps) if embd <= tile.k else steps
    parts = on.run(
        "layer_output", bodies.layer.layer_output, tiles * splits, tile,
        normal=padded_tokens(on, _normed(on, "layer_norm", c, a.dtype, **norm), tile),
        **fields(weights.encoder_v), threshold=weights.relu_v.threshold, a=a,
        decoder=weights.decoder.rows, decoder_scales=weights.decoder.scales,
        out=Result((batch, heads * splits, time, embd), F32),
        B=batch, T=time, splits=splits, H=heads, D=embd, N=latent,
        BM=tile.m, BN=tile.n, BK=tile.k, TMA=tile.tma,
    )["out"]  # fmt: skip
    # A step has few tokens, each with many parts.
    warps, width = 16 if few else 4, next_power_of_two(embd)
    results = on.run(
        "residual_norm", bodies.layer.residual_norm, batch * time, replace(PLAIN, warps=warps),
        parts=parts, x=x, **norm, out=Result(x.shape, F32), rounded=Result(x.shape, a.dtype),
        B=batch, T=time, count=heads * splits, D=embd, BP=tiles_over(warps * RESIDUAL, width), BK=width,
    )  # fmt: skip
    return results["out"], results["rounded"]
