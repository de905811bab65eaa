"""Times our bundles beside their peers, and checks each result. The steps can run on different machines.

build SUITE FOLDER    needs the compiler: builds the bundles
run SUITE FOLDER      needs the device and the peers: measures, and writes the suite's JSON
report SUITE          writes that suite's tables and plots in the docs
"""

import argparse
import importlib
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from build_tools.benchmark import results, timing


class Suite(NamedTuple):
    family: str
    # On a CPU, how many turns each contender takes. On a GPU it takes one, in a process of its own.
    rounds: int = 0
    workers: int = 12


SUITES = {
    "cuda": Suite("ops"),
    "vulkan": Suite("ops"),
    "cpu": Suite("ops", rounds=9),
    "model-gpu": Suite("model"),
    "model-cpu": Suite("model", rounds=15),
    "model-loss": Suite("model", rounds=1),
    "generation-gpu": Suite("generation", workers=2),
    "generation-sizes": Suite("generation", workers=2),
    "generation-cpu": Suite("generation", rounds=5),
    "training": Suite("training", workers=1),
    "training-h100": Suite("training", workers=1),
    "training-cpu": Suite("training", rounds=5),
    "training-avx512": Suite("training", rounds=5),
    "export": Suite("export", rounds=9),
    "startup": Suite("startup", rounds=1),
}
ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
ON_GPU = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TORCHINDUCTOR_COMPILE_THREADS": "8",
    "TORCHINDUCTOR_AUTOTUNE_NUM_CHOICES_DISPLAYED": "0",
    "OMP_NUM_THREADS": "2",
}


def _part(suite: str, name: str) -> Any:
    return importlib.import_module(f"build_tools.benchmark.suites.{SUITES[suite].family}.{name}")


def run(
    suite: str, folder: Path, file: Path, text: Path | None, only: str, seconds: float, workers: int
) -> None:
    _, rounds, usual_workers = SUITES[suite]
    os.environ |= ON_CPU if rounds else ON_GPU
    from build_tools.benchmark import machine

    jobs = [
        job
        for job in _part(suite, "jobs").plan(suite, folder, text)
        if re.search(only, json.dumps(job.label))
    ]
    jobs.insert(0, timing.Job({"name": "machine"}, machine.cpu if rounds else machine.gpu))
    # The file is whole at every moment, so a run that is cut short still counts what it left out.
    records = [job.label | {"failed": "did not finish"} for job in jobs]
    for index, record in (
        timing.in_rounds(jobs, rounds) if rounds else timing.in_turns(jobs, workers or usual_workers, seconds)
    ):
        records[index] = jobs[index].label | record
        print(
            {key: each for key, each in records[index].items() if key not in ("kernels", "losses")},
            flush=True,
        )
        results.save(file, suite, records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    building, running, reporting = map(steps.add_parser, ("build", "run", "report"))
    for step in (building, running, reporting):
        step.add_argument("suite", choices=SUITES)
    for step in (building, running):
        step.add_argument("folder", type=Path)
    for step in (running, reporting):
        step.add_argument("--results", type=Path, help="the JSON; by default the suite's own, in results/")
    running.add_argument("--text", type=Path, help="what a suite trains on, or `model-loss` scores")
    running.add_argument("--only", default="", help="a regular expression for the rows and contenders to run")
    running.add_argument("--seconds", type=float, default=3600, help="give up on what is unfinished by then")
    running.add_argument("--workers", type=int, help="jobs at once on a GPU; each takes 6 GB, or 35 to train")
    given = parser.parse_args()
    file = getattr(given, "results", None) or results.FOLDER / f"{given.suite}.json"
    if given.step == "build":
        _part(given.suite, "cases").build(given.suite, given.folder)
    elif given.step == "run":
        run(given.suite, given.folder, file, given.text, given.only, given.seconds, given.workers)
    else:
        results.fill(_part(given.suite, "report").sections(results.Results(file)))


if __name__ == "__main__":
    main()
