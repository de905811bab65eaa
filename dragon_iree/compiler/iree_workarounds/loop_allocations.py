"""A function with a loop allocates, and IREE frees some arrays that the loop still carries, or that are the
caller's. Without its orders to free, each goes when nothing refers to it.
"""

from typing import Any

from iree.compiler import ir

from dragon_iree.compiler.lowering.builders import create, walk


def keep(function: Any) -> None:
    for free in walk(function.operation, "stream.resource.dealloca"):
        with ir.InsertionPoint(free):
            awaited = (
                list(free.operands)[2:] or create("stream.timepoint.immediate", [free.result.type]).results
            )
        free.result.replace_all_uses_with(awaited[0])
        free.erase()
