"""Skips a dispatch over no elements, as x[:, 1:] has where T is 1. CUDA fails on it, and stays failed."""

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from dragon_iree.compiler.lowering.builders import constant, walk


def skip(hal: bytes) -> bytes:
    """`hal` is the module after IREE's phase of that name."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(hal)
        for dispatch in walk(module.operation, "hal.command_buffer.dispatch"):
            # They follow the command buffer, the executable and the entry point.
            x, y, z = list(dispatch.operands)[3:6]
            with ir.InsertionPoint(dispatch):
                fewest = arith.minui(x, arith.minui(y, z))
                guard = scf.IfOp(arith.cmpi(arith.CmpIPredicate.ne, fewest, constant(0)))
            with ir.InsertionPoint(guard.then_block):
                dispatch.move_before(scf.YieldOp([]).operation)
        return module.operation.get_asm(binary=True)
