"""Times each call, and checks what it gave against the model in float64."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from build_tools.benchmark.results import Record
from build_tools.benchmark.suites.generation import clients, peer, trained
from build_tools.benchmark.suites.generation.cases import SUITES, TRAINED, Row, enters, rows_of
from build_tools.benchmark.suites.model import cases, contenders
from build_tools.benchmark.suites.model.cases import Case, Contender
from build_tools.benchmark.suites.ops import problem
from build_tools.benchmark.timing import Job, Turn
from dragon_iree import models, reference

# A stream reads this many tokens in a turn, or one call's, so that its tail is folded as often as in use.
STEPS = 64
REPEATS, TRIALS = 5, 3
# The server's. A reply is text, and at this one a trained model writes no byte that is not.
TEMPERATURE = 0.5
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


def _sampled(prompt: np.ndarray, tokens: Any, seed: int, oracle: Oracle, dtype: str) -> tuple[float, float]:
    """A token is right if its draw lies in its share of the oracle's distribution."""
    logits = oracle(np.append(prompt, tokens)[:-1])[len(prompt) - 1 :]
    odds, at = np.exp(logits - np.logaddexp.reduce(logits, 1)[:, None]), (np.arange(len(tokens)), tokens)
    ends, draws = odds.cumsum(1)[at], np.random.default_rng(seed).random(len(tokens))
    return reference.judge(draws, draws.clip(ends - odds[at], ends), dtype, head_axis=None, each_element=True)


def _generate(row: Row, model: models.Model, text: np.ndarray, oracle: Oracle, dtype: str) -> Trial:
    def call() -> list[int]:
        return list(model.generate_tokens(text[: row.read], row.sampled, seed=0))

    def trial() -> tuple[float, tuple[float, float]]:
        seconds, tokens = _timed(call, 1 if row.sampled > 1 else REPEATS)
        return seconds, _sampled(text[: row.read], tokens, 0, oracle, dtype)

    return trial


def _serve(row: Row, server: clients.Server, text: np.ndarray, oracle: Oracle, dtype: str) -> Trial:
    """From the first request to the last reply. Each has a prompt of its own, and the last is checked."""
    prompts, common = [text[at : at + row.read] for at in range(row.rows)], {"temperature": TEMPERATURE}
    requests = [
        common | {"prompt": each.tolist(), "max_tokens": row.sampled, "seed": seed}
        for seed, each in enumerate(prompts)
    ]

    def trial() -> tuple[float, tuple[float, float]]:
        seconds, replies = _timed(lambda: server.ask(requests), 1)
        texts = list(map(clients.text_of, replies))
        assert {len(each) for each in texts} == {row.sampled}
        given = prompts[-1], list(texts[-1].encode()), row.rows - 1
        return seconds / row.sampled, _sampled(*given, lambda ids: oracle(ids) / TEMPERATURE, dtype)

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
    options, text = contender.variant.get("bundle", {}), cases.tokens(case).ravel()
    if not options:
        model: Any = peer.Model(case)
    else:
        load = clients.Server if row.call == "serve" else models.load
        model = load(bundles / contender.folder, options["target"].partition("-")[0])

    def oracle(ids: np.ndarray) -> np.ndarray:
        return contenders.oracle(
            case, ids, case.thresholds, ("layers", "ends") * (options.get("weights") == "int8")
        )[0]

    prepare: Any = {"generate": _generate, "fork": _fork, "feed": _feed, "serve": _serve}[row.call]
    trial = prepare(row, model, text, oracle, options.get("state", case.dtype))
    # On CUDA a call that comes again is first bound, and then captured.
    for _ in range(3 if row.call == "feed" and problem.DEVICE == "cuda" else 1):
        trial()

    def turn() -> Record:
        # A CPU's suite takes several turns instead.
        times, verdicts = zip(
            *(trial() for _ in range(1 if problem.DEVICE == "cpu" else TRIALS)), strict=True
        )
        error, limit = max(verdicts)
        return {"milliseconds": 1000 * statistics.median(times), "error": error, "error_share": error / limit}

    return turn


def _sparsity(case: Case) -> Turn:
    _, shares = contenders.oracle(case, cases.tokens(case).ravel()[:512], case.thresholds, ())
    return lambda: {"not_zero": shares}


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    timed, jobs = SUITES[suite], []
    if timed[0].model == TRAINED:
        timed = [trained.train(timed[0], folder, text)]
        jobs.append(Job({"name": "sparsity"}, functools.partial(_sparsity, timed[0])))
    return jobs + [
        Job({"row": row.name, **each._asdict()}, functools.partial(_contend, row, case, each, folder))
        for row in rows_of(suite)
        for case in timed
        for each in case.contenders
        if enters(each, row)
    ]
