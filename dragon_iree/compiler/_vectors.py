"""Inputs for an entry point's check, and the results that its JAX definition gives in float64.

iree-run-module compares element by element, so no sum may lose its digits by cancelling. The projection gets
small whole numbers, which makes its sums exact, and the attention gets only positive numbers.
"""

import zlib

import jax
import numpy as np

from dragon_iree._dtypes import DTYPES
from dragon_iree.bundle import Tensor
from dragon_iree.compiler import _checks
from dragon_iree.compiler._assembly import Request
from dragon_iree.compiler._entries import Program

SIGNED, POSITIVE = (1, -1, 0, 2, -2), (0.5, 0.25, 0.75, 2)
VALUES = {
    **dict.fromkeys(("x", "weight", "grad", "bias"), SIGNED),
    "threshold": (0.5,),
    "mask": (1, 1, 0.5, 0),
    "decay": (0.875, 1, 0.75, 0.9375),
}


def _input(tensor: Tensor, shape: tuple[int, ...], request: Request) -> np.ndarray:
    values = np.array(VALUES.get(tensor.name, POSITIVE), np.float64)
    if tensor.name not in VALUES:
        # About the root of the width, which keeps the results within f16's range.
        values /= 2 ** ((request.latent if tensor.name == "query" else request.embd).bit_length() // 2)
    values = values.astype(DTYPES[tensor.dtype])
    if np.prod(shape) * values.itemsize > _checks.MOST_BYTES:
        return np.broadcast_to(values[0], shape)
    if tensor.name in ("decay", "mask"):
        return np.resize(values, shape)
    return values[np.random.default_rng(zlib.crc32(tensor.name.encode())).integers(len(values), size=shape)]


def example(program: Program, request: Request) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The inputs and the results by name, each in its own dtype."""
    entry, sizes = program.entry, _checks.sizes(program.entry)
    inputs = {tensor.name: _input(tensor, tensor.shape_at(*sizes), request) for tensor in entry.inputs}

    def wanted(arrays: dict[str, jax.Array]) -> list[jax.Array]:
        results = program.function(**arrays)
        return [results[tensor.name] for tensor in entry.results]

    with (
        jax.enable_x64(True),
        jax.default_device(jax.devices("cpu")[0]),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        # It runs once, so compiling is the larger cost.
        run = jax.jit(wanted, compiler_options={"xla_backend_optimization_level": 0})
        results = run({name: np.asarray(array, np.float64) for name, array in inputs.items()})
    return inputs, {
        tensor.name: np.asarray(result).astype(DTYPES[tensor.dtype])
        for tensor, result in zip(entry.results, results, strict=True)
    }
