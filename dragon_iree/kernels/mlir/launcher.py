"""What every launch needs: the target's tiles, a way to carry it out, and the sums that finish many."""

import math
from typing import Any

from dragon_iree._core.dtypes import F32
from dragon_iree._core.operands import Decay
from dragon_iree.kernels.arrays import Array, Result, Size, next_power_of_two, tiles_over
from dragon_iree.kernels.mlir import packing
from dragon_iree.kernels.mlir.launch import Emit, Launch
from dragon_iree.kernels.mlir.tiling import Tile, Tiling

# About how many parts one thread of `sum_partials` adds up.
PART_SPAN = 32
# The most threads that normalize one row.
ROW_THREADS = 32
RENDERED = ("tile", "lanes", "items", "threads", "batch", "ahead")


class Launcher:
    def __init__(self, tiling: Tiling, emit: Emit) -> None:
        self.tiling, self._emit = tiling, emit
        self._last_powers: tuple[Array, Array] = None, None

    def run(self, name: str, template: str, programs: Size, /, **arguments: Any) -> dict[str, Array]:
        """Sorts the arguments by kind. Those in capitals, but for B and T, are fixed at build time."""
        launch = Launch(name, template, programs, {}, {}, {}, {})
        for key, value in arguments.items():
            if key in RENDERED or (key.isupper() and key not in ("B", "T")):
                launch.values[key] = value
            elif isinstance(value, Result):
                launch.results[key] = value
            elif hasattr(value, "shape"):
                launch.inputs[key] = value
            elif value is not None:
                launch.sizes[key] = int(value) if isinstance(value, bool) else value
        return self._emit(packing.fit(launch, self.tiling, self._emit))

    def each_vector(self, name: str, lines: Size, columns: int, /, **arguments: Any) -> dict[str, Array]:
        vectors = lines * tiles_over(columns, arguments.get("lanes", self.tiling.lanes))
        programs = tiles_over(vectors, arguments.get("items", self.tiling.items))
        return self.run(name, arguments.pop("template", name), programs, lines=lines, **arguments)

    def tiles(self, name: str, rows: Size, columns: int) -> tuple[Tile, Size]:
        """A matmul's tile, and how many of them cover one matrix."""
        fixed_rows = rows if isinstance(rows, int) else None
        tile = self.tiling.tile(name).within(fixed_rows, columns, self.tiling.lanes)
        return tile, tiles_over(rows, tile.m) * tiles_over(columns, tile.n)

    def chunk_weights(self, decay: Decay, chunk: int) -> dict[str, Array]:
        """What `chunk_weights.mlir` reads. Its table of powers is made once for all of an entry point."""
        if self._last_powers[0] is not decay.g or self._last_powers[1].shape[2] != chunk + 1:
            (heads,) = decay.g.shape
            out = Result((heads, 2, chunk + 1), F32)
            table = self.each_vector(
                "decay_powers", 2 * heads, chunk + 1, decay=decay.g, out=out, H=heads, C=chunk
            )
            self._last_powers = decay.g, table["out"]
        return {"starts": decay.starts, "powers": self._last_powers[1], "lengths": decay.lengths}

    def sum_partials(
        self, parts: Array, count: Size, rows: Size, out: Result, span: Size = None, **more: Array
    ) -> Array:
        """Sums `parts`, seen as [any, count, rows, last axis of out], over spans of its second axis."""
        *lines, columns = out.shape
        return self.each_vector(
            "sum_partials", math.prod(lines), columns,
            parts=parts, **more, out=out, COLUMNS=columns,
            count=count, rows=rows, span=count if span is None else span,
        )["out"]  # fmt: skip

    def sum_rows(self, parts: Array, out: Result, **more: Array) -> Array:
        """Sums [B,H,count,columns] over its third axis, in two rounds if one would leave a GPU idle."""
        batch, heads, count, columns = parts.shape
        if not isinstance(count, int) or count > PART_SPAN:
            fewer = tiles_over(count, PART_SPAN)
            spans = Result((batch, heads, fewer, columns), F32)
            return self.sum_partials(
                self.sum_partials(parts, count, 1, spans, PART_SPAN, **more), fewer, 1, out
            )
        return self.sum_partials(parts, count, 1, out, **more)

    def fold_heads(self, per_head: Array, heads: int, dtype: Any) -> Array:
        batch, count, time, width = per_head.shape
        if count == heads:
            return per_head
        return self.sum_partials(per_head, count, time, Result((batch, 1, time, width), dtype))

    def by_rows(self, embd: int, latent: int) -> dict[str, int]:
        """The options of a kernel written with `rows.mlir`. Threads that no row needs are left out."""
        rows, lanes = self.tiling.rows, self.tiling.lanes
        span = min(rows.span, max(next_power_of_two(latent), lanes))
        threads = min(rows.threads, max(next_power_of_two(embd) * span // 16, ROW_THREADS))
        return {"D": embd, "SPAN": span, "threads": threads, "batch": rows.batch, "ahead": rows.ahead}

    def by_blocks(self, columns: int) -> dict[str, int]:
        """The options of a kernel in which a thread runs down a block of a matrix."""
        tiling = self.tiling
        lanes = max(min(tiling.step_lanes, next_power_of_two(columns)), tiling.lanes)
        return {"lanes": lanes, "items": tiling.step_items}
