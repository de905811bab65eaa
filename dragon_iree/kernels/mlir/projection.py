"""The launches behind the primitives of `ops/projection`, whose definitions they must match."""

from typing import Any

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Dropout, Relu, Rope, Rows
from dragon_iree.kernels.arrays import Array, Result, Support, fields, is_step, splits_for, tiles_over
from dragon_iree.kernels.mlir.launcher import Launcher

# About how many tokens one workgroup of `weight_gradient` sums, and how many heads one thread rotates.
TOKEN_SPAN, ROPE_HEADS = 4096, 4
# With so many tiles a CPU's cores are busy, and each may add up all of its own spans.
CPU_TILES = 32
# From this D on, skipping the ReLU's zeros is at least as fast as multiplying them.
SPARSE_EMBD = 64


def _small(relu: Relu) -> dict[str, Array]:
    """From the largest to the smallest, as a launch lists its inputs."""
    return {"bias": relu.bias, "mask": relu.mask, "threshold": relu.threshold}


def _tile_name(on: Launcher, name: str, **kinds: bool) -> str:
    """`<kind>_<name>` for the first kind that holds and that the target has a tile for, or else `name`."""
    special = (f"{kind}_{name}" for kind, holds in kinds.items() if holds)
    return next(filter(on.tiling.tiles.__contains__, special), name)


def _project(
    on: Launcher, name: str, x: Array, weight: Any, large: dict[str, Array], *more: str, **small: Array
) -> dict[str, Array]:
    """`more` names any results beside "out"."""
    (batch, x_heads, time, _), (heads, embd, latent) = x.shape, weight.shape
    tile_name = _tile_name(on, "relu_backward" if "grad" in large else "project", few=is_step(x, weight))
    tile, each = on.tiles(tile_name, time, latent)
    return on.run(
        name, "project", batch * heads * each, tile=tile, **large, **fields(weight=weight), x=x, **small,
        **dict.fromkeys(("out", *more), Result((batch, heads, time, latent), x.dtype)),
        B=batch, T=time, share=heads // x_heads, H=heads, D=embd, N=latent,
    )  # fmt: skip


def _matvec(on: Launcher, x: Array, weight: Array, span: int, dtype: Any, **activation: Array) -> Array:
    (batch, x_heads, _, _), (heads, depth, width) = x.shape, weight.shape
    spans = tiles_over(depth, span)
    return on.each_vector(
        "matvec", batch * heads * spans, width, **on.by_blocks(width), weight=weight, x=x, **activation,
        out=Result((batch, heads, spans, width), dtype),
        share=heads // x_heads, H=heads, K=depth, N=width, SPAN=span,
    )["out"]  # fmt: skip


def _rotate(on: Launcher, name: str, a: Array, rope: Rope, *more: str, **inputs: Array) -> dict[str, Array]:
    batch, heads, time, latent = a.shape
    return on.each_vector(
        name, batch * tiles_over(heads, ROPE_HEADS) * time, latent, template="rope",
        a=a, **inputs, starts=rope.starts, units=rope.units, rest=rope.rest, position=rope.position,
        **dict.fromkeys(("out", *more), Result(a.shape, a.dtype)),
        T=time, H=heads, N=latent, HEADS=min(heads, ROPE_HEADS),
    )  # fmt: skip


def _for_sums(like: Array, summed: bool) -> list[str]:
    """The results that `_sum_tokens` needs beside "out". Terms that cancel would show their rounding."""
    return ["remainder"] * (summed and like.dtype != F32)


def _sum_tokens(on: Launcher, results: dict[str, Array]) -> Array:
    batch, heads, _, latent = results["out"].shape
    per_row = on.sum_rows(
        results["out"], Result((batch, heads, latent), F32), remainder=results.get("remainder")
    )
    return on.sum_partials(per_row, batch, heads, Result((heads, latent), F32))


def dequantize(on: Launcher, weight: Rows, dtype: Any) -> Array:
    heads, embd, latent = weight.shape
    return on.each_vector(
        "dequantize", heads * tiles_over(embd, on.tiling.lanes), latent, items=128,
        **fields(weight), out=Result(weight.shape, dtype), N=latent, D=embd,
    )["out"]  # fmt: skip


def reads_weight(on: Launcher, x: Array, weight: Any, *rest: Any) -> Support:
    if on.tiling.engine != "cooperative" or not isinstance(weight, Rows):
        return True
    return weight.rows.dtype == x.dtype or "its matrices take only weights of the compute dtype"


def project(
    on: Launcher, x: Array, weight: Any, relu: Relu, gate: Array = None, dropout: Dropout | None = None
) -> Array:
    if x.shape[2] == 1 and not (dropout or isinstance(weight, Rows)):
        return _matvec(on, x, weight, x.shape[3], x.dtype, gate=gate, **_small(relu))
    name = "project_dropout" if dropout else "project" if gate is None else "project_gated"
    return _project(on, name, x, weight, {"gate": gate}, **_small(relu), **fields(dropout))["out"]


