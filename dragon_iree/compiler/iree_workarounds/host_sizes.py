"""Moves arithmetic on B and T from scalar tensors to the host.

JAX computes sizes in i32 tensors. IREE would run those on the device and read them back.
"""

from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith

from dragon_iree._core.errors import DragonError
from dragon_iree.compiler.lowering.builders import constant, create, dim

TOO_MANY = "the function counts more than 2^31 - 1 elements; use a smaller B or T"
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
    "stablehlo.negate": lambda size: arith.subi(constant(0), size),
    "stablehlo.sign": lambda size: arith.maxsi(arith.minsi(size, constant(1)), constant(-1)),
}
PREDICATES = {"EQ": "eq", "NE": "ne", "LT": "slt", "LE": "sle", "GT": "sgt", "GE": "sge"}


class HostSizes:
    """What it can goes at the function's start. Later, an assertion would cut the device's work in two."""

    def __init__(self, function: Any) -> None:
        self._known: dict[ir.Value, list[ir.Value]] = {}
        self._early: dict[Any, bool] = {}
        with ir.InsertionPoint.at_block_begin(function.entry_block):
            self._start = ir.InsertionPoint(constant(0).owner)

    def of(self, sizes: ir.Value) -> list[ir.Value]:
        """An `index` for each element of a tensor of sizes."""
        if isinstance(sizes.owner, ir.Block):
            # JAX passes B and T through a loop, unchanged.
            return self.of(sizes.owner.owner.operands[ir.BlockArgument(sizes).arg_number])
        if sizes not in self._known:
            op = sizes.owner.operation
            with self._start if self._needs_only_inputs(op) else ir.InsertionPoint(op):
                self._known[sizes] = self._compute(op)
        return self._known[sizes]

    def _needs_only_inputs(self, op: Any) -> bool:
        if op.name == "stablehlo.get_dimension_size":
            return isinstance(block := op.operands[0].owner, ir.Block) and block == self._start.block
        if op.name == "func.call":
            return True
        if op not in self._early:
            self._early[op] = all(
                isinstance(each.owner, ir.Block) or self._needs_only_inputs(each.owner.operation)
                for each in op.operands
            )
        return self._early[op]

    def _compute(self, op: Any) -> list[ir.Value]:
        if op.name == "stablehlo.constant":
            return [constant(size) for size in ir.DenseIntElementsAttr(op.attributes["value"])]
        if op.name == "stablehlo.get_dimension_size":
            return [dim(op.operands[0], op.attributes["dimension"].value)]
        if op.name == "func.call":
            return [op.operands[0]]  # The template that makes a tensor of a size.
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


def require_32_bits(size: ir.Value) -> None:
    """In JAX a larger one would wrap around."""
    with ir.InsertionPoint.after(size.owner):
        fits = arith.cmpi(arith.CmpIPredicate.sle, size, constant(2**31 - 1))
        create("cf.assert", [], fits, msg=ir.StringAttr.get(TOO_MANY))
