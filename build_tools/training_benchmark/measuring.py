"""The jobs: one contender's forward and backward pass, and one contender's loss curve."""

import functools
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from build_tools.benchmark import jobs
from build_tools.training_benchmark.cases import CURVE, OURS, PLAIN, SIZES, STEPS, TUNED, UNFUSED, Case
from build_tools.training_benchmark.plain import Plain, Tuned
from dragon_iree.runtime._device import Device
from dragon_iree.torch import BDH, use

REPEATS = 11
MODELS: dict[str, Any] = {OURS: BDH, UNFUSED: functools.partial(BDH, fused=False), PLAIN: Plain, TUNED: Tuned}


class Trainee:
    """Each starts from the same parameters."""

    def __init__(self, case: Case, name: str, compiled: bool, bundle: Path, narrow: bool = True) -> None:
        use(bundle)
        torch.manual_seed(0)
        self.model = MODELS[name](**SIZES, dropout=case.dropout).to("cuda")
        self._forward = torch.compile(self._loss, fullgraph=True, dynamic=False) if compiled else self._loss
        self._narrow = narrow

    def _loss(self, tokens: Tensor) -> Tensor:
        logits, _ = self.model(tokens[:, :-1])
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    def _passes(self, forward: Any, tokens: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._narrow):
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


def contend(case: Case, name: str, compiled: bool, bundle: Path, await_turn: jobs.Turn) -> dict[str, Any]:
    tokens = np.random.default_rng(0).integers(256, size=(case.batch, case.time + 1))
    tokens = torch.from_numpy(tokens).to("cuda")
    expected = Trainee(case, PLAIN, False, bundle, narrow=False).row_by_row(tokens)
    trainee, times = Trainee(case, name, compiled, bundle), []
    # No two contenders drop the same latents, so those are checked without.
    found = trainee.row_by_row(tokens) if case.dropout else None
    torch.cuda.empty_cache()
    trainee.step(tokens)
    torch.cuda.empty_cache()
    await_turn()
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        loss = trainee.step(tokens)
        times.append(1000 * (time.perf_counter() - began))
    pairs = zip(found or trainee.gradients(), expected, strict=True)
    record: dict[str, Any] = {
        "milliseconds": statistics.median(times[1:]),
        "times": times[1:],
        "loss": loss,
        "error": float(np.max([(got - wanted).norm() / wanted.norm() for got, wanted in pairs])),
        "bytes": trainee.peak(tokens),
        "kernels": jobs.kernels(lambda: trainee.step(tokens), 2),
    }
    # A peer never waits for the host, so this is another process on the card. A failed job gets a second try.
    if name in (PLAIN, TUNED) and record["milliseconds"] > 1.15 * sum(record["kernels"].values()) / 1000:
        raise RuntimeError("its passes took far longer than its kernels")
    return record


def curve(text: Path, name: str, bundle: Path, await_turn: jobs.Turn) -> dict[str, Any]:
    case, random, read = CURVE, np.random.default_rng(0), np.fromfile(text, np.uint8)
    trainee, losses = Trainee(case, name, True, bundle), []
    optimizer = torch.optim.AdamW(trainee.model.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(STEPS):
        places = random.integers(len(read) - case.time, size=(case.batch, 1)) + np.arange(case.time + 1)
        losses.append(round(trainee.step(torch.from_numpy(read[places]).to("cuda").long()), 4))
        optimizer.step()
    return {"losses": losses}
