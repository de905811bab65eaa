"""Adds up what other kernels left in parts. There are no atomics, so a result has the same bits each time."""

import triton
import triton.language as tl


@triton.jit
def sum_partials(parts, out, count, rows, COLUMNS: tl.constexpr, BP: tl.constexpr, BI: tl.constexpr):
    """out [outer, rows, COLUMNS] = the sum over axis 1 of parts [outer, count, rows, COLUMNS]"""
    inner = rows.to(tl.int64) * COLUMNS
    across = tl.cdiv(inner, BI).to(tl.int32)
    outer = (tl.program_id(0) // across).to(tl.int64)
    i = (tl.program_id(0) % across).to(tl.int64) * BI + tl.arange(0, BI)
    total = tl.zeros((BP, BI), tl.float32)
    # Numbers that cannot be loaded in vectors would take too many addresses at once.
    for start in tl.range(0, count, BP, loop_unroll_factor=1 if COLUMNS % 2 else 4):
        part = start + tl.arange(0, BP)[:, None]
        inside = (part < count) & (i < inner)[None, :]
        total += tl.load(parts + (outer * count + part) * inner + i[None, :], inside, 0.0)
    tl.store(out + outer * inner + i, tl.sum(total, 0), i < inner)


# The elements that a program of `is_done` adds up.
SUMMED = tl.constexpr(2048)


@triton.jit
def is_done(parts, out, splits, count, rows, COLUMNS: tl.constexpr, ONLY_SPLIT: tl.constexpr):
    """Whether the other launch of `Launcher.split` has the matmuls. The second then adds up its `parts`."""
    if ONLY_SPLIT:
        done = splits == 1
    elif parts is None:
        done = False
    else:
        done = count > 1
        if done:
            sum_partials(parts, out, count, rows, COLUMNS, 2, SUMMED)
    return done


@triton.jit
def _add_row(total, terms, count):
    for start in range(0, count, total.shape[0]):
        i = start + tl.arange(0, total.shape[0])
        total += tl.load(terms + tl.program_id(0) * count + i, i < count, 0.0)
    return total


@triton.jit
def decay_gradient(first, second, third, fourth, out, n1, n2, n3, n4):
    """out[h] = the sum of row h of four arrays [H, n]"""
    total = _add_row(_add_row(tl.zeros((2048,), tl.float32), first, n1), second, n2)
    tl.store(out + tl.program_id(0), tl.sum(_add_row(_add_row(total, third, n3), fourth, n4)))
