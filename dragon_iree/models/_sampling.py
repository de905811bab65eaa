"""From logits to a token."""

import math
import numbers
from typing import Any

import numpy as np

from dragon_iree import DragonError
from dragon_iree._core.shapes import whole_number

NOT_FINITE = "the model's logits are not finite; check its decay, and run `dragon-iree verify`"
# The token after such logits.
NO_TOKEN = -1
# In f32, the largest draw, and a temperature or a top_k that is as good as infinite.
BELOW_ONE, HUGE = 1 - 2**-24, 2**100


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True, dtype=np.float64)).astype(logits.dtype)


def require_finite(logits: np.ndarray) -> None:
    if not np.isfinite(logits).all():
        raise DragonError(NOT_FINITE)


class Sampler:
    """The temperature applies first, and then `top_k`, `top_p` and `min_p`. A token takes one draw."""

    def __init__(
        self,
        temperature: Any = 1.0,
        top_k: Any = None,
        top_p: Any = None,
        min_p: Any = None,
        seed: Any = None,
    ) -> None:
        if not (isinstance(temperature, numbers.Real) and 0 <= float(temperature) < math.inf):
            raise DragonError(f"temperature: got {temperature!r}, needs a finite number of at least 0")
        for name, share in (("top_p", top_p), ("min_p", min_p)):
            if not (share is None or (isinstance(share, numbers.Real) and 0 <= float(share) <= 1)):
                raise DragonError(f"{name}: got {share!r}, needs a number from 0 to 1")
        self._temperature, self._top_p, self._min_p = float(temperature), top_p, min_p
        self._top_k = None if top_k is None else whole_number("top_k", top_k, least=1)
        self._random = np.random.default_rng(None if seed is None else whole_number("seed", seed, least=0))

    def settings(self) -> tuple[float, ...]:
        """What the entry point `sample` takes, to pick the next token as a call would."""
        draw = min(self._random.random(), BELOW_ONE) if self._temperature else 0
        top_k, top_p = min(self._top_k or HUGE, HUGE), 1 if self._top_p is None else self._top_p
        return min(self._temperature, HUGE), top_k, top_p, self._min_p or 0, draw

    def __call__(self, logits: np.ndarray) -> int:
        if not np.isfinite(logits).all():
            return NO_TOKEN
        if self._temperature == 0:
            return int(logits.argmax())
        with np.errstate(over="ignore"):
            odds = np.exp((logits.astype(np.float64) - logits.max()) / self._temperature)
        if self._top_k is not None or (self._top_p is not None and self._top_p < 1):
            order = np.argsort(-logits, kind="stable")
            kept = order[: self._top_k]
            if self._top_p is not None:
                # The fewest of the likeliest that have that share between them.
                total = odds[kept].cumsum()
                kept = kept[: total.searchsorted(self._top_p * total[-1]) + 1]
            odds[order[len(kept) :]] = 0
        if self._min_p:
            odds[odds < self._min_p] = 0
        odds = odds.cumsum()
        return int((odds / odds[-1]).searchsorted(self._random.random(), "right"))
