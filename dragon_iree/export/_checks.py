"""A bundle's test vectors as checks.bin, which library/self_test.c describes and runs."""

from typing import Any, NamedTuple

import numpy as np

from dragon_iree import bundle
from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree.bundle import _examples

ALIGNMENT = 64


def aligned(count: int) -> int:
    return count + -count % ALIGNMENT


def padded(content: bytes, grain: int = ALIGNMENT) -> bytes:
    return bytes(content) + bytes(-len(content) % grain)


def _counted(count: int, content: bytes) -> bytes:
    return count.to_bytes(4, "little") + padded(content, 4)


def call_bytes(
    opened: bundle.Manifest, entry: bundle.Entry, table: dict[str, Any], sizes: Any, skip: Any = ()
) -> int:
    """For the scratch, and for each tensor that is neither in place nor one of `skip`."""
    tensors = zip((*entry.inputs, *entry.results), table["tensors"], strict=True)
    own = [
        each.bytes_at(*sizes)
        for number, (each, row) in enumerate(tensors)
        if not (row["in_place"] or number in skip)
    ]
    return sum(map(aligned, [*own, opened.targets[0].scratch_bytes(entry.name, *sizes)]))


class Checks(NamedTuple):
    content: bytes
    rows: list[dict[str, Any]]
    memory_bytes: int


def read(opened: bundle.Bundle, tables: list[dict[str, Any]]) -> Checks:
    files, content, rows, most = {file.name: file for file in opened.manifest.checks}, b"", [], 0
    for entry, table in zip(opened.manifest.entries, tables, strict=True):
        for name in filter(files.__contains__, (_examples.file_name(entry, number) for number in range(2))):
            example = _examples.Example.from_bytes(opened.content(files[name]))
            # An input without a pattern comes from another entry point.
            if any(each.name not in example.patterns for each in entry.inputs):
                continue
            about = {"batch": example.batch, "time": example.time, "tolerance": example.tolerance}
            rows.append({"entry": entry.name, "offset": len(content), **about})
            most = max(most, call_bytes(opened.manifest, entry, table, (example.batch, example.time)))
            for each in entry.inputs:
                pattern = example.patterns[each.name].astype(ELEMENTS[each.dtype]).tobytes()
                content += _counted(len(pattern), pattern)
            for each in entry.results:
                right = [
                    found[each.name]
                    for found in (example.samples, example.alternatives)
                    if each.name in found
                ]
                content += _counted(
                    len(right), np.array(right, "<i4" if each.dtype == "i32" else "<f4").tobytes()
                )
    return Checks(content, rows, most)