def rotate(on: Launcher, y: Array, rope: Rope) -> Array:
    return _rotate(on, "rope", y, rope)["out"]


def project_rope(on: Launcher, x: Array, weight: Any, relu: Relu, rope: Rope | None) -> tuple[Array, Array]:
    if rope is None or isinstance(weight, Rows) or on.tiling.engine == "cpu":
        # `rope` works out each angle once for several heads.
        y = project(on, x, weight, relu)
        return y, rotate(on, y, rope) if rope else y
    results = _project(on, "project_rope", x, weight, {}, "query", **_small(relu), **fields(rope))
    return results["out"], results["query"]


def linear(on: Launcher, x: Array, weight: Array) -> Array:
    return _project(on, "project", x, weight, {})["out"]


def merge_token(on: Launcher, y: Array, rows: Array) -> Array:
    parts = _matvec(on, y, rows, on.tiling.step_span, F32)
    batch, heads, spans, embd = parts.shape
    return on.sum_rows(parts.reshape(batch, 1, heads * spans, embd), Result((batch, 1, 1, embd), y.dtype))


def relu_backward(
    on: Launcher, x: Array, weight: Array, relu: Relu, grad: Array, gate: Array = None, *, summed: bool
) -> tuple[Array, ...]:
    name, more = ("relu_backward", []) if gate is None else ("gated_relu_backward", ["dgate"])
    large = {"grad": grad, "gate": gate}
    results = _project(on, name, x, weight, large, *more, *_for_sums(x, summed), **_small(relu))
    return results["out"], results.get("dgate"), _sum_tokens(on, results) if summed else None


def gate_backward(on: Launcher, x: Array, weight: Array, gate: Array, gated: Array, rate: Array) -> Any:
    results = _project(on, "gate_backward", x, weight, {"gate": gate, "gated": gated}, "dgate", rate=rate)
    return results["out"], results["dgate"]


def rope_backward(
    on: Launcher, grad_query: Array, grad: Array, y: Array, mask: Array, rope: Rope, *, summed: bool
) -> tuple[Array, Array]:
    results = _rotate(on, "rope_backward", grad_query, rope, *_for_sums(y, summed), grad=grad, y=y, mask=mask)
    return results["out"], _sum_tokens(on, results) if summed else None


def input_gradient(on: Launcher, dz: Array, weight: Any, mask: Array, heads: int) -> Array:
    (batch, count, time, latent), embd = dz.shape, weight.shape[1]
    tile_name = _tile_name(on, "input_gradient", sparse=embd >= SPARSE_EMBD, few=is_step(dz, weight))
    tile, each = on.tiles(tile_name, time, embd)
    # A model often has so few tokens that their tiles would leave a GPU idle.
    is_split = isinstance(weight, Rows) and on.tiling.engine != "cpu" and count > heads
    splits = splits_for(batch * count * each, tiles_over(latent, tile.k)) if is_split else 1
    parts = on.run(
        "input_gradient", "input_gradient", batch * count * each * splits, tile=tile,
        dz=dz, **fields(weight=weight),
        out=Result((batch, count * splits, time, embd), dz.dtype if count == heads else F32),
        B=batch, T=time, splits=splits if is_split else None, H=count, D=embd, N=latent, IS_SPLIT=is_split,
    )["out"]  # fmt: skip
    return on.fold_heads(parts, heads, dz.dtype)


def weight_gradient(on: Launcher, x: Array, dz: Array, mask: Array) -> Array:
    (batch, heads, time, latent), (_, x_heads, _, embd) = dz.shape, x.shape
    (tile, each), batch_span = (
        on.tiles(_tile_name(on, "weight_gradient", sparse=embd >= SPARSE_EMBD), embd, latent),
        TOKEN_SPAN // time + 1,
    )
    spans = tiles_over(batch, batch_span) * tiles_over(time, TOKEN_SPAN)
    whole, is_split = (
        Result((heads, embd, latent), F32),
        on.tiling.engine != "cpu" or heads * each < CPU_TILES,
    )
    parts = on.run(
        "weight_gradient", "weight_gradient", (spans if is_split else 1) * heads * each, tile=tile,
        dz=dz, x=x, mask=mask, out=Result((spans, *whole.shape), F32) if is_split else whole,
        B=batch, T=time, batch_span=batch_span, share=heads // x_heads,
        H=heads, D=embd, N=latent, SPAN=TOKEN_SPAN, IS_SPLIT=is_split,
    )["out"]  # fmt: skip
    return on.sum_partials(parts, spans, heads * embd, whole) if is_split else parts
