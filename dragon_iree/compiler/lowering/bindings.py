"""The ranges of buffers that an entry point's dispatches bind, after IREE's stream phase."""

import functools
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith

from dragon_iree.bundle import Entry
from dragon_iree.compiler.lowering.builders import constant, create, walk
from dragon_iree.compiler.lowering.templates import render


def lengths(function: Any) -> list[tuple[Any, int]]:
    """Each dispatch, with the place among its operands of each binding's length."""
    return [
        (op, place)
        for op in walk(function.operation, "stream.cmd.dispatch")
        for *_, count in [op.attributes["operandSegmentSizes"]]
        for place in range(len(op.operands) - count, len(op.operands))
    ]


def most_buffers(root: Any) -> int:
    return max(
        (list(op.attributes["operandSegmentSizes"])[-1] for op in walk(root, "stream.cmd.dispatch")),
        default=0,
    )


def _sources(value: ir.Value, function: Any) -> list[ir.Value]:
    """The value, or where it is a block's argument, each op's result that can arrive there."""
    arriving: dict[ir.Value, list[ir.Value]] = {}
    for block in function.regions[0].blocks:
        end = block.operations[len(block.operations) - 1]
        passed = iter(list(end.operands)[end.name == "cf.cond_br" :])
        for successor in end.successors:
            for argument in successor.arguments:
                arriving.setdefault(argument, []).append(next(passed))
    found = [value]
    for each in found:
        found += [source for source in dict.fromkeys(arriving.get(each, ())) if source not in found]
    return [each for each in found if each not in arriving]


def add_size_function(function: Any, entry: Entry, module: ir.Module) -> None:
    """Adds `<name>_binding_size(B, T)`, which repeats the arithmetic for each length and takes the most."""
    index, copies = ir.IndexType.get(), {}
    added = ir.Operation.parse(render("size", name=f"{entry.name}_binding_size"))
    module.body.append(added)
    block = added.regions[0].blocks[0]
    *_, end = block.operations

    def copy(value: ir.Value) -> ir.Value:
        if isinstance(value.owner, ir.Block) and value not in copies:
            copies[value] = constant(0)  # For where a loop leads back to it.
            copies[value] = functools.reduce(arith.maxui, map(copy, _sources(value, function)))
        if value not in copies:
            op = value.owner.operation
            if op.name == "hal.buffer_view.dim":
                size = entry.inputs[ir.BlockArgument(op.operands[0]).arg_number].shape[
                    op.attributes["index"].value
                ]
                copies[value] = arith.maxui(block.arguments["BT".index(str(size))], constant(1))
            elif op.name == "hal.buffer.length":
                callee = ir.FlatSymbolRefAttr.get(f"{entry.name}_scratch_size")
                copies[value] = create("util.call", [index], *block.arguments, callee=callee).result
            else:
                operands, twin = [copy(operand) for operand in op.operands], op.clone()
                for place, operand in enumerate(operands):
                    twin.operands[place] = operand
                copies.update(zip(op.results, twin.results, strict=True))
        return copies[value]

    with ir.InsertionPoint(end):
        for dispatch, place in lengths(function):
            end.operands[0] = arith.maxui(end.operands[0], copy(dispatch.operands[place]))
