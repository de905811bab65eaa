"""One dispatch of a kernel template, described apart from whoever renders it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dragon_iree.kernels.arrays import Array, Result, Size


class Placement(NamedTuple):
    """Where a tensor lies: in which input or result, and from which 32-bit word, as a formula."""

    buffer: str
    dtype: Any
    start: str = "0"


@dataclass(frozen=True)
class Launch:
    name: str
    template: str
    programs: Size
    # The largest come first: a device that binds few buffers gets the last ones copied together.
    inputs: dict[str, Array]
    results: dict[str, Result]
    # Passed at run time.
    sizes: dict[str, Size]
    # What the template is rendered with.
    values: dict[str, Any]
    # Tensors that are not simply the input or result of their own name.
    placed: dict[str, Placement] = field(default_factory=dict)

    def tensors(self) -> dict[str, Placement]:
        holders = {placement.buffer for placement in self.placed.values()}
        arrays: dict[str, Array] = self.inputs | self.results
        own = {name: Placement(name, array.dtype) for name, array in arrays.items() if name not in holders}
        return own | self.placed


# Carries out a launch, and returns its results by name.
Emit = Callable[[Launch], dict[str, Array]]
