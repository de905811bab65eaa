"""The launches behind the primitives of `ops/attention/tail.py`, whose definitions they must match."""

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Decay, Rope, Tail
from dragon_iree.kernels.arrays import Array, Result, Support, fields, tiles_over
from dragon_iree.kernels.mlir.launcher import Launcher
from dragon_iree.kernels.mlir.layer import holds_a_row


def append(on: Launcher, earlier: Array, x: Array, filled: Array, rope: Rope | None) -> tuple[Array, Array]:
    (batch, heads, room, width), tokens = earlier.shape, x.shape[2]
    results = on.each_vector(
        "append", heads * tokens, width, initial=earlier, x=x, filled=filled, **fields(rope),
        final=Result(earlier.shape, earlier.dtype), rotated=Result(x.shape, x.dtype) if rope else None,
        B=batch, T=tokens // batch, in_place=False, H=heads, K=room, N=width,
    )  # fmt: skip
    return results["final"], results.get("rotated", x)


def final_state(
    on: Launcher, query: Array, decayed: Array, decay: Decay, initial: Array, *, chunk: int
) -> Array:
    batch, heads, latent, embd = initial.shape
    tile, each = on.tiles("chunk_states", latent, embd)
    return on.run(
        "final_state", "chunk_states", batch * heads * each, tile=tile, initial=initial, query=query,
        decayed=decayed, **on.chunk_weights(decay, chunk), final=Result(initial.shape, initial.dtype),
        B=batch, T=query.shape[2], reverse=False, has_initial=True, wants_final=True,
        H=heads, N=latent, D=embd, C=chunk,
    )["final"]  # fmt: skip


def holds_a_value(on: Launcher, query: Array, value: Array, *rest: Array) -> Support:
    return holds_a_row(on, value)


def read_state(
    on: Launcher, query: Array, value: Array, rho: Array, tail: Tail, g: Array, scale: Array
) -> Array:
    (batch, heads, latent, embd), tokens = rho.shape, query.shape[2]
    options = on.by_rows(embd, latent)
    spans = tiles_over(latent, options["SPAN"])
    parts = on.run(
        "read_state", "read_state", heads * tokens * spans, rho=rho, earlier_queries=tail.queries,
        query=query, earlier_values=tail.values, value=value, scale=scale, filled=tail.filled, decay=g,
        parts=Result((heads, tokens, spans, embd), F32),
        B=batch, T=tokens // batch, H=heads, N=latent, K=tail.queries.shape[2], **options,
    )["parts"]  # fmt: skip
    return on.sum_partials(parts, spans, 1, Result((1, heads, tokens, embd), query.dtype))
