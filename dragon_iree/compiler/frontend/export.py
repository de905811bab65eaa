"""Exports an entry point to StableHLO with symbolic B and T. Custom dispatches leave marked calls in it."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import jax
from jax import export

from dragon_iree._core.dtypes import STORED
from dragon_iree.bundle import Tensor
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.calls import CALL_TARGET, Calls
from dragon_iree.compiler.frontend.jax_primitives.interpreter import rewrite
from dragon_iree.ops._primitive import Lowering, lowering


@contextlib.contextmanager
def settled(*, x64: bool) -> Iterator[None]:
    """The caller's JAX settings must not change what is built."""
    with jax.enable_x64(x64), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def abstract(tensors: Iterable[Tensor]) -> list[jax.ShapeDtypeStruct]:
    letters: Any = export.symbolic_shape("B, T")
    return [jax.ShapeDtypeStruct(tensor.shape_at(*letters), STORED[tensor.dtype]) for tensor in tensors]


def stablehlo(program: Program, how: Lowering, calls: Calls | None = None) -> str:
    """Its arguments are the weights, and then the inputs. With `calls` it is rewritten for IREE."""
    arguments = (*program.weights, *program.entry.inputs)

    def plain(*arrays: jax.Array) -> list[jax.Array]:
        results = program.function(
            **{each.name: array for each, array in zip(arguments, arrays, strict=True)}
        )
        return [results[tensor.name] for tensor in program.entry.results]

    def main(*arrays: jax.Array) -> list[jax.Array]:
        return rewrite(program.entry.name, plain, arrays, calls) if calls else plain(*arrays)

    with lowering(how), settled(x64=False):
        return export.export(
            jax.jit(main, keep_unused=True),
            platforms=["cpu"],
            disabled_checks=[export.DisabledSafetyCheck.custom_call(CALL_TARGET)],
        )(*abstract(arguments)).mlir_module()
