"""Each head must satisfy: norm(result - reference) <= tol * scale + sqrt(size) * smallest normal."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from dragon_iree._dtypes import DTYPES

TOLERANCE = {"f32": 2e-5, "f16": 2e-3, "bf16": 1e-2}
DECAY_TOLERANCE = {"f32": 2e-4, "f16": 1e-2, "bf16": 5e-2}
FEW_ELEMENTS = 16


class Verdict(NamedTuple):
    """The error of a result's worst head and the most it may be, both relative to that head's scale."""

    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


def judge(
    result: Any,
    reference: np.ndarray,
    dtype: str,
    *,
    head_axis: int = 1,
    terms: np.ndarray | None = None,
    decay_gradient: bool = False,
) -> Verdict:
    """Judges a result of a bundle of `dtype`. A NaN or a wrong shape never passes.

    `terms` is the sum of the squared terms behind each element. It sets the scale where terms can
    cancel: in the decay gradient, and in heads of under 16 elements.
    """
    tolerance = (DECAY_TOLERANCE if decay_gradient else TOLERANCE)[dtype]
    result = np.asarray(result).astype(np.float64)
    if result.shape != reference.shape:
        return Verdict(np.inf, tolerance)
    if reference.size == 0:
        return Verdict(0.0, tolerance)

    def by_head(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, head_axis, 0).reshape(array.shape[head_axis], -1)

    size = reference.size // reference.shape[head_axis]
    scale = np.linalg.norm(by_head(reference), axis=1)
    if terms is not None and (decay_gradient or size < FEW_ELEMENTS):
        scale = np.maximum(scale, np.sqrt(by_head(terms).sum(1)))
    floor = np.sqrt(size) * float(ml_dtypes.finfo(DTYPES[dtype]).smallest_normal)
    error = np.linalg.norm(by_head(result - reference), axis=1) / (scale + floor / tolerance)
    return Verdict(float(np.nan_to_num(error, nan=np.inf, posinf=np.inf).max()), tolerance)
