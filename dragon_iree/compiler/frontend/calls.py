"""Marked calls, which a traced function leaves in its StableHLO where a template is to stand."""

import re
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

CALL_TARGET = "dragon_iree.template"
# In the location of each op that comes of a primitive, before the number of its origin.
ORIGIN = "dragon_iree_origin_"


def origin_mark(text: str) -> str:
    found = re.search(rf"{ORIGIN}\d+", text)
    return found[0] if found else ""


@dataclass(frozen=True)
class Call:
    """A use of a template: the names of its operands and results, and what else it is rendered with."""

    template: str
    tensors: tuple[str, ...]
    sizes: tuple[str, ...]
    results: tuple[str, ...]
    values: dict[str, Any] = field(default_factory=dict)


class Calls:
    """Collects the templates that traced functions call. A marked call holds its index in `made`."""

    def __init__(self) -> None:
        self.made: list[Call] = []
        # Each primitive's name and source line. The ops that come of it hold its index here.
        self.origins: list[str] = []
        # Whether some B and T could leave an array without elements.
        self.may_be_empty = False
        # IREE's SPIR-V has no barrier between a reduction and what it fuses after one, so they race.
        self.fuses_reductions = True

    def origin(self, text: str) -> str:
        """The first that a location, or a message that quotes locations, names. It may name none."""
        return self.origins[int(mark.removeprefix(ORIGIN))] if (mark := origin_mark(text)) else ""

    def call(
        self,
        template: str,
        tensors: dict[str, Any],
        sizes: dict[str, Any],
        results: dict[str, Any],
        **values: Any,
    ) -> dict[str, jax.Array]:
        """`results` holds anything with a shape and a dtype."""
        self.made.append(Call(template, tuple(tensors), tuple(sizes), tuple(results), values))
        types = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results.values()]
        dynamic = [size for result in types for size in result.shape if export.is_symbolic_dim(size)]
        scalars = (jnp.asarray(size, jnp.int32) for size in (*sizes.values(), *dynamic))
        arrays = jax.ffi.ffi_call(CALL_TARGET, types)(
            *tensors.values(), *scalars, index=np.int32(len(self.made) - 1)
        )
        return dict(zip(results, arrays, strict=True))
