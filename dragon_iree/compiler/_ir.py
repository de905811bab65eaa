"""Makes ops of dialects that IREE's Python API has no builders for."""

from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith


def create(name: str, results: list[ir.Type], *operands: ir.Value, **attributes: ir.Attribute) -> Any:
    return ir.Operation.create(name, results, list(operands), attributes)


def constant(value: int) -> ir.Value:
    return arith.constant(ir.IndexType.get(), value)
