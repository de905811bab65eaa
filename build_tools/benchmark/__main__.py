"""Times our bundles beside their peers. The three steps can run on different machines.

build FOLDER           needs the compiler and Triton: builds the bundles
run FOLDER RESULTS     needs the card, PyTorch, JAX and fla-core: measures, and writes JSON
report RESULTS         writes the tables in docs/speed.md and the README, and the plot
"""

import argparse
import datetime
import functools
import json
import os
import re
from pathlib import Path
from typing import Any

from build_tools.benchmark.rows import EMPTY_BUNDLE, PEERS, ROWS


def build(folder: Path, target: str) -> None:
    from dragon_iree import compiler
    from dragon_iree.bundle import Entry, Tensor
    from dragon_iree.compiler import _build, _entries, _kernels, _targets
    from dragon_iree.ops import _attention

    for name, row in {row.bundle: row for row in ROWS}.items():
        print(name, flush=True)
        _, heads, _, latent, embd = row.shape
        compiler.build(folder / name, heads=heads, embd=embd, latent=latent, dtype=row.dtype, target=target)
    entry = Entry("empty", "empty", (Tensor("terms", "f32", (1, 1)),), (Tensor("sum", "f32", (1,)),))
    program = _entries.Program(entry, lambda terms: {"sum": _attention.total((terms,) * 4)})
    spec = _targets.TARGETS[target]
    _build.write_bundle(
        folder / EMPTY_BUNDLE, (1, 1, 1, "f32"), [program], [(spec, _kernels.choose("auto", spec, "f32", 1))]
    )


def _order(job: dict[str, Any]) -> int:
    """The slowest compilations of the headline rows start first, and what matters least comes last."""
    if job["name"] not in PEERS:
        return 1
    if job["name"] in ("torch.compile", "jax.jit"):
        return 2
    if job["row"].endswith(("train, bf16", "long, bf16")) and job["variant"]["chunk"] in (64, 512):
        return 0
    return 4 if "backward" in job["row"] else 3


def run(folder: Path, results: Path, only: str, seconds: float, workers: int) -> None:
    os.environ |= {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TORCHINDUCTOR_COMPILE_THREADS": "8",
        "TORCHINDUCTOR_AUTOTUNE_NUM_CHOICES_DISPLAYED": "0",
        "OMP_NUM_THREADS": "2",
    }
    from build_tools.benchmark import contenders, jobs, turns

    entered = [(row, contender) for row in ROWS for contender in contenders.for_row(row)]
    planned: list[tuple[dict[str, Any], turns.Job]] = [
        ({"row": row.label, **contender._asdict()}, functools.partial(jobs.contend, row, contender, folder))
        for row, contender in entered
    ]
    planned.append(({"name": "ceilings"}, jobs.ceilings))
    planned += [
        ({"name": job.__name__}, functools.partial(job, folder))
        for job in (jobs.empty_call, jobs.unpinned, jobs.growth)
    ]
    planned = [each for each in planned if re.search(only, json.dumps(each[0]))]
    planned.sort(key=lambda each: _order(each[0]))

    # The file is whole at every moment, so a run that is cut short still counts what it left out.
    records = [label | {"failed": "did not finish"} for label, _ in planned]
    # Jobs are forked from a process that has imported these. None of them may start CUDA.
    preload = ["torch", "jax", "sympy"]
    for index, record in turns.run([job for _, job in planned], workers, seconds, preload):
        records[index] = planned[index][0] | record
        print(json.dumps(records[index]), flush=True)
        whole = {"date": str(datetime.date.today()), "versions": jobs.versions(), "records": records}
        results.write_text(json.dumps(whole, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    building, running, reporting = map(steps.add_parser, ("build", "run", "report"))
    building.add_argument("folder", type=Path)
    building.add_argument("--target", default="cuda-sm90")
    running.add_argument("folder", type=Path)
    running.add_argument("results", type=Path)
    running.add_argument("--only", default="", help="a regular expression for the rows and contenders to run")
    running.add_argument("--seconds", type=float, default=3600, help="give up on what is unfinished by then")
    running.add_argument("--workers", type=int, default=12, help="jobs at once; each needs about 6 GB")
    reporting.add_argument("results", type=Path)
    arguments = vars(parser.parse_args())
    if (step := arguments.pop("step")) == "report":
        from build_tools.benchmark import report

        report.write(**arguments)
    else:
        {"build": build, "run": run}[step](**arguments)  # type: ignore[operator]


if __name__ == "__main__":
    main()
