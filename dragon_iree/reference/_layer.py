"""The BDH layer and the model around it. `tensors` has a checkpoint's names and shapes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dragon_iree._core.config import BETA, GAMMA, BDHConfig, decays, thresholds
from dragon_iree.reference._attention import recurrent_attention, recurrent_attention_backward
from dragon_iree.reference._projection import relu_lowrank, relu_lowrank_backward

Arrays = dict[str, np.ndarray]


class _Norm:
    def __init__(self, config: BDHConfig, tensors: Mapping[str, Any]) -> None:
        self._eps, self._share = config.norm_eps, float(config.norm == "layer")
        self._gamma, self._beta = (
            np.asarray(tensors[name]).astype(np.float64) if config.learned_norm else usual
            for name, usual in ((GAMMA, 1), (BETA, 0))
        )
        # Those of its parameters, from every `backward` so far.
        self.gradients = {name: np.zeros(config.embd) for name in (GAMMA, BETA) if config.learned_norm}

    def _standard(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = x - self._share * x.mean(-1, keepdims=True)
        deviation = np.sqrt((centred**2).mean(-1, keepdims=True) + self._eps)
        return centred / deviation, deviation

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._standard(x)[0] * self._gamma + self._beta

    def backward(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        standard, deviation = self._standard(x)
        for name, total in self.gradients.items():
            total += (grad * standard if name == GAMMA else grad).sum((0, 1, 2))
        grad = grad * self._gamma
        fitted = self._share * grad.mean(-1, keepdims=True) + standard * (grad * standard).mean(
            -1, keepdims=True
        )
        return (grad - fitted) / deviation


def rope(a: np.ndarray, position: Any, theta: float = 65536.0, way: int = 1, reset: Any = None) -> np.ndarray:
    """Each pair of latents of [B,H,T,N] is a complex number, which turns by position * theta^(-2i/N)."""
    batch, _, time, latent = a.shape
    at = np.broadcast_to(np.asarray(position, np.float64).reshape(-1, 1), (batch, 1)) + np.arange(time)
    for row, t in np.argwhere(reset) if reset is not None else ():
        at[row, t:] = np.arange(time - t)
    angles = at[:, None, :, None] * theta ** (-np.arange(0, latent, 2) / latent)
    return (np.ascontiguousarray(a, np.float64).view(complex) * np.exp(1j * way * angles)).view(float)


def _rotated(config: BDHConfig, a: np.ndarray, position: Any, reset: Any, way: int = 1) -> np.ndarray:
    return rope(a, position, config.rope_theta, way, reset) if config.rope else a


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
    reset: Any = None,
    lengths: Any = None,
) -> Arrays:
    """The next "x" and "rho", with the stages before them: "a", "query", "context", "y", "ay" and "merged".

    `kept` is what dropout multiplies a * y by. Where `found` has a stage, the later ones start from that, so
    that each stage of a kernel can be judged by itself.
    """
    (encoder, encoder_v, decoder), (first, second) = _matrices(config, tensors), thresholds(config)
    x, stages, norm = np.asarray(x).astype(np.float64), Arrays(), _Norm(config, tensors)

    def stage(name: str, value: np.ndarray) -> np.ndarray:
        stages[name] = value
        return np.asarray((found or {}).get(name, value)).astype(np.float64)

    a = stage("a", relu_lowrank(x, encoder, None, first, config.pattern))
    query = stage("query", _rotated(config, a, position, reset))
    context, final = recurrent_attention(query, x, rho, decays(config), reset=reset, lengths=lengths)
    y = stage("y", relu_lowrank(norm(stage("context", context)), encoder_v, None, second, config.pattern))
    merged = stage("merged", (stage("ay", a * y * kept) @ decoder).sum(1, keepdims=True))
    return stages | {"x": norm(x + norm(merged)), "rho": final}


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
    reset: Any = None,
    lengths: Any = None,
) -> Arrays:
    """The gradients of "x", "rho", the three matrices and a learned norm, given that of the next x."""
    (encoder, encoder_v, decoder), (first, _) = _matrices(config, tensors), thresholds(config)
    stages = layer(config, tensors, x, rho, position, kept=kept, found=found, reset=reset, lengths=lengths)
    stages, norm = stages | dict(found or {}), _Norm(config, tensors)
    x, grad = (np.asarray(each).astype(np.float64) for each in (x, grad))
    a, query, context, y, ay, merged = (
        np.asarray(stages[name]).astype(np.float64) for name in ("a", "query", "context", "y", "ay", "merged")
    )
    dsum = norm.backward(x + norm(merged), grad)
    dmerged = norm.backward(merged, dsum)
    day = dmerged @ decoder.mT * kept
    # The ReLU's mask comes from a * y, so one that rounding has flipped in `found` stays flipped.
    dz = day * a * (ay != 0)
    dcontext = norm.backward(context, dz @ encoder_v.mT)
    attention = recurrent_attention_backward(
        query, x, dcontext, rho, decays(config), reset=reset, lengths=lengths
    )
    da = day * y + _rotated(config, attention["query"], position, reset, -1)
    projection = relu_lowrank_backward(x, encoder, da, None, first, config.pattern)
    return norm.gradients | {
        "x": dsum + attention["value"] + projection["x"],
        "rho": attention["rho"],
        "encoder": projection["weight"],
        "encoder_v": (norm(context).mT @ dz).sum(0),
        "decoder": (ay.mT @ dmerged).sum(0).reshape(-1, config.embd),
    }


def logits(config: BDHConfig, tensors: Mapping[str, Any], tokens: Any, position: Any = 0) -> np.ndarray:
    """[B,T,V], after each of the tokens [B,T], from no state."""
    embedding = np.asarray(tensors["embed.weight"]).astype(np.float64)
    x = _Norm(config, tensors)(embedding[tokens])[:, None]
    for _ in range(config.layers):
        x = layer(config, tensors, x, None, position)["x"]
    return x[:, 0] @ (embedding.T if config.tied_head else np.asarray(tensors["lm_head"]).astype(np.float64))
