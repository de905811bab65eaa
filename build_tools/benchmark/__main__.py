"""Times our bundles beside their peers. The three steps can run on different machines.

build SUITE FOLDER          needs the compiler: builds the bundles
run SUITE FOLDER RESULTS    needs the device, PyTorch, JAX and for cuda fla-core: measures, and writes JSON
report RESULTS              writes that suite's tables in the docs, and for cuda the README's table and plot
"""

import argparse
import datetime
import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from build_tools.benchmark.rows import EMPTY_BUNDLE, OURS, PEERS
from build_tools.benchmark.suites import SUITES, bundle_name

Records = list[dict[str, Any]]
# The entry points that the rows call.
ENTRIES = [
    *(f"=relu_lowrank{suffix}" for suffix in ("", "_backward_x_weight")),
    *(f"=recurrent_attention{suffix}" for suffix in ("", "_step", "_backward_query_value", "_backward")),
]


def build(suite: str, folder: Path, target: str) -> None:
    from dragon_iree import compiler

    rows, contenders = SUITES[suite]
    bundles: dict[str, Any] = {
        bundle_name(row, variant): (row, {"target": target} | variant)
        for row in rows
        for name, variant in contenders(row)
        if name == OURS or "target" in variant
    }
    for name, (row, options) in bundles.items():
        print(name, flush=True)
        _, heads, _, latent, embd = row.shape
        compiler.build(
            folder / name, heads=heads, embd=embd, latent=latent, dtype=row.dtype,
            entries=ENTRIES, modules_only=True, **options,
        )  # fmt: skip
    if suite == "cuda":
        _build_empty(folder, target)


def _build_empty(folder: Path, target: str) -> None:
    from dragon_iree.bundle import Entry, Tensor
    from dragon_iree.compiler import _entries, _kernels, _parts, _targets
    from dragon_iree.ops import _attention

    entry = Entry("empty", "empty", (Tensor("terms", "f32", (1, 1)),), (Tensor("sum", "f32", (1,)),))
    program = _entries.Program(entry, lambda terms: {"sum": _attention.total((terms,) * 4)})
    spec = _targets.TARGETS[target]
    kernels = _kernels.named("tensor-core", spec, "f32", 1)
    _parts.write_module(folder / EMPTY_BUNDLE, (1, 1, 1, "f32"), [program], spec, kernels)


def _order(job: dict[str, Any]) -> int:
    """The slowest compilations of the headline rows start first, and what matters least comes last."""
    if job["name"] not in PEERS:
        return 1
    if job["name"] in ("torch.compile", "jax.jit"):
        return 2
    if job["row"].endswith(("train, bf16", "long, bf16")) and job["variant"]["chunk"] in (64, 512):
        return 0
    return 4 if "backward" in job["row"] else 3


def _on_the_cpu(folder: Path, only: str) -> Iterator[Records]:
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    from build_tools.benchmark import jobs, rounds

    (rows, contenders), records = SUITES["cpu"], [jobs.processor()]
    for row in rows:
        entered = [each for each in contenders(row) if re.search(only, f"{row.label} {each.name}")]
        for record in rounds.run(row, entered, folder):
            print(json.dumps(record), flush=True)
            records.append(record)
        yield records


def _on_the_card(suite: str, folder: Path, only: str, seconds: float, workers: int) -> Iterator[Records]:
    os.environ |= {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TORCHINDUCTOR_COMPILE_THREADS": "8",
        "TORCHINDUCTOR_AUTOTUNE_NUM_CHOICES_DISPLAYED": "0",
        "OMP_NUM_THREADS": "2",
    }
    from build_tools.benchmark import jobs, turns

    rows, contenders = SUITES[suite]
    entered = [(row, contender) for row in rows for contender in contenders(row)]
    planned: list[tuple[dict[str, Any], turns.Job]] = [
        ({"row": row.label, **contender._asdict()}, functools.partial(jobs.contend, row, contender, folder))
        for row, contender in entered
    ]
    planned.append(({"name": "ceilings"}, jobs.ceilings))
    planned += [
        ({"name": job.__name__}, functools.partial(job, folder))
        for job in (jobs.empty_call, jobs.unpinned, jobs.growth)
        if suite == "cuda"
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
        yield records


def run(suite: str, folder: Path, results: Path, only: str, seconds: float, workers: int) -> None:
    for records in (
        _on_the_cpu(folder, only) if suite == "cpu" else _on_the_card(suite, folder, only, seconds, workers)
    ):
        from build_tools.benchmark.jobs import versions

        whole = {
            "suite": suite,
            "date": str(datetime.date.today()),
            "versions": versions(),
            "records": records,
        }
        results.write_text(json.dumps(whole, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    building, running, reporting = map(steps.add_parser, ("build", "run", "report"))
    for step in (building, running):
        step.add_argument("suite", choices=SUITES)
    building.add_argument("folder", type=Path)
    building.add_argument("--target", default="cuda-sm90", help="for the cuda suite")
    running.add_argument("folder", type=Path)
    running.add_argument("results", type=Path)
    running.add_argument("--only", default="", help="a regular expression for the rows and contenders to run")
    running.add_argument("--seconds", type=float, default=3600, help="give up on what is unfinished by then")
    running.add_argument("--workers", type=int, default=12, help="jobs at once; each needs about 6 GB")
    reporting.add_argument("results", type=Path)
    arguments = vars(parser.parse_args())
    if (chosen := arguments.pop("step")) == "report":
        from build_tools.benchmark import report

        report.write(**arguments)
    else:
        {"build": build, "run": run}[chosen](**arguments)  # type: ignore[operator]


if __name__ == "__main__":
    main()
