"""The shapes that each argument may have. The JAX ops and the runtime refuse by the same rules."""

import operator
from typing import Any

import numpy as np

from dragon_iree._core.errors import DragonError

# A size is an int, or one of JAX's symbolic sizes while a function is exported.
Shape = tuple[Any, ...]


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        if not isinstance(value, bool) and operator.index(value) >= least:
            return operator.index(value)
    except TypeError:
        pass
    raise DragonError(f"{name}: got {value!r}, needs a whole number of at least {least}")


def show(shape: Shape) -> str:
    return f"[{','.join(map(str, shape))}]"


def mismatch(name: str, got: Shape, allowed: tuple[Shape, ...]) -> DragonError:
    needs = " or ".join(dict.fromkeys(map(show, allowed)))
    return DragonError(f"{name}: got shape {show(got)}, needs {needs}")


def require(name: str, got: Shape, allowed: tuple[Shape, ...]) -> None:
    if got not in allowed:
        raise mismatch(name, got, allowed)


def input_shapes(batch: Any, heads: Any, time: Any, embd: Any) -> tuple[Shape, ...]:
    """`x` and `value`: one that all heads share, or one per head."""
    return (batch, 1, time, embd), (batch, heads, time, embd)


def weight_shapes(heads: int, embd: int, latent: int) -> tuple[Shape, ...]:
    return (heads, embd, latent), (1, heads, embd, latent)


def bias_shapes(heads: int, latent: int) -> tuple[Shape, ...]:
    return (heads, latent), (heads, 1, latent), (1, 1, latent)


def mask_shapes(latent: int) -> tuple[Shape, ...]:
    return (latent,), (1, 1, 1, latent)


def require_lengths(lengths: list[int], time: int) -> None:
    for length in lengths:
        if not 0 <= length <= time:
            raise DragonError(f"lengths: got {length}, needs numbers from 0 to T, which is {time}")


def require_one_option(rope: Any, freqs: Any, gate: Any, reset: Any) -> None:
    if rope is not None and gate is not None:
        raise DragonError("gate: does not go with rope; pass one of them")
    for name, given in (("freqs", freqs), ("reset", reset)):
        if rope is None and given is not None:
            raise DragonError(f"{name}: needs rope, the position of the first token")


def as_array(value: Any) -> np.ndarray:
    """What NumPy cannot read becomes an array of objects, which every check of a dtype refuses."""
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return np.asarray(None)
