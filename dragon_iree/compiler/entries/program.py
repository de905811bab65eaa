from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dragon_iree.bundle import Entry, Tensor


@dataclass(frozen=True)
class Program:
    """An entry point, and the function behind it: it takes the inputs by name and returns results by name."""

    entry: Entry
    function: Callable[..., dict[str, Any]]
    # It takes these by name too. The module reads them as parameters.
    weights: tuple[Tensor, ...] = ()
    # Large results that its own kernels go on to read. No caller may give one the storage of an input.
    read_again: tuple[str, ...] = ()
    # Tensors that a backward entry point must take from its forward one. The function can do without them.
    opaque: tuple[str, ...] = ()
    # Whether it is one of our ops, and not a user's function.
    is_built_in: bool = False
    # Whether it is one of a model's short calls, which CUDA replays as graphs by their schedule.
    is_replayed: bool = False
