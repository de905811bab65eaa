"""The launches behind the primitives of `ops/projection`, whose definitions they must match."""

import math
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import DTYPES, F32
from dragon_iree._core.operands import Dropout, Relu, Rope, Rows
from dragon_iree.kernels.arrays import Array, Result, Support, fields, tiles_over
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import PLAIN, Launcher, tile_sizes
from dragon_iree.kernels.triton.tiling import Tile

STREAMED_STEP = 64


def _operand(on: Launcher, array: Array, tile: Tile) -> Array:
    """The smaller operand of a matmul, as the tile's precision wants it."""
    if tile.precision != "planes":
        return array
    *outer, rows, columns = array.shape
    count, piece = math.prod(outer), PLAIN.within(n=columns)
    programs = count * tiles_over(rows, piece.m) * tiles_over(columns, piece.n)
    return on.run(
        "split_bf16", bodies.planes.split_bf16, programs, piece,
        x=array, out=Result((count, bodies.planes.PLANES.value, rows, columns), DTYPES["bf16"]),
        count=count, rows=rows, COLUMNS=columns, BM=piece.m, BN=piece.n,
    )["out"]  # fmt: skip


def _project(
    on: Launcher, name: str, x: Array, weight: Array, *more: str, **inputs: Array
) -> dict[str, Array]:
    """`more` names any results beside "out"."""
    (batch, x_heads, time, _), (heads, embd, latent) = x.shape, weight.shape
    tile = on.tile(name, embd, latent, n=latent, k=embd)
    if tile.k < embd:
        # A deep step is meant to hold all of D. Where it cannot, W passes through shared memory too.
        tile = tile.within(k=STREAMED_STEP)
    columns, out = heads * tiles_over(latent, tile.n), Result((batch, heads, time, latent), x.dtype)
    groups = tiles_over(tile.programs, columns)
    kinds = {"dgate": out, "sums": Result((groups, heads, latent), F32)}
    return on.run(
        name, bodies.projection.project, columns * groups, tile,
        x=_operand(on, x, tile), weight=weight, **inputs, out=out, **{key: kinds[key] for key in more},
        B=batch, T=time, share=heads // x_heads, groups=groups,
        H=heads, D=embd, N=latent, STAGES=tile.stages, **tile_sizes(tile),
    )  # fmt: skip


def reads_weight(on: Launcher, x: Array, weight: Any, *rest: Any) -> Support:
    return not isinstance(weight, Rows) or "its kernel cannot read a model's stored rows"


def project(
    on: Launcher, x: Array, weight: Array, relu: Relu, gate: Array = None, dropout: Dropout | None = None
) -> Array:
    name = "project_dropout" if dropout else "project" if gate is None else "project_gated"
    return _project(on, name, x, weight, gate=gate, **fields(relu, dropout))["out"]


def fuses_rope(on: Launcher, x: Array, *rest: Any) -> Support:
    return on.spans("project_rope", "k", x.shape[3])


def project_rope(on: Launcher, x: Array, weight: Any, relu: Relu, rope: Rope | None) -> tuple[Array, Array]:
    (batch, x_heads, time, _), (heads, embd, latent) = x.shape, weight.shape
    # The matmul of the even latents takes half of the tile.
    tile = on.tile("project_rope", embd, latent, n=max(latent, 32), k=embd)
    columns, out = heads * tiles_over(latent, tile.n), Result((batch, heads, time, latent), x.dtype)
    groups = tiles_over(tile.programs, columns)
    results = on.run(
        "project_rope", bodies.rope.project_rope, columns * groups, tile,
        x=x, **fields(weight=weight), **fields(relu, rope), a=out, query=out if rope else None,
        B=batch, T=time, groups=groups, H=heads, D=embd, N=latent, X_HEADS=x_heads,
        BM=tile.m, BN=tile.n, BK=tile.k, TMA=tile.tma,
    )  # fmt: skip
    return results["a"], results.get("query", results["a"])


