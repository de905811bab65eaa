"""One launch of a Triton kernel, described apart from whoever compiles or interprets it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dragon_iree.kernels.arrays import Array, Result, Size
from dragon_iree.kernels.cuda.tiling import Tile


@dataclass(frozen=True)
class Launch:
    name: str
    body: Any
    programs: Size
    tile: Tile
    inputs: dict[str, Array]
    results: dict[str, Result]
    scalars: dict[str, Size]
    constants: dict[str, Any]

    @classmethod
    def of(cls, name: str, body: Any, programs: Size, tile: Tile, **arguments: Any) -> "Launch":
        """Sorts the body's arguments by kind. One that is left out is None in the kernel."""
        launch = cls(name, body, programs, tile, {}, {}, {}, {})
        for parameter in body.arg_names:
            value = arguments.pop(parameter, None)
            if value is None or parameter in body.fn.__annotations__:
                launch.constants[parameter] = value
            elif isinstance(value, Result):
                launch.results[parameter] = value
            elif hasattr(value, "shape"):
                launch.inputs[parameter] = value
            else:
                launch.scalars[parameter] = int(value) if isinstance(value, bool) else value
        if arguments:
            raise TypeError(f"{name} takes no {', '.join(arguments)}")
        return launch


# Carries out a launch, and returns its results by name.
Emit = Callable[[Launch], dict[str, Array]]
