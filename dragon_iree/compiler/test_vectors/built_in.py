"""The test vectors of each built-in entry point."""

import itertools
import math
from typing import Any

import numpy as np

from dragon_iree._core.rope import fixed_point, usual_freqs
from dragon_iree.bundle import FUNCTION
from dragon_iree.compiler._assembly import Files, Request
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.test_vectors import flag_files, for_functions, for_ops
from dragon_iree.reference._judge import TOLERANCES

# One example is this many tokens and a few more, which passes a tile's edge.
TILE = 64


def _projection(latent: int) -> dict[str, Any]:
    """Sums of these are exact, so that no rounding flips a ReLU."""
    random = np.random.default_rng(0)
    values: dict[str, Any] = {name: random.integers(-2, 3, 4099) / 4 for name in ("x", "weight", "bias", "y")}
    # An even count of them, so that both latents of a pair stay alike where the pattern repeats.
    units, rest = fixed_point(usual_freqs(np.arange(min(latent, 4098))))
    return values | {
        "threshold": [0.28125],
        "mask": [1, 1, 0.5, 0, 1],
        "position": [10**6, 0],
        "starts": flag_files.starts(4099),
        "lengths": flag_files.LENGTHS,
        "units": units,
        "rest": rest,
    }


def _layer(embd: int, latent: int) -> dict[str, Any]:
    """`a` is exact, so that no rounding flips its ReLU, and everything stays within f16's range."""
    random, root = np.random.default_rng(0), 2.0 ** (embd.bit_length() // 2)
    small = root * 2 ** (latent.bit_length() // 4)
    divisors = {"encoder": small, "encoder_v": root, "decoder": root, "ay": small / root}
    # A flag file has only the first value of a large input. With any but 0, LayerNorm would see rounding.
    values: dict[str, Any] = {
        name: np.append(0, random.integers(-2, 3, 4098)) / 4 / divisor for name, divisor in divisors.items()
    }
    values |= {"threshold": [root / small / 64], "threshold_v": [0.0625], "mask": [1, 1, 1, 0, 1]}
    values |= {"decay": [0.875, 1, 0.75], "eps": [1e-3], "centred": [0]}
    values |= {"gamma": [1, 0.75, 1.25], "beta": [0, 0.125, -0.125, 0.0625, 0]}
    return _projection(latent) | values | {"seed": [-(2**31) + 5, 2**31 - 3], "rate": [0.25]}


def _one_term(embd: int, latent: int) -> dict[str, Any]:
    """An encoder_v with at most one number in each column, so that rounding its input flips no ReLU."""
    period = next(each for each in itertools.count(embd + 1) if math.gcd(each, latent) == 1)
    return {"encoder_v": np.arange(period) == 1, "threshold_v": [0], "beta": [0]}


def files(program: Program, request: Request, for_library: bool) -> Files:
    """A C library has no reference of its own, so there an op gets test vectors as a function does."""
    entry, limits = program.entry, TOLERANCES[request.dtype]
    if entry.name.startswith("layer"):
        sizes = request.embd, request.latent
        example = _layer(*sizes) | (_one_term(*sizes) if "recompute" in entry.name else {})
        return for_functions.files(program, {}, example, limits.function, TILE)
    if entry.op == FUNCTION or for_library:
        example = _projection(request.latent) | {"decay": for_ops.VALUES["decay"]}
        return for_functions.files(program, {}, example, limits.op, TILE)
    return flag_files.files(entry, *for_ops.example(program, request), limits.element, limits.element_floor)
