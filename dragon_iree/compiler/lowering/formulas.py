"""Writes a function of B and T as the formula that the manifest holds. `bundle/_formula.py` reads it."""

from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith

from dragon_iree._core.errors import DragonError
from dragon_iree.bundle._formula import OPERATIONS

# These change a value's type, or only what the compiler knows about it.
UNCHANGED = ("index_cast", "index_castui", "extsi", "extui", "trunci", "assume.int")


def formula(function: Any) -> str:
    block, steps = function.regions[0].blocks[0], list[str]()
    names: dict[ir.Value, str] = dict(zip(block.arguments, "BT", strict=True))
    *body, end = (op.operation for op in block.operations)
    for op in body:
        name, operands = op.name.partition(".")[2], [names[operand] for operand in op.operands]
        if name == "constant":
            names[op.result] = str(int(op.attributes["value"].value))
            continue
        if name in UNCHANGED:
            names.update(zip(op.results, operands, strict=True))
            continue
        if name == "cmpi":
            name = arith.CmpIPredicate(op.attributes["predicate"].value).name
        if name not in OPERATIONS:
            raise DragonError(f"the size of scratch takes {op.name}, which a manifest cannot state")
        names[op.result] = f"${len(steps)}"
        steps.append(" ".join([name, *operands]))
    answer = names[end.operands[0]]
    return "; ".join(steps if answer == f"${len(steps) - 1}" else [*steps, f"addi {answer} 0"])
