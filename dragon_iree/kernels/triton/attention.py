"""The launches behind the primitives of `ops/attention`, whose definitions they must match."""

import math
from dataclasses import replace
from typing import Any

from dragon_iree._core import residuals
from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Decay
from dragon_iree.kernels.arrays import (
    OUTPUTS,
    Array,
    Result,
    Size,
    Support,
    fields,
    if_one,
    splits_for,
    state_dtype,
    tiles_over,
)
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import PLAIN, Launcher, tile_sizes
from dragon_iree.kernels.triton.tiling import Tile

# A sum of fewer steps is never split.
FEWEST_STEPS = 8


def _weights(decay: Decay) -> dict[str, Array]:
    """The arguments of `head_decay`."""
    return {"decay": decay.g, "starts": decay.starts, "lengths": decay.lengths}


def _triangle(time: Size, chunk: int, tile: Tile) -> Size:
    """The tiles on or below the diagonal, over all chunks of one head."""
    return tiles_over(time, chunk) * math.comb(chunk // tile.m + 1, 2)


def decayed_values(
    on: Launcher, x: Array, decay: Decay, *, weights: str, chunk: int, final: bool = True
) -> Array:
    (batch, x_heads, time, embd), (heads,) = x.shape, decay.g.shape
    tile = PLAIN.within(n=embd)
    programs = batch * heads * tiles_over(time, tile.m) * tiles_over(embd, tile.n)
    return on.run(
        "decayed_values", bodies.chunk_states.decayed_values,
        programs if final else if_one(tiles_over(time, chunk), 1, programs), tile,
        x=x, **_weights(decay), out=Result((batch, heads, time, embd), x.dtype),
        B=batch, T=time, share=heads // x_heads,
        H=heads, D=embd, WEIGHTS=weights, CHUNK=chunk, BT=tile.m, BD=tile.n,
    )["out"]  # fmt: skip


def _states_role(
    on: Launcher,
    name: str,
    query: Array,
    decayed: Array,
    decay: Decay,
    initial: Array,
    final: bool,
    chunk: int,
    probes: bool = False,
) -> tuple[Tile, Size, dict[str, Any]]:
    """The scan's tile, its number of programs, and its arguments to the kernel."""
    (batch, heads, time, latent), embd = query.shape, decayed.shape[3]
    tile = on.tile(name, m=latent, n=embd)
    programs = batch * heads * tiles_over(latent, tile.m) * tiles_over(embd, tile.n)
    if initial is None and not (final or probes):
        # One chunk then needs no scan. A program for each head is left, as a grid may not be empty.
        programs = if_one(tiles_over(time, chunk), batch * heads, programs)
    # Flags choose at run time, so one kernel serves every entry point. What they turn off gets a
    # placeholder that is never touched.
    return tile, programs, {
        "query": query, "decayed": decayed, **_weights(decay),
        "initial": decay.g if initial is None else initial, "has_initial": initial is not None,
        "states": Result((batch, heads, tiles_over(time, chunk), latent, embd), query.dtype),
        "final": Result((batch, heads, latent, embd) if final else (1,), state_dtype(initial)),
        "wants_final": final,
        "B": batch, "T": time, "H": heads, "N": latent, "D": embd, "CHUNK": chunk, "REVERSE": False,
        "BM": tile.m, "BN": tile.n, "BK": tile.k, "STAGES": tile.stages, "SCAN_TMA": tile.tma,
        "PRECISION": tile.precision,
    }  # fmt: skip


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
    name, (heads,) = "chunk_states_backward" if reverse else "chunk_states", decay.g.shape
    tile, programs, arguments = _states_role(
        on, name, query, decayed, decay, initial, final, chunk, bool(probe)
    )
    arguments["REVERSE"] = reverse
    if probe is not None:
        terms = Result((heads, programs // heads), F32)
        arguments |= {"probe": probe[0], "has_probe": probe[1], "terms": terms}
    results = on.run(name, bodies.chunk_states.chunk_states_scores, programs, tile, **arguments)
    return results["states"], results["final"] if final else None, results.get("terms")


def _partial_scores(on: Launcher, query: Array, programs: Size, tile: Tile, chunk: int) -> dict[str, Any]:
    """Sums the scores of few tokens over spans of N, side by side. It gives `chunk_scores` its arguments."""
    batch, heads, time, latent = query.shape
    if latent < FEWEST_STEPS * tile.k:
        return {}
    # One program adds up a tile's parts, so there are at most 8. Past 64 rows of tiles there are none.
    splits = 2 * (80 // (batch * heads * tiles_over(time, tile.m) + 16))
    # Neither a grid nor a result may be empty.
    parts = on.run(
        "partial_scores", bodies.chunk_scores.partial_scores, programs * splits + 1, tile,
        query=query, parts=Result((batch * heads * splits * time + 1, chunk), F32),
        B=batch, T=time, splits=splits, H=heads, N=latent, CHUNK=chunk,
        SIDE=tile.m, DEPTH=tile.k, TMA=tile.tma, PRECISION=tile.precision,
    )["parts"]  # fmt: skip
    return {"parts": parts, "splits": splits}


def chunk_states_scores(
    on: Launcher,
    query: Array,
    decayed: Array,
    decay: Decay,
    initial: Array,
    *,
    final: bool,
    for_decay: bool,
    chunk: int,
    **changes: Any,
) -> tuple[Array, ...]:
    """`changes` replace arguments of the scan."""
    batch, heads, time, latent = query.shape
    scan_tile, scan_programs, scan = _states_role(
        on, "chunk_states", query, decayed, decay, initial, final, chunk
    )
    scan |= changes
    tile = on.tile("chunk_scores", k=latent)
    programs, a = (
        batch * heads * _triangle(time, chunk, tile),
        Result((batch, heads, time, chunk), query.dtype),
    )
    scoring = {key: scan[key] for key in ("query", *_weights(decay), "B", "T", "H", "N", "CHUNK")} | {
        "a": a, "e": Result(a.shape, F32) if for_decay else None,
        "SIDE": tile.m, "DEPTH": tile.k, "TMA": tile.tma, "PRECISION": tile.precision,
    }  # fmt: skip
    scoring |= _partial_scores(on, query, programs, tile, chunk)
    body = bodies.chunk_states.chunk_states_scores
    if tile.interleaved is None:
        results = on.run("chunk_states", body, scan_programs, scan_tile, **scan)
        results |= on.run("chunk_scores", body, programs, tile, **scoring)
    else:
        between = scan_programs // (batch * heads) * tile.interleaved // 100 // tiles_over(time, chunk)
        both = scan | scoring | {"between": between}
        results = on.run("chunk_states_scores", body, scan_programs + programs, tile, **both)
    return results["states"], results["final"] if final else None, results["a"], results.get("e")


def chunk_scores_backward(
    on: Launcher, value: Array, grad: Array, decay: Decay, e: Array, *, chunk: int
) -> tuple[Array, Array]:
    batch, heads, time, embd = grad.shape
    tile = on.tile("chunk_scores_backward", k=embd)
    per_head = batch * _triangle(time, chunk, tile)
    results = on.run(
        "chunk_scores_backward", bodies.chunk_scores.chunk_scores_backward, heads * per_head, tile,
        value=value, grad=grad, **_weights(decay), e=e, p=Result((batch, heads, time, chunk), grad.dtype),
        terms=None if e is None else Result((heads, per_head), F32),
        B=batch, T=time, share=heads // value.shape[1], H=heads, D=embd, CHUNK=chunk,
        SIDE=tile.m, BK=tile.k, PRECISION=tile.precision,
    )  # fmt: skip
    return results["p"], results.get("terms")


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
    **onward: Any,
) -> tuple[Array, Array]:
    """`onward` has the further inputs of `latent_gradient`."""
    (batch, count, time, depth), width = x.shape, y.shape[3]
    name = "latent_gradient" if onward else OUTPUTS[form]
    tile = on.tile(name, n=width)
    if onward.get("RESTARTS"):
        # Beside a position for each token, a whole tile would spill registers.
        tile = replace(tile, parts=max(tile.parts, 2)).within()
    if x.dtype != F32 and (depth % 4 or (width % 8 and not onward)):
        # So would a loop over tiles, beside the addresses of rows that are so poorly aligned.
        tile = replace(tile, programs=0)
    per_head, body = (
        batch * tiles_over(time, tile.m) * tiles_over(width, tile.n),
        bodies.chunk_output.chunk_output,
    )
    out, tiles = Result((batch, count, time, width), x.dtype), count * per_head
    arguments: dict[str, Any] = {
        "x": x, "states": states, "scores": scores, "y": y, **_weights(decay), **onward,
        "B": batch, "T": time, "tiles": tiles, "y_share": count // y.shape[1], "first": first,
        "H": count, "K": depth, "WIDTH": width, "CHUNK": chunk, "FORM": form,
        "PACKED": len(states.shape) == 4, "OVERLAP": 2 if tile.programs and not onward else 1,
        "PARTS": tile.parts, "LOOPS": bool(tile.programs), **tile_sizes(tile),
        **dict(zip(("bv", "ds", "has_ds"), more or (), strict=False)),
    }  # fmt: skip
    # Only the reading of a state is split. Without one that comes in, few tokens read none.
    if first and form != "query" and probe is None and depth >= FEWEST_STEPS * tile.k:
        splits, arguments["LOOPS"] = splits_for(tiles, depth // tile.k), False
        return on.split(
            name, body, tiles, tile, splits, out, heads if count > heads else None, **arguments
        ), None
    if probe is not None:
        terms = Result((count, per_head), F32)
        arguments |= {"probe": probe, "probe_share": count // probe.shape[1], "terms": terms}
    out = out if count == heads else out._replace(dtype=F32)
    results = on.run(name, body, tile.programs or tiles, tile, **arguments, out=out)
    found = results["out"] if count == heads else on.fold_heads(results["out"], heads, x.dtype)
    return found, results.get("terms")


def fuses_latent_gradient(on: Launcher, *arguments: Any, **options: Any) -> Support:
    return on.has("latent_gradient")


def latent_gradient(
    on: Launcher, a: Array, da: Array, mask: Array, rope: Any, *arguments: Any, **options: Any
) -> tuple[Array, Array]:
    """`gate_backward` has marked in `da` where `a` is 0, as it is wherever the mask is."""
    options |= {"dgate": da, **fields(rope)}
    # Any `starts` that rope has are the attention's.
    options["RESTARTS"] = options.pop("starts", None) is not None
    return chunk_output(on, *arguments, **options)


def decay_gradient(on: Launcher, terms: tuple[Array, ...]) -> Array:
    heads = terms[0].shape[0]
    arrays = dict(zip(("first", "second", "third", "fourth"), terms, strict=True))
    counts = {f"n{place}": array.shape[1] for place, array in enumerate(terms, 1)}
    out, body = Result((heads,), F32), bodies.sums.decay_gradient
    return on.run("decay_gradient", body, heads, PLAIN, out=out, **arrays, **counts)["out"]


def step(on: Launcher, query: Array, value: Array, rho: Array, decay: Array) -> tuple[Array, Array]:
    batch, heads, latent, embd = rho.shape
    # k is the span of rows that one program covers.
    tile = on.tile("step", m=latent, n=embd)
    spans, context = tiles_over(latent, tile.k), Result((batch, heads, 1, embd), query.dtype)
    results = on.run(
        "step", bodies.step.step, batch * heads * spans * tiles_over(embd, tile.n), tile,
        query=query, value=value, rho=rho, decay=decay, final=Result(rho.shape, rho.dtype),
        parts=context if spans == 1 else Result((batch, heads, spans, embd), F32),
        B=batch, share=heads // value.shape[1],
        H=heads, N=latent, D=embd, SPAN=tile.k, BM=tile.m, BN=tile.n,
    )  # fmt: skip
    if spans == 1:
        return results["parts"], results["final"]
    return on.sum_partials(results["parts"], batch * heads, spans, context, 1), results["final"]


def history(on: Launcher, query: Array, value: Array, rho: Array, decay: Decay) -> Array:
    (batch, heads, latent, embd), time = rho.shape, query.shape[2]
    tile = PLAIN.within(m=latent, n=embd)
    return on.run(
        "history", bodies.step.history,
        batch * heads * tiles_over(latent, tile.m) * tiles_over(embd, tile.n), tile,
        query=query, value=value, rho=rho, **_weights(decay),
        out=Result((batch, heads, time, latent, embd), F32),
        B=batch, T=time, share=heads // value.shape[1], H=heads, N=latent, D=embd, BM=tile.m, BN=tile.n,
    )["out"]  # fmt: skip


def has_room(
    on: Launcher, query: Array, decayed: Array, decay: Decay, initial: Array, names: Any, *, chunk: int
) -> Support:
    room = residuals.widths(decayed.shape[3], query.shape[3], names)["scores"]
    return chunk == room or f"there is room for chunks of {room}, not {chunk}"


def save_chunks(
    on: Launcher, query: Array, decayed: Array, decay: Decay, initial: Array, names: Any, *, chunk: int
) -> Any:
    width = residuals.widths(decayed.shape[3], query.shape[3], residuals.NAMES)["states"]
    packed = {"states": Result((*query.shape[:3], width), query.dtype), "PACKED": True}
    states, last, scores, _ = chunk_states_scores(
        on, query, decayed, decay, initial, final=initial is not None, for_decay=False, chunk=chunk,
        **packed if "states" in names else {},
    )  # fmt: skip
    saved = {name: each for name, each in (("states", states), ("scores", scores)) if name in names}
    return states, last, scores, saved


def restore_chunks(
    on: Launcher, query: Array, decayed: Array, decay: Decay, initial: Array, saved: Any, *, chunk: int
) -> Any:
    if "states" in saved:
        return saved["states"], saved["scores"]
    states, *_ = chunk_states(on, query, decayed, decay, initial, reverse=False, final=False, chunk=chunk)
    return states, saved["scores"]
