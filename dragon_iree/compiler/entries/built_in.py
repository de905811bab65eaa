"""The built-in entry points as programs."""

import functools
from collections.abc import Collection

from dragon_iree.bundle import Entry
from dragon_iree.bundle._entry_points import CHUNKS, LATENTS, SAVED, Sizes, picked
from dragon_iree.compiler.entries.program import Program
from dragon_iree.ops.entry_points import FUNCTIONS


def _program(op: str, entry: Entry) -> Program:
    function = functools.partial(FUNCTIONS[op], tuple(tensor.name for tensor in entry.results))
    saved, latents = (each.split() if op.startswith("layer") else [] for each in (SAVED, LATENTS))
    passed = *CHUNKS.split(), *latents
    opaque = tuple(each.name for each in (*entry.inputs, *entry.results) if each.name in passed)
    return Program(entry, function, read_again=(*saved, *opaque), opaque=opaque, is_built_in=True)


def select(heads: int, embd: int, latent: int, dtype: str, names: Collection[str] | None) -> list[Program]:
    """The entry points that `names` picks. An op's name picks all of its own, and "=name" just one."""
    return [_program(*each) for each in picked(Sizes(heads, embd, latent, dtype), names)]
