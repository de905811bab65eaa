"""Tile sizes. They are data: `build_tools/tune.py` writes `tiles/<architecture>.json`.

A kernel has one tile there, or several, each under the largest D that it serves. The last serves any.
Where a fused kernel has null, its stages are faster apart.
"""

import itertools
import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dragon_iree.kernels.arrays import next_power_of_two

FOLDER = Path(__file__).parent / "tiles"
# Tensor cores take no smaller tile.
SMALLEST = 16


@dataclass(frozen=True)
class Tile:
    """One kernel's m x n tile of the result, built up in steps of k."""

    m: int
    n: int
    k: int
    warps: int = 4
    stages: int = 3
    # Move tiles with Hopper's copy engine.
    tma: bool = False
    # How many programs run at once, in kernels whose programs loop. 0 gives each tile its own.
    programs: int = 0
    # A cap on registers per thread, so that several programs fit on a multiprocessor. 0 sets none.
    registers: int = 0
    # How f32 operands are split for the tensor cores: Triton's "tf32x3" or "bf16x6", or in the projection's
    # kernels our own "planes". None of them is plain TF32.
    precision: str = "tf32x3"
    # Scores only. None: a launch of their own. Otherwise they share the scan's launch, and this
    # percentage of the scan's tiles is interleaved with theirs.
    interleaved: int | None = None
    # The projection only. Whether it is the kernel of `bodies/streamed.py`.
    streamed: bool = False
    # There and in `chunk_output`: in how many parts a tile is finished.
    parts: int = 1

    def within(self, m: int | None = None, n: int | None = None, k: int | None = None) -> "Tile":
        """This tile, shrunk where a dimension that is fixed at build time is smaller."""
        sizes = {
            name: min(getattr(self, name), max(SMALLEST, next_power_of_two(size)))
            for name, size in (("m", m), ("n", n), ("k", k))
            if size is not None
        }
        parts = min(self.parts, sizes.get("n", self.n) // SMALLEST)
        return replace(self, **sizes, parts=parts)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Tiling:
    """The chunk length and every kernel's tile, for one architecture and dtype."""

    chunk: int
    tiles: dict[str, Tile]
    apart: frozenset[str] = frozenset()

    @classmethod
    def load(cls, architecture: str, dtype: str, embd: int) -> "Tiling":
        table = json.loads((FOLDER / f"{architecture}.json").read_text())[width_class(dtype)]
        chosen = {name: _chosen(tiles, embd) for name, tiles in table["tiles"].items()}
        tiles = {name: Tile(**each) for name, each in chosen.items() if each}
        return cls(table["chunk"], tiles, frozenset(chosen.keys() - tiles.keys()))


def _chosen(tiles: dict[str, Any] | None, embd: int) -> Any:
    if tiles is None or "m" in tiles:
        return tiles
    *_, last = tiles.values()
    return next((tile for most, tile in tiles.items() if embd <= int(most)), last)


def brief(tile: Tile) -> dict[str, Any]:
    defaults = asdict(Tile(0, 0, 0))
    return {key: value for key, value in asdict(tile).items() if value != defaults[key]}


def save(architecture: str, dtype: str, name: str, by_embd: dict[int, Tile], device: str) -> None:
    table = json.loads((path := FOLDER / f"{architecture}.json").read_text())
    tiles = table[width_class(dtype)]["tiles"]
    listed = tiles.get(name) or {}
    known = {} if "m" in listed else {int(most): each and Tile(**each) for most, each in listed.items()}
    rows = sorted((known | by_embd).items())
    # A tile that the next D also has need not be listed.
    needed = [row for row, after in itertools.pairwise(rows) if row[1] != after[1]] + rows[-1:]
    kept = {most: tile and brief(tile) for most, tile in needed}
    tiles[name], table["tuned_on"] = kept if len(kept) > 1 else kept.popitem()[1], device
    text = json.dumps(table, indent=2)
    path.write_text(
        re.sub(r"\{\s+([^{}]*?)\s+\}", lambda tile: f"{{{' '.join(tile[1].split())}}}", text) + "\n"
    )


def width_class(dtype: str) -> str:
    """f16 and bf16 cost the same, and share their tiles."""
    return "32-bit" if dtype == "f32" else "16-bit"
