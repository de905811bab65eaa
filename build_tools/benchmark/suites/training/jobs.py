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
from build_tools.benchmark.suites.training.cases import CASES, OURS, PLAIN, SUITES, TUNED, Case
from build_tools.benchmark.suites.training.plain import Frugal, Plain, Tuned
from build_tools.benchmark.timing import Job, Turn
from dragon_iree.torch import BDH, use

REPEATS = 11
# In a packed row: the mean length of a document, and the most padding.
DOCUMENT, PADDING = 100, 32
# Past this many latents in a head, the f32 model would not fit a GPU whole.
WIDE = 2**16
EXACT = "f32"
MODELS: dict[str, Any] = {
    cases.UNFUSED: functools.partial(BDH, fused=False),
    cases.RECOMPUTE: functools.partial(BDH, recompute=True),
    PLAIN: Plain,
    TUNED: Tuned,
}


class Trainee:
    """Each starts from the same parameters. Our fused layers need no torch.compile, and the others get it."""

    def __init__(self, case: Case, name: str, bundles: Path, autotune: bool = False, **variant: Any) -> None:
        if name.startswith(OURS):
            use(bundles / case.bundle(name))
        torch.manual_seed(0)
        kind = (Frugal if case.latent > WIDE else Plain) if name == EXACT else MODELS.get(name, BDH)
        with torch.device(case.device):
            self.model = kind(**case.sizes, dropout=0, **variant).to(case.device)
        self._autocast, compiles = (
            case.device == "cuda" and name != EXACT,
            name in (cases.UNFUSED, PLAIN, TUNED),
        )
        options: Any = {
            "fullgraph": True,
            "dynamic": False,
            "options": {"coordinate_descent_tuning": autotune},
        }
        self._forward = torch.compile(self._loss, **options) if compiles else self._loss

    def _loss(self, tokens: Tensor, *packing: Tensor) -> Tensor:
        logits, _ = self.model(tokens[:, :-1], None, *packing)
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    def passes(self, *batch: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._autocast, cache_enabled=False):
            loss = self._forward(*batch)
        loss.backward()
        return loss.detach()

    def step(self, *batch: Tensor) -> float:
        """Returns when the device has finished."""
        self.model.zero_grad()
        return self.passes(*batch).item()

    def captured(self, *batch: Tensor) -> Callable[[], float]:
        """The same step as a CUDA graph."""
        self.model.zero_grad()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            loss = self.passes(*batch)
        return lambda: graph.replay() or loss.item()

    def gradients(self) -> list[Tensor]:
        return [each.grad for each in self.model.parameters()]


def _median_ms(step: Callable[[], float]) -> float:
    times = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[1:])


def _batch(case: Case, is_packed: bool = False) -> list[Tensor]:
    """The tokens, and any `reset` and `lengths`."""
    random = np.random.default_rng(0)
    arrays: list[Any] = [random.integers(256, size=(case.batch, case.time + 1))]
    if is_packed:
        arrays += [random.random((case.batch, case.time)) < 1 / DOCUMENT]
        arrays += [case.time - random.integers(PADDING, size=case.batch)]
    return [torch.from_numpy(each).to(case.device) for each in arrays]


def _exact(case: Case, bundles: Path, batch: list[Tensor]) -> tuple[BDH, list[Tensor]]:
    """The model, and its gradients in f32."""
    exact = Trainee(case, EXACT, bundles)
    # Row by row, to take little memory.
    for row in zip(*(each.split(1) for each in batch), strict=True):
        exact.passes(*row)
    return exact.model, [(each / case.batch).cpu() for each in exact.gradients()]


def _worst(found: Iterable[Tensor], expected: list[Tensor]) -> float:
    """A NaN in any is the worst."""
    pairs = ((own, right.to(own.device)) for own, right in zip(found, expected, strict=True))
    return torch.stack([(own - right).norm() / right.norm() for own, right in pairs]).max().item()


def _contend_in_jax(case: Case, name: str, bundles: Path) -> Turn:
    from build_tools.benchmark.suites.training import in_jax

    model, expected = _exact(case, bundles, batch := _batch(case))
    params = {key: each.detach().numpy() for key, each in model.cpu().named_parameters()}
    torch.cuda.empty_cache()
    bundle = bundles / case.bundle(name) if name == cases.JAX else None
    step, size = in_jax.step(model.config, bundle, params, batch[0].cpu().numpy())

    def turn() -> Record:
        milliseconds, (loss, gradients) = _median_ms(lambda: float(step()[0])), step()
        error = _worst((torch.from_numpy(np.array(gradients[key])) for key in params), expected)
        times = dict.fromkeys(("milliseconds", "launched_ms"), milliseconds)
        return times | {"loss": float(loss), "error": error, "bytes": size}

    return turn


def _contend(case: Case, name: str, bundles: Path, **variant: Any) -> Turn:
    if name in (cases.JAX, cases.TUNED_JAX):
        return _contend_in_jax(case, name, bundles)
    batch = _batch(case, name == cases.PACKED)
    expected, trainee = _exact(case, bundles, batch)[1], Trainee(case, name, bundles, **variant)
    torch.cuda.empty_cache()
    (step := functools.partial(trainee.step, *batch))()
    torch.cuda.empty_cache()

    def error() -> float:
        return _worst(trainee.gradients(), expected)

    def on_a_cpu() -> Record:
        began, loss = time.perf_counter(), step()
        return {"milliseconds": 1000 * (time.perf_counter() - began), "loss": loss, "error": error()}

    def turn() -> Record:
        torch.cuda.reset_peak_memory_stats()
        record: Record = {"launched_ms": _median_ms(step), "bytes": torch.cuda.max_memory_allocated()}
        record |= {"loss": step(), "error": error(), "kernels": machine.kernels(step, 2)}
        record["graph_ms"] = _median_ms(trainee.captured(*batch))
        fastest = min(record["launched_ms"], record["graph_ms"])
        return record | {"milliseconds": fastest, "error": float(np.max([record["error"], error()]))}

    return on_a_cpu if case.device == "cpu" else turn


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


def _variants(case: Case, name: str) -> list[dict[str, bool]]:
    """On a GPU the halves are faster at every shape."""
    if name != TUNED:
        return [{}]
    if case.device == "cpu":
        return [{}, {"halves": True}]
    return [{"halves": True, "autotune": True}]


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    jobs = [
        Job(
            {"row": case.name, "name": name} | variant,
            functools.partial(_contend, case, name, folder, **variant),
        )
        for case in SUITES[suite]
        for name in case.contenders
        for variant in _variants(case, name)
    ]
    if suite != "training":
        # On a CPU they share a process, and each compiles the same function.
        torch._dynamo.config.recompile_limit = len(jobs)
        return jobs
    if not (text and text.is_file()):
        raise SystemExit("training: needs --text, a file to train on")
    curves = (
        Job({"row": cases.CURVES, "name": name}, functools.partial(_curves, text, name, folder))
        for name in (OURS, TUNED)
    )
    return [*curves, *jobs]
