"""What IREE decided for a module's entry points, as data: their kernels, grids and places in memory.

With it a caller can launch a CUDA module's own kernels on any CUDA stream, and `export` can drive a CPU's
from C. docs/format.md describes the file.
"""

from msgspec import Struct

# The function of a model's CUDA module that returns the buffers of its schedule's `weights`.
HELD_BUFFERS = "held_buffers"
# A number, "B", "T", or "$" and the number of a step of its entry point's formula. In a model also "=" and
# the number of a result, which is 1 if that has the storage of its input.
Size = str
# An entry point's inputs, results and scratch, and then the weights, are numbered in that order. This is
# one, and a byte within it.
Place = tuple[int, Size]


class Kernel(Struct, frozen=True):
    name: str
    # On CUDA: the first byte of its PTX within the .vmfb, and the length.
    ptx: tuple[int, int] = 0, 0
    threads: tuple[int, int, int] = 1, 1, 1
    shared_bytes: int = 0


class Launch(Struct, tag="launch"):
    kernel: int
    grid: tuple[Size, Size, Size]
    buffers: list[Place]
    constants: list[Size]


class Fill(Struct, tag="fill"):
    target: Place
    length: Size
    pattern: Size
    pattern_bytes: int


class Copy(Struct, tag="copy"):
    source: Place
    target: Place
    length: Size


class Steps(Struct):
    formula: str
    commands: list[Launch | Fill | Copy]


class Schedule(Struct, omit_defaults=True):
    kernels: list[Kernel]
    entries: dict[str, Steps]
    # The weights by name, and the contents of those that are a function's constants.
    weights: list[str] = []
    constants: dict[str, bytes] = {}
