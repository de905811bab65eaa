"""What decides each step of a run. It all follows from the step's number, so a run can be resumed."""

import math
from dataclasses import dataclass

import numpy as np

from dragon_iree import DragonError


@dataclass(frozen=True)
class Recipe:
    """`dragon-iree train --help` describes the fields."""

    steps: int
    batch: int
    accumulate: int
    time: int
    context: int
    rate: float
    warmup: int
    final_rate: float
    weight_decay: float
    clip: float
    validation: float
    seed: int

    def __post_init__(self) -> None:
        least = {"steps": 1, "batch": 1, "accumulate": 1, "time": 1, "context": self.time}
        for name, value in vars(self).items():
            if not least.get(name, 0) <= value < (1 if name == "validation" else math.inf):
                needs = (
                    "a share below 1"
                    if name == "validation"
                    else f"a finite number of at least {least.get(name, 0)}"
                )
                raise DragonError(f"--{name.replace('_', '-')}: got {value}, needs {needs}")

    @property
    def pieces(self) -> int:
        """The steps that a row spends on one passage, carrying its state."""
        return self.context // self.time

    def rate_at(self, step: int) -> float:
        """A straight line up, and then half a cosine down."""
        if step < self.warmup:
            return self.rate * (step + 1) / self.warmup
        left = (1 + math.cos(math.pi * (step - self.warmup) / max(self.steps - 1 - self.warmup, 1))) / 2
        return self.rate * (self.final_rate + (1 - self.final_rate) * left)

    def place(self, step: int, row: int, size: int) -> tuple[int, bool]:
        """Where a row reads among `size` tokens, and whether it starts afresh. The rows do that in turn."""
        passage, piece = divmod(step + row % self.pieces, self.pieces)
        start = np.random.default_rng([self.seed, row, passage]).integers(size - self.pieces * self.time)
        return int(start) + piece * self.time, piece == 0
