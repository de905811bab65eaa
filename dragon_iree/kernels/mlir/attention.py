"""The launches behind the primitives of `ops/attention`, whose definitions they must match."""

import math

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Decay
from dragon_iree.kernels.arrays import OUTPUTS, Array, Result, state_dtype, tiles_over
from dragon_iree.kernels.mlir.launcher import Launcher


def without_padding(on: Launcher, x: Array, lengths: Array) -> Array:
    batch, heads, time, width = x.shape
    return on.each_vector(
        "without_padding", batch * heads * time, width,
        x=x, lengths=lengths, out=Result(x.shape, x.dtype), T=time, heads=heads, D=width,
    )["out"]  # fmt: skip


def decayed_values(
    on: Launcher, x: Array, decay: Decay, *, weights: str, chunk: int, final: bool = True
) -> Array:
    (batch, x_heads, time, embd), (heads,) = x.shape, decay.g.shape
    return on.each_vector(
        "decayed_values", batch * heads * time, embd,
        x=x, **on.chunk_weights(decay, chunk), out=Result((batch, heads, time, embd), x.dtype),
        T=time, share=heads // x_heads, H=heads, D=embd, C=chunk, WEIGHTS=weights,
    )["out"]  # fmt: skip


def _causal(on: Launcher, name: str, x: Array, decay: Decay, chunk: int, **more: Array) -> dict[str, Array]:
    batch, heads, time, depth = x.shape
    tile, each = on.tiles(name, time, chunk)
    if more.get("probe") is not None:
        more["terms"] = Result((heads, batch * each), F32)
    return on.run(
        name, "chunk_scores", batch * heads * each, tile=tile,
        x=x, out=Result((batch, heads, time, chunk), x.dtype), **more, **on.chunk_weights(decay, chunk),
        B=batch, T=time, H=heads, K=depth, C=chunk,
        SIDE=max(tile.m, *(on.tiling.tile(each).m for each in OUTPUTS.values())),
    )  # fmt: skip


def chunk_scores(
    on: Launcher, query: Array, decay: Decay, *, for_decay: bool, chunk: int
) -> tuple[Array, Array]:
    e = Result((*query.shape[:3], chunk), F32) if for_decay else None
    results = _causal(on, "chunk_scores", query, decay, chunk, e=e)
    return results["out"], results.get("e")


def chunk_scores_backward(
    on: Launcher, value: Array, grad: Array, decay: Decay, e: Array, *, chunk: int
) -> tuple[Array, Array]:
    batch, heads, time, _ = grad.shape
    share = heads // value.shape[1]
    results = _causal(on, "chunk_scores_backward", grad, decay, chunk, probe=e, y=value, share=share)
    p = results["out"]
    both = on.each_vector(
        "symmetrize", batch * heads * time, chunk, p=p, out=Result(p.shape, p.dtype), T=time, C=chunk
    )
    return both["out"], results.get("terms")


def scan(on: Launcher, factors: Array, updates: Array, start: Array, *, reverse: bool) -> tuple[Array, Array]:
    batch, heads, count, latent, embd = updates.shape
    results = on.each_vector(
        "scan", batch * heads * latent, embd, updates=updates, start=start, factors=factors,
        states=Result(updates.shape, F32), last=Result(start.shape, F32),
        count=count, reverse=reverse, series=math.prod(factors.shape[:-1]), N=latent, D=embd,
    )  # fmt: skip
    return results["states"], results["last"]


def chunk_states(
    on: Launcher,
    query: Array,
    decayed: Array,
    decay: Decay,
    initial: Array,
    *,
    reverse: bool,
    final: bool,
    probe: tuple[Array, bool] | None = None,
    chunk: int,
) -> tuple[Array, Array, Array]:
    (batch, heads, time, latent), embd = query.shape, decayed.shape[3]
    (tile, each), weights = on.tiles("chunk_states", latent, embd), on.chunk_weights(decay, chunk)
    other, has_probe = probe or (None, None)
    # Flags choose at run time, so one kernel serves many entry points. What they turn off gets a
    # placeholder that is never touched.
    results = on.run(
        "chunk_states", "chunk_states", batch * heads * each, tile=tile, query=query, probe=other,
        initial=weights["powers"] if initial is None else initial, decayed=decayed, **weights,
        states=Result((batch, heads, tiles_over(time, chunk), latent, embd), query.dtype),
        final=Result((batch, heads, latent, embd) if final else (1,), state_dtype(initial)),
        terms=None if probe is None else Result((heads, batch * each), F32),
        B=batch, T=time, reverse=reverse, has_initial=initial is not None, has_probe=has_probe,
        wants_final=final, H=heads, N=latent, D=embd, C=chunk,
    )  # fmt: skip
    return results["states"], results["final"] if final else None, results.get("terms")


