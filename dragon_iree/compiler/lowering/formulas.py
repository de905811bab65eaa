"""Writes the integer arithmetic of a function as a formula of B and T. `bundle/_formula.py` reads it."""

from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith

from dragon_iree._core.errors import DragonError
from dragon_iree.bundle._formula import OPERATIONS

# These change a value's type, or only what the compiler knows about it.
UNCHANGED = ("index_cast", "index_castui", "extsi", "extui", "trunci", "assume.int")


class Formula:
    """It gets the steps that the values asked for depend on. `letters` has the values that are B or T."""

    def __init__(self, letters: dict[ir.Value, str]) -> None:
        self._names, self.steps = dict(letters), list[str]()

    def operand(self, value: ir.Value) -> str:
        if value not in self._names:
            self._names[value] = self._new(value)
        return self._names[value]

    def _new(self, value: ir.Value) -> str:
        op = value.owner.operation
        name = op.name.partition(".")[2]
        if name == "constant":
            return str(int(op.attributes["value"].value))
        if name in UNCHANGED:
            return self.operand(op.operands[list(op.results).index(value)])
        if name == "cmpi":
            name = arith.CmpIPredicate(op.attributes["predicate"].value).name
        if name not in OPERATIONS:
            raise DragonError(f"a size takes {op.name}, which a formula cannot state")
        self.steps.append(" ".join([name, *map(self.operand, op.operands)]))
        return f"${len(self.steps) - 1}"


def formula(function: Any) -> str:
    """For a function of B and T."""
    block = function.regions[0].blocks[0]
    *_, end = block.operations
    found = Formula(dict(zip(block.arguments, "BT", strict=True)))
    answer, steps = found.operand(end.operands[0]), found.steps
    return "; ".join(steps if answer == f"${len(steps) - 1}" else [*steps, f"addi {answer} 0"])
