"""Inputs for an entry point's check, and the results that its JAX definition gives in float64.

iree-run-module compares element by element, so no sum may lose its digits by cancelling. The projection gets
small whole numbers, which makes its sums exact, and the attention gets only positive numbers.
"""

import zlib
from collections.abc import Callable, Iterable

import jax
import numpy as np

from dragon_iree._core.dtypes import DTYPES, ELEMENTS
from dragon_iree.bundle import Tensor
from dragon_iree.compiler._assembly import Request
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.export import settled
from dragon_iree.compiler.test_vectors import flag_files

Arrays = dict[str, np.ndarray]
SIGNED, POSITIVE = (1, -1, 0, 2, -2), (0.5, 0.25, 0.75, 2)
VALUES = {
    **dict.fromkeys(("x", "weight", "grad", "bias"), SIGNED),
    "threshold": (0.5,),
    "mask": (1, 1, 0.5, 0),
    "decay": (0.875, 1, 0.75, 0.9375),
}


def _input(tensor: Tensor, shape: tuple[int, ...], request: Request) -> np.ndarray:
    if tensor.name == "starts":
        return np.broadcast_to(flag_files.starts(shape[1]), shape)
    if tensor.name == "lengths":
        return np.resize(flag_files.LENGTHS, shape)
    values = np.array(VALUES.get(tensor.name, POSITIVE), np.float64)
    if tensor.name not in VALUES:
        # About the root of the width, which keeps the results within f16's range.
        values /= 2 ** ((request.latent if tensor.name == "query" else request.embd).bit_length() // 2)
    values = values.astype(DTYPES[tensor.dtype])
    if np.prod(shape) * values.itemsize > flag_files.MOST_BYTES:
        return np.broadcast_to(values[0], shape)
    if tensor.name in ("decay", "mask"):
        return np.resize(values, shape)
    return values[np.random.default_rng(zlib.crc32(tensor.name.encode())).integers(len(values), size=shape)]


def on_xla(program: Program, *, x64: bool) -> Callable[[Arrays], Arrays]:
    """The program's plain JAX definition on this CPU: in float64, or as `jax.jit` computes it."""

    def wanted(arrays: dict[str, jax.Array]) -> dict[str, jax.Array]:
        results = program.function(**arrays)
        return {tensor.name: results[tensor.name] for tensor in program.entry.results}

    # It runs once or twice, so compiling is the larger cost.
    compiled = jax.jit(wanted, compiler_options={"xla_backend_optimization_level": 0})

    def run(arrays: Arrays) -> Arrays:
        if x64:
            arrays = {
                name: each if each.dtype.kind == "i" else each.astype(np.float64)
                for name, each in arrays.items()
            }
        with settled(x64=x64), jax.default_device(jax.devices("cpu")[0]):
            return {name: np.asarray(result) for name, result in compiled(arrays).items()}

    return run


def rounded(tensors: Iterable[Tensor], arrays: Arrays) -> Arrays:
    return {tensor.name: arrays[tensor.name].astype(ELEMENTS[tensor.dtype]) for tensor in tensors}


def example(program: Program, request: Request) -> tuple[Arrays, Arrays]:
    """The inputs and the results by name, each in its own dtype."""
    entry, sizes = program.entry, flag_files.sizes(program.entry)
    inputs = {tensor.name: _input(tensor, tensor.shape_at(*sizes), request) for tensor in entry.inputs}
    if "x" in inputs and inputs["weight"].nbytes > flag_files.MOST_BYTES:
        # Every matmul is then a token's sum. At 1, the bias activates some latents and not others.
        x = inputs["x"].astype(np.float64)
        x[..., -1] += 1 - x.sum(-1)
        inputs["x"] = x.astype(inputs["x"].dtype)
    return inputs, rounded(entry.results, on_xla(program, x64=True)(inputs))
