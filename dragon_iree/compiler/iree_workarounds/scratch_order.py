"""Puts the arrays of an entry point's scratch in a fixed order, between two parts of IREE's stream phase.

IREE orders the results that nothing reads by their addresses in its own memory, so two builds could differ.
"""

from typing import Any

from iree.compiler import ir

from dragon_iree.compiler.lowering.builders import create, walk

# IREE's stream phase up to where it lists the arrays, and from where it lays them out. Loops become branches
# first: in an scf.while that phase loses the offset of an array that the loop starts from.
BEFORE = (
    "util.func(convert-scf-to-cf), iree-util-verify-initialization-order, "
    "iree-stream-tensor-transformation-pipeline, "
    "iree-stream-async-transformation-pipeline, iree-stream-schedule-allocation, strip-debuginfo"
)
AFTER = (
    "iree-stream-cmd-transformation-pipeline, iree-stream-optimization-pipeline, "
    "iree-stream-cleanup-pipeline, symbol-dce"
)


def _sort(pack: Any, places: dict[Any, int]) -> None:
    """By lifetime, and then by first use."""
    total, *offsets = pack.results
    first = len(pack.operands) - len(offsets)
    operands, ends = list(pack.operands), list(pack.attributes["lifetime_intervals"])

    def key(array: int) -> Any:
        uses = sorted((places[use.owner.operation], use.operand_number) for use in offsets[array].uses)
        return ends[2 * array].value, ends[2 * array + 1].value, uses

    order = sorted(range(len(offsets)), key=key)
    attributes = {name: pack.attributes[name] for name in pack.attributes}
    attributes["lifetime_intervals"] = ir.ArrayAttr.get(
        [ends[2 * n + side] for n in order for side in (0, 1)]
    )
    with ir.InsertionPoint(pack):
        sizes = [operands[first + array] for array in order]
        twin = create(pack.name, [total.type] * len(pack.results), *operands[:first], *sizes, **attributes)
    for old, new in zip([total, *(offsets[array] for array in order)], twin.results, strict=True):
        old.replace_all_uses_with(new)
    pack.erase()


def settle(listed: bytes) -> bytes:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(listed)
        for pack in walk(module.operation, "stream.resource.pack"):
            _sort(pack, {op: place for place, op in enumerate(walk(pack.parent, None))})
        return module.operation.get_asm(binary=True)
