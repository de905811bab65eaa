"""Binds whole 32-bit words. GPU kernels read those, and Vulkan drops one that is bound only in part."""

from typing import Any

from iree.compiler import ir

from dragon_iree.compiler.lowering.bindings import lengths
from dragon_iree.compiler.lowering.builders import constant, create, walk


def _in_words(size: ir.Value) -> ir.Value:
    return create("util.align", [ir.IndexType.get()], size, constant(4)).result


def bind(function: Any) -> None:
    for dispatch, place in lengths(function):
        execute = dispatch
        while execute.name != "stream.cmd.execute":
            execute = execute.parent
        with ir.InsertionPoint(execute):
            dispatch.operands[place] = _in_words(dispatch.operands[place])
    for allocation in walk(function.operation, "stream.resource.alloca"):
        with ir.InsertionPoint(allocation):
            allocation.operands[0] = _in_words(allocation.operands[0])


def load(module: ir.Module) -> None:
    """A weight's buffer must hold what `bind` binds. `Weights.file` pads it to that."""
    for op in walk(module.operation, "stream.cmd.parameter.load"):
        with ir.InsertionPoint(op):
            # It has a result for each weight and a timepoint, and its last operands are the weights' sizes.
            for place in range(len(op.operands) - len(op.results) + 1, len(op.operands)):
                size = op.operands[place].owner.attributes["value"].value
                op.operands[place] = constant(size + -size % 4)
