"""Checks what callers pass, before anything is copied or launched."""

from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np

from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import Shape, as_array, mismatch, require, require_lengths
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime.backends.device import first_line

I32 = np.iinfo(np.int32)


def integers(name: str, value: Any) -> Any:
    if type(value) in (DeviceArray, np.ndarray) and value.dtype == np.int32:
        return value
    array = as_array(value)
    if array.dtype.kind not in "iu" or not I32.min <= array.min(initial=0) <= array.max(initial=0) <= I32.max:
        raise DragonError(f"{name}: got dtype {array.dtype}, needs integers that fit in 32 bits")
    return array


def floating(name: str, value: Any, *, any_real: bool = False) -> Any:
    """`value` as a NumPy array or a DeviceArray. With `any_real` it may hold integers or booleans."""
    if type(value) is DeviceArray and value._dtype.kind != "i":
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        if hasattr(value, "__dlpack__"):
            raise DragonError(
                f"{name}: got a {type(value).__name__} on {getattr(value, 'device', 'a device')} that NumPy "
                f"cannot read ({first_line(error)}); pass a NumPy array"
            ) from None
        array = np.asarray(None)
    if array.dtype.kind == "f" or array.dtype == ml_dtypes.bfloat16:
        return array
    # In a list such as decay=[1, 1] the integers are spelling, not a dtype that somebody chose.
    if array.dtype.kind in "iub" and (any_real or not hasattr(value, "dtype")):
        return array.astype(np.float64)
    got = f"dtype {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise DragonError(f"{name}: got {got}, needs a floating-point array")


def shaped(name: str, value: Any, allowed: tuple[Shape, ...], *, any_real: bool = False) -> Any:
    array = floating(name, value, any_real=any_real)
    if array.shape not in allowed:
        raise mismatch(name, array.shape, allowed)
    return array


def document_starts(reset: Any, batch: int, time: int) -> np.ndarray:
    """For each token, the latest one up to it that `reset` marks, or -1."""
    if (array := as_array(reset)).dtype != bool and array.size:
        raise DragonError(f"reset: got dtype {array.dtype}, needs booleans")
    require("reset", array.shape, ((batch, time),))
    return np.maximum.accumulate(np.where(array, np.arange(time, dtype=np.int32), -1), 1)


def row_lengths(lengths: Any, batch: int, time: int) -> np.ndarray:
    array = np.asarray(integers("lengths", lengths))
    require("lengths", array.shape, ((batch,),))
    require_lengths(array.tolist(), time)
    return array


def batch_and_time(array: Any) -> tuple[Any, Any]:
    """The sizes that the first argument sets, or their letters for the message that refuses it."""
    shape = array.shape
    return (shape[0], shape[2]) if len(shape) == 4 else ("B", "T")


def gradient_names(needs: str | Iterable[str], known: tuple[str, ...]) -> tuple[str, ...]:
    try:
        names = {needs} if isinstance(needs, str) else set(needs)
    except TypeError:
        names = {repr(needs)}
    if not names.issubset(known):
        raise DragonError(f"needs: got {needs!r}, needs some of {', '.join(known)}")
    return tuple(name for name in known if name in names)
