"""One launch of a Triton kernel, described apart from whoever compiles or interprets it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dragon_iree._core.dtypes import F32
from dragon_iree.kernels.arrays import Array, Result, Size, Support, if_one, next_power_of_two, tiles_over
from dragon_iree.kernels.triton import bodies
from dragon_iree.kernels.triton.tiling import Tile, Tiling

# For kernels that only move memory, and have nothing to tune.
PLAIN = Tile(32, 128, 1, stages=1)


@dataclass(frozen=True)
class Launch:
    name: str
    body: Any
    programs: Size
    tile: Tile
    inputs: dict[str, Array]
    results: dict[str, Result]
    scalars: dict[str, Size]
    constants: dict[str, Any]

    @classmethod
    def of(cls, name: str, body: Any, programs: Size, tile: Tile, **arguments: Any) -> "Launch":
        """Sorts the body's arguments by kind. One that is left out is None in the kernel."""
        launch = cls(name, body, programs, tile, {}, {}, {}, {})
        for parameter in body.arg_names:
            value = arguments.pop(parameter, None)
            if value is None or parameter in body.fn.__annotations__:
                launch.constants[parameter] = value
            elif isinstance(value, Result):
                launch.results[parameter] = value
            elif hasattr(value, "shape"):
                launch.inputs[parameter] = value
            else:
                launch.scalars[parameter] = int(value) if isinstance(value, bool) else value
        if arguments:
            raise TypeError(f"{name} takes no {', '.join(arguments)}")
        return launch


# Carries out a launch, and returns its results by name.
Emit = Callable[[Launch], dict[str, Array]]


def tile_sizes(tile: Tile) -> dict[str, Any]:
    return {"BM": tile.m, "BN": tile.n, "BK": tile.k, "TMA": tile.tma, "PRECISION": tile.precision}


class Launcher:
    """What every launch needs: the target's tiles, and a way to carry it out."""

    def __init__(self, tiling: Tiling, emit: Emit) -> None:
        self._tiles, self._apart, self._emit = tiling.tiles, tiling.apart, emit

    def run(self, name: str, body: Any, programs: Size, tile: Tile, /, **arguments: Any) -> dict[str, Array]:
        return self._emit(Launch.of(name, body, programs, tile, **arguments))

    def tile(self, name: str, few: bool = False, **within: int) -> Tile:
        """With `few`, the one for a model's step."""
        return self._tiles["few_" * few + name].within(**within)

    def has(self, name: str, few: bool = False) -> Support:
        if "few_" * few + name in self._apart:
            return "at this D the fused kernel is the slower"
        return "few_" * few + name in self._tiles or "this target has no tile for it in this dtype"

    def sum_partials(
        self, parts: Array, outer: Size, count: Size, out: Result, rows: Size, usual: int = 4
    ) -> Array:
        """Sums `parts`, seen as [outer, count, rows, last axis of out], over its second axis.

        Where `count` is not fixed, it is fastest for the `usual` one.
        """
        deep = min(next_power_of_two(count if isinstance(count, int) else usual), 32)
        wide, columns = max(2048 // deep, 64), out.shape[-1]
        return self.run(
            "sum_partials", bodies.sums.sum_partials, outer * tiles_over(rows * columns, wide), PLAIN,
            parts=parts, out=out, count=count, rows=rows, COLUMNS=columns, BP=deep, BI=wide,
        )["out"]  # fmt: skip

    def split(
        self,
        name: str,
        body: Any,
        programs: Size,
        tile: Tile,
        splits: Size,
        out: Result,
        heads: int | None,
        **more: Any,
    ) -> Array:
        """A long sum [B,H,T,X]. Each of `programs` may become `splits`. It is folded to any `heads`.

        With none, a sum that is not split needs no pass over f32 parts. Then the first launch is idle and the
        second does the work. Otherwise the second only adds up the parts, which is slow where they are large.
        """
        batch, count, time, width = out.shape
        parts = Result((batch, count * splits, time, width), F32)
        if heads:
            found = self.run(name, body, programs * splits, tile, **more, splits=splits, out=parts)["out"]
            return self.fold_heads(found, heads, out.dtype)
        found = self.run(
            f"{name}_parts", body, if_one(splits, 1, programs * splits), tile,
            **more, splits=splits, out=parts, ONLY_SPLIT=True,
        )["out"]  # fmt: skip
        sums = batch * count * tiles_over(time * width, bodies.sums.SUMMED.value)
        grid = if_one(splits, programs, sums)
        return self.run(name, body, grid, tile, **more, parts=found, count=splits, out=out)["out"]

    def fold_heads(self, parts: Array, heads: int, dtype: Any) -> Array:
        """Sums each run of neighbours on the second axis of [B, any, T, X], to leave `heads`."""
        batch, count, time, width = parts.shape
        out = Result((batch, heads, time, width), dtype)
        return self.sum_partials(parts, batch * heads, count // heads, out, time)
