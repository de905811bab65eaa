"""Tile sizes, and what else differs between the devices that share the templates. `tiles/` has the data."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from dragon_iree.kernels.arrays import next_power_of_two, tiles_over

FOLDER = Path(__file__).parent / "tiles"
SMALLEST = 32


@dataclass(frozen=True)
class Tile:
    """A workgroup's m x n tile of a matmul, built up in steps of k."""

    m: int
    n: int
    k: int
    # The block in registers: a thread's rows and vectors, or a subgroup's fragments down and across.
    rows: int
    across: int
    # How many values of k the innermost loop takes at once.
    unroll: int = 4
    # On a GPU: how many vectors the loop over a hook takes at once, and the buffers in shared memory.
    hooks: int = 4
    buffers: int = 1
    # The cpu engine: whether it asks ahead for the next step's operands. That pays if they are not cached.
    prefetches: bool = True
    # The cpu engine: the operand, "left" or "right", whose zeros it skips. `within` says what changes then.
    sparse: str = ""
    # The cooperative engine: a fragment's side, and a subgroup's threads.
    fragment: int = 0
    subgroup: int = 0

    def within(self, m: int | None, n: int | None, lanes: int) -> "Tile":
        """This tile, shrunk where a side that is fixed at build time is smaller."""
        if self.fragment:
            return self
        if self.sparse:
            return self._sparse_within(m, n, lanes)
        m, n = (
            own if size is None else min(own, max(SMALLEST, next_power_of_two(size)))
            for own, size in ((self.m, m), (self.n, n))
        )
        across = min(self.across, n // lanes)
        return replace(self, m=m, n=n, rows=self.rows * self.across // across, across=across)

    def _sparse_within(self, m: int | None, n: int | None, lanes: int) -> "Tile":
        """The dense operand's side is one row of registers, which cuts it into equal parts.

        It has at most `across` vectors, and the other side gives way to keep the tile's area.
        """
        is_left = self.sparse == "left"
        vectors = tiles_over((n if is_left else m) or 1, lanes)
        across = tiles_over(vectors, tiles_over(vectors, self.across))
        dense, other = (
            across * lanes,
            min(self.m * self.n // (across * lanes) // 16 * 16, max(self.m, self.n)),
        )
        m, n = (other, dense) if is_left else (dense, other)
        return replace(self, m=m, n=n, across=across)


@dataclass(frozen=True)
class Rows:
    """How the kernels of the model's decode step share out the latents, each of which has a row of D."""

    # The latents of a workgroup, and its threads.
    span: int = 64
    threads: int = 128
    # On a GPU, how many vectors of f32 a thread asks for at once. On a CPU, a step along a row.
    batch: int = 4
    # On a CPU, how many cache lines it asks ahead.
    ahead: int = 0
    # The largest D for which two rows fit in shared memory. Past it, the step is the dense one.
    widest: int = 1024


@dataclass(frozen=True)
class Tiling:
    # A template in mlir/tiled/engines/.
    engine: str
    chunk: int
    # The f32 elements in a vector.
    lanes: int
    # In kernels with no matmul, how many vectors a workgroup takes.
    items: int
    # The decode step: a thread takes blocks of the state that are so many columns by so many rows, and a
    # workgroup takes so many blocks.
    step_lanes: int
    step_span: int
    step_items: int
    # By kernel. "default" serves the rest.
    tiles: dict[str, Tile]
    native_f16: bool = True
    # The cooperative engine: whether its fragments are CUDA's, and not Vulkan's.
    wmma: bool = False
    # The most buffers that a kernel may bind.
    bindings: int = 32
    rows: Rows = Rows()

    @classmethod
    def load(cls, name: str) -> "Tiling":
        table = json.loads((FOLDER / f"{name}.json").read_text())
        tiles = {kernel: Tile(**tile) for kernel, tile in table["tiles"].items()}
        return cls(**table | {"tiles": tiles, "rows": Rows(**table.get("rows", {}))})

    def tile(self, kernel: str) -> Tile:
        return self.tiles.get(kernel, self.tiles["default"])
