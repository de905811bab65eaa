"""The one rule that judges results, and the table of its tolerances."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from dragon_iree._core.dtypes import DTYPES


class Tolerances(NamedTuple):
    # For each head of an op's result, and for the decay's gradient.
    op: float
    decay_gradient: float
    # For the whole of a function's or a model's result, which is several ops.
    function: float
    # For iree-run-module, which compares each element: relative, and absolute. Below f16's smallest normal
    # number, rounding is no longer relative.
    element: float
    element_floor: float


TOLERANCES = {
    "f32": Tolerances(2e-5, 2e-4, 1e-4, 2e-4, 1e-30),
    "f16": Tolerances(2e-3, 1e-2, 1e-2, 5e-3, 2**-14),
    "bf16": Tolerances(1e-2, 5e-2, 5e-2, 2e-2, 1e-30),
}
FEW_ELEMENTS = 16


class Verdict(NamedTuple):
    """The error of a result's worst part and the most it may be, both relative to that part's scale."""

    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


def worst(errors: Any, scales: Any, limit: float) -> Verdict:
    """From each part's norm of its error, and its scale. A NaN never passes."""
    shares = np.nan_to_num(np.divide(errors, scales), nan=np.inf, posinf=np.inf)
    return Verdict(float(np.max(shares, initial=0.0)), limit)


def judge(
    result: Any,
    reference: np.ndarray,
    dtype: str = "f32",
    *,
    head_axis: int | None = 1,
    terms: np.ndarray | None = None,
    decay_gradient: bool = False,
    tolerance: float | None = None,
    each_element: bool = False,
) -> Verdict:
    """Judges a result of a bundle of `dtype`. A NaN or a wrong shape never passes.

    Each head must satisfy: norm(result - reference) <= tolerance * scale + sqrt(size) * smallest normal.

    Args:
        head_axis: None judges the whole array by its relative norm, as a function's result is.
        terms: the sum of the squared terms behind each element. It sets the scale where terms can cancel: in
            the decay gradient, and in heads of under 16 elements.
        tolerance: in place of the one that `dtype` has.
        each_element: judges each one by itself, on a scale of 1 + abs(reference).
    """
    limits = TOLERANCES[dtype]
    usual = limits.function if head_axis is None else limits.decay_gradient if decay_gradient else limits.op
    tolerance = usual if tolerance is None else tolerance
    result, reference = (np.asarray(each).astype(np.float64, copy=False) for each in (result, reference))
    if result.shape != reference.shape:
        return Verdict(np.inf, tolerance)
    if each_element or not reference.size:
        return worst(np.abs(result - reference), 1 + np.abs(reference), tolerance)
    if head_axis is None:
        return worst(np.linalg.norm(result - reference), np.linalg.norm(reference) or 1, tolerance)

    def by_head(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, head_axis, 0).reshape(array.shape[head_axis], -1)

    size = reference.size // reference.shape[head_axis]
    scale = np.linalg.norm(by_head(reference), axis=1)
    if terms is not None and (decay_gradient or size < FEW_ELEMENTS):
        scale = np.maximum(scale, np.sqrt(by_head(terms).sum(1)))
    floor = np.sqrt(size) * float(ml_dtypes.finfo(DTYPES[dtype]).smallest_normal) / usual
    return worst(np.linalg.norm(by_head(result - reference), axis=1), scale + floor, tolerance)