def chunk_output(
    on: Launcher,
    x: Array,
    states: Array,
    scores: Array,
    y: Array,
    decay: Decay,
    *,
    form: str,
    first: bool,
    heads: int,
    more: tuple[Array, Array, bool] | None = None,
    probe: Array = None,
    chunk: int,
) -> tuple[Array, Array]:
    (batch, count, time, depth), width = x.shape, y.shape[3]
    tile, each = on.tiles(OUTPUTS[form], time, width)
    bv, ds, has_ds = more or (None, None, None)
    if form == "query":
        inputs = {"y": y, "states": states, "ds": ds, "scores": scores, "x": x, "bv": bv}
    else:
        inputs = {"x": x, "states": states, "scores": scores, "y": y, "probe": probe}
    results = on.run(
        OUTPUTS[form], "chunk_output", batch * count * each, tile=tile,
        **inputs, **on.chunk_weights(decay, chunk),
        out=Result((batch, count, time, width), x.dtype if count == heads else F32),
        terms=None if probe is None else Result((count, batch * each), F32),
        B=batch, T=time, y_share=count // y.shape[1], first=first, has_ds=has_ds,
        probe_share=None if probe is None else count // probe.shape[1],
        H=count, K=depth, WIDTH=width, C=chunk, FORM=form,
    )  # fmt: skip
    return on.fold_heads(results["out"], heads, x.dtype), results.get("terms")


def decay_gradient(on: Launcher, terms: tuple[Array, ...]) -> Array:
    heads, arrays = terms[0].shape[0], {f"terms{index}": array for index, array in enumerate(terms)}
    counts = {f"{name}_count": array.shape[1] for name, array in arrays.items()}
    tile, out = on.tiling.tile("default"), Result((heads,), F32)
    return on.run("decay_gradient", "decay_gradient", heads, tile=tile, out=out, **arrays, **counts)["out"]


def step(on: Launcher, query: Array, value: Array, rho: Array, decay: Array) -> tuple[Array, Array]:
    (batch, heads, latent, embd), tiling = rho.shape, on.tiling
    spans, context = tiles_over(latent, tiling.step_span), Result((batch, heads, 1, embd), query.dtype)
    results = on.each_vector(
        "step", batch * heads * spans, embd, **on.by_blocks(embd),
        rho=rho, query=query, value=value, decay=decay, final=Result(rho.shape, rho.dtype),
        parts=context if spans == 1 else Result((batch, heads, spans, embd), F32),
        share=heads // value.shape[1], H=heads, N=latent, D=embd, SPAN=tiling.step_span,
    )  # fmt: skip
    return results["parts"] if spans == 1 else on.sum_rows(results["parts"], context), results["final"]


def history(on: Launcher, query: Array, value: Array, rho: Array, decay: Decay) -> Array:
    (batch, heads, latent, embd), time = rho.shape, query.shape[2]
    return on.each_vector(
        "history", batch * heads * latent, embd, rho=rho, query=query, value=value,
        starts=decay.starts, decay=decay.g, lengths=decay.lengths,
        out=Result((batch, heads, time, latent, embd), F32),
        T=time, share=heads // value.shape[1], H=heads, N=latent, D=embd,
    )["out"]  # fmt: skip


def zeros(on: Launcher, query: Array, *, width: int) -> Array:
    """A sum of no terms. IREE's own code cannot fill 16 bits on every Vulkan target."""
    out = Result((*query.shape[:3], width), query.dtype)
    lines = math.prod(query.shape[:3])
    return on.each_vector("zeros", lines, width, template="add", unread=query, out=out, D=width)["out"]
