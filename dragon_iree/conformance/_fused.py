"""The entry points for training: the projection with rope or a gate, merge_heads, and saved scores."""

from typing import Any

import numpy as np

from dragon_iree import reference
from dragon_iree._core import residuals
from dragon_iree._core.dtypes import F32
from dragon_iree._core.rope import fixed_point, usual_freqs
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._trial import Sizes, Trial, forward_only
from dragon_iree.reference._layer import rope

Arrays = dict[str, Any]
OPS = "relu_lowrank_gated", "relu_lowrank_rotated", "merge_heads"
GENERAL = *(f"={name}{way}" for name in OPS for way in ("", "_backward")), "=relu_lowrank_rotated_backward_x"


def rope_inputs(latent: int, time: int) -> Arrays:
    """For two rows, of which the first ends at the last position."""
    units, rest = fixed_point(usual_freqs(np.arange(latent)))
    position = np.array([2**31 - 1 - time, 0], np.int32)
    return {"position": position, "units": units.astype(np.int32), "rest": rest.astype(F32)}


def _inputs(trial: Trial, time: int, x_heads: int, mask: np.ndarray) -> Arrays:
    """The matmuls are exact, and some equal the threshold."""
    heads, embd, latent = trial.sizes

    def quarters(*shape: int) -> np.ndarray:
        return trial.random.integers(-3, 4, shape).astype(F32) / 4

    inputs: Arrays = {
        name: trial.rounded(trial.normal(2, heads, time, latent)) for name in ("gate", "grad", "grad_query")
    }
    return inputs | {
        "x": trial.rounded(quarters(2, x_heads, time, embd)),
        "weight": trial.rounded(quarters(heads, embd, latent)),
        "bias": quarters(heads, latent),
        "threshold": np.array(0.25, F32),
        "mask": mask.astype(F32),
        **rope_inputs(latent, time),
    }


def _expected(op: str, given: Arrays) -> tuple[Arrays, Arrays]:
    """The results of the forward entry point, and of the backward ones."""
    x, weight, gate, grad, grad_query = (
        given[name].astype(np.float64) for name in ("x", "weight", "gate", "grad", "grad_query")
    )
    if op == "merge_heads":
        merged = (gate @ weight.mT).sum(1, keepdims=True)
        return {"x": merged}, {"y": x @ weight, "weight": (x.mT @ gate).sum(0)}
    options = {name: given[name] for name in ("bias", "threshold", "mask")}
    y = reference.relu_lowrank(x, weight, **options)
    if op == "relu_lowrank_gated":
        gradients = reference.relu_lowrank_backward(x, weight, grad * gate, **options)
        return {"y": y * gate}, gradients | {"gate": grad * y}
    both = grad + rope(grad_query, given["position"], way=-1)
    gradients = reference.relu_lowrank_backward(x, weight, both, **options)
    return {"y": y, "query": rope(y, given["position"])}, gradients


def check(trial: Trial, time: int, mask: np.ndarray) -> None:
    """Judges each entry point that the module has."""
    for entry in trial.module.manifest.entries:
        op, backward, _ = entry.name.removesuffix("_per_head").partition("_backward")
        given = _inputs(trial, time, trial.sizes.heads if entry.name.endswith("_per_head") else 1, mask)
        forward, gradients = _expected(op, given)
        if op == "merge_heads":
            given |= {"y": given["gate"], "grad": given["x"]}
        else:
            given["y"] = trial.rounded(forward["y"])
        results = trial.module.call(entry.name, {tensor.name: given[tensor.name] for tensor in entry.inputs})
        for tensor in entry.results:
            expected = (gradients if backward else forward)[tensor.name]
            label = f"{entry.name}, T={time}: {tensor.name}"
            trial.judge(label, results[tensor.name], expected, head_axis=int(expected.ndim == 4))


def fused_options(trial: Trial) -> None:
    for time in (1, 65):
        check(trial, time, np.resize([1, 0.5, 0, 1, -2], trial.sizes.latent))


def _cancelling(trial: Trial) -> None:
    """The two rows' terms of each bias gradient nearly cancel, so their rounding would show."""
    for entry in trial.module.manifest.entries:
        if entry.name not in ("relu_lowrank_gated_backward", "relu_lowrank_rotated_backward"):
            continue
        op = entry.name.removesuffix("_backward")
        given = _inputs(trial, 1, 1, np.full(trial.sizes.latent, 0.7))
        given["position"][:] = 7
        for name, ratio in {"x": 1, "gate": 1, "grad": -0.95, "grad_query": -0.95}.items():
            given[name][1] = ratio * given[name][0].astype(F32)
        forward, gradients = _expected(op, given)
        given["y"] = trial.rounded(forward["y"])
        results = trial.module.call(entry.name, {tensor.name: given[tensor.name] for tensor in entry.inputs})
        trial.judge(f"{entry.name}: bias", results["bias"], gradients["bias"], head_axis=0)


def fused_tiles(trial: Trial) -> None:
    """Several whole tiles and a partial one, of which a mask kills the first."""
    _cancelling(trial)
    latents = np.arange(trial.sizes.latent)
    for time, mask in ((259, latents >= 0), (17, latents >= 257)):
        check(trial, time, mask)


def saved_scores(trial: Trial) -> None:
    """The attention's passes that share their scores, for few tokens and for many."""
    long = max(trial.chunk, residuals.scores_chunk(trial.sizes.embd)) + 9
    for batch, time, suffix in ((1, long, ""), (23, 3, ""), (2, 131, "_stateless")):
        inputs = trial.recurrent_inputs(batch, time)
        del inputs["grad_rho"]
        if suffix:
            del inputs["rho"]
        found = trial.module.call(f"recurrent_attention{suffix}_scores", forward_only(inputs))
        scores = {"scores": found.pop("scores")}
        found |= trial.module.call(f"recurrent_attention_backward{suffix}_scores", inputs | scores)
        context, rho = reference.recurrent_attention(**forward_only(inputs))
        expected = reference.recurrent_attention_backward(**inputs) | {"context": context, "rho": rho}
        for name, result in found.items():
            trial.judge(f"B={batch} T={time}: {name}", result, expected[name])


SAVING = tuple(f"=recurrent_attention_backward{each}_scores" for each in ("", "_stateless"))
CASES = (
    Case("saved_scores", saved_scores, Sizes(3, 8, 520), SAVING, scope="runtime"),
    Case("saved_scores_wide", saved_scores, Sizes(1, 258, 24), SAVING, scope="runtime"),
    Case("fused_options", fused_options, entries=("fused",), scope="runtime"),
    Case("fused_tiles", fused_tiles, Sizes(5, 72, 520), GENERAL, scope="runtime"),
    Case("fused_wide", fused_tiles, Sizes(2, 300, 74), GENERAL, scope="runtime"),
    Case("fused_ragged", fused_tiles, Sizes(2, 37, 302), GENERAL, scope="runtime"),
)
