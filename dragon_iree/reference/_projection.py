"""y[b,h,t,n] = max(sum_d x[b,h',t,d] * weight[h,d,n] + bias[h,n] - threshold, 0) * mask[n]"""

from typing import Any

import numpy as np

from dragon_iree._core.pattern import BlockPattern


def _f64(array: Any) -> np.ndarray:
    return np.asarray(array).astype(np.float64)


def _excess(x: Any, weight: Any, bias: Any, threshold: float) -> np.ndarray:
    """How far the pre-activation lies above the threshold."""
    z = _f64(x) @ _f64(weight)
    if bias is not None:
        z = z + _f64(bias).reshape(-1, 1, z.shape[-1])
    return z - float(threshold)


def _slope(excess: np.ndarray, mask: Any) -> np.ndarray:
    """dy/dz. The ReLU is strict, and a NaN counts as active so that it shows."""
    if isinstance(mask, BlockPattern):
        mask = mask.mask(excess.shape[-1])
    return np.where(excess <= 0, 0.0, 1.0 if mask is None else _f64(mask).reshape(-1))


def _sum_to(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes the broadcast of an input of `shape`."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    return array.sum(tuple(i for i, size in enumerate(padded) if size == 1), keepdims=True).reshape(shape)


def _gradients(x: np.ndarray, weight: np.ndarray, bias: Any, dz: np.ndarray) -> dict[str, np.ndarray]:
    dbias = dz.sum((0, 2))
    if bias is not None:
        dbias = _sum_to(dbias, (np.shape(bias)[0], dz.shape[-1])).reshape(np.shape(bias))
    return {
        "x": _sum_to(dz @ weight.mT, x.shape),
        "weight": _sum_to(x.mT @ dz, weight.shape),
        "bias": dbias,
    }


def relu_lowrank(
    x: Any, weight: Any, bias: Any = None, threshold: float = 0.0, mask: Any = None
) -> np.ndarray:
    excess = _excess(x, weight, bias, threshold)
    slope = _slope(excess, mask)
    return np.where(slope == 0, 0.0, excess) * slope


def relu_lowrank_backward(
    x: Any, weight: Any, grad: Any, bias: Any = None, threshold: float = 0.0, mask: Any = None
) -> dict[str, np.ndarray]:
    """The gradients of "x", "weight" and "bias", each in the shape it came in."""
    slope = _slope(_excess(x, weight, bias, threshold), mask)
    return _gradients(_f64(x), _f64(weight), bias, np.where(slope == 0, 0.0, _f64(grad)) * slope)


def relu_lowrank_terms(
    x: Any, weight: Any, grad: Any, bias: Any = None, threshold: float = 0.0, mask: Any = None
) -> dict[str, np.ndarray]:
    """The sum of the squared terms behind each element of "y" and of each gradient."""
    slope2 = _slope(_excess(x, weight, bias, threshold), mask) ** 2
    x2, weight2, bias2 = _f64(x) ** 2, _f64(weight) ** 2, None if bias is None else _f64(bias) ** 2
    return {
        "y": _excess(x2, weight2, bias2, -(threshold**2)) * slope2,
        **_gradients(x2, weight2, bias, _f64(grad) ** 2 * slope2),
    }


def clear_of_gate(x: Any, weight: Any, bias: Any = None, threshold: float = 0.0) -> np.ndarray:
    """False where the pre-activation is so near the threshold that rounding may flip the ReLU."""
    excess = _excess(x, weight, bias, threshold)
    finite = excess[np.isfinite(excess)] + threshold
    rms = np.sqrt(np.square(finite).sum() / max(finite.size, 1))
    return ~(np.abs(excess) <= 1e-5 * rms)
