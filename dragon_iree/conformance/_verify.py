"""Runs every entry point of a bundle, on each device here that one of its modules fits."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dragon_iree import bundle, runtime
from dragon_iree._core.dtypes import F32
from dragon_iree._core.errors import DragonError
from dragon_iree.conformance import _functions
from dragon_iree.conformance._probe import Probe
from dragon_iree.conformance._problems import Lowrank, Recurrent
from dragon_iree.conformance._report import Outcome, Report, Verdicts
from dragon_iree.conformance._trial import Sizes, Trial
from dragon_iree.runtime.backends.selection import matching, reasons_against

# Those near 1 carry a state across a chunk's edge. 1.01 is lowered where it would grow past f16's range.
LASTING, FADING = (1.01, 0.999, -0.7, 0.0), (1.0, 1e-30, math.exp(-20), math.exp(-5))
# More tokens than in any tile, and no multiple of one.
PAST_A_TILE = 259
HISTORY_ELEMENTS = 2**24


class Shape(NamedTuple):
    batch: int
    time: int
    decays: tuple[float, ...]


def _shapes(entry: bundle.Entry, sizes: Sizes, chunk: int) -> list[Shape]:
    if "T" not in entry.inputs[0].shape:
        return [Shape(1, 1, LASTING), Shape(2, 1, FADING)]
    if entry.results[0].name == "history":
        return [Shape(1, min(max(HISTORY_ELEMENTS // math.prod(sizes), 3), 37), LASTING)]
    return [Shape(1, PAST_A_TILE if "lowrank" in entry.op else chunk + 67, LASTING), Shape(2, 17, FADING)]


def _problems(trial: Trial, is_lowrank: bool, x_heads: int, shape: Shape) -> list[Lowrank | Recurrent]:
    """With fewer heads than decays, it takes several problems to try them all."""
    if is_lowrank:
        return [Lowrank(trial, shape.batch, shape.time, x_heads)]
    decays, heads = np.minimum(shape.decays, 8 ** (1 / shape.time)).astype(F32), trial.sizes.heads
    return [
        Recurrent(trial, shape.batch, shape.time, x_heads, np.resize(np.roll(decays, -first), heads))
        for first in range(0, len(decays), heads)
    ]


def _judge(
    trial: Trial, probe: Probe, entry: bundle.Entry, problems: Callable[[], list[Lowrank | Recurrent]]
) -> Verdicts:
    trial.verdicts = []
    has_state = all("rho" in (each.name for each in side) for side in (entry.inputs, entry.results))
    ways = (False, True) if has_state and entry.op == "recurrent_attention" else (False,)
    for problem in problems():
        runs = {inplace: probe(entry, problem.inputs, ("rho",) * inplace) for inplace in ways}
        for tensor in entry.results:
            values, terms = problem.expected(entry, tensor.name)
            label = f"gradient of {tensor.name}" if entry.op.endswith("backward") else tensor.name
            for inplace, results in runs.items():
                trial.judge(
                    f"{label}, in place" if inplace else label, results[tensor.name], values,
                    head_axis=int(values.ndim > 3), terms=terms, decay_gradient=tensor.name == "decay",
                )  # fmt: skip
    return trial.verdicts


def _run(
    opened: bundle.Bundle, module: runtime.Module, chunk: int, row: Outcome, progress: Callable[[str], None]
) -> Iterator[Outcome]:
    manifest, probe = module.manifest, Probe(module)
    sizes = Sizes(manifest.heads, manifest.embd, manifest.latent)
    # Entry points that can share their inputs run together, so that only one problem is in memory.
    groups: dict[tuple[bool, int, Shape], list[bundle.Entry]] = {}
    for entry in manifest.entries:
        if entry.op == bundle.FUNCTION:
            progress(f"{row.target} on {row.device}: {entry.name}")
            yield from _functions.check(opened, probe, entry, row)
            continue
        if entry.op not in bundle.OPS:
            yield replace(row, case=entry.name, detail=f"this release has no reference for {entry.op}")
            continue
        leading = next(tensor for tensor in entry.inputs if tensor.name in ("x", "value"))
        for shape in _shapes(entry, sizes, chunk):
            groups.setdefault((leading.name == "x", int(leading.shape[1]), shape), []).append(entry)
    for group, entries in groups.items():
        trial = Trial(module, sizes, manifest.dtype, chunk)
        problems, shape = functools.cache(functools.partial(_problems, trial, *group)), group[2]
        for entry in entries:
            case = f"{entry.name}, B={shape.batch} T={shape.time}"
            progress(f"{row.target} on {row.device}: {case}")
            yield replace(row, case=case).after(functools.partial(_judge, trial, probe, entry, problems))


def verify(
    path: str | os.PathLike[str], device: str = "auto", progress: Callable[[str], None] = lambda stage: None
) -> Report:
    """A damaged file is refused, also where it is one that nothing here would run."""
    opened = bundle.read(path)
    manifest = opened.manifest
    for file in manifest.files:
        opened.content(file)
    allowed, outcomes = matching(device, {target.device for target in manifest.targets}), []
    for target in manifest.targets:
        for name, lack in reasons_against(target, allowed, device).items():
            row = Outcome(name, target.name, target.kernels, manifest.dtype, "every entry point")
            if lack:
                outcomes.append(replace(row, detail=lack))
                continue
            progress(f"{target.name} on {name}: loading")
            try:
                module = runtime.load(path, name, target=target.name)
            except DragonError as error:
                outcomes.append(row.stopped_by(error))
            else:
                outcomes += sorted(
                    _run(opened, module, target.chunk, row, progress), key=lambda each: each.case
                )
    return Report.of("verify", allowed, outcomes)
