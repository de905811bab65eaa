"""What IREE decided for a CUDA module's entry points, as data: their kernels, grids and places in memory.

With it a caller can launch the module's own kernels on any CUDA stream. docs/format.md describes the file.
"""

from msgspec import Struct

# A number, "B", "T", or "$" and the number of a step of its entry point's formula.
Size = str
# An entry point's inputs, results and scratch are numbered in that order. This is one, and a byte within it.
Place = tuple[int, Size]


class Kernel(Struct, frozen=True):
    name: str
    # The first byte of its PTX within the .vmfb, and the length.
    ptx: tuple[int, int]
    threads: tuple[int, int, int]
    shared_bytes: int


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


class Schedule(Struct):
    kernels: list[Kernel]
    entries: dict[str, Steps]
