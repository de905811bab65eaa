"""The element types of a bundle, under the names that MLIR gives them."""

from typing import Any

import ml_dtypes
import numpy as np

from dragon_iree._core.errors import DragonError

F32 = np.dtype(np.float32)
DTYPES: dict[str, np.dtype] = {"f32": F32, "f16": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
# A compiled function may also take and return integers.
ELEMENTS = DTYPES | {"i32": np.dtype(np.int32)}
# Its weights may also be bytes.
STORED = ELEMENTS | {"i8": np.dtype(np.int8)}
ELEMENT_NAMES = {dtype: name for name, dtype in STORED.items()}
STATES = "f32", "bf16"


def dtype_name(dtype: Any) -> str:
    """The name in `DTYPES`, for one of those names or for a NumPy or JAX dtype."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        return NAMES[np.dtype(dtype)]
    except (TypeError, KeyError):
        raise DragonError(f"dtype: got {dtype!r}, needs one of {', '.join(DTYPES)}") from None


def state_name(state: Any) -> str:
    """That of a model's rho, which passes f16's range."""
    if not isinstance(state, str) or state not in STATES:
        raise DragonError(f"state: got {state!r}, needs {' or '.join(STATES)}")
    return state
