"""The templates that lower the StableHLO ops which IREE cannot lower with symbolic sizes."""

import functools
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith
from jax.extend.mlir import ir as jax_ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from dragon_iree.compiler.frontend.calls import Call
from dragon_iree.compiler.iree_workarounds.host_sizes import HostSizes
from dragon_iree.compiler.lowering.builders import dim
from dragon_iree.compiler.lowering.templates import TensorType

# A template, then its sizes and the dynamic dimensions of its result.
Lowered = tuple[Call, list[ir.Value]]


def type_of(value: ir.Value) -> TensorType:
    return tensor_type(value.type)


def tensor_type(kind: ir.Type) -> TensorType:
    ranked = ir.RankedTensorType(kind)
    shape = tuple(None if ranked.is_dynamic_dim(axis) else size for axis, size in enumerate(ranked.shape))
    return TensorType(shape, str(ranked.element_type))


def _dynamic(op: Any, sizes: list[ir.Value]) -> list[ir.Value]:
    return [sizes[axis] for axis in type_of(op.result).dynamic]


def _reshape(op: Any, host: HostSizes) -> Lowered:
    return Call("dynamic/reshape", ("x",), (), ("y",)), _dynamic(op, host.of(op.operands[1]))


def _iota(op: Any, host: HostSizes) -> Lowered:
    call = Call("dynamic/iota", (), (), ("y",), {"axis": op.attributes["iota_dimension"].value})
    return call, _dynamic(op, host.of(op.operands[0]))


def _broadcast(op: Any, host: HostSizes) -> Lowered:
    source, result = type_of(op.operands[0]).shape, type_of(op.result).shape
    pairs = zip(source, op.attributes["broadcast_dimensions"], strict=True)
    axes = [None if size == 1 and result[axis] != 1 else axis for size, axis in pairs]
    return Call("dynamic/broadcast", ("x",), (), ("y",), {"axes": axes}), _dynamic(
        op, host.of(op.operands[1])
    )


def _slice(op: Any, host: HostSizes) -> Lowered:
    starts, ends, steps = map(host.of, list(op.operands)[1:])
    names = tuple(f"{part}{axis}" for part in ("start", "step") for axis in range(len(starts)))
    with ir.InsertionPoint(op):
        sizes = [
            arith.ceildivui(arith.subi(ends[axis], starts[axis]), steps[axis])
            for axis in type_of(op.result).dynamic
        ]
    return Call("dynamic/slice", ("x",), names, ("y",)), [*starts, *steps, *sizes]


def _concatenate(op: Any, host: HostSizes) -> Lowered | None:
    if not (free := type_of(op.result).dynamic):
        return None
    along, names = op.attributes["dimension"].value, tuple(f"x{part}" for part in range(len(op.operands)))
    with ir.InsertionPoint(op):
        sizes = [
            functools.reduce(arith.addi, (dim(x, axis) for x in parts))
            for axis in free
            for parts in [op.operands if axis == along else op.operands[:1]]
        ]
    return Call("dynamic/concatenate", names, (), ("y",), {"axis": along}), sizes


def _numbers(attribute: ir.Attribute, kind: Any) -> Any:
    """IREE has no Python classes for StableHLO's attributes, and JAX does."""
    return kind(jax_ir.Attribute.parse(str(attribute), mlir.make_ir_context()))


def _gather(op: Any, host: HostSizes) -> Lowered:
    numbers = _numbers(op.attributes["dimension_numbers"], stablehlo.GatherDimensionNumbers)
    x, indices, y = map(type_of, (op.operands[0], op.operands[1], op.result))
    batch = iter(axis for axis in range(y.rank) if axis not in numbers.offset_dims)
    lookup = [None if axis == numbers.index_vector_dim else next(batch) for axis in range(indices.rank)]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    sliced = dict(
        zip((axis for axis in range(x.rank) if axis not in dropped), numbers.offset_dims, strict=True)
    )
    paired = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    along = sliced | {axis: lookup[other] for axis, other in paired}
    starts = {axis: number for number, axis in enumerate(numbers.start_index_map)}
    widths = host.of(op.operands[2]) if len(op.operands) > 2 else []
    sizes = {result: widths[axis] for axis, result in sliced.items() if widths}
    with ir.InsertionPoint(op):
        sizes |= {result: dim(op.operands[1], axis) for axis, result in enumerate(lookup)}
    values = {"axes": [(starts.get(axis), along.get(axis)) for axis in range(x.rank)], "lookup": lookup}
    return Call("primitives/gather", ("x", "indices"), (), ("y",), values), [
        sizes[axis] for axis in y.dynamic
    ]


def _matmul(op: Any, host: HostSizes) -> Lowered:
    numbers = _numbers(op.attributes["dot_dimension_numbers"], stablehlo.DotDimensionNumbers)
    sides = {
        "left": (op.operands[0], numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions),
        "right": (op.operands[1], numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions),
    }
    kept, free, axes, sources = type_of(op.result).rank, len(sides["left"][1]), {}, {}
    for side, (operand, shared, summed) in sides.items():
        loops = {axis: place for place, axis in enumerate(shared)}
        loops |= {axis: kept + place for place, axis in enumerate(summed)}
        for axis in range(type_of(operand).rank):
            if axis not in loops:
                loops[axis], free = free, free + 1
            sources[loops[axis]] = operand, axis
        axes[side] = [loops[axis] for axis in sorted(loops)]
    with ir.InsertionPoint(op):
        sizes = [dim(*sources[loop]) for loop in type_of(op.result).dynamic]
    return Call(
        "contract", tuple(sides), (), ("y",), {"axes": axes, "kept": kept, "summed": len(summed)}
    ), sizes


LOWERINGS = {
    "stablehlo.dynamic_reshape": _reshape,
    "stablehlo.dynamic_iota": _iota,
    "stablehlo.dynamic_broadcast_in_dim": _broadcast,
    "stablehlo.real_dynamic_slice": _slice,
    "stablehlo.concatenate": _concatenate,
    "stablehlo.gather": _gather,
    "stablehlo.dynamic_gather": _gather,
    "stablehlo.dot_general": _matmul,
}
