"""Times each contender of a case, and checks the logits of the calls that it times."""

import functools
import statistics
import time
from pathlib import Path

import numpy as np

from build_tools.benchmark import machine
from build_tools.benchmark.results import Record
from build_tools.benchmark.suites.model import cases, contenders
from build_tools.benchmark.suites.model.cases import Case, Contender
from build_tools.benchmark.timing import Job, Turn
from dragon_iree import models, reference

# The first tokens of a decode are checked, and the whole of a prefill's first call.
CHECKED = 64
# The slowest peers get no longer than this for a turn.
TURN_SECONDS = 2
# The loss is that of the last tenth of a text, in windows of this many tokens.
WINDOW = 512


def _contend(case: Case, contender: Contender, bundles: Path) -> Turn:
    start, calls = contenders.prepare(case, contender, bundles), cases.tokens(case)
    checked, options = CHECKED if case.time == 1 else 1, contender.variant.get("bundle", {})
    thresholds, int8 = options.get("threshold", case.thresholds), list[str]()
    if options.get("weights") == "int8":
        int8 = ["layers"] if "commit" in contender.variant else ["layers", "ends"]
    expected, shares = contenders.oracle(case, calls[:checked].reshape(-1), thresholds, int8)
    start()(calls[0])

    def turn() -> Record:
        feed, logits, times = start(), list[np.ndarray](), []
        end = time.perf_counter() + TURN_SECONDS
        for tokens in calls:
            began = time.perf_counter()
            found = feed(tokens)
            times.append(time.perf_counter() - began)
            if len(logits) < checked:
                logits.append(contenders.to_host(found))
            elif began > end:
                break
        dtype = options.get("state", case.dtype)
        error, limit = reference.judge(np.concatenate(logits), expected, dtype, head_axis=None)
        record = {
            "milliseconds": 1000 * statistics.median(times),
            "error": error,
            "error_share": error / limit,
        }
        on_cuda = "CUDA" in contender.name or (case.time > 1 and case.model == "25M")
        kernels = {"kernels": machine.kernels(functools.partial(start(), calls[0]))} if on_cuda else {}
        return {**record, "not_zero": shares, **kernels}

    return turn


def _mean_loss(model: models.Model, text: np.ndarray) -> float:
    losses = []
    for start in range(0, len(text) - 1, WINDOW):
        window = text[start : start + WINDOW + 1]
        # A token at a time, as in generation, where a bf16 state is rounded most often.
        logits = np.concatenate(list(map(model.stream().feed, window[:-1, None]))).astype(np.float64)
        losses.append(np.logaddexp.reduce(logits, 1) - logits[np.arange(len(logits)), window[1:]])
    return float(np.concatenate(losses).mean())


def _loss(text: Path, case: Case, contender: Contender, bundles: Path) -> Turn:
    whole, folder = np.frombuffer(text.read_bytes(), np.uint8), bundles / contender.folder
    size = (folder / "weights.safetensors").stat().st_size
    return lambda: {"bytes": size, "loss": _mean_loss(models.load(folder), whole[len(whole) * 9 // 10 :])}


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    if suite == "model-loss" and not text:
        raise SystemExit("model-loss: needs --text")
    job = functools.partial(_loss, text) if suite == "model-loss" and text else _contend
    return [
        Job({"row": case.name, **contender._asdict()}, functools.partial(job, case, contender, folder))
        for case in cases.SUITES[suite]
        for contender in case.contenders
    ]
