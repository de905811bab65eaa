"""The shapes, inputs and tolerances of burn_dragon_kernel's own tests, judged element by element in f32."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dragon_iree import reference
from dragon_iree._core.dtypes import F32
from dragon_iree._core.pattern import BlockPattern
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._trial import Sizes, Trial, clear_of_gate, forward_only


def _ramp(shape: tuple[int, ...], slope: float, start: float) -> np.ndarray:
    return (slope * np.arange(np.prod(shape)) + start).astype(F32).reshape(shape)


def _compare(trial: Trial, call: str, inputs: dict[str, Any], tolerance: float) -> None:
    results, expected = getattr(trial.module, call)(**inputs), getattr(reference, call)(**inputs)
    if isinstance(expected, dict):
        pairs = [(getattr(results, name), expected[name]) for name in expected if name != "bias"]
    else:
        pairs = (
            list(zip(results, expected, strict=True))
            if isinstance(expected, tuple)
            else [(results, expected)]
        )
    for result, value in pairs:
        trial.close(call, result, value, tolerance)


def recurrent_shared(trial: Trial) -> None:
    inputs = forward_only(trial.recurrent_inputs(2, 6)) | {"decay": np.array([0.95, 0.9, 0.85, 0.8], F32)}
    _compare(trial, "recurrent_attention", inputs, 2e-4)


def recurrent_per_head(trial: Trial) -> None:
    inputs = trial.recurrent_inputs(1, 5, x_heads=2)
    _compare(trial, "recurrent_attention", {name: inputs[name] for name in ("query", "value")}, 2e-4)


def recurrent_gradients(trial: Trial) -> None:
    inputs = {
        "query": _ramp((1, 2, 3, 4), 0.03, -0.2),
        "value": _ramp((1, 1, 3, 6), 0.05, -0.15),
        "grad_context": _ramp((1, 2, 3, 6), 0.02, -0.1),
        "rho": _ramp((1, 2, 4, 6), 0.01, -0.08),
        "decay": np.array([0.95, 0.9], F32),
    }
    _compare(trial, "recurrent_attention_backward", inputs, 5e-3)


def _uniform(trial: Trial, batch: int, x_heads: int, time: int, threshold: float) -> dict[str, Any]:
    heads, embd, latent = trial.sizes
    shapes = {
        "x": (batch, x_heads, time, embd),
        "weight": (1, heads, embd, latent),
        "grad": (batch, heads, time, latent),
    }
    return {name: trial.random.random(shape, F32) for name, shape in shapes.items()} | {
        "threshold": threshold
    }


def lowrank_shared(trial: Trial) -> None:
    _compare(trial, "relu_lowrank", forward_only(_uniform(trial, 2, 1, 7, 0.1)), 1e-4)


def lowrank_gradients(trial: Trial) -> None:
    inputs = clear_of_gate(_uniform(trial, 1, 4, 401, 0.05))
    _compare(trial, "relu_lowrank", forward_only(inputs), 1e-4)
    _compare(trial, "relu_lowrank_backward", inputs, 1e-4)


def lowrank_masked(trial: Trial) -> None:
    inputs = forward_only(_uniform(trial, 2, 1, 11, 0.1))
    for mask in (BlockPattern.from_blocks(2, [0, 2, 4]), np.ones((1, 1, 1, 12), F32)):
        _compare(trial, "relu_lowrank", inputs | {"mask": mask}, 1e-4)


def lowrank_ramps(trial: Trial) -> None:
    for x_heads, slope in ((1, 0.05), (2, 0.03)):
        inputs = {"x": _ramp((2, x_heads, 2, 3), 1, 1), "weight": _ramp((1, 2, 3, 4), slope, slope)}
        _compare(trial, "relu_lowrank", inputs, 1e-6)


def _case(run: Callable[[Trial], None], sizes: Sizes, *entries: str) -> Case:
    return Case(f"burn_dragon_{run.__name__}", run, sizes, tuple(f"={name}" for name in entries), ("f32",))


CASES = [
    _case(recurrent_shared, Sizes(4, 24, 16), "recurrent_attention"),
    _case(recurrent_per_head, Sizes(2, 10, 8), "recurrent_attention_from_zero_per_head"),
    _case(recurrent_gradients, Sizes(2, 6, 4), "recurrent_attention_backward_no_grad_rho"),
    _case(lowrank_shared, Sizes(4, 32, 16), "relu_lowrank"),
    _case(
        lowrank_gradients, Sizes(4, 12, 9), "relu_lowrank_per_head", "relu_lowrank_backward_x_weight_per_head"
    ),
    _case(lowrank_masked, Sizes(4, 16, 12), "relu_lowrank"),
    _case(lowrank_ramps, Sizes(2, 3, 4), "relu_lowrank", "relu_lowrank_per_head"),
]
