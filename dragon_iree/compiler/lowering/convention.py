"""Completes the calling convention, between two halves of the compilation.

Each entry point gets a `<name>_scratch_size(B, T)`, and checks its scratch against that. IREE works out
the size while it plans memory, in `<name>_transients_size`. But it never checks the caller's scratch, and
that function wants the inputs themselves, which a caller who allocates ahead does not have.

`<name>_binding_size(B, T)` is the most bytes that one kernel binds as one buffer. Vulkan limits that,
so there each entry point checks it too.

What IREE compiles takes two fences and does not wait. It becomes `<name>_async`, and `<name>` waits for it.
"""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith

from dragon_iree.bundle import Entry
from dragon_iree.compiler.iree_workarounds import loop_allocations, whole_words
from dragon_iree.compiler.lowering.bindings import add_size_function, most_buffers
from dragon_iree.compiler.lowering.builders import constant, create, walk
from dragon_iree.compiler.lowering.formulas import formula
from dragon_iree.compiler.lowering.templates import render


def _take_sizes(function: Any, entry: Entry, name: str) -> None:
    """Turns IREE's function of the arguments into one of B and T."""
    index, block = ir.IndexType.get(), function.regions[0].blocks[0]
    count = len(block.arguments)
    with ir.InsertionPoint.at_block_begin(block):
        # The size arithmetic may divide by B or T.
        sizes = {
            letter: arith.maxui(block.add_argument(index, ir.Location.unknown()), constant(1))
            for letter in "BT"
        }
        for op in [op for op in block.operations if op.operation.name == "hal.buffer_view.dim"]:
            size = entry.inputs[ir.BlockArgument(op.operands[0]).arg_number].shape[
                op.attributes["index"].value
            ]
            op.result.replace_all_uses_with(sizes[str(size)])
            op.erase()
    for _ in range(count):
        block.erase_argument(0)
    for attribute in ("arg_attrs", "iree.reflection"):
        if attribute in function.attributes:
            del function.attributes[attribute]
    function.attributes["sym_name"] = ir.StringAttr.get(name)
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([index, index], [index]))


def _ask(function: Any, entry: Entry, name: str) -> ir.Value:
    """Calls a size function with the B and T of the entry point's inputs."""
    index, arguments = ir.IndexType.get(), function.regions[0].blocks[0].arguments

    def size(letter: str) -> ir.Value:
        for tensor, argument in zip(entry.inputs, arguments, strict=False):
            if letter in tensor.shape:
                axis = ir.IntegerAttr.get(index, tensor.shape.index(letter))
                return create("hal.buffer_view.dim", [index], argument, index=axis).result
        return constant(1)

    return create("util.call", [index], size("B"), size("T"), callee=ir.FlatSymbolRefAttr.get(name)).result


def _require(needed: ir.Value, given: ir.Value, message: str) -> None:
    enough = arith.cmpi(arith.CmpIPredicate.uge, given, needed)
    create("cf.assert", [], enough, msg=ir.StringAttr.get(message))


def _check_scratch(function: Any, entry: Entry, name: str) -> None:
    block = function.regions[0].blocks[0]
    with ir.InsertionPoint.at_block_begin(block):
        scratch = block.arguments[len(entry.inputs) + len(entry.results)]
        given = create("hal.buffer.length", [ir.IndexType.get()], scratch).result
        _require(_ask(function, entry, name), given, f"scratch: smaller than {name} asks")


def _check_bindings(function: Any, entry: Entry) -> None:
    name, symbol = f"{entry.name}_binding_size", {"global": ir.FlatSymbolRefAttr.get("binding_limit")}
    with ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0]):
        limit = create("util.global.load", [ir.IndexType.get()], **symbol).result
        _require(_ask(function, entry, name), limit, f"{name}: past the limit; see set_binding_limit")


def _compare_storage(function: Any, entry: Entry) -> None:
    """Where the entry template compares a result's storage with the scratch, this takes the input."""
    arguments = function.regions[0].blocks[0].arguments
    for compare in walk(function.operation, "util.cmp.eq"):
        storage = compare.operands[0]
        result = entry.results[ir.BlockArgument(storage).arg_number - len(entry.inputs)]
        with ir.InsertionPoint(compare):
            view = arguments[entry.inputs.index(result)]
            compare.operands[1] = create("hal.buffer_view.buffer", [storage.type], view).result


def complete(
    stream: bytes, entries: Sequence[Entry], *, in_words: bool, binding_limit: int | None, is_vulkan: bool
) -> tuple[bytes, dict[str, str], int]:
    """`stream` is the module after IREE's stream phase.

    Also returns each entry point's scratch as a formula, and the most buffers that one dispatch binds.
    """
    scratch = {}
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(stream)
        symbols = ir.SymbolTable(module.operation)
        if binding_limit:
            limit = ir.Module.parse(render("binding_limit", guaranteed=binding_limit))
            for op in limit.body.operations:
                op.clone(ir.InsertionPoint(module.body))
        if in_words:
            whole_words.load(module)
            # IREE moves the dispatches that read only weights there.
            for initializer in walk(module.operation, "util.initializer"):
                whole_words.bind(initializer)
        for entry in entries:
            name, function = f"{entry.name}_scratch_size", symbols[entry.name]
            del function.attributes["iree.reflection"]  # It names the function that is renamed here.
            if f"{entry.name}_transients_size" in symbols:
                _take_sizes(sizing := symbols[f"{entry.name}_transients_size"], entry, name)
                _check_scratch(function, entry, name)
            else:
                module.body.append(sizing := ir.Operation.parse(render("size", name=name)))
            scratch[entry.name] = formula(sizing)
            _compare_storage(function, entry)
            loop_allocations.keep(function)
            if in_words:
                whole_words.bind(function)
            add_size_function(function, entry, module)
            if binding_limit:
                _check_bindings(function, entry)
            function.attributes["sym_name"] = ir.StringAttr.get(f"{entry.name}_async")
            function.attributes["inlining_policy"] = ir.Attribute.parse("#util.inline.never")
            # The call in it can be verified only beside its callee, so the template declares one.
            waiting = ir.Module.parse(render("waiting", entry=entry))
            waiting.body.operations[0].clone(ir.InsertionPoint(module.body))
        if is_vulkan:
            loop_allocations.wait_for_each(module)
        return module.operation.get_asm(binary=True), scratch, most_buffers(module.operation)
