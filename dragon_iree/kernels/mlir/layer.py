"""The launches behind the primitives of `ops/norm` and `ops/layer`, whose definitions they must match."""

import math
from typing import Any

from dragon_iree._core.dtypes import F32
from dragon_iree._core.errors import DragonError
from dragon_iree._core.operands import Norm, Rope, Weights
from dragon_iree.kernels.arrays import Array, Result, Support, fields, tiles_over
from dragon_iree.kernels.mlir.launcher import ROW_THREADS, Launcher

# With fewer, one launch of `attend` would have the encoder packed beside a token's own arrays.
LEAST_BINDINGS = 6


def holds_a_row(on: Launcher, x: Array, *rest: Any) -> Support:
    embd, widest = x.shape[-1], on.tiling.rows.widest
    return embd <= widest or f"D={embd} is past the {widest} that a workgroup holds"


def layer_norm(on: Launcher, x: Array, norm: Norm | None, residual: Array = None) -> Array:
    *lines, embd = x.shape
    options = on.by_rows(embd, 1) | {"threads": min(on.tiling.rows.threads, ROW_THREADS)}
    out = Result(x.shape, (x if residual is None else residual).dtype)
    given = {"x": x, "residual": residual, **fields(norm)}
    return on.run("layer_norm", "layer_norm", math.prod(lines), **given, out=out, **options)["out"]


def layer_norm_backward(on: Launcher, x: Array, norm: Norm | None, grad: Array) -> Array:
    lines, given = math.prod(x.shape[:-1]), {"x": x, "grad": grad, "D": x.shape[-1]}
    given |= on.each_vector(
        "layer_norm_backward", lines, 1, items=64,
        **given, **fields(norm) | {"beta": None}, numbers=Result((lines, 4), F32),
    )  # fmt: skip
    given |= {"gamma": norm.gamma if norm else None, "out": Result(x.shape, x.dtype)}
    return on.each_vector("layer_norm_backward", lines, x.shape[-1], **given)["out"]


def sum_tokens(on: Launcher, x: Array, factor: Array = None) -> Array:
    batch, heads, _, embd = x.shape
    per_row = on.sum_rows(x, Result((batch, heads, embd), F32), factor=factor)
    return on.sum_partials(per_row, batch * heads, 1, Result((embd,), F32))


def add(on: Launcher, *terms: Array, dtype: Any, gate: Array = None) -> Array:
    (*lines, embd), named = terms[0].shape, {f"term{index}": term for index, term in enumerate(terms)}
    out = Result(terms[0].shape, dtype)
    return on.each_vector("add", math.prod(lines), embd, **named, gate=gate, out=out, D=embd)["out"]


def decode(
    on: Launcher,
    x: Array,
    rhos: Any,
    weights: Weights,
    rope: Rope | None,
    scale: Any,
    moved: Any,
    dtype: Any,
    neurons: bool,
) -> Any:
    """Two launches for each layer. Each starts by adding up what the one before left in parts."""
    (batch, heads, latent, embd), lanes = rhos[0].shape, on.tiling.lanes
    if on.tiling.engine != "cpu" and rhos[0].dtype != F32 and embd % lanes:
        # Its stores would be atomics on half a word, whose loop lavapipe 22.3 gets wrong.
        raise DragonError(
            f"state: on a GPU, bf16 needs a D that is a multiple of {lanes}, and got {embd}; use f32"
        )
    options, (encoder, relu, decay, encoder_v, relu_v, decoder, norm) = on.by_rows(embd, latent), weights
    spans, sizes = tiles_over(latent, options["SPAN"]), {"H": heads, "N": latent, **options}
    work = Result((batch, heads, spans, 2 * tiles_over(embd, lanes) * lanes + options["SPAN"]), F32)
    parts, count, finals, fired = x, 1, list[Array](), []
    for rho in rhos:
        # What is the same for each token comes last, where IREE packs it only once.
        project = {"weight": encoder.rows, "parts": parts, **fields(rope), "scales": encoder.scales}
        project |= {"mask": relu.mask, "threshold": relu.threshold}
        project |= {"count": count, "has_residual": bool(finals)}
        state, own = {"scale": scale, "moved": moved, "decay": decay.g}, sizes | fields(norm)
        if on.tiling.bindings < LEAST_BINDINGS:
            query = Result((*work.shape[:3], work.shape[3] + options["SPAN"]), F32)
            query = on.run("query", "attend", batch * heads * spans, **project, work=query, **own)["work"]
            project, own = {"query": query}, sizes
        # The compiler sets `in_place`, where the caller's storage for `final` is `rho` itself.
        first = on.run(
            "attend", "attend", batch * heads * spans, rho=rho, **project, **state,
            final=Result(rho.shape, rho.dtype), work=work, in_place=False, **own,
            # On a CPU, rounding a bf16 state to even would take more instructions than all the rest.
            TIES_AWAY=on.tiling.engine == "cpu",
        )  # fmt: skip
        count = heads * spans
        parts = on.run(
            "mix", "mix", batch * count, work=first["work"], weight=encoder_v.rows, decoder=decoder.rows,
            scales=encoder_v.scales, decoder_scales=decoder.scales, threshold=relu_v.threshold,
            parts=Result((batch, count + 1, embd), F32), **sizes, **fields(norm),
        )["parts"]  # fmt: skip
        finals.append(first["final"])
        if neurons:
            fired.append(first["work"][..., -options["SPAN"] :].reshape(batch, heads, 1, -1)[..., :latent])
    last = on.run(
        "layer_norm", "layer_norm", batch, parts=parts, out=Result(x.shape, F32), count=count,
        **options, **fields(norm),
    )  # fmt: skip
    return last["out"], finals, fired
