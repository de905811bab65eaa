"""Checks the token ids that a caller passes."""

from typing import Any

import numpy as np

from dragon_iree import DragonError, runtime
from dragon_iree._core.shapes import as_array


def token_ids(tokens: Any, module: runtime.Module) -> np.ndarray:
    about = module.manifest.metadata
    if isinstance(tokens, bytes | bytearray) and about.get("own_ids"):
        raise DragonError(
            "tokens: got bytes, which are not this model's ids; pass model.tokenizer.encode(text)"
        )
    vocabulary = about["vocabulary"]
    array = np.frombuffer(tokens, np.uint8) if isinstance(tokens, bytes | bytearray) else as_array(tokens)
    if array.size and array.dtype.kind not in "iu":
        raise DragonError(
            f"tokens: got {type(tokens).__name__} of {array.dtype}, needs bytes or an array of integers"
        )
    # For a few, Python's loop is faster than a call of NumPy's.
    for token in array.ravel().tolist() if array.size < 64 else (array.min(), array.max()):
        if not 0 <= token < vocabulary:
            raise DragonError(f"tokens: got {token}, needs ids from 0 to {vocabulary - 1}")
    return array.astype(np.int32, copy=False)


def one_row(name: str, tokens: Any, module: runtime.Module, least: int = 0) -> np.ndarray:
    if (ids := token_ids(tokens, module)).ndim != 1 or len(ids) < least:
        raise DragonError(f"{name}: needs one row of {'at least one token' if least else 'ids'}")
    return ids


def token_rows(tokens: Any, module: runtime.Module) -> np.ndarray | list[np.ndarray]:
    """An array, or a list of rows where their lengths differ."""
    kinds = list | tuple | bytes | bytearray | np.ndarray
    if not (isinstance(tokens, list | tuple) and tokens and all(isinstance(row, kinds) for row in tokens)):
        return token_ids(tokens, module)
    rows = [token_ids(row, module) for row in tokens]
    if len({row.shape for row in rows}) == 1:
        return np.stack(rows)
    return [one_row("tokens", row, module) for row in rows]


def require_within(window: int | None, count: int) -> None:
    if window and count > window:
        raise DragonError(
            f"tokens: got {count} in all, and this model's attention has a window of {window}, past which "
            "its results would differ; use fewer, or generate with --window"
        )


def indices(name: str, given: Any, count: int, what: str) -> list[int]:
    array = as_array(given)
    if array.ndim != 1 or (
        array.size and (array.dtype.kind not in "iu" or not 0 <= array.min() <= array.max() < count)
    ):
        raise DragonError(f"{name}: needs a list of {what} from 0 to {count - 1}")
    return array.astype(int).tolist()
