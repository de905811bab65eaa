"""The launches behind the primitives of `ops/projection`, whose definitions they must match."""

import math
from dataclasses import replace
from typing import Any

from dragon_iree._core.dtypes import DTYPES, F32
from dragon_iree._core.operands import Dropout, Relu, Rope, Rows
from dragon_iree.kernels.arrays import (
    ENOUGH_PROGRAMS,
    Array,
    Result,
    Support,
    fields,
    if_one,
    is_step,
    splits_for,
    tiles_over,
)
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import PLAIN, Launcher, tile_sizes
from dragon_iree.kernels.triton.tiling import Tile

# The time that a program takes to load its weights, as a share of a pass over a usual batch's tokens.
LOADING = 0.04
STREAMED_STEP = 64
# The kernels whose tile may be a streamed one.
STREAMED = "project_rope", "project_rope_gate_backward", "project_gated", "project_dropout", "gate_backward"


def _planes(on: Launcher, array: Array, wider: int) -> Array:
    *outer, rows, columns = array.shape
    count, piece = math.prod(outer), PLAIN.within(n=wider)
    programs = count * tiles_over(rows, piece.m) * tiles_over(wider, piece.n)
    return on.run(
        "split_bf16", bodies.planes.split_bf16, programs, piece,
        x=array, out=Result((count, bodies.planes.PLANES.value, rows, wider), DTYPES["bf16"]),
        count=count, rows=rows, COLUMNS=columns, WIDER=wider, BM=piece.m, BN=piece.n,
    )["out"]  # fmt: skip


def padded_tokens(on: Launcher, x: Array, tile: Tile) -> Array:
    """x in rows that the tile can read, and as its precision wants it."""
    (*outer, embd), wider = x.shape, bodies.tiles.padded(x.shape[-1], tile.tma)
    if tile.precision == "planes":
        return _planes(on, x, wider)
    if wider == embd:
        return x
    lines, piece = math.prod(outer), PLAIN.within(n=wider)
    return on.run(
        "pad", bodies.tiles.pad, tiles_over(lines, piece.m) * tiles_over(wider, piece.n), piece,
        x=x, out=Result((*outer, wider), x.dtype), lines=lines, COLUMNS=embd, WIDER=wider,
        BM=piece.m, BN=piece.n,
    )["out"]  # fmt: skip


