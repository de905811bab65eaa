"""Times each call, and checks what it gave against the model in float64."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from build_tools.benchmark.results import Record
from build_tools.benchmark.suites.generation.cases import ROWS, SUITES, Row
from build_tools.benchmark.suites.model import cases, contenders
from build_tools.benchmark.suites.model.cases import Case, Contender
from build_tools.benchmark.timing import Job, Turn
from dragon_iree import models, reference

# A stream reads this many tokens in a turn, or one call's, so that its tail is folded as often as in use.
STEPS = 64
REPEATS = 5
# Ids to their logits in float64.
Oracle = Callable[[np.ndarray], np.ndarray]
# It gives the seconds of one call, and a verdict.
Trial = Callable[[], tuple[float, tuple[float, float]]]


def _timed(call: Callable[[], Any], count: int) -> tuple[float, Any]:
    """The median seconds, and the last result."""
    times = []
    for _ in range(count):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def _generate(row: Row, model: models.Model, text: np.ndarray, oracle: Oracle, dtype: str) -> Trial:
    """A token is right if its draw lies in its share of the oracle's distribution."""

    def call() -> list[int]:
        return list(model.generate_tokens(text[: row.read], row.sampled, seed=0))

    def trial() -> tuple[float, tuple[float, float]]:
        seconds, tokens = _timed(call, 1 if row.sampled > 1 else REPEATS)
        logits = oracle(np.append(text[: row.read], tokens)[:-1])[row.read - 1 :]
        odds, at = np.exp(logits - np.logaddexp.reduce(logits, 1)[:, None]), (np.arange(row.sampled), tokens)
        ends, draws = odds.cumsum(1)[at], np.random.default_rng(0).random(row.sampled)
        nearest = draws.clip(ends - odds[at], ends)
        return seconds, reference.judge(draws, nearest, dtype, head_axis=None, each_element=True)

    return trial


def _fork(row: Row, model: models.Model, text: np.ndarray, oracle: Oracle, dtype: str) -> Trial:
    (stream := model.stream()).feed(text[:STEPS])
    expected = oracle(text[: STEPS + 1])[-1:]

    def trial() -> tuple[float, tuple[float, float]]:
        seconds, twin = _timed(stream.fork, REPEATS)
        return seconds, reference.judge(twin.feed(text[STEPS : STEPS + 1]), expected, dtype, head_axis=None)

    return trial


def _feed(row: Row, model: models.Model, text: np.ndarray, oracle: Oracle, dtype: str) -> Trial:
    """Each row starts at another place in the text. The first and the last are checked."""
    length, stream = max(STEPS, row.read), model.stream(row.rows)
    tokens = np.stack([text[start : start + length] for start in range(row.rows)])
    pieces, expected = np.split(tokens, length // row.read, 1), np.stack(list(map(oracle, tokens[[0, -1]])))

    def trial() -> tuple[float, tuple[float, float]]:
        stream.reset()
        seconds, logits = _timed(lambda: list(map(stream.feed, pieces)), 1)
        found = np.concatenate(logits, 1)[[0, -1]]
        return seconds / len(pieces), reference.judge(found, expected, dtype, head_axis=None)

    return trial


def _contend(row: Row, case: Case, contender: Contender, bundles: Path) -> Turn:
    options = contender.variant["bundle"]
    model = models.load(bundles / contender.folder, options["target"].partition("-")[0])

    def oracle(ids: np.ndarray) -> np.ndarray:
        return contenders.oracle(case, ids, case.thresholds, options.get("weights") == "int8")[0]

    prepare = {"generate": _generate, "fork": _fork, "feed": _feed}[row.call]
    trial = prepare(row, model, cases.tokens(case).ravel(), oracle, options.get("state", case.dtype))
    trial()

    def turn() -> Record:
        seconds, (error, limit) = trial()
        return {"milliseconds": 1000 * seconds, "error": error, "error_share": error / limit}

    return turn


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    case = SUITES[suite]
    return [
        Job({"row": row.name, **each._asdict()}, functools.partial(_contend, row, case, each, folder))
        for row in ROWS
        for each in case.contenders
    ]
