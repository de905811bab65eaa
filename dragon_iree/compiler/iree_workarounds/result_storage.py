"""Has a kernel write a result in the caller's storage, though later kernels of the entry point read it.

IREE would write such a result in the scratch, and copy it at the end.
"""

from collections.abc import Sequence

from iree.compiler import ir

from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.lowering.builders import walk


def write_in_storage(flow: bytes, programs: Sequence[Program]) -> bytes:
    """`flow` is the module after IREE's flow phase. It changes only for a program's `read_again`."""
    if not any(program.read_again for program in programs):
        return flow
    with ir.Context():
        module = ir.Module.parse(flow)
        symbols = ir.SymbolTable(module.operation)
        for program in programs:
            entry = program.entry
            for alias in walk(symbols[entry.name].operation, "hal.tensor.alias"):
                source, *others = alias.operands
                storage = next(ir.BlockArgument(each) for each in others if str(each.type) == "!hal.buffer")
                name = entry.results[storage.arg_number - len(entry.inputs)].name
                if name in program.read_again and source.owner.name == "flow.dispatch":
                    alias.move_after(source.owner)
                    source.replace_all_uses_except(alias.result, alias.operation)
        return module.operation.get_asm(binary=True)
