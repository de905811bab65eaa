from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import whole_number


@dataclass(frozen=True)
class BlockPattern:
    """The blocks of the latent axis that `relu_lowrank` keeps. `blocks` is None where it keeps all."""

    block_size: int
    blocks: frozenset[int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "block_size", whole_number("block_size", self.block_size, least=1))
        if self.blocks is not None:
            kept = frozenset(whole_number("blocks", block, least=0) for block in self.blocks)
            object.__setattr__(self, "blocks", kept)

    @classmethod
    def dense(cls, block_size: int) -> "BlockPattern":
        """The pattern that masks nothing."""
        return cls(block_size)

    @classmethod
    def from_blocks(cls, block_size: int, blocks: Iterable[int]) -> "BlockPattern":
        """Keeps the listed blocks. Repeats, and blocks past the end of the axis, are ignored."""
        try:
            return cls(block_size, frozenset(blocks))
        except TypeError:
            raise DragonError(f"blocks: got {blocks!r}, needs a list of block numbers") from None

    def mask(self, n: int) -> np.ndarray:
        """The 0/1 vector for a latent axis of length `n`, in f32."""
        n = whole_number("n", n, least=0)
        if self.blocks is None:
            return np.ones(n, np.float32)
        mask = np.zeros(n, np.float32)
        for block in self.blocks:
            mask[block * self.block_size : (block + 1) * self.block_size] = 1
        return mask
