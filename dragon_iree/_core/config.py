import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import F32
from dragon_iree._core.errors import DragonError
from dragon_iree._core.pattern import BlockPattern
from dragon_iree._core.rope import THETA, fixed_point, usual_freqs
from dragon_iree._core.shapes import whole_number


def _numbers(name: str, given: Any, count: int) -> np.ndarray:
    try:
        values = np.broadcast_to(np.asarray(given, F32), count)
        if np.isfinite(values).all():
            return values
    except (TypeError, ValueError):
        pass
    raise DragonError(f"{name}: got {given!r}, needs one finite number or {count}")


@dataclass(frozen=True)
class BDHConfig:
    """A BDH model's sizes and options. The options' defaults are pathwaycom/bdh's, without its dropout.

    Attributes:
        latent: N, the neurons of one head.
        context: how many tokens it was trained on.
        dropout: the rate on `a * y` in training.
        decay: one for all heads, one for each, or "alibi" for exp(-2^(-h/H)).
        threshold: one for both projections, or encoder's and then encoder_v's.
        pattern: the blocks of the latents that both projections keep.
    """

    layers: int
    heads: int
    embd: int
    latent: int
    vocabulary: int = 256
    context: int | None = None
    dropout: float = 0.0
    rope: bool = True
    rope_theta: float = THETA
    decay: str | float | Sequence[float] = 1.0
    threshold: float | Sequence[float] = 0.0
    pattern: BlockPattern | None = None

    def __post_init__(self) -> None:
        for name in ("layers", "heads", "embd", "latent", "vocabulary"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=1))
        if self.context is not None:
            object.__setattr__(self, "context", whole_number("context", self.context, least=2))
        if not (isinstance(self.dropout, numbers.Real) and 0 <= float(self.dropout) <= 1):
            raise DragonError(f"dropout: got {self.dropout!r}, needs a number from 0 to 1")
        if not (isinstance(self.rope_theta, numbers.Real) and 0 < float(self.rope_theta) < np.inf):
            raise DragonError(f"rope_theta: got {self.rope_theta!r}, needs a positive number")
        if self.rope and self.latent % 2:
            raise DragonError(
                f"latent: got {self.latent}, and rope needs an even N; a model without rope takes --no-rope"
            )
        if not isinstance(self.pattern, BlockPattern | None):
            raise DragonError(f"pattern: got {type(self.pattern).__name__}, needs a BlockPattern")
        decays(self), thresholds(self)
        for name in ("decay", "threshold"):
            if not isinstance(given := getattr(self, name), str):
                # Plain numbers, so that it can be hashed and compared.
                values = np.asarray(given, float).tolist()
                object.__setattr__(self, name, tuple(values) if isinstance(values, list) else values)


def decays(config: BDHConfig) -> np.ndarray:
    heads, is_alibi = config.heads, isinstance(config.decay, str) and config.decay == "alibi"
    return _numbers("decay", np.exp(-(2 ** (-np.arange(heads) / heads))) if is_alibi else config.decay, heads)


def thresholds(config: BDHConfig) -> np.ndarray:
    return _numbers("threshold", config.threshold, 2)


def constants(config: BDHConfig, freqs: np.ndarray | None = None) -> dict[str, Any]:
    """The options as the arrays that a layer reads. A checkpoint's `freqs` win over `rope_theta`."""
    latent = config.latent
    arrays: dict[str, Any] = {
        "decay": decays(config),
        "threshold": dict(zip(("encoder", "encoder_v"), thresholds(config), strict=True)),
        "mask": (config.pattern or BlockPattern.dense(latent)).mask(latent),
    }
    if config.rope:
        freqs = usual_freqs(np.arange(latent), config.rope_theta) if freqs is None else freqs
        freqs = freqs.astype(np.float64).reshape(-1)
        if (freqs[::2] != freqs[1::2]).any():
            raise DragonError("attn.freqs: differs within a pair of latents, which turn as one; remove it")
        units, rest = fixed_point(freqs)
        arrays["rope"] = {"units": units.astype(np.int32), "rest": rest.astype(F32)}
    return arrays
