"""Times a row's contenders on the CPU, in alternating rounds.

Cores are shared with whatever else the machine does, and their speed drifts. Short turns spread that evenly.
"""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from build_tools.benchmark import contenders, problem
from build_tools.benchmark.rows import Row
from build_tools.benchmark.suites import SCALING, Contender
from dragon_iree._benchmark import median_ms

ROUNDS = 9
TURN_SECONDS = 0.05
# Thread pools spin for a while after their last work, and would take cores from the next contender.
PAUSE_SECONDS = 0.15


def run(row: Row, entered: list[Contender], bundles: Path) -> Iterator[dict[str, Any]]:
    expected = problem.oracle(row, problem.inputs(row))
    calls, errors = [], []
    for contender in entered:
        call, results = contenders.prepare(contender, row, problem.inputs(row), bundles)
        calls.append(call)
        # Scaling is a measure of the memory's speed, and does not compute the op.
        errors.append(
            0.0 if contender.name == SCALING else max(problem.errors(row, results(), expected).values())
        )
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            own.append(median_ms(call, TURN_SECONDS))
    for contender, error, own in zip(entered, errors, times, strict=True):
        yield {
            "row": row.label,
            **contender._asdict(),
            "error_share": error,
            "milliseconds": statistics.median(own),
            "quartiles": statistics.quantiles(own, n=4)[::2],
        }
