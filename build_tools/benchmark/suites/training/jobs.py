"""The jobs: one contender's forward and backward pass, and one contender's loss curve."""

import functools
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from build_tools.benchmark import machine
from build_tools.benchmark.results import Record
from build_tools.benchmark.suites.training.cases import (
    CASES,
    COMPILED,
    CONTENDERS,
    CURVE,
    CURVES,
    OURS,
    PLAIN,
    SIZES,
    STEPS,
    TUNED,
    UNFUSED,
    Case,
)
from build_tools.benchmark.suites.training.plain import Plain, Tuned
from build_tools.benchmark.timing import Job, Turn
from dragon_iree import reference
from dragon_iree.runtime.backends.device import Device
from dragon_iree.torch import BDH, use

REPEATS = 11
MODELS: dict[str, Any] = {OURS: BDH, UNFUSED: functools.partial(BDH, fused=False), PLAIN: Plain, TUNED: Tuned}


class Trainee:
    """Each starts from the same parameters."""

    def __init__(self, case: Case, name: str, bundle: Path, autocast: bool = True) -> None:
        use(bundle)
        torch.manual_seed(0)
        self.model = MODELS[name.removesuffix(COMPILED)](**SIZES, dropout=case.dropout).to("cuda")
        self._forward = (
            torch.compile(self._loss, fullgraph=True, dynamic=False) if COMPILED in name else self._loss
        )
        self._autocast = autocast

    def _loss(self, tokens: Tensor) -> Tensor:
        logits, _ = self.model(tokens[:, :-1])
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    def _passes(self, forward: Any, tokens: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._autocast):
            loss = forward(tokens)
        loss.backward()
        return loss.detach()

    def step(self, tokens: Tensor) -> float:
        """Returns when the device has finished."""
        self.model.zero_grad()
        return self._passes(self._forward, tokens).item()

    def peak(self, tokens: Tensor) -> int:
        """The most bytes that PyTorch's and IREE's allocators hold in a step, parameters included."""
        self.model.zero_grad()
        torch.cuda.reset_peak_memory_stats()
        self.step(tokens)
        counts = [device.hal.allocator.statistics["device_bytes_peak"] for device in Device.opened.values()]
        return torch.cuda.max_memory_allocated() + sum(counts)

    def gradients(self) -> list[Tensor]:
        return [each.grad.cpu() for each in self.model.parameters()]

    def row_by_row(self, tokens: Tensor) -> list[Tensor]:
        """The gradients without dropout, and in little memory."""
        self.model.eval().zero_grad()
        for row in tokens.split(1):
            self._passes(self._loss, row)
        self.model.train()
        return [each / len(tokens) for each in self.gradients()]


def _contend(case: Case, name: str, bundle: Path) -> Turn:
    tokens = np.random.default_rng(0).integers(256, size=(case.batch, case.time + 1))
    tokens = torch.from_numpy(tokens).to("cuda")
    expected = Trainee(case, PLAIN, bundle, autocast=False).row_by_row(tokens)
    trainee = Trainee(case, name, bundle)
    # No two contenders drop the same latents, so those are checked without.
    found = trainee.row_by_row(tokens) if case.dropout else None
    torch.cuda.empty_cache()
    trainee.step(tokens)
    torch.cuda.empty_cache()

    def turn() -> Record:
        times = []
        for _ in range(1 + REPEATS):
            began = time.perf_counter()
            loss = trainee.step(tokens)
            times.append(1000 * (time.perf_counter() - began))
        pairs = zip(found or trainee.gradients(), expected, strict=True)
        record: Record = {
            "milliseconds": statistics.median(times[1:]),
            "times": times[1:],
            "loss": loss,
            "error": max(reference.judge(*pair, head_axis=None).error for pair in pairs),
            "bytes": trainee.peak(tokens),
            "kernels": machine.kernels(lambda: trainee.step(tokens), 2),
        }
        # A peer never waits for the host, so this is another process on the GPU. A failed job runs again.
        if OURS not in name and record["milliseconds"] > 1.15 * sum(record["kernels"].values()) / 1000:
            raise RuntimeError("its passes took far longer than its kernels")
        return record

    return turn


def _curve(text: Path, name: str, bundle: Path) -> Turn:
    case, random, read = CURVE, np.random.default_rng(0), np.fromfile(text, np.uint8)
    trainee, losses = Trainee(case, name, bundle), []
    optimizer = torch.optim.AdamW(trainee.model.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(STEPS):
        places = random.integers(len(read) - case.time, size=(case.batch, 1)) + np.arange(case.time + 1)
        losses.append(round(trainee.step(torch.from_numpy(read[places]).to("cuda").long()), 4))
        optimizer.step()
    return lambda: {"losses": losses}


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    if not (text and text.is_file()):
        raise SystemExit("training: needs --text, a file to train on")
    curves = [
        Job({"row": CURVES, "name": name}, functools.partial(_curve, text, name, folder))
        for name in (OURS + COMPILED, PLAIN + COMPILED)
    ]
    return curves + [
        Job({"row": case.label, "name": name}, functools.partial(_contend, case, name, folder))
        for case in CASES
        for name in CONTENDERS
    ]
