"""Puts one MLIR module together from exported entry points, with templates in place of some ops."""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import func

from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import FUNCTION, MOST_ROWS, Entry, Tensor
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.calls import CALL_TARGET, Call, Calls, origin_mark
from dragon_iree.compiler.iree_workarounds.dynamic_shapes import LOWERINGS, tensor_type, type_of
from dragon_iree.compiler.iree_workarounds.host_sizes import HostSizes, require_32_bits
from dragon_iree.compiler.lowering.builders import cast, run_passes, signless, walk
from dragon_iree.compiler.lowering.templates import TensorType, render

# A launch with a size of this name learns whether the storage of its `final` is its input.
IN_PLACE = "in_place"
UNDER_32_BITS = {"f16", "bf16", "i8", "ui8", "i16", "ui16"}
CONTROL_FLOW = {"stablehlo.while", "stablehlo.case", "stablehlo.if"}
# A kernel reads an input whose name starts so only where no other kernel changes it.
UNCHANGED = "earlier_"
MOVES_NOTHING = {"func.return", "shape_assertion", "stablehlo.get_dimension_size", "stablehlo.reshape"}


def _declared(tensors: Sequence[Tensor]) -> dict[str, TensorType]:
    return {
        tensor.name: TensorType(
            tuple(None if isinstance(size, str) else size for size in tensor.shape), tensor.dtype
        )
        for tensor in tensors
    }


def _parse(stablehlo: str, name: str) -> tuple[ir.Module, Any]:
    """The module with everything inlined into one function, and that function under its new name."""
    module = ir.Module.parse(stablehlo)
    run_passes("inline, cse, symbol-dce", module)
    (main,) = module.body.operations
    main.attributes["sym_name"] = ir.StringAttr.get(name)
    return module, main


def _index(marked: Any) -> int:
    return marked.attributes["mhlo.backend_config"]["index"].value


def _add_flag(function: Any) -> ir.Value:
    flag = function.entry_block.add_argument(ir.IndexType.get(), ir.Location.unknown())
    types = [argument.type for argument in function.entry_block.arguments]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, function.type.results))
    if "arg_attrs" in function.attributes:
        del function.attributes["arg_attrs"]
    return flag


def portable(stablehlos: dict[str, str]) -> str:
    """One module of plain StableHLO, with a public function for each entry point."""
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        parsed = [_parse(stablehlo, name) for name, stablehlo in stablehlos.items()]
        return render("module", functions=[main.get_asm(use_local_scope=True) for _, main in parsed])


