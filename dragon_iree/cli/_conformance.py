"""The conformance command, and its half that builds."""

import functools
import multiprocessing
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from dragon_iree import DragonError
from dragon_iree._platform.paths import temporary_folder
from dragon_iree.cli._common import Devices, Json, Junit, progress
from dragon_iree.cli._verify import conclude
from dragon_iree.conformance import _plan, _running
from dragon_iree.conformance._cases import CASES

app = typer.Typer()
Folder = Annotated[Path, typer.Argument(help="The folder of the cases' bundles.")]
Targets = Annotated[str | None, typer.Option(help="As for `build`. Default: what runs here.")]
Kernels = Annotated[str | None, typer.Option(help="Some of tensor-core, tiled, codegen. Default: all.")]
Dtypes = Annotated[str | None, typer.Option(help="Some of f32, f16, bf16. Default: all.")]
Cases = Annotated[str | None, typer.Option(help="The names of some cases. Default: all.")]
Pairwise = Annotated[
    bool, typer.Option("--pairwise", help="Only until each case, dtype and module have met each other.")
]
Jobs = Annotated[int, typer.Option(min=1, max=61, help="How many bundles to work on at once.")]


def _picked(option: str, text: str | None, known: Collection[str]) -> list[str]:
    names = list(known) if text is None else [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise DragonError(f"{option}: got {unknown[0]!r}, needs some of {', '.join(known)}")
    return list(dict.fromkeys(names))


def build_bundle(folder: Path, run: _plan.Run) -> str:
    from dragon_iree import compiler

    case = CASES[run.case]
    compiler.build(
        folder / run.bundle, **case.sizes._asdict(), dtype=run.dtype, target=run.target, kernels=run.kernels,
        entries=case.to_build, modules_only=True,
    )  # fmt: skip
    return run.bundle


@app.command()
def build(
    folder: Folder,
    target: Targets = None,
    kernels: Kernels = None,
    dtype: Dtypes = None,
    cases: Cases = None,
    pairwise: Pairwise = False,
    jobs: Jobs = 1,
) -> None:
    """Build the cases' bundles. Needs no GPU."""
    from dragon_iree import compiler

    choices = compiler.choices(target)
    for place, option, text in ((1, "kernels", kernels), (2, "dtype", dtype)):
        names = _picked(option, text, dict.fromkeys(choice[place] for choice in choices))
        choices = [choice for choice in choices if choice[place] in names]
    runs = _plan.every_run(choices, _picked("cases", cases, CASES))
    if not runs:
        raise DragonError("cases: none of these applies to these targets and dtypes; name others")
    runs = _plan.pairwise(runs) if pairwise else runs
    firsts = [group[0] for group in _plan.by_bundle(runs).values()]
    # A folder has a plan only while all of its bundles are those that the plan means.
    _plan.remove(folder)
    with progress(log=True) as show, ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        built = (pool.map if jobs > 1 else map)(functools.partial(build_bundle, folder), firsts)
        for number, name in enumerate(built, 1):
            show(f"built {name} ({number} of {len(firsts)})")
    _plan.write(folder, runs)


@app.command()
def run(
    folder: Folder, device: Devices = "auto", jobs: Jobs = 1, as_json: Json = False, junit: Junit = None
) -> None:
    """Run the cases that `conformance build` left in a folder. Needs only the runtime."""
    with progress() as show:
        report = _running.run_plan(folder, device, jobs, lambda name: show(f"ran {name}"))
    conclude(report, as_json, junit)


@app.callback(invoke_without_command=True)
def both(
    context: typer.Context,
    target: Targets = None,
    kernels: Kernels = None,
    dtype: Dtypes = None,
    cases: Cases = None,
    pairwise: Pairwise = False,
    device: Devices = "auto",
    jobs: Jobs = 1,
    as_json: Json = False,
    junit: Junit = None,
) -> None:
    """Build and run the cases that break kernels like these. `build` and `run` are the two halves."""
    if half := context.invoked_subcommand:
        if any(context.params[each.name] != each.default for each in context.command.params if each.name):
            raise DragonError(f"conformance: got options before `{half}`; put them after it")
        return
    _running.matching(device)
    with temporary_folder() as folder:
        build(folder, target, kernels, dtype, cases, pairwise, jobs)
        run(folder, device, jobs, as_json, junit)
