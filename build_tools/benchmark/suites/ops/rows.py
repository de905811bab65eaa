"""The benchmark's shapes and rows."""

from typing import NamedTuple

from dragon_iree.conformance import _timing as work
from dragon_iree.conformance._timing import Workload


class Shape(NamedTuple):
    batch: int
    heads: int
    time: int
    latent: int
    embd: int


SHAPES = {
    "train": Shape(8, 4, 512, 8192, 256),
    "long": Shape(1, 4, 4096, 8192, 256),
    "small": Shape(2, 8, 128, 64, 128),
    "short": Shape(1, 4, 64, 8192, 256),
    "step": Shape(1, 4, 1, 8192, 256),
    "cpu": Shape(1, 4, 512, 2048, 128),
}


class Row(NamedTuple):
    workload: Workload
    shape_name: str
    dtype: str

    @property
    def shape(self) -> Shape:
        return SHAPES[self.shape_name]

    @property
    def label(self) -> str:
        return f"{self.workload.label}, {self.shape_name}, {self.dtype}"

    @property
    def bundle(self) -> str:
        return f"h{self.shape.heads}-d{self.shape.embd}-n{self.shape.latent}-{self.dtype}"


ROWS = [
    Row(work.RECURRENT, "train", "bf16"),
    Row(work.RECURRENT, "long", "bf16"),
    Row(work.RECURRENT_TRAINING, "train", "bf16"),
    Row(work.RECURRENT_ALL, "train", "bf16"),
    Row(work.LOWRANK, "train", "bf16"),
    Row(work.LOWRANK_TRAINING, "train", "bf16"),
    Row(work.RECURRENT, "train", "f32"),
    Row(work.RECURRENT_TRAINING, "train", "f32"),
    Row(work.LOWRANK, "train", "f32"),
    Row(work.LOWRANK_TRAINING, "train", "f32"),
    Row(work.STEP, "step", "f32"),
    Row(work.RECURRENT, "short", "bf16"),
    Row(work.RECURRENT, "small", "bf16"),
    Row(work.LOWRANK, "small", "bf16"),
]
# This one is also run through PyTorch's autograd.
THROUGH_AUTOGRAD = ROWS[2]
OURS, AUTOGRAD = "dragon_iree", "dragon_iree.torch"
PEERS = ("torch.compile", "torch.compile max-autotune", "jax.jit", "fla")
