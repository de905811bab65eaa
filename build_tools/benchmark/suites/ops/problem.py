"""A row's inputs and their float64 results, made on the GPU with PyTorch."""

import functools
import itertools
from typing import Any

import ml_dtypes
import numpy as np
import torch

from build_tools.benchmark.suites.ops.formulas import FORMULAS, Arrays, Framework, with_gradients
from build_tools.benchmark.suites.ops.rows import Row
from dragon_iree.conformance._timing import THRESHOLD
from dragon_iree.conformance._trial import DECAYS
from dragon_iree.reference._judge import TOLERANCES, worst
from dragon_iree.runtime import DeviceArray

DEVICE = "cuda" if torch.cuda.device_count() else "cpu"
TORCH = Framework(
    torch,
    lambda size: torch.arange(size, device=DEVICE),
    torch.einsum,
    lambda array, dtype: array.to(dtype),
    torch.relu,
    torch.func.vjp,
)
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def inputs(row: Row) -> Arrays:
    """The same seeded values in every process."""
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return _draw(row)


def _draw(row: Row) -> Arrays:
    (batch, heads, time, latent, embd), dtype = row.shape, TYPES[row.dtype]
    shared, latents = (
        torch.randn(batch, 1, time, embd, dtype=dtype),
        torch.randn(batch, heads, time, latent, dtype=dtype),
    )
    if row.workload.op == "relu_lowrank":
        weight = (torch.randn(heads, embd, latent) / embd**0.5).to(dtype)
        for index in range(batch):
            # The pre-activation's RMS is 1. So near the threshold, rounding may flip the ReLU.
            latents[index][(shared[index].double() @ weight.double() - THRESHOLD).abs() <= 1e-5] = 0
        return {"x": shared, "weight": weight, "grad": latents}
    return {
        "query": latents,
        "value": shared,
        "rho": torch.randn(batch, heads, latent, embd),
        "decay": torch.tensor(np.resize(np.array(DECAYS, np.float32), heads)),
        "grad_context": torch.randn(batch, heads, time, embd, dtype=dtype),
        **({"grad_rho": torch.randn(batch, heads, latent, embd)} if row.workload.through_rho else {}),
    }


def _part(array: Any, row: int, head: int) -> Any:
    """What one batch row and head see of an input or a result."""
    if array.ndim != 4:
        return array[head, None]
    return array[row, None, head % array.shape[1], None]


def oracle(row: Row, given: Arrays) -> Arrays:
    """The results. "ddecay scale" is the root-sum-square of that gradient's terms, which can cancel."""
    expected = _results(row, given)
    if "ddecay" in expected:
        expected["ddecay scale"] = _results(row, given, power=2)["ddecay"].sqrt()
    return expected


def _results(row: Row, given: Arrays, power: int = 1) -> Arrays:
    """Computed in float64 with gradients by autodiff, a head at a time to save memory, and kept in f32."""
    formula = functools.partial(FORMULAS[row.workload.op], TORCH, chunk=256)
    run = with_gradients(row.workload, formula, TORCH.vjp)
    like = {"y": "grad", "context": "grad_context", "final": "rho"} | {f"d{name}": name for name in given}
    expected: Arrays = {}
    for place in itertools.product(range(row.shape.batch), range(row.shape.heads)):
        for name, part in run(
            {name: _part(array, *place).double() ** power for name, array in given.items()}
        ).items():
            if name not in expected:
                expected[name] = torch.zeros(given[like[name]].shape, device=DEVICE)
            _part(expected[name], *place).add_(part)
    return expected


def error_share(row: Row, results: Arrays, expected: Arrays) -> float:
    """The worst head's error, as a multiple of its limit. Only each head's norms leave the device."""
    shares, limits = [], TOLERANCES[row.dtype]
    for name, result in results.items():
        axis = 1 if expected[name].ndim == 4 else 0
        heads = list(zip(to_torch(result).unbind(axis), expected[name].unbind(axis), strict=True))
        scales = np.maximum(
            [float(wanted.norm()) for _, wanted in heads],
            to_numpy(expected.get(f"{name} scale", torch.zeros(1))),
        )
        errors = [float((got - wanted).norm()) for got, wanted in heads]
        error, limit = worst(errors, scales, limits.decay_gradient if name == "ddecay" else limits.op)
        shares.append(error / limit)
    return max(shares)


def to_numpy(tensor: Any) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).cpu().numpy().view(ml_dtypes.bfloat16)
    return tensor.cpu().numpy()


def to_torch(array: Any) -> Any:
    if not isinstance(array, DeviceArray):
        return array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
    host = np.asarray(array)
    if host.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(host.view(np.int16)).to(DEVICE).view(torch.bfloat16)
    return torch.from_numpy(host).to(DEVICE)


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
