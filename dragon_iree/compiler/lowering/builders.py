"""Shorthand for IREE's Python API, which has no builders for its own dialects."""

from typing import Any

from iree.compiler import ir, passmanager
from iree.compiler.dialects import arith, tensor


def create(name: str, results: list[ir.Type], *operands: ir.Value, **attributes: ir.Attribute) -> Any:
    return ir.Operation.create(name, results, list(operands), attributes)


def constant(value: int) -> ir.Value:
    return arith.constant(ir.IndexType.get(), value)


def signless(kind: ir.Type) -> ir.Type:
    """The dialects of the templates have no unsigned types."""
    ranked = ir.RankedTensorType(kind)
    element = ranked.element_type
    is_unsigned = isinstance(element, ir.IntegerType) and element.is_unsigned
    return (
        ir.RankedTensorType.get(ranked.shape, ir.IntegerType.get_signless(element.width))
        if is_unsigned
        else kind
    )


def cast(value: ir.Value, kind: ir.Type) -> ir.Value:
    return value if value.type == kind else create("stablehlo.bitcast_convert", [kind], value).result


def dim(value: ir.Value, axis: int) -> ir.Value:
    return tensor.dim(cast(value, signless(value.type)), constant(axis))


def walk(root: Any, name: str | None) -> list[Any]:
    """The ops of that name, or all, within `root`, at any depth."""
    found = []

    def visit(op: Any) -> ir.WalkResult:
        if name in (op.name, None):
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


def run_passes(passes: str, module: ir.Module) -> None:
    passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)


def as_text(bytecode: bytes) -> str:
    with ir.Context():
        return str(ir.Module.parse(bytecode))
