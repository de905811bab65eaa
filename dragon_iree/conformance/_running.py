"""Runs a plan's cases on its prebuilt bundles. It needs only the runtime."""

import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path

from dragon_iree import bundle, runtime
from dragon_iree._core.errors import DragonError
from dragon_iree.conformance import _plan
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._plan import Run
from dragon_iree.conformance._report import Outcome, Report, Verdicts
from dragon_iree.conformance._trial import Trial
from dragon_iree.runtime.backends.selection import matching, reasons_against


def _verdicts(module: runtime.Module, run: Run) -> Verdicts:
    """Refuses a module that is not the one that the run is about."""
    manifest, sizes = module.manifest, CASES[run.case].sizes
    found = module.selection.kernels, manifest.dtype, (manifest.heads, manifest.embd, manifest.latent)
    if found != (run.kernels, run.dtype, sizes):
        raise DragonError(f"{run.bundle}: holds another module than its name says; build the cases again")
    trial = Trial(module, sizes, run.dtype, manifest.targets[0].chunk)
    CASES[run.case].run(trial)
    return trial.verdicts


def _run_bundle(path: Path, device: str, runs: list[Run]) -> list[Outcome]:
    module = runtime.load(path, device, target=runs[0].target)
    return [Outcome(device, *run).after(functools.partial(_verdicts, module, run)) for run in runs]


def _apart(path: Path, device: str, runs: list[Run]) -> list[Outcome]:
    """In a process of its own, so that a kernel that crashes fails only its own bundle's cases."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_run_bundle, path, device, runs).result()
    except BrokenProcessPool:
        raise DragonError("the process that ran it died") from None


def run_plan(folder: Path, device: str, jobs: int, progress: Callable[[str], None]) -> Report:
    groups = _plan.by_bundle(planned := _plan.read(folder))
    allowed = matching(device, {run.device for run in planned})

    def on_each_device(name: str) -> list[Outcome]:
        runs, outcomes = groups[name], list[Outcome]()
        place = runs[0].device
        try:
            target = bundle.read(folder / name).manifest.targets[0]
            lacks = reasons_against(target, allowed, device)
        except DragonError as error:
            return [Outcome(place, *run).stopped_by(error) for run in runs]
        for place, lack in lacks.items():
            rows = [Outcome(place, *run) for run in runs]
            try:
                outcomes += (
                    [replace(row, detail=lack) for row in rows]
                    if lack
                    else _apart(folder / name, place, runs)
                )
            except DragonError as error:
                outcomes += [row.stopped_by(error) for row in rows]
        progress(name)
        return outcomes

    # A case that fills the device's memory runs alone.
    large = [name for name, runs in groups.items() if any(CASES[run.case].scope == "gpu" for run in runs)]
    with ThreadPoolExecutor(jobs) as pool:
        found = list(pool.map(on_each_device, [name for name in groups if name not in large]))
    found += map(on_each_device, large)
    return Report.of("conformance", allowed, [outcome for outcomes in found for outcome in outcomes])
