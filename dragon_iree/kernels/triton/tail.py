"""The launch behind `read_state` of `ops/attention/tail.py`, whose definition it must match."""

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Tail
from dragon_iree.kernels.arrays import Array, Result, splits_for, tiles_over
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.launch import Launcher

# Each span leaves a part to be summed, so none has fewer steps.
FEWEST_STEPS = 4


def read_state(
    on: Launcher, query: Array, value: Array, rho: Array, tail: Tail, g: Array, scale: Array
) -> Array:
    batch, heads, latent, embd = rho.shape
    time, tile = query.shape[2] // batch, on.tile("read_state", n=embd, k=latent)
    tiles = batch * heads * tiles_over(time, tile.m) * tiles_over(embd, tile.n)
    splits = splits_for(tiles, most := tiles_over(latent, FEWEST_STEPS * tile.k), tile.programs)
    parts = on.run(
        "read_state", bodies.tail.read_state, tiles * splits, tile,
        query=query, value=value, rho=rho, earlier_queries=tail.queries, earlier_values=tail.values,
        filled=tail.filled, decay=g, scale=scale,
        out=Result((heads * batch * splits, time, embd), F32),
        B=batch, T=time, splits=splits, H=heads, N=latent, D=embd, K=tail.queries.shape[2],
        STAGES=tile.stages, BM=tile.m, BN=tile.n, BK=tile.k, PRECISION=tile.precision,
    )["out"]  # fmt: skip
    out = Result((*query.shape[:3], embd), query.dtype)
    return on.sum_partials(parts, heads * batch, splits, out, time, tiles_over(most, 2))
