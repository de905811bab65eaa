"""Moves arithmetic on B and T from scalar tensors to the host.

JAX computes sizes in i32 tensors. IREE would run those on the device and read them back.
"""

from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith, tensor

from dragon_iree._errors import DragonError

SAME_VALUES = {"stablehlo.reshape", "stablehlo.convert"}
ELEMENTWISE = {
    "stablehlo.add": arith.addi,
    "stablehlo.subtract": arith.subi,
    "stablehlo.multiply": arith.muli,
    "stablehlo.divide": arith.divsi,
    "stablehlo.remainder": arith.remsi,
    "stablehlo.maximum": arith.maxsi,
    "stablehlo.minimum": arith.minsi,
    "stablehlo.and": arith.andi,
    "stablehlo.select": arith.select,
    "stablehlo.negate": lambda size: arith.subi(_constant(0), size),
    "stablehlo.sign": lambda size: arith.maxsi(arith.minsi(size, _constant(1)), _constant(-1)),
}
PREDICATES = {"EQ": "eq", "NE": "ne", "LT": "slt", "LE": "sle", "GT": "sgt", "GE": "sge"}


def _constant(value: int) -> ir.Value:
    return arith.constant(ir.IndexType.get(), value)


class HostSizes:
    def __init__(self) -> None:
        self._known: dict[ir.Value, list[ir.Value]] = {}

    def of(self, sizes: ir.Value) -> list[ir.Value]:
        """An `index` for each element of a tensor of sizes."""
        if sizes not in self._known:
            with ir.InsertionPoint(sizes.owner):
                self._known[sizes] = self._compute(sizes.owner.operation)
        return self._known[sizes]

    def grown(self, op: Any, growth: list[ir.Value]) -> list[ir.Value]:
        """The sizes of the op's first operand, each plus its `growth`."""
        with ir.InsertionPoint(op):
            return [
                arith.addi(tensor.dim(op.operands[0], _constant(axis)), more)
                for axis, more in enumerate(growth)
            ]

    def _compute(self, op: Any) -> list[ir.Value]:
        if op.name == "stablehlo.constant":
            return [_constant(size) for size in ir.DenseIntElementsAttr(op.attributes["value"])]
        if op.name == "stablehlo.get_dimension_size":
            return [tensor.dim(op.operands[0], _constant(op.attributes["dimension"].value))]
        operands = [self.of(operand) for operand in op.operands]
        if op.name in SAME_VALUES or op.name == "stablehlo.concatenate":
            return [size for operand in operands for size in operand]
        if op.name == "stablehlo.compare":
            direction = str(op.attributes["comparison_direction"]).removesuffix(">")[-2:]
            predicate = getattr(arith.CmpIPredicate, PREDICATES[direction])
            return [arith.cmpi(predicate, *pair) for pair in zip(*operands, strict=True)]
        if op.name in ELEMENTWISE:
            return [ELEMENTWISE[op.name](*elements) for elements in zip(*operands, strict=True)]
        raise DragonError(f"a size is computed with {op.name}, which cannot run on the host")
