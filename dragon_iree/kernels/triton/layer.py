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
    next_power_of_two,
    splits_for,
    tiles_over,
)
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import PLAIN, Launcher

# How many of a token's parts `residual_norm` loads at once.
RESIDUAL_PARTS = 16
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


def _stored(weights: Weights) -> set[Any]:
    return {weights.encoder_v.rows.dtype, weights.decoder.rows.dtype}


def fuses_output(on: Launcher, c: Array, a: Array, x: Array, weights: Weights) -> Support:
    if (support := on.spans("layer_output", "k", c.shape[3])) is not True:
        return support
    return F32 not in _stored(weights) or "weights in f32 do not fit in shared memory"


def layer_output(on: Launcher, c: Array, a: Array, x: Array, weights: Weights) -> tuple[Array, Array]:
    (batch, heads, time, latent), embd = a.shape, c.shape[3]
    tile = on.tile("layer_output", n=latent, k=embd)
    sizes = {"B": batch, "T": time, "D": embd, "BK": tile.k, **fields(weights.norm)}
    splits = splits_for(tiles := batch * heads * tiles_over(time, tile.m), tiles_over(latent, tile.n))
    shape = batch, heads * splits, time, embd
    parts = on.run(
        "layer_output", bodies.layer.layer_output, tiles * splits, tile,
        c=c, **fields(weights.encoder_v), threshold=weights.relu_v.threshold, a=a,
        decoder=weights.decoder.rows, decoder_scales=weights.decoder.scales,
        normal=Result(shape, a.dtype), out=Result(shape, F32),
        splits=splits, H=heads, N=latent, BM=tile.m, BN=tile.n, TMA=tile.tma, **sizes,
    )["out"]  # fmt: skip
    results = on.run(
        "residual_norm", bodies.layer.residual_norm, batch * time,
        replace(tile, warps=4, stages=1), parts=parts, x=x, count=heads * splits,
        out=Result(x.shape, F32), rounded=Result(x.shape, a.dtype), BP=RESIDUAL_PARTS, **sizes,
    )  # fmt: skip
    return results["out"], results["rounded"]
