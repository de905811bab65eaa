"""Times whole calls from Python, with the inputs already on the device, and checks their results."""

import statistics
import time as clock
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_iree import reference
from dragon_iree._core.dtypes import F32
from dragon_iree.conformance._trial import Sizes, Trial
from dragon_iree.runtime import Module

THRESHOLD = float(F32.type(0.1))
ALWAYS_F32 = ("rho", "decay", "grad_rho")
# The reference loop is too slow for whole results. It checks this many columns, which are independent.
COLUMNS = 4
# Under Vulkan an idle NVIDIA GPU runs at a fifth of its speed, and takes about 0.3 s of work to wake up.
WAKING_SECONDS = 0.5


@dataclass(frozen=True)
class Workload:
    """An op's forward call, and its backward call if there are `gradients`."""

    op: str
    gradients: tuple[str, ...] = ()
    # Whether a gradient also arrives through the final rho.
    through_rho: bool = False
    inplace: bool = False
    forward: bool = True

    @property
    def label(self) -> str:
        name = self.op.removesuffix("_attention")
        if self.inplace:
            return f"{name} in place"
        return f"{name} forward" + (f" + backward ({', '.join(self.gradients)})" if self.gradients else "")

    def bind(self, module: Any, inputs: dict[str, Any]) -> Callable[[], dict[str, Any]]:
        """The call to time. It returns the results by name, with "d" before a gradient's."""
        if self.op == "relu_lowrank":
            names: tuple[str, ...] = ("y",)
            arguments = inputs["x"], inputs["weight"], None, THRESHOLD
            backward_arguments: tuple[Any, ...] = (*arguments[:2], inputs.get("grad"), *arguments[2:])
            options = {}
        else:
            names = "context", "final"
            arguments = inputs["query"], inputs["value"], inputs["rho"], inputs["decay"]
            grad_rho = inputs["grad_rho"] if self.through_rho else None
            backward_arguments = (*arguments[:2], inputs.get("grad_context"), *arguments[2:], grad_rho)
            options = {"inplace": self.inplace}
        forward, backward = getattr(module, self.op), getattr(module, f"{self.op}_backward")

        def call() -> dict[str, Any]:
            results = {}
            if self.forward:
                outputs = forward(*arguments, **options)
                results = dict(zip(names, outputs, strict=True)) if options else {"y": outputs}
            if self.gradients:
                gradients = backward(*backward_arguments, needs=self.gradients)
                results |= {f"d{name}": getattr(gradients, name) for name in self.gradients}
            return results

        return call


LOWRANK = Workload("relu_lowrank")
LOWRANK_TRAINING = Workload("relu_lowrank", ("x", "weight"))
RECURRENT = Workload("recurrent_attention")
RECURRENT_TRAINING = Workload("recurrent_attention", ("query", "value"))
RECURRENT_ALL = Workload("recurrent_attention", ("query", "value", "rho", "decay"), through_rho=True)
STEP = Workload("recurrent_attention", inplace=True)


def median_ms(call: Callable[[], Any], seconds: float = 0.3) -> float:
    """`call` returns when its result is ready. A fifth of `seconds` is spent warming up."""

    def repeat(budget: float, least: int) -> list[float]:
        times: list[float] = []
        end = clock.perf_counter() + budget
        while (began := clock.perf_counter()) < end or len(times) < least:
            call()
            times.append(clock.perf_counter() - began)
        return times

    repeat(seconds / 5, 1)
    return 1000 * statistics.median(repeat(seconds, 3))


def place(module: Module, inputs: dict[str, Any]) -> dict[str, Any]:
    return {
        name: module.to_device(array, "f32" if name in ALWAYS_F32 else None) for name, array in inputs.items()
    }


def _inputs(trial: Trial, op: str, batch: int, time: int) -> dict[str, Any]:
    heads, embd, latent = trial.sizes
    if op == "recurrent_attention":
        return trial.recurrent_inputs(batch, time)
    x, weight = (
        trial.rounded(trial.normal(batch, 1, time, embd)),
        trial.rounded(trial.normal(heads, embd, latent) / embd**0.5),
    )
    grad = trial.rounded(trial.normal(batch, heads, time, latent))
    # Only what `_check_lowrank` judges has to be clear of the gate.
    grad[-1:][~reference.clear_of_gate(x[-1:], weight, None, THRESHOLD)] = 0
    grad[..., :COLUMNS][~reference.clear_of_gate(x, weight[..., :COLUMNS], None, THRESHOLD)] = 0
    return {"x": x, "weight": weight, "grad": grad}


def _check_lowrank(trial: Trial, inputs: dict[str, Any], results: dict[str, Any]) -> None:
    x, weight, grad = inputs.values()
    trial.judge("y", results["y"][-1:], reference.relu_lowrank(x[-1:], weight, None, THRESHOLD))
    if "dx" in results:
        row = reference.relu_lowrank_backward(x[-1:], weight, grad[-1:], None, THRESHOLD)
        trial.judge("dx", results["dx"][-1:], row["x"])
        columns = reference.relu_lowrank_backward(
            x, weight[..., :COLUMNS], grad[..., :COLUMNS], None, THRESHOLD
        )
        trial.judge("dweight", results["dweight"][..., :COLUMNS], columns["weight"], head_axis=0)


def _check_recurrent(trial: Trial, inputs: dict[str, Any], results: dict[str, Any]) -> None:
    query, value, grad, rho = (inputs[name][-1:] for name in ("query", "value", "grad_context", "rho"))
    decay, few = inputs["decay"], slice(0, COLUMNS)
    context, final = reference.recurrent_attention(query, value[..., few], rho[..., few], decay)
    trial.judge("context", results["context"][-1:, ..., few], context)
    trial.judge("final", results["final"][-1:, ..., few], final)
    if "dquery" in results:
        across = reference.recurrent_attention_backward(
            query, value[..., few], grad[..., few], rho[..., few], decay
        )
        trial.judge("dvalue", results["dvalue"][-1:, ..., few], across["value"])
        down = reference.recurrent_attention_backward(query[..., few], value, grad, rho[:, :, few], decay)
        trial.judge("dquery", results["dquery"][-1:, ..., few], down["query"])


@dataclass(frozen=True)
class Measurement:
    label: str
    batch: int
    time: int
    milliseconds: float
    error: float
    limit: float


def measure(module: Module, workload: Workload, batch: int, time: int, seconds: float) -> Measurement:
    """Times a workload on random data, and checks a slice of each result against the float64 loop."""
    manifest = module.manifest
    trial = Trial(module, Sizes(manifest.heads, manifest.embd, manifest.latent), manifest.dtype, chunk=0)
    inputs = _inputs(trial, workload.op, batch, time)
    call = workload.bind(module, place(module, inputs))
    check = _check_lowrank if workload.op == "relu_lowrank" else _check_recurrent
    check(trial, inputs, {name: np.asarray(result) for name, result in call().items()})
    error, limit = max(verdict for _, verdict in trial.verdicts)
    if module.selection.device.startswith("vulkan"):
        median_ms(call, WAKING_SECONDS)
    return Measurement(workload.label, batch, time, median_ms(call, seconds), error, limit)
