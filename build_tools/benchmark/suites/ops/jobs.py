"""Each contender on each row, and on CUDA the figures around them."""

import functools
from pathlib import Path

import torch

from build_tools.benchmark import machine
from build_tools.benchmark.results import Record
from build_tools.benchmark.suites.ops import contenders, problem
from build_tools.benchmark.suites.ops.cases import SCALING, SUITES, Contender
from build_tools.benchmark.suites.ops.rows import AUTOGRAD, OURS, PEERS, ROWS, Row
from build_tools.benchmark.timing import Job, Turn
from dragon_iree import runtime
from dragon_iree.conformance import _timing as work
from dragon_iree.conformance._timing import median_ms

SECONDS = 0.15 if problem.DEVICE == "cuda" else 0.05


def _contend(row: Row, contender: Contender, bundles: Path) -> Turn:
    inputs = problem.inputs(row)
    expected = problem.oracle(row, inputs)
    call, results = contenders.prepare(contender, row, inputs, bundles)
    # Scaling is a measure of the memory's speed, and does not compute the op.
    share = 0.0 if contender.name == SCALING else problem.error_share(row, results(), expected)
    del expected
    torch.cuda.empty_cache()
    for _ in range(3):
        call()

    def turn() -> Record:
        record: Record = {"error_share": share, "milliseconds": median_ms(call, SECONDS)}
        return record | ({"kernels": machine.kernels(call)} if contender.name in (OURS, AUTOGRAD) else {})

    return turn


def _growth(bundles: Path) -> Turn:
    """Time and memory at T and at ten times T, and the scratch of the backward pass at the train shape."""
    row = Row(work.RECURRENT_ALL, "long", "bf16")
    module = runtime.load(bundles / row.bundle, problem.DEVICE)
    target = next(each for each in module.manifest.targets if each.name == module.selection.target)
    short = problem.inputs(row)
    per_token = ("query", "value", "grad_context")
    calls = {}
    for factor in (1, 10):
        inputs = {
            name: array.repeat(1, 1, factor if name in per_token else 1, 1) if array.ndim == 4 else array
            for name, array in short.items()
        }
        placed = work.place(module, {name: problem.to_numpy(array) for name, array in inputs.items()})
        calls[factor * row.shape.time] = (
            work.RECURRENT.bind(module, placed),
            work.RECURRENT_ALL.bind(module, placed),
        )
    # `inputs` is now the long one.
    error_share = problem.error_share(row, calls[10 * row.shape.time][1](), problem.oracle(row, inputs))
    torch.cuda.empty_cache()
    train = ROWS[0].shape
    return lambda: {
        "error_share": error_share,
        "train_backward_scratch_bytes": target.scratch_bytes(
            "recurrent_attention_backward", train.batch, train.time
        ),
        "by_time": {
            time: {
                "forward_ms": median_ms(forward, SECONDS),
                "forward_backward_ms": median_ms(both, SECONDS),
                "forward_scratch_bytes": target.scratch_bytes("recurrent_attention", 1, time),
                "backward_scratch_bytes": target.scratch_bytes("recurrent_attention_backward", 1, time),
            }
            for time, (forward, both) in calls.items()
        },
    }


def _order(job: Job) -> int:
    """The slowest compilations of the headline rows start first, and what matters least comes last."""
    if (label := job.label)["name"] not in PEERS:
        return 1
    if label["name"] in ("torch.compile", "jax.jit"):
        return 2
    if label["row"].endswith(("train, bf16", "long, bf16")) and label["name"] != "fla":
        return 0
    return 4 if "backward" in label["row"] else 3


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    rows, entered = SUITES[suite]
    jobs = [
        Job({"row": row.label, **contender._asdict()}, functools.partial(_contend, row, contender, folder))
        for row in rows
        for contender in entered(row)
    ]
    jobs += [Job({"name": "growth"}, functools.partial(_growth, folder))] * (suite == "cuda")
    return jobs if suite == "cpu" else sorted(jobs, key=_order)
