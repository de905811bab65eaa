import numbers
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from dragon_iree._core.dtypes import F32
from dragon_iree._core.errors import DragonError
from dragon_iree._core.pattern import BlockPattern
from dragon_iree._core.rope import THETA, fixed_point, paired, usual_freqs
from dragon_iree._core.shapes import whole_number

EPS = 1e-5
NORMS = "layer", "rms"
# A checkpoint's names for the gain and the bias of a learned norm.
GAMMA, BETA = "norm.gamma", "norm.beta"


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
        norm: "layer", or "rms", which subtracts no mean.
        learned_norm: every norm ends in `* norm.gamma + norm.beta`, one pair of [D] tensors for all.
        tied_head: `lm_head` is `embed.weight` transposed.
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
    norm: str = "layer"
    norm_eps: float = EPS
    learned_norm: bool = False
    tied_head: bool = False

    def __post_init__(self) -> None:
        for name in ("layers", "heads", "embd", "latent", "vocabulary"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least=1))
        if self.context is not None:
            object.__setattr__(self, "context", whole_number("context", self.context, least=2))
        if not (isinstance(self.dropout, numbers.Real) and 0 <= float(self.dropout) <= 1):
            raise DragonError(f"dropout: got {self.dropout!r}, needs a number from 0 to 1")
        for name in ("rope_theta", "norm_eps"):
            if not (isinstance(given := getattr(self, name), numbers.Real) and 0 < float(given) < np.inf):
                raise DragonError(f"{name}: got {given!r}, needs a positive number")
        for name in ("dropout", "rope_theta", "norm_eps"):
            object.__setattr__(self, name, float(getattr(self, name)))
        for name in ("rope", "learned_norm", "tied_head"):
            if not isinstance(given := getattr(self, name), int | np.integer | np.bool_):
                raise DragonError(f"{name}: got {given!r}, needs True or False")
            object.__setattr__(self, name, bool(given))
        if not (isinstance(self.norm, str) and self.norm in NORMS):
            raise DragonError(f"norm: got {self.norm!r}, needs {' or '.join(NORMS)}")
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


FIELDS = tuple(each.name for each in fields(BDHConfig))


def decays(config: BDHConfig) -> np.ndarray:
    heads, is_alibi = config.heads, isinstance(config.decay, str) and config.decay == "alibi"
    return _numbers("decay", np.exp(-(2 ** (-np.arange(heads) / heads))) if is_alibi else config.decay, heads)


def thresholds(config: BDHConfig) -> np.ndarray:
    return _numbers("threshold", config.threshold, 2)


def tensor_shapes(config: BDHConfig) -> dict[str, tuple[int, ...]]:
    """Those of its parameters, by a checkpoint's names."""
    if not isinstance(config, BDHConfig):
        raise DragonError(f"config: got {type(config).__name__}, needs a BDHConfig")
    heads, embd, latent, vocabulary = config.heads, config.embd, config.latent, config.vocabulary
    return {
        "embed.weight": (vocabulary, embd),
        "encoder": (heads, embd, latent),
        "encoder_v": (heads, embd, latent),
        "decoder": (heads * latent, embd),
        **({} if config.tied_head else {"lm_head": (embd, vocabulary)}),
        **dict.fromkeys((GAMMA, BETA) if config.learned_norm else (), (embd,)),
    }


def as_json(config: BDHConfig) -> dict[str, Any]:
    plain = asdict(config)
    if config.pattern and config.pattern.blocks is not None:
        plain["pattern"]["blocks"] = sorted(config.pattern.blocks)
    return plain


def from_json(plain: Any) -> BDHConfig:
    try:
        if unknown := sorted(plain.keys() - set(FIELDS)):
            raise DragonError(f"config: has {unknown[0]}, which this release lacks; upgrade dragon-iree")
        pattern = plain.get("pattern")
        return BDHConfig(**plain | {"pattern": None if pattern is None else BlockPattern(**pattern)})
    except (AttributeError, TypeError) as error:
        raise DragonError(f"config: is not one that dragon-iree saved: {error}") from None


def constants(config: BDHConfig, freqs: np.ndarray | None = None) -> dict[str, Any]:
    """The options as the arrays that a layer reads. A checkpoint's `freqs` win over `rope_theta`."""
    latent = config.latent
    arrays: dict[str, Any] = {
        "decay": decays(config),
        "threshold": dict(zip(("encoder", "encoder_v"), thresholds(config), strict=True)),
        "mask": (config.pattern or BlockPattern.dense(latent)).mask(latent),
    }
    if (config.norm, config.norm_eps, config.learned_norm) != ("layer", EPS, False):
        arrays["norm"] = {"eps": F32.type(config.norm_eps), "centred": F32.type(config.norm == "layer")}
    if config.rope:
        freqs = usual_freqs(np.arange(latent), config.rope_theta) if freqs is None else freqs
        units, rest = fixed_point(paired(freqs).astype(np.float64))
        arrays["rope"] = {"units": units.astype(np.int32), "rest": rest.astype(F32)}
    return arrays


def layer_options(config: BDHConfig) -> dict[str, np.ndarray]:
    """What a layer's entry points take beside rope and the parameters. With the defaults that is nothing."""
    arrays = constants(config)
    first, second = thresholds(config)
    options = {"decay": arrays["decay"], "threshold": first, "threshold_v": second, "mask": arrays["mask"]}
    is_plain = (arrays["decay"] == 1).all() and not (first or second) and arrays["mask"].all()
    chosen = ({} if is_plain else options) | arrays.get("norm", {})
    return {name: np.array(each, F32) for name, each in chosen.items()}