class Splicer:
    """With `located`, the module says which primitive each op came of."""

    def __init__(self, calls: Calls, *, located: bool = False) -> None:
        self._fuses = calls.fuses_reductions
        self._calls, self._origin, self._located = calls.made, calls.origin, located
        self._functions: list[str] = []
        # The name of each template function that exists, by its text under no name.
        self._names: dict[str, str] = {}
        self._weights: dict[str, TensorType] = {}
        self.aliases: dict[str, list[str]] = {}
        # Each type under 32 bits that IREE's own code would meet, and where it first does.
        self.under_32_bits: dict[str, str] = {}

    def module(self, executables: Sequence[str]) -> str:
        return render("module", functions=[*executables, *self._functions], weights=self._weights)

    def add(self, program: Program, stablehlo: str, heads: int) -> list[Call]:
        """Adds an entry point, and returns the marked calls that it makes."""
        entry, made = program.entry, []
        body, weights = f"{entry.name}.body", _declared(program.weights)
        self._weights |= weights
        with ir.Context(), ir.Location.unknown():
            module, main = _parse(stablehlo, body)
            exported, host = walk(main.operation, None)[:-1], HostSizes(main)
            states = self._may_alias(entry, main) if entry.op == FUNCTION else {}
            if entry.op == FUNCTION:
                self.aliases[entry.name] = list(states)
            flagged = [name for name, index in states.items() if IN_PLACE in self._calls[index].sizes]
            flags = {states[name]: _add_flag(main) for name in flagged}
            for op in exported:
                name = (
                    op.attributes["call_target_name"].value if op.name == "stablehlo.custom_call" else op.name
                )
                if self._located:
                    op.location = ir.Location.file(origin_mark(str(op.location)), 1, 1)
                if self._is_irees(op, name):
                    for element in {
                        type_of(each).element for each in (*op.operands, *op.results)
                    } & UNDER_32_BITS:
                        if not self.under_32_bits.get(element):
                            self.under_32_bits[element] = self._origin(str(op.location))
                if name in LOWERINGS and (lowered := LOWERINGS[name](op, host)):
                    self._replace(op, *lowered)
                elif name == CALL_TARGET:
                    made.append(self._replace_marked(op, host, flags.get(_index(op))))
                elif name == "shape_assertion":
                    op.erase()  # The entry template has checks of its own.
            for op in walk(main.operation, "stablehlo.custom_call"):
                raise DragonError(
                    f"{entry.name}: cannot compile {self._origin(str(op.location))}: it needs XLA's "
                    f"{op.attributes['call_target_name'].value}; write it with other operations"
                )
            main.attributes["sym_visibility"] = ir.StringAttr.get("private")
            _drop_unused(main)
            for op in walk(main.operation, "func.call"):
                if op.attributes["callee"].value.startswith("primitives_size"):
                    require_32_bits(op.operands[0])
            branches = any(op.name in CONTROL_FLOW for op in walk(main.operation, None))
            self._functions.append(
                main.get_asm(assume_verified=True, use_local_scope=True, enable_debug_info=self._located)
            )
            del module
        uses = {
            letter: [
                (tensor.name, axis)
                for tensor in entry.inputs
                for axis, size in enumerate(tensor.shape)
                if size == letter
            ]
            for letter in "BT"
        }
        self._functions.append(
            render(
                "entry",
                name=entry.name,
                body=body,
                weights=weights,
                flagged=flagged,
                uses_scratch=not branches,
                inputs=_declared(entry.inputs),
                results=_declared(entry.results),
                letters={letter: found for letter, found in uses.items() if found},
                heads=heads,
                most_rows=MOST_ROWS,
            )
        )
        return made

    def _is_irees(self, op: Any, name: str) -> bool:
        """Whether IREE generates code for the op, where our kernels have their own."""
        return (
            "kernel" not in self._calls[_index(op)].values
            if name == CALL_TARGET
            else name not in MOVES_NOTHING
        )

    def _may_alias(self, entry: Entry, main: Any) -> dict[str, int]:
        """The call of each result that is a final state or a tail, from an input that nothing else reads."""
        *_, end = main.entry_block.operations
        inputs = dict(zip(entry.inputs[::-1], list(main.arguments)[::-1], strict=False))

        def role(op: Any, value: ir.Value, side: str) -> str:
            if op.name != "stablehlo.custom_call" or op.attributes["call_target_name"].value != CALL_TARGET:
                return ""
            call = self._calls[_index(op)]
            values, names = (op.operands, call.tensors) if side == "in" else (op.results, call.results)
            return dict(zip(values, names, strict=False)).get(value, "")

        def is_state(tensor: Tensor, result: Any) -> bool:
            readers = [use.owner.operation for use in inputs[tensor].uses]
            readers = [
                op
                for op in readers
                if op.name != "stablehlo.get_dimension_size"
                and not role(op, inputs[tensor], "in").startswith(UNCHANGED)
            ]
            return (
                len(readers) == 1
                and role(readers[0], inputs[tensor], "in") in ("rho", "initial")
                and role(readers[0], result, "out") == "final"
            )

        pairs = zip(entry.results, end.operands, strict=True)
        return {
            tensor.name: _index(result.owner.operation)
            for tensor, result in pairs
            if tensor in inputs and is_state(tensor, result)
        }

    def _replace_marked(self, op: Any, host: HostSizes, in_place: ir.Value | None) -> Call:
        call = self._calls[_index(op)]
        count = len(call.sizes) + sum(len(type_of(result).dynamic) for result in op.results)
        # After these JAX appends the results' shapes, which say nothing more.
        scalars = list(op.operands)[len(call.tensors) :][:count]
        sizes = [host.of(scalar)[0] for scalar in scalars]
        if in_place is not None:
            sizes[call.sizes.index(IN_PLACE)] = in_place
        self._replace(op, call, sizes)
        return call

    def _replace(self, op: Any, call: Call, sizes: list[ir.Value]) -> None:
        with ir.InsertionPoint(op):
            tensors = [cast(each, signless(each.type)) for each in list(op.operands)[: len(call.tensors)]]
        types = [signless(result.type) for result in op.results]
        values = {
            "tensors": dict(zip(call.tensors, map(type_of, tensors), strict=True)),
            "sizes": call.sizes,
            "fuses": self._fuses,
            "results": dict(zip(call.results, map(tensor_type, types), strict=True)),
            **call.values,
        }
        key = render(call.template, name="", **values)
        if key not in self._names:
            self._names[key] = f"{call.template.replace('/', '_')}.{len(self._names)}"
            self._functions.append(render(call.template, name=self._names[key], **values))
        with ir.InsertionPoint(op):
            replacement = func.CallOp(types, self._names[key], tensors + sizes, loc=op.location)
            for old, new in zip(op.results, replacement.results, strict=True):
                old.replace_all_uses_with(cast(new, old.type))
        op.erase()


def _drop_unused(function: Any) -> None:
    """Erases ops whose results nothing uses, such as the size arithmetic that moved to the host."""
    for op in reversed(walk(function.operation, None)):
        if len(op.results) and not any(list(result.uses) for result in op.results):
            op.erase()