def linear(on: Launcher, x: Array, weight: Array) -> Array:
    return _project(on, "project", x, weight, mask=np.ones(weight.shape[2], F32))["out"]


def relu_backward(
    on: Launcher, x: Array, weight: Array, relu: Relu, grad: Array, gate: Array = None, *, summed: bool
) -> tuple[Array, ...]:
    name, more = ("relu_backward", []) if gate is None else ("gated_relu_backward", ["dgate"])
    results = _project(on, name, x, weight, *more, *["sums"] * summed, grad=grad, gate=gate, **fields(relu))
    dbias = None
    if summed:
        groups, heads, latent = results["sums"].shape
        dbias = on.sum_partials(results["sums"], 1, groups, Result((heads, latent), F32), heads)
    return results["out"], results.get("dgate"), dbias


def gate_backward(on: Launcher, x: Array, weight: Array, gate: Array, gated: Array, rate: Array) -> Any:
    mask = np.ones(weight.shape[2], F32)
    results = _project(on, "gate_backward", x, weight, "dgate", mask=mask, gate=gate, gated=gated, rate=rate)
    return results["out"], results["dgate"]


def fuses_rope_backward(on: Launcher, *arguments: Any) -> Support:
    *_, weight, _ = arguments
    return on.spans("rope_input_gradient", "n", weight.shape[1])


def rope_input_gradient(
    on: Launcher, grad_query: Array, grad: Array, y: Array, mask: Array, rope: Rope, weight: Array, heads: int
) -> tuple[Array, Array]:
    (batch, count, time, latent), embd = y.shape, weight.shape[1]
    tile = on.tile("rope_input_gradient", embd, latent, n=embd, k=latent)
    results = on.run(
        "rope_input_gradient", bodies.rope.rope_input_gradient,
        batch * count * tiles_over(time, tile.m), tile,
        grad_query=grad_query, grad=grad, y=y, mask=mask, weight=weight, **fields(rope),
        dz=Result(y.shape, y.dtype),
        out=Result((batch, count, time, embd), y.dtype if count == heads else F32),
        B=batch, T=time, H=count, D=embd, N=latent, STAGES=tile.stages,
        BM=tile.m, BN=tile.n, BK=tile.k, TMA=tile.tma,
    )  # fmt: skip
    return results["dz"], on.fold_heads(results["out"], heads, y.dtype)


def input_gradient(on: Launcher, dz: Array, weight: Array, mask: Array, heads: int) -> Array:
    (batch, _, time, _), (count, embd, latent) = dz.shape, weight.shape
    tile = on.tile("input_gradient", embd, latent, n=embd, k=latent)
    per_head = on.run(
        "input_gradient", bodies.projection.input_gradient,
        batch * count * tiles_over(time, tile.m) * tiles_over(embd, tile.n), tile,
        dz=dz, weight=_operand(on, weight, tile), mask=mask,
        out=Result((batch, count, time, embd), dz.dtype if count == heads else F32),
        B=batch, T=time, H=count, D=embd, N=latent, **tile_sizes(tile),
    )["out"]  # fmt: skip
    return on.fold_heads(per_head, heads, dz.dtype)


def weight_gradient(on: Launcher, x: Array, dz: Array, mask: Array) -> Array:
    (batch, heads, time, latent), (_, x_heads, _, embd) = dz.shape, x.shape
    tile = on.tile("weight_gradient", embd, latent, m=latent, n=embd)
    return on.run(
        "weight_gradient", bodies.projection.weight_gradient,
        heads * tiles_over(latent, tile.m) * tiles_over(embd, tile.n), tile,
        x=_operand(on, x, tile), dz=dz, mask=mask, out=Result((heads, embd, latent), F32),
        B=batch, T=time, share=heads // x_heads, H=heads, D=embd, N=latent, **tile_sizes(tile),
    )["out"]  # fmt: skip
