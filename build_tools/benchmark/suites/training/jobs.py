"""The jobs: one contender's forward and backward pass, and one contender's loss curves."""

import functools
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from build_tools.benchmark import machine
from build_tools.benchmark.results import Record
from build_tools.benchmark.suites.training import cases
from build_tools.benchmark.suites.training.cases import CASES, OURS, PLAIN, TUNED, Case
from build_tools.benchmark.suites.training.plain import Plain, Tuned
from build_tools.benchmark.timing import Job, Turn
from dragon_iree import reference
from dragon_iree.torch import BDH, use

REPEATS = 11
MODELS: dict[str, Any] = {
    cases.UNFUSED: functools.partial(BDH, fused=False),
    cases.RECOMPUTE: functools.partial(BDH, recompute=True),
    PLAIN: Plain,
    TUNED: Tuned,
}


class Trainee:
    """Each starts from the same parameters. Our fused layers need no torch.compile, and the others get it."""

    def __init__(self, case: Case, name: str, bundles: Path, autocast: bool = True) -> None:
        if name.startswith(OURS):
            use(bundles / case.bundle(name))
        torch.manual_seed(0)
        self.model, self._autocast = MODELS.get(name, BDH)(**case.sizes, dropout=0).to("cuda"), autocast
        compiles = autocast and name in (cases.UNFUSED, PLAIN, TUNED)
        self._forward = torch.compile(self._loss, fullgraph=True, dynamic=False) if compiles else self._loss

    def _loss(self, tokens: Tensor) -> Tensor:
        logits, _ = self.model(tokens[:, :-1])
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    def passes(self, tokens: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._autocast, cache_enabled=False):
            loss = self._forward(tokens)
        loss.backward()
        return loss.detach()

    def step(self, tokens: Tensor) -> float:
        """Returns when the device has finished."""
        self.model.zero_grad()
        return self.passes(tokens).item()

    def captured(self, tokens: Tensor) -> Callable[[], float]:
        """The same step as a CUDA graph."""
        self.model.zero_grad()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            loss = self.passes(tokens)
        return lambda: graph.replay() or loss.item()

    def gradients(self) -> list[Tensor]:
        return [each.grad.cpu() for each in self.model.parameters()]


def _median_ms(step: Callable[[], float]) -> float:
    times = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[1:])


def _exact(case: Case, bundles: Path) -> tuple[Tensor, BDH, list[Tensor]]:
    """The tokens, the model, and its gradients in f32."""
    drawn = np.random.default_rng(0).integers(256, size=(case.batch, case.time + 1))
    tokens, exact = torch.from_numpy(drawn).to("cuda"), Trainee(case, PLAIN, bundles, autocast=False)
    # Row by row, to take little memory.
    for row in tokens.split(1):
        exact.passes(row)
    gradients = [each / case.batch for each in exact.gradients()]
    return tokens, exact.model.cpu(), gradients


def _worst(found: Iterable[Any], expected: list[Tensor]) -> float:
    return max(reference.judge(*pair, head_axis=None).error for pair in zip(found, expected, strict=True))


def _contend_in_jax(case: Case, name: str, bundles: Path) -> Turn:
    from build_tools.benchmark.suites.training import in_jax

    tokens, model, expected = _exact(case, bundles)
    torch.cuda.empty_cache()
    params = {key: each.detach().numpy() for key, each in model.named_parameters()}
    bundle = bundles / case.bundle(name) if name == cases.JAX else None
    step, size = in_jax.step(model.config, bundle, params, tokens.cpu().numpy())

    def turn() -> Record:
        milliseconds, (loss, gradients) = _median_ms(lambda: float(step()[0])), step()
        error = _worst((np.asarray(gradients[key]) for key in params), expected)
        times = dict.fromkeys(("milliseconds", "launched_ms"), milliseconds)
        return times | {"loss": float(loss), "error": error, "bytes": size}

    return turn


def _contend(case: Case, name: str, bundles: Path) -> Turn:
    if name in (cases.JAX, cases.TUNED_JAX):
        return _contend_in_jax(case, name, bundles)
    (tokens, _, expected), trainee = _exact(case, bundles), Trainee(case, name, bundles)
    torch.cuda.empty_cache()
    trainee.step(tokens)
    torch.cuda.empty_cache()

    def error() -> float:
        return _worst(trainee.gradients(), expected)

    def turn() -> Record:
        step = functools.partial(trainee.step, tokens)
        torch.cuda.reset_peak_memory_stats()
        record: Record = {"launched_ms": _median_ms(step), "loss": step(), "error": error()}
        record |= {"bytes": torch.cuda.max_memory_allocated(), "kernels": machine.kernels(step, 2)}
        record["graph_ms"] = _median_ms(trainee.captured(tokens))
        fastest = min(record["launched_ms"], record["graph_ms"])
        return record | {"milliseconds": fastest, "error": max(record["error"], error())}

    return turn


def _curves(text: Path, name: str, bundles: Path) -> Turn:
    case, read, curves = CASES[0], np.fromfile(text, np.uint8), list[list[float]]()
    trainee = Trainee(case, name, bundles)
    for seed in cases.SEEDS:
        random, losses = np.random.default_rng(seed), list[float]()
        torch.manual_seed(seed)
        trainee.model.load_state_dict(BDH(**case.sizes).state_dict())
        optimizer = torch.optim.AdamW(trainee.model.parameters(), 1e-3, weight_decay=0.1)
        for _ in range(cases.STEPS):
            places = random.integers(len(read) - case.time, size=(case.batch, 1)) + np.arange(case.time + 1)
            losses.append(round(trainee.step(torch.from_numpy(read[places]).to("cuda").long()), 4))
            optimizer.step()
        curves.append(losses)
    torch.cuda.empty_cache()
    return lambda: {"losses": curves}


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    if not (text and text.is_file()):
        raise SystemExit("training: needs --text, a file to train on")
    jobs = [
        Job({"row": case.name, "name": name}, functools.partial(_contend, case, name, folder))
        for case in CASES
        for name in case.contenders
    ]
    curves = (
        Job({"row": cases.CURVES, "name": name}, functools.partial(_curves, text, name, folder))
        for name in (OURS, TUNED)
    )
    return [*curves, *jobs]