def _for_latents(tile: Tile, x: Array, latent: int) -> Tile:
    """The copy engine moves only rows of whole 16 bytes. Others take registers for their addresses."""
    if not tile.tma or x.dtype == F32 or latent % 8 == 0:
        return tile
    if tile.streamed:
        return replace(tile, warps=8, programs=tile.programs // 2)
    return tile.within(m=tile.m // 2)


def _groups(tile: Tile, columns: int) -> int:
    """Into how many spans the tokens are cut. Programs run in waves, and the last should be full."""
    return min(
        range(1, 2 * tiles_over(tile.programs, columns) + 3),
        key=lambda groups: tiles_over(columns * groups, tile.programs) * (1 / groups + LOADING),
    )


def _project(on: Launcher, name: str, x: Array, weight: Any, *more: str, **inputs: Array) -> dict[str, Array]:
    """`more` names any results beside "out"."""
    (batch, x_heads, time, _), (heads, embd, latent) = x.shape, weight.shape
    tile, has_rope = on.tile(name, is_step(x, weight), n=latent, k=embd), name.startswith("project_rope")
    if tile.k < embd and not tile.streamed:
        # A deep step is meant to hold all of D. Where it cannot, W passes through shared memory too.
        tile = replace(tile, streamed=has_rope).within(k=STREAMED_STEP)
    if has_rope or tile.streamed:
        # The plain kernel often has the registers, and `spills.py` shrinks it where it has not.
        tile = _for_latents(tile, x, latent)
    given = {"x": padded_tokens(on, x, tile), **fields(weight=weight), **inputs}
    if "decoder" in inputs:
        given["grad"] = padded_tokens(on, inputs["grad"], tile)
    given |= dict.fromkeys(("out", *more), Result((batch, heads, time, latent), x.dtype))
    given |= {"B": batch, "T": time, "share": heads // x_heads, "H": heads, "D": embd, "N": latent}
    given |= {"BM": tile.m, "BN": tile.n, "BK": tile.k, "TMA": tile.tma}
    columns = heads * tiles_over(latent, tile.n)
    if tile.streamed:
        programs, loops = tile.programs or batch * tiles_over(time, tile.m) * columns, bool(tile.programs)
        return on.run(name, bodies.streamed.project, programs, tile, **given, PARTS=tile.parts, LOOPS=loops)
    groups = _groups(tile, columns)
    given |= {"groups": groups, "STAGES": tile.stages}
    if has_rope:
        return on.run(name, bodies.rope.project_rope, columns * groups, tile, **given)
    if "sums" in more:
        given["sums"] = Result((groups, heads, latent), F32)
    return on.run(name, bodies.projection.project, columns * groups, tile, **given, PRECISION=tile.precision)


def reads_weight(on: Launcher, x: Array, weight: Any, *rest: Any) -> Support:
    return not isinstance(weight, Rows) or "its kernel cannot read a model's stored rows"


def project(
    on: Launcher, x: Array, weight: Array, relu: Relu, gate: Array = None, dropout: Dropout | None = None
) -> Array:
    name = "project_dropout" if dropout else "project" if gate is None else "project_gated"
    return _project(on, name, x, weight, gate=gate, **fields(relu, dropout))["out"]


def fuses_rope(on: Launcher, x: Array, weight: Any, *rest: Any) -> Support:
    if on.has("project_rope") is True and on.tile("project_rope").streamed and not is_step(x, weight):
        # Stored rows would spill the registers of a tile for many tokens.
        return reads_weight(on, x, weight)
    return on.has("project_rope")


def project_rope(on: Launcher, x: Array, weight: Any, relu: Relu, rope: Rope | None) -> tuple[Array, Array]:
    results = _project(on, "project_rope", x, weight, *["query"] * bool(rope), **fields(relu, rope))
    return results["out"], results.get("query", results["out"])


def fuses_gate_backward(on: Launcher, *arguments: Any) -> Support:
    return on.has("project_rope_gate_backward")


def project_rope_gate_backward(
    on: Launcher,
    x: Array,
    weight: Array,
    relu: Relu,
    rope: Any,
    grad: Array,
    decoder: Array,
    gated: Array,
    rate: Array,
) -> tuple[Array, ...]:
    """It gives no `a`, since Triton's `latent_gradient` reads none. A bias would be one buffer too many."""
    more = fields(relu._replace(bias=None), rope, grad=grad, decoder=decoder, gated=gated, rate=rate)
    results = _project(on, "project_rope_gate_backward", x, weight, "query", "dgate", **more)
    return None, results["query"], results["out"], results["dgate"]


def linear(on: Launcher, x: Array, weight: Array) -> Array:
    return _project(on, "project", x, weight)["out"]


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
    results = _project(on, "gate_backward", x, weight, "dgate", gate=gate, gated=gated, rate=rate)
    return results["out"], results["dgate"]


def fuses_rope_backward(on: Launcher, *arguments: Any) -> Support:
    return on.has("rope_input_gradient")


def rope_input_gradient(
    on: Launcher, grad_query: Array, grad: Array, y: Array, mask: Array, rope: Rope, weight: Array, heads: int
) -> tuple[Array, Array]:
    (batch, count, time, latent), embd = y.shape, weight.shape[1]
    tile = _for_latents(on.tile("rope_input_gradient", n=embd, k=latent), y, latent)
    results = on.run(
        "rope_input_gradient", bodies.rope.rope_input_gradient,
        batch * count * tiles_over(time, tile.m) * tiles_over(embd, tile.n), tile,
        grad_query=grad_query, grad=grad, y=y, mask=mask, weight=weight, **fields(rope),
        dz=Result(y.shape, y.dtype),
        out=Result((batch, count, time, embd), y.dtype if count == heads else F32),
        B=batch, T=time, H=count, D=embd, N=latent, STAGES=tile.stages,
        BM=tile.m, BN=tile.n, BK=tile.k, TMA=tile.tma,
    )  # fmt: skip
    return results["dz"], results["out"] if count == heads else on.fold_heads(results["out"], heads, y.dtype)


def input_gradient(on: Launcher, dz: Array, weight: Array, mask: Array, heads: int) -> Array:
    (batch, _, time, _), (count, embd, latent) = dz.shape, weight.shape
    tile = on.tile("input_gradient", n=embd, k=latent)
    tiles, share = batch * heads * tiles_over(time, tile.m) * tiles_over(embd, tile.n), count // heads
    spans = splits_for(tiles * share, tiles_over(latent, tile.k))
    splits = share * spans
    if tile.programs and share > 1:
        # One program sums over all the heads that share an x, unless that takes a sixteenth more waves.
        apart, together = tiles_over(tiles * share, tile.programs), share * tiles_over(tiles, tile.programs)
        splits -= if_one(tiles_over(16 * together, 17 * apart) + spans - 1, share - 1, 0)
    return on.split(
        "input_gradient", bodies.projection.input_gradient, tiles, tile,
        splits, Result((batch, heads, time, embd), dz.dtype), heads if share > 1 else None,
        dz=dz, weight=_planes(on, weight, latent) if tile.precision == "planes" else weight, mask=mask,
        B=batch, T=time, H=count, D=embd, N=latent, SHARE=share, **tile_sizes(tile),
    )  # fmt: skip


def weight_gradient(on: Launcher, x: Array, dz: Array, mask: Array) -> Array:
    (batch, heads, time, latent), (_, x_heads, _, embd) = dz.shape, x.shape
    tile = on.tile("weight_gradient", m=latent, n=embd)
    tiles, out = (
        heads * tiles_over(latent, tile.m) * tiles_over(embd, tile.n),
        Result((heads, embd, latent), F32),
    )
    splits = max(ENOUGH_PROGRAMS // tiles, 1)
    parts = on.run(
        "weight_gradient", bodies.projection.weight_gradient, tiles * splits, tile,
        x=padded_tokens(on, x, tile), dz=dz, mask=mask, out=Result((splits * heads, embd, latent), F32),
        B=batch, T=time, share=heads // x_heads, H=heads, D=embd, N=latent, SPLITS=splits, **tile_sizes(tile),
    )["out"]  # fmt: skip
    return parts if splits == 1 else on.sum_partials(parts, 1, splits, out, heads * embd)
