"""Joins two passes into one function that JAX can differentiate."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

Arrays = dict[str, Any]


@functools.partial(jax.tree_util.register_dataclass, data_fields=["inputs", "saved"], meta_fields=["needs"])
@dataclass
class _Residuals:
    inputs: Arrays
    saved: Arrays
    needs: tuple[str, ...]


def differentiable(
    forward: Callable[..., tuple[Arrays, Arrays]], backward: Callable[..., Arrays]
) -> Callable[[Arrays], Arrays]:
    """Both take the inputs by name, and those that are None may be left out.

    `forward(saves, ...)` gives the results, and what the backward pass needs beside the inputs.
    `backward(needs, grads, saved, ...)` gives the gradients that `needs` names. A grad of zeros is None.
    """

    @jax.custom_vjp
    def function(inputs: Arrays) -> Arrays:
        return forward(False, **inputs)[0]

    def before(primals: Any) -> tuple[Arrays, _Residuals]:
        inputs = {name: each and each.value for name, each in primals.items()}
        needs = tuple(name for name, each in primals.items() if each and each.perturbed)
        results, saved = forward(True, **inputs)
        return results, _Residuals(inputs, saved, needs)

    def after(kept: _Residuals, grads: Arrays) -> tuple[Arrays]:
        grads = {name: None if isinstance(each, SymbolicZero) else each for name, each in grads.items()}
        found = backward(kept.needs, grads, kept.saved, **kept.inputs)
        gradients = {name: found[name].astype(kept.inputs[name].dtype) for name in found.keys() & kept.needs}
        return (dict.fromkeys(kept.inputs) | gradients,)

    function.defvjp(before, after, symbolic_zeros=True)
    return function
