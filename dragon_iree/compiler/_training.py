"""The entry points of a whole layer for training. They are compiled functions, as those of `_fused` are."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dragon_iree import _notes
from dragon_iree.bundle import FUNCTION, Entry, Tensor
from dragon_iree.compiler import _fused
from dragon_iree.compiler._program import Program
from dragon_iree.ops import _training

GROUP = "layer"
WEIGHTS = "encoder", "encoder_v", "decoder"


def example(embd: int, latent: int) -> dict[str, Any]:
    """`a` is exact, so that no rounding flips its gate, and everything stays within f16's range."""
    random, root = np.random.default_rng(0), 2.0 ** (embd.bit_length() // 2)
    small = root * 2 ** (latent.bit_length() // 4)
    # A flag file has only the first value for a large input. With any but 0, LN would see mere rounding.
    values: dict[str, Any] = {
        name: np.append(0, random.integers(-2, 3, 4098)) / 4 / divisor
        for name, divisor in {
            "encoder": small,
            "encoder_v": root,
            "decoder": root,
            "ay": small / root,
        }.items()
    }
    return _fused.example(latent) | values | {"seed": [-(2**31) + 5, 2**31 - 3], "rate": [0.25]}


def programs(heads: int, embd: int, latent: int, dtype: str) -> Iterator[Program]:
    if latent % 2:
        return
    x, grad = (Tensor(name, "f32", ("B", 1, "T", embd)) for name in ("x", "grad"))
    weights, gradients = (
        [Tensor(name, each, (heads, embd, latent)) for name in WEIGHTS] for each in (dtype, "f32")
    )
    saved = [
        Tensor("context", dtype, ("B", heads, "T", embd)),
        Tensor("ay", dtype, ("B", heads, "T", latent)),
        Tensor("merged", dtype, x.shape),
    ]
    seed, rest = Tensor("seed", "i32", (2,)), [Tensor("rate", "f32", ()), *_fused.rope_tensors(latent)]
    state = Tensor("rho", "f32", ("B", heads, latent, embd))
    kept = [
        Tensor(name, dtype, ("B", heads, "T", width)) for name, width in _notes.widths(embd, latent).items()
    ]
    for suffix, rho, notes in (("_stateless", [], []), ("_keeping", [], kept), ("", [state], [])):
        forward, both = functools.partial(_training.forward, keeps=bool(notes)), saved + notes
        inputs = [x, *weights, *both, grad, *rest, *rho]
        ways = [
            (suffix, forward, [x, *weights, seed, *rest, *rho], [x, *both, *rho]),
            (f"_backward{suffix}", _training.backward, inputs, [x, *gradients]),
        ]
        if rho:
            with_rho = functools.partial(_training.backward, needs=("rho",))
            ways.append(("_backward_rho", with_rho, inputs, [x, *gradients, state]))
        for name, function, inputs, results in ways:
            entry = Entry(GROUP + name, FUNCTION, tuple(inputs), tuple(results))
            yield replace(
                _fused.in_order(entry, function),
                read_again=tuple(each.name for each in both),
                notes=tuple(each.name for each in notes),
            )
