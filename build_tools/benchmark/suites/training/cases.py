"""The sizes, and who runs them."""

from pathlib import Path
from typing import Any, NamedTuple

OURS, UNFUSED, PLAIN, TUNED = "dragon_iree", "dragon_iree, op by op", "plain PyTorch", "tuned PyTorch"
COMPILED, CURVES = ", torch.compile", "loss curve"
CONTENDERS = OURS + COMPILED, OURS, UNFUSED + COMPILED, PLAIN + COMPILED, TUNED + COMPILED
SIZES = {"heads": 4, "embd": 256, "latent": 8192}


class Case(NamedTuple):
    batch: int
    time: int
    dropout: float

    @property
    def label(self) -> str:
        return f"{self.batch}, {self.time:,}, {self.dropout:g}"


CASES = [Case(*shape, dropout) for shape in ((32, 512), (4, 4096)) for dropout in (0.0, 0.1)]
# What the loss curves are made with.
CURVE, STEPS = CASES[0], 300


def build(suite: str, folder: Path) -> None:
    from dragon_iree import compiler

    options: dict[str, Any] = {"target": "cuda-sm90", "dtype": "bf16", **SIZES}
    compiler.build(folder, **options, entries="all", modules_only=True)
