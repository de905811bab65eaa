"""The BDH layer and the model around it. `tensors` has a checkpoint's names and shapes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dragon_iree._core.config import BDHConfig, decays, thresholds
from dragon_iree.reference._attention import recurrent_attention, recurrent_attention_backward
from dragon_iree.reference._projection import relu_lowrank, relu_lowrank_backward

Arrays = dict[str, np.ndarray]


def _norm(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def _norm_backward(x: np.ndarray, grad: np.ndarray) -> np.ndarray:
    fitted = grad.mean(-1, keepdims=True) + _norm(x) * (grad * _norm(x)).mean(-1, keepdims=True)
    return (grad - fitted) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def rope(a: np.ndarray, position: Any, theta: float = 65536.0, way: int = 1) -> np.ndarray:
    """Each pair of latents of [B,H,T,N] is a complex number, which turns by position * theta^(-2i/N)."""
    (time, latent), first = a.shape[2:], np.asarray(position, np.float64).reshape(-1, 1, 1, 1)
    angles = (first + np.arange(time)[:, None]) * theta ** (-np.arange(0, latent, 2) / latent)
    return (np.ascontiguousarray(a, np.float64).view(complex) * np.exp(1j * way * angles)).view(float)


def _rotated(config: BDHConfig, a: np.ndarray, position: Any, way: int = 1) -> np.ndarray:
    return rope(a, position, config.rope_theta, way) if config.rope else a


def _matrices(config: BDHConfig, tensors: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
    encoder, encoder_v, decoder = (
        np.asarray(tensors[name]).astype(np.float64) for name in ("encoder", "encoder_v", "decoder")
    )
    return encoder, encoder_v, decoder.reshape(config.heads, config.latent, config.embd)


def layer(
    config: BDHConfig,
    tensors: Mapping[str, Any],
    x: Any,
    rho: Any = None,
    position: Any = 0,
    *,
    kept: Any = 1.0,
    found: Mapping[str, Any] | None = None,
) -> Arrays:
    """The next "x" and "rho", with the stages before them: "a", "query", "context", "y", "ay" and "merged".

    `kept` is what dropout multiplies a * y by. Where `found` has a stage, the later ones start from that, so
    that each stage of a kernel can be judged by itself.
    """
    (encoder, encoder_v, decoder), (first, second) = _matrices(config, tensors), thresholds(config)
    x, stages = np.asarray(x).astype(np.float64), Arrays()

    def stage(name: str, value: np.ndarray) -> np.ndarray:
        stages[name] = value
        return np.asarray((found or {}).get(name, value)).astype(np.float64)

    a = stage("a", relu_lowrank(x, encoder, None, first, config.pattern))
    query = stage("query", _rotated(config, a, position))
    context, final = recurrent_attention(query, x, rho, decays(config))
    y = stage("y", relu_lowrank(_norm(stage("context", context)), encoder_v, None, second, config.pattern))
    merged = stage("merged", (stage("ay", a * y * kept) @ decoder).sum(1, keepdims=True))
    return stages | {"x": _norm(x + _norm(merged)), "rho": final}


def layer_backward(
    config: BDHConfig,
    tensors: Mapping[str, Any],
    x: Any,
    grad: Any,
    rho: Any = None,
    position: Any = 0,
    *,
    kept: Any = 1.0,
    found: Mapping[str, Any] | None = None,
) -> Arrays:
    """The gradients of "x", "rho" and the three matrices, given that of the next x."""
    (encoder, encoder_v, decoder), (first, _) = _matrices(config, tensors), thresholds(config)
    stages = layer(config, tensors, x, rho, position, kept=kept, found=found) | dict(found or {})
    x, grad = (np.asarray(each).astype(np.float64) for each in (x, grad))
    a, query, context, y, ay, merged = (
        np.asarray(stages[name]).astype(np.float64) for name in ("a", "query", "context", "y", "ay", "merged")
    )
    dsum = _norm_backward(x + _norm(merged), grad)
    dmerged = _norm_backward(merged, dsum)
    day = dmerged @ decoder.mT * kept
    # The ReLU's mask comes from a * y, so one that rounding has flipped in `found` stays flipped.
    dz = day * a * (ay != 0)
    dcontext = _norm_backward(context, dz @ encoder_v.mT)
    attention = recurrent_attention_backward(query, x, dcontext, rho, decays(config))
    da = day * y + _rotated(config, attention["query"], position, -1)
    projection = relu_lowrank_backward(x, encoder, da, None, first, config.pattern)
    return {
        "x": dsum + attention["value"] + projection["x"],
        "rho": attention["rho"],
        "encoder": projection["weight"],
        "encoder_v": (_norm(context).mT @ dz).sum(0),
        "decoder": (ay.mT @ dmerged).sum(0).reshape(-1, config.embd),
    }


def logits(config: BDHConfig, tensors: Mapping[str, Any], tokens: Any, position: Any = 0) -> np.ndarray:
    """[B,T,V], after each of the tokens [B,T], from no state."""
    x = _norm(np.asarray(tensors["embed.weight"]).astype(np.float64)[tokens])[:, None]
    for _ in range(config.layers):
        x = layer(config, tensors, x, None, position)["x"]
    return x[:, 0] @ np.asarray(tensors["lm_head"]).astype(np.float64)
