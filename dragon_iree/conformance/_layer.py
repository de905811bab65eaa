"""Cases about the entry points of a whole layer for training, against the reference's loops."""

import numpy as np

from dragon_iree import BDHConfig, BlockPattern, reference
from dragon_iree._core import residuals
from dragon_iree._core.config import BETA, GAMMA, layer_options
from dragon_iree._core.dtypes import F32
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._fused import Arrays, rope_inputs
from dragon_iree.conformance._trial import Sizes, Trial
from dragon_iree.runtime._arguments import document_starts

# For each forward entry point, the backward ones that can follow it.
BACKWARD = {
    "_stateless": ("_stateless", "_recompute_stateless"),
    "_scores": ("_scores", "_recompute_scores"),
    "_keeping": ("_keeping",),
    "_latents": ("_latents",),
    "": ("", "_rho", "_recompute"),
}
# The suffixes of two sets of options, which between them have each.
EVERY, NO_ROPE = "_options_learned_norm_reset_lengths", "_no_rope_options_norm"


def _config(sizes: Sizes, options: str) -> BDHConfig:
    if not options:
        return BDHConfig(1, *sizes)
    return BDHConfig(
        1, *sizes, rope=options != NO_ROPE, decay=np.resize([0.99, -0.5, 1], sizes.heads).tolist(),
        threshold=(1 / 32, -0.25), pattern=BlockPattern.from_blocks(3, [0, *range(2, sizes.latent)]),
        norm="rms" if options == NO_ROPE else "layer", norm_eps=0.01, learned_norm=options == EVERY,
    )  # fmt: skip


def _inputs(trial: Trial, time: int, rate: float) -> Arrays:
    """`a` is exact, so that no rounding flips its ReLU."""
    (heads, embd, latent), random = trial.sizes, trial.random
    return {
        "x": random.integers(-3, 4, (2, 1, time, embd)).astype(F32) / 4,
        "encoder": trial.rounded(random.integers(-3, 4, (heads, embd, latent)) / 16),
        **{name: trial.rounded(trial.normal(heads, embd, latent) / 4) for name in ("encoder_v", "decoder")},
        "grad": trial.normal(2, 1, time, embd),
        "rho": trial.normal(2, heads, latent, embd),
        "seed": np.array([2**31 - 9, -time], np.int32),
        "rate": np.array(rate, F32),
        **rope_inputs(latent, time),
    }


def _more_inputs(trial: Trial, time: int) -> Arrays:
    """Those that only EVERY takes."""
    reset, embd = trial.random.random((2, time)) < 3 / time, trial.sizes.embd
    rows = {
        "reset": reset,
        "starts": document_starts(reset, 2, time),
        "lengths": np.array([time, time - 2], np.int32),
    }
    return rows | {"gamma": 1 + trial.normal(embd) / 4, "beta": trial.normal(embd) / 4}


def _expected(config: BDHConfig, given: Arrays, found: Arrays) -> tuple[Arrays, Arrays]:
    """The results of both passes. Each stage starts from what the module `found` in the one before."""
    (heads, embd, latent), rate = given["encoder"].shape, float(given["rate"])
    tensors = given | {"decoder": given["decoder"].mT, GAMMA: given.get("gamma"), BETA: given.get("beta")}
    stages = {name: found[name] for name in ("context", "ay", "merged")}
    kept = (found["ay"] != 0) / (1 - rate) if 0 < rate < 1 else 1 - rate
    options = {"rho": given.get("rho"), "position": given["position"], "kept": kept, "found": stages}
    options |= {name: given.get(name) for name in ("reset", "lengths")}
    forward = reference.layer(config, tensors, given["x"], **options)
    backward = reference.layer_backward(config, tensors, given["x"], given["grad"], **options)
    backward["decoder"] = backward["decoder"].reshape(heads, latent, embd).mT
    backward = {name.removeprefix("norm."): each for name, each in backward.items()}
    return forward | {"open": forward["a"] * forward["y"] > 1e-2}, backward


def check(trial: Trial, suffix: str, time: int, rate: float, options: str = "") -> None:
    entries, given = {each.name: each for each in trial.module.manifest.entries}, _inputs(trial, time, rate)
    config = _config(trial.sizes, options)
    given |= layer_options(config) | (_more_inputs(trial, time) if options == EVERY else {})
    if suffix:
        del given["rho"]

    def call(name: str, arrays: Arrays) -> Arrays:
        results = trial.module.call(name, {each.name: arrays[each.name] for each in entries[name].inputs})
        return {key: np.asarray(each) for key, each in results.items()}

    found, label = call(f"layer{suffix}{options}", given), f"{suffix}, T={time}"
    wanted = _expected(config, given, found)
    passes = [("layer", found, wanted[0])]
    for way in filter(entries.__contains__, (f"layer_backward{each}{options}" for each in BACKWARD[suffix])):
        passes.append((way, call(way, found | given), wanted[1]))
    for way, results, expected in passes:
        for name in sorted(results.keys() & expected.keys()):
            axis = int(expected[name].ndim == 4)
            result, right = np.atleast_2d(results[name], expected[name])
            trial.judge(f"{way}{label}: {name}", result, right, head_axis=axis)
    dropped = found["ay"][wanted[0]["open"]] == 0
    margin = 4 * np.sqrt(rate * (1 - rate) * dropped.size)
    trial.holds(f"layer{label}: drops {rate}", abs(dropped.sum() - rate * dropped.size) <= margin)


def layer(trial: Trial) -> None:
    for suffix in BACKWARD:
        for time, rate in ((2 * trial.chunk + 3, 0.25), (20, 0)):
            check(trial, suffix, time, rate)
    check(trial, "", 1, 1)


def layer_ragged(trial: Trial) -> None:
    check(trial, "_keeping", trial.chunk + 3, 0.1)


def layer_wide(trial: Trial) -> None:
    """Past the D at which a GPU holds a weight in its registers, and where chunks are longer."""
    check(trial, "_scores", residuals.scores_chunk(trial.sizes.embd) + 3, 0.1)
    check(trial, "_latents", 131, 0.1)


def layer_every_option(trial: Trial) -> None:
    for suffix in ("", "_keeping"):
        check(trial, suffix, 2 * trial.chunk + 3, 0.25, EVERY)


def layer_no_rope(trial: Trial) -> None:
    check(trial, "_stateless", trial.chunk + 3, 0.1, NO_ROPE)


WITH_EVERY = tuple(
    f"=layer{each}{EVERY}" for each in ("", "_backward_rho", "_backward_recompute", "_backward_keeping")
)
WITH_NO_ROPE = tuple(f"=layer{each}_stateless{NO_ROPE}" for each in ("", "_backward"))
ONE_CHUNK = "=layer_backward_scores", "=layer_backward_latents"
CASES = (
    Case("layer_every_option", layer_every_option, entries=WITH_EVERY, scope="runtime"),
    Case("layer_no_rope", layer_no_rope, Sizes(2, 5, 7), WITH_NO_ROPE, scope="runtime"),
    Case("layer", layer, entries=("layer",), scope="runtime"),
    Case("layer_ragged", layer_ragged, Sizes(2, 37, 302), ("=layer_backward_keeping",), scope="runtime"),
    Case("layer_wide", layer_wide, Sizes(2, 520, 328), ONE_CHUNK, scope="runtime"),
)
