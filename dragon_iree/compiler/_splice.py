"""Puts one MLIR module together from exported entry points, with templates in place of some ops."""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import func

from dragon_iree._errors import DragonError
from dragon_iree.bundle import MOST_ROWS, Entry, Tensor
from dragon_iree.compiler._export import CALL_TARGET, Call
from dragon_iree.compiler._host_sizes import HostSizes
from dragon_iree.compiler._ir import run_passes
from dragon_iree.compiler._templates import TensorType, render


def _type(value: ir.Value) -> TensorType:
    ranked = ir.RankedTensorType(value.type)
    shape = tuple(None if ranked.is_dynamic_dim(axis) else size for axis, size in enumerate(ranked.shape))
    return TensorType(shape, str(ranked.element_type))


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


def portable(stablehlos: dict[str, str]) -> str:
    """One module of plain StableHLO, with a public function for each entry point."""
    with ir.Context():
        parsed = [_parse(stablehlo, name) for name, stablehlo in stablehlos.items()]
        return render("module", functions=[main.get_asm(use_local_scope=True) for _, main in parsed])


class Splicer:
    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls
        self._functions: list[str] = []
        # The name of each template function that exists, by its text under no name.
        self._names: dict[str, str] = {}

    def module(self, executables: Sequence[str]) -> str:
        return render("module", functions=[*executables, *self._functions])

    def add(self, entry: Entry, stablehlo: str, heads: int) -> list[Call]:
        """Adds an entry point, and returns the marked calls that it makes."""
        body, made = f"{entry.name}.body", []
        with ir.Context(), ir.Location.unknown():
            module, main = _parse(stablehlo, body)
            host = HostSizes()
            for op in [op.operation for op in main.entry_block.operations]:
                name = (
                    op.attributes["call_target_name"].value if op.name == "stablehlo.custom_call" else op.name
                )
                if name.startswith("stablehlo.dynamic_"):
                    self._replace_dynamic(op, host)
                elif name == CALL_TARGET:
                    made.append(self._replace_marked(op, host))
                elif name == "shape_assertion":
                    op.erase()  # The entry template has checks of its own.
            main.attributes["sym_visibility"] = ir.StringAttr.get("private")
            _drop_unused(main)
            self._functions.append(main.get_asm(assume_verified=True, use_local_scope=True))
            del module
        uses = {
            letter: [
                (tensor.name, tensor.shape.index(letter)) for tensor in entry.inputs if letter in tensor.shape
            ]
            for letter in "BT"
        }
        self._functions.append(
            render(
                "entry",
                name=entry.name,
                body=body,
                inputs=_declared(entry.inputs),
                results=_declared(entry.results),
                letters={letter: found for letter, found in uses.items() if found},
                heads=heads,
                most_rows=MOST_ROWS,
            )
        )
        return made

    def _replace_marked(self, op: Any, host: HostSizes) -> Call:
        call = self._calls[op.attributes["mhlo.backend_config"]["index"].value]
        count = len(call.sizes) + sum(len(_type(result).dynamic) for result in op.results)
        # After these JAX appends the results' shapes, which say nothing more.
        scalars = list(op.operands)[len(call.tensors) :][:count]
        self._replace(op, call, [host.of(scalar)[0] for scalar in scalars])
        return call

    def _replace_dynamic(self, op: Any, host: HostSizes) -> None:
        dynamic = _type(op.result).dynamic
        if op.name == "stablehlo.dynamic_pad":
            low, high, interior = map(host.of, list(op.operands)[2:])
            if any(size.owner.name != "arith.constant" or size.owner.value.value for size in low + interior):
                raise DragonError("with a symbolic size, only padding at the high end can be compiled")
            sizes = host.grown(op, high)
            self._replace(
                op, Call("dynamic/pad", ("x", "fill"), (), ("y",)), [sizes[axis] for axis in dynamic]
            )
            return
        if op.name == "stablehlo.dynamic_reshape":
            call = Call("dynamic/reshape", ("x",), (), ("y",))
        elif op.name == "stablehlo.dynamic_iota":
            call = Call("dynamic/iota", (), (), ("y",), {"axis": op.attributes["iota_dimension"].value})
        elif op.name == "stablehlo.dynamic_broadcast_in_dim":
            source, result = _type(op.operands[0]).shape, _type(op.result).shape
            pairs = zip(source, op.attributes["broadcast_dimensions"], strict=True)
            axes = [None if size == 1 and result[axis] != 1 else axis for size, axis in pairs]
            call = Call("dynamic/broadcast", ("x",), (), ("y",), {"axes": axes})
        else:
            return
        sizes = host.of(op.operands[len(call.tensors)])
        self._replace(op, call, [sizes[axis] for axis in dynamic])

    def _replace(self, op: Any, call: Call, sizes: list[ir.Value]) -> None:
        tensors = list(op.operands)[: len(call.tensors)]
        values = {
            "tensors": dict(zip(call.tensors, map(_type, tensors), strict=True)),
            "sizes": call.sizes,
            "results": dict(zip(call.results, map(_type, op.results), strict=True)),
            **call.values,
        }
        key = render(call.template, name="", **values)
        if key not in self._names:
            self._names[key] = f"{call.template.replace('/', '_')}.{len(self._names)}"
            self._functions.append(render(call.template, name=self._names[key], **values))
        with ir.InsertionPoint(op):
            replacement = func.CallOp(
                [result.type for result in op.results], self._names[key], tensors + sizes
            )
        for old, new in zip(op.results, replacement.results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()


def _drop_unused(function: Any) -> None:
    """Erases ops whose results nothing uses, such as the size arithmetic that moved to the host."""
    for op in reversed(list(function.entry_block.operations)):
        if len(op.results) and not any(list(result.uses) for result in op.results):
            op.erase()
