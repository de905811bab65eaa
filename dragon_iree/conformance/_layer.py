"""Cases about the entry points of a whole layer for training, against the reference's loops."""

import numpy as np

from dragon_iree import reference
from dragon_iree._dtypes import F32
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._fused import Arrays, rope_inputs, rope_turns
from dragon_iree.conformance._trial import Sizes, Trial


def _norm(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def _norm_back(x: np.ndarray, grad: np.ndarray) -> np.ndarray:
    fitted = grad.mean(-1, keepdims=True) + _norm(x) * (grad * _norm(x)).mean(-1, keepdims=True)
    return (grad - fitted) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def _inputs(trial: Trial, time: int, rate: float) -> Arrays:
    """`a` is exact, so that no rounding flips its gate."""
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


def _expected(given: Arrays, found: Arrays) -> tuple[Arrays, Arrays]:
    """The results of both passes. Each stage starts from what the module `found` in the one before."""
    x, encoder, encoder_v, decoder, grad, rate = (
        given[name].astype(np.float64) for name in ("x", "encoder", "encoder_v", "decoder", "grad", "rate")
    )
    context, ay, merged = (found[name].astype(np.float64) for name in ("context", "ay", "merged"))
    turn, rho = rope_turns(given["position"], x.shape[2], encoder.shape[2]), given.get("rho")
    a = reference.relu_lowrank(x, encoder)
    query, y = (a.view(complex) * turn).view(float), reference.relu_lowrank(_norm(context), encoder_v)
    kept = (ay != 0) / (1 - rate) if rate < 1 else 0 * ay
    forward = dict(zip(("context", "rho"), reference.recurrent_attention(query, x, rho), strict=True))
    forward |= {"ay": a * y * (kept if rate else 1), "merged": (ay @ decoder.mT).sum(1, keepdims=True)}

    dsum = _norm_back(x + _norm(merged), grad)
    day = (dmerged := _norm_back(merged, dsum)) @ decoder * kept
    dcontext = _norm_back(context, (day * a) @ encoder_v.mT)
    attention = reference.recurrent_attention_backward(query, x, dcontext, rho)
    da = day * y + (attention["query"].view(complex) / turn).view(float)
    first = reference.relu_lowrank_backward(x, encoder, da)
    return forward | {"x": _norm(x + _norm(merged)), "open": a * y > 1e-2}, {
        "x": dsum + attention["value"] + first["x"],
        "encoder": first["weight"],
        "encoder_v": (_norm(context).mT @ (day * a)).sum(0),
        "rho": attention["rho"],
        "decoder": (dmerged.mT @ ay).sum(0),
    }


def check(trial: Trial, suffix: str, time: int, rate: float) -> None:
    entries, given = {each.name: each for each in trial.module.manifest.entries}, _inputs(trial, time, rate)
    if suffix:
        del given["rho"]

    def call(name: str, arrays: Arrays) -> Arrays:
        results = trial.module.call(name, {each.name: arrays[each.name] for each in entries[name].inputs})
        return {key: np.asarray(each) for key, each in results.items()}

    found, label = call(f"layer{suffix}", given), f"{suffix}, T={time}"
    wanted = _expected(given, found)
    passes = [("layer", found, wanted[0])]
    for way in ["layer_backward", *["layer_backward_rho"] * (not suffix)]:
        passes.append((way, call(way + suffix, found | given), wanted[1]))
    for way, results, expected in passes:
        for name in sorted(results.keys() & expected.keys()):
            axis = int(expected[name].ndim == 4)
            trial.judge(f"{way}{label}: {name}", results[name], expected[name], head_axis=axis)
    dropped = found["ay"][wanted[0]["open"]] == 0
    spread = 4 * np.sqrt(rate * (1 - rate) * dropped.size)
    trial.holds(f"layer{label}: drops {rate}", abs(dropped.sum() - rate * dropped.size) <= spread)


def layer(trial: Trial) -> None:
    for suffix in ("_stateless", "_keeping", ""):
        for time, rate in ((2 * trial.chunk + 3, 0.25), (20, 0)):
            check(trial, suffix, time, rate)
    check(trial, "", 1, 1)


def layer_ragged(trial: Trial) -> None:
    check(trial, "_keeping", trial.chunk + 3, 0.1)


CASES = (
    Case("layer", layer, entries=("layer",), scope="runtime"),
    Case("layer_ragged", layer_ragged, Sizes(2, 37, 302), ("=layer_backward_keeping",), scope="runtime"),
)
