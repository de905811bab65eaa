"""Reads a module's schedule out of IREE's IR. After the hal phase an entry point has no loop."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from iree.compiler import ir

from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import Entry
from dragon_iree.bundle._schedule import HELD_BUFFERS, Copy, Fill, Kernel, Launch, Place, Schedule, Steps
from dragon_iree.compiler.lowering.builders import walk
from dragon_iree.compiler.lowering.formulas import Formula
from dragon_iree.compiler.lowering.templates import render

# A stream runs its commands in order, so these mean nothing there.
ORDERING = "create", "execution_barrier", "finalize", "execute", "barrier"
COMMANDS = "hal.command_buffer.", "hal.device.queue."


class Unschedulable(DragonError):
    """The module is sound, but only IREE's runtime can run it."""


def _name(op: Any) -> str:
    return op.attributes["sym_name"].value


def _kernels(exports: ir.Module, hal: ir.Module, vmfb: bytes) -> Iterator[tuple[tuple[str, str], Kernel]]:
    """Each by its executable and its name. Linking merges IREE's own executables, whose names are unique."""
    declared = {}
    for export in walk(exports.operation, "hal.executable.export"):
        declared[_name(export.parent.parent), _name(export)] = declared["", _name(export)] = export.attributes
    symbols, seen = ir.SymbolTable(hal.operation), set()
    for lookup in walk(hal.operation, "hal.executable.lookup.function"):
        executable, _, name = lookup.attributes["entry_point"].value
        if (key := (executable, name)) in seen:
            continue
        seen.add(key)
        (binary,) = walk(symbols[executable].operation, "hal.executable.binary")
        data, about = bytes(memoryview(binary.attributes["data"])), declared.get(key) or declared["", name]
        entry = data.index(f".entry {name}(".encode())
        ptx = data[data.rindex(b".version ", 0, entry) : data.index(b"\0", entry)]
        x, y, z = (size.value for size in about["workgroup_size"])
        shared = about["workgroup_local_memory"].value if "workgroup_local_memory" in about else 0
        yield key, Kernel(name, (vmfb.index(ptx + b"\0"), len(ptx)), (x, y, z), shared)


def _weights(hal: ir.Module) -> dict[str, str]:
    """The name of the weight in each global that holds one, or the globals of `with_held_buffers`."""
    if HELD_BUFFERS in (symbols := ir.SymbolTable(hal.operation)):
        loads = walk(symbols[HELD_BUFFERS].operation, "util.global.load")
        return {name: name for name in (each.attributes["global"].value for each in loads)}
    names = {}
    for store in walk(hal.operation, "util.global.store"):
        value = store.operands[0]
        if not isinstance(value.owner, ir.Block) and value.owner.name == "io_parameters.load":
            # Its strings are the scope, and then the name of each result.
            strings = [each for each in value.owner.operands if str(each.type) == "!util.buffer"]
            key = strings[1 + list(value.owner.results).index(value)]
            names[store.attributes["global"].value] = key.owner.attributes["value"].value
    return names


def with_held_buffers(hal: bytes) -> bytes:
    """Adds a function that returns the module's weights, and whatever it computes from them as it loads."""
    with ir.Context():
        module = ir.Module.parse(hal)
        held = [
            _name(each)
            for each in walk(module.operation, "util.global")
            if str(each.attributes["type"]) == "!hal.buffer"
        ]
        function = ir.Module.parse(render("held_buffers", name=HELD_BUFFERS, held=held))
        module.body.append(walk(function.operation, "util.func")[0])
        return module.operation.get_asm(binary=True)


def _steps(function: Any, entry: Entry, numbers: dict[tuple[str, str], int], weights: list[str]) -> Steps:
    """`weights` are the globals that hold them."""

    def argument(value: ir.Value) -> int:
        if isinstance(owner := value.owner, ir.Block):
            return ir.BlockArgument(value).arg_number
        if owner.name == "hal.buffer_view.buffer":
            return argument(owner.operands[0])
        if owner.name == "util.global.load" and owner.attributes["global"].value in weights:
            return (
                len(entry.inputs) + len(entry.results) + 1 + weights.index(owner.attributes["global"].value)
            )
        raise Unschedulable(f"{entry.name}: has a buffer of {owner.name}, which no schedule holds")

    for op in walk(function.operation, None):
        if op.name in ("cf.br", "cf.cond_br"):
            raise Unschedulable(f"{entry.name}: has a loop or a branch, which no schedule holds")
    formula = Formula({
        dim.result: str(entry.inputs[argument(dim.operands[0])].shape[dim.attributes["index"].value])
        for dim in walk(function.operation, "hal.buffer_view.dim")
    } | {
        same.result: f"={argument(same.operands[0]) - len(entry.inputs)}"
        for same in walk(function.operation, "util.cmp.eq")
    })  # fmt: skip
    size = formula.operand

    def place(buffer: ir.Value, offset: ir.Value) -> Place:
        return argument(buffer), size(offset)

    commands: list[Launch | Fill | Copy] = []
    for op in walk(function.operation, None):
        kind, operands = op.name.rpartition(".")[2], list(op.operands)
        if op.name == "hal.command_buffer.dispatch":
            rest = iter(operands)
            _, _, (lookup,), (x,), (y,), (z,), constants, buffers, offsets, _ = (
                list(itertools.islice(rest, count)) for count in op.attributes["operandSegmentSizes"]
            )
            executable, _, name = lookup.owner.attributes["entry_point"].value
            places, grid = list(map(place, buffers, offsets)), (size(x), size(y), size(z))
            commands.append(Launch(numbers[executable, name], grid, places, list(map(size, constants))))
        elif op.name == "hal.command_buffer.fill_buffer":
            _, buffer, offset, length, pattern = operands
            commands.append(Fill(place(buffer, offset), size(length), size(pattern), pattern.type.width // 8))
        elif op.name == "hal.command_buffer.copy_buffer":
            _, source, start, target, offset, length = operands
            commands.append(Copy(place(source, start), place(target, offset), size(length)))
        elif op.name.startswith(COMMANDS) and kind not in ORDERING:
            raise Unschedulable(f"{entry.name}: has {op.name}, which no schedule holds")
    return Steps("; ".join(formula.steps), commands)


def read(hal: bytes, entries: Iterable[Entry], ptx: tuple[bytes, bytes] | None = None) -> Schedule:
    """`hal` is the module after that phase. On CUDA, `ptx` is it after executable-targets, and the .vmfb."""
    with ir.Context():
        module = ir.Module.parse(hal)
        if ptx:
            kernels = dict(_kernels(ir.Module.parse(ptx[0]), module, ptx[1]))
        else:
            lookups = walk(module.operation, "hal.executable.lookup.function")
            paths = (each.attributes["entry_point"].value for each in lookups)
            kernels = {(executable, name): Kernel(name) for executable, _, name in paths}
        numbers, weights = {key: number for number, key in enumerate(kernels)}, _weights(module)
        symbols = ir.SymbolTable(module.operation)
        steps = {
            each.name: _steps(symbols[f"{each.name}_async"], each, numbers, [*weights]) for each in entries
        }
    return Schedule(list(kernels.values()), steps, list(weights.values()))
