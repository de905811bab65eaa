"""Tile sizes. They are data: `build_tools/tune.py` writes `tiles/<architecture>.json`."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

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
    # How many programs share the work, in kernels whose programs loop. 0 gives each tile its own.
    programs: int = 0
    # A cap on registers per thread, so that several programs fit on a multiprocessor. 0 sets none.
    registers: int = 0
    # How f32 operands are split for the tensor cores: Triton's "tf32x3" or "bf16x6", or in the projection's
    # kernels our own "planes". None of them is plain TF32.
    precision: str = "tf32x3"
    # Scores only. None: a launch of their own. Otherwise they share the scan's launch, and this
    # percentage of the scan's tiles is interleaved with theirs.
    interleaved: int | None = None

    def within(self, m: int | None = None, n: int | None = None, k: int | None = None) -> "Tile":
        """This tile, shrunk where a dimension that is fixed at build time is smaller."""
        sizes = {
            name: min(getattr(self, name), max(SMALLEST, next_power_of_two(size)))
            for name, size in (("m", m), ("n", n), ("k", k))
            if size is not None
        }
        return replace(self, **sizes)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Tiling:
    """The chunk length and every kernel's tile, for one architecture and dtype."""

    chunk: int
    tiles: dict[str, Tile]

    @classmethod
    def load(cls, architecture: str, dtype: str) -> "Tiling":
        table = json.loads((FOLDER / f"{architecture}.json").read_text())[width_class(dtype)]
        return cls(table["chunk"], {name: Tile(**tile) for name, tile in table["tiles"].items()})


def width_class(dtype: str) -> str:
    """f16 and bf16 cost the same, and share their tiles."""
    return "32-bit" if dtype == "f32" else "16-bit"
