"""Renders the templates in `mlir/`."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2

from dragon_iree.compiler.lowering import integers


@dataclass(frozen=True)
class TensorType:
    """An MLIR tensor type, as templates see it. None is a dynamic size."""

    shape: tuple[int | None, ...]
    element: str

    def __str__(self) -> str:
        return f"tensor<{''.join('?x' if size is None else f'{size}x' for size in self.shape)}{self.element}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dynamic(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size is None]

    def of(self, element: str) -> "TensorType":
        return replace(self, element=element)


def folder() -> Path:
    """A wheel carries the templates inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[2]
    return package / "_mlir" if (package / "_mlir").is_dir() else package.parent / "mlir"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder()), undefined=jinja2.StrictUndefined
    )
    environment.globals["integer_steps"] = integers.steps
    return environment


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(f"{template}.mlir").render(values)
