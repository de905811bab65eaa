"""A function with a loop or a branch has no scratch. It allocates, in the order of the device's queue."""

from typing import Any

from iree.compiler import ir

from dragon_iree.compiler.lowering.builders import create, walk


def keep(function: Any) -> None:
    """IREE frees some arrays that the loop still carries, or that are the caller's.

    Without its orders to free, each goes when nothing refers to it.
    """
    for free in walk(function.operation, "stream.resource.dealloca"):
        with ir.InsertionPoint(free):
            awaited = (
                list(free.operands)[2:] or create("stream.timepoint.immediate", [free.result.type]).results
            )
        free.result.replace_all_uses_with(awaited[0])
        free.erase()


def wait_for_each(module: Any) -> None:
    """IREE's Vulkan queue holds back the work behind an allocation, and any thread may then release it.

    Two that do so at once can signal one semaphore out of order, and Mesa's drivers then lose the device.
    """
    for allocation in walk(module.operation, "stream.resource.alloca"):
        (array, ready), size = allocation.results, allocation.operands[0]
        with ir.InsertionPoint.after(allocation):
            counts = ir.DenseI32ArrayAttr.get([1, 1, 1])
            waited = create(
                "stream.timepoint.await", [array.type], array, size, ready,
                sync=ir.UnitAttr.get(), operandSegmentSizes=counts,
            )  # fmt: skip
        array.replace_all_uses_except(waited.result, waited.operation)
