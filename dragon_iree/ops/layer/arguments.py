"""Checks the arguments of `bdh_layers`. Its kernels trust every shape."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree._core import shapes
from dragon_iree._core.dtypes import DTYPES, dtype_name, state_name
from dragon_iree._core.errors import DragonError
from dragon_iree._core.operands import Rope, Rows, Weights
from dragon_iree.ops._arguments import floating, integers
from dragon_iree.ops._primitive import accumulation_dtype
from dragon_iree.ops.layer.passes import MATRICES, weights_of


def _sums(name: str, value: Any, shape: tuple[Any, ...], dtype: Any) -> jax.Array:
    array = floating(name, value).astype(dtype)
    shapes.require(name, array.shape, (shape,))
    return array


def _rows(name: str, given: Any, sizes: tuple[int, ...], sums: Any) -> Rows:
    rows = jnp.asarray(given["rows"])
    shapes.require(name, rows.shape, (sizes,))
    if rows.dtype == jnp.int8:
        return Rows(rows, _sums(name, given["scales"], sizes[:2], sums))
    return Rows(floating(name, rows))


def _weights(given: Any, sizes: tuple[int, ...], sums: Any) -> Weights:
    heads, latent, embd = sizes
    arrays: dict[str, Any] = {
        "decay": _sums("decay", given["decay"], (heads,), sums),
        "mask": (_sums("mask", given["mask"], (latent,), sums) != 0).astype(sums),
        "threshold": {name: _sums("threshold", given["threshold"][name], (), sums) for name in MATRICES[:2]},
    }
    if "norm" in given:
        sized = {"eps": (), "centred": ()} | (
            {"gamma": (embd,), "beta": (embd,)} if len(given["norm"]) > 2 else {}
        )
        arrays["norm"] = {
            name: _sums("norm", given["norm"][name], each, sums) for name, each in sized.items()
        }
    return weights_of(arrays | {name: _rows(name, given[name], sizes, sums) for name in MATRICES}, sums)


def _rope(given: Any, position: jax.Array, latent: int, sums: Any) -> Rope:
    if latent % 2:
        raise DragonError(f"rope: needs an even N, and got {latent}")
    units = integers("rope", given["units"], ((latent,),))
    return Rope(position, units, _sums("rope", given["rest"], (latent,), sums))


def _compute_dtype(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype == np.float64:
        return dtype
    if (name := dtype_name(dtype)) == "f16":
        raise DragonError("dtype: got f16, whose range the attention passes in long texts; use bf16 or f32")
    return DTYPES[name]


def checked(
    x: Any, rhos: Any, weights: Any, position: Any, scale: Any, dtype: Any, state: str = "f32"
) -> tuple[Any, ...]:
    x = floating("x", x)
    if not (isinstance(rhos, Sequence) and rhos):
        raise DragonError("rhos: needs a list with a state for each layer")
    if len(shape := floating("rhos", rhos[0]).shape) != 4:
        raise shapes.mismatch("rhos", shape, (("B", "H", "N", "D"),))
    (batch, heads, latent, embd), sums = shape, accumulation_dtype(x.dtype)
    shapes.require("x", x.shape, ((batch, 1, x.shape[2] if x.ndim == 4 else "T", embd),))
    position = integers("position", position, ((batch,),))
    try:
        layer = _weights(weights, shape[1:], sums)
        rope = _rope(weights["rope"], position, latent, sums) if "rope" in weights else None
    except (KeyError, IndexError, TypeError) as error:
        raise DragonError(f"weights: needs what `models.pack` gives ({error!r})") from None
    return (
        x.astype(sums),
        [_sums("rhos", rho, shape, sums if state_name(state) == "f32" else DTYPES[state]) for rho in rhos],
        layer,
        rope,
        None if scale is None else _sums("scale", scale, (batch, heads), sums),
        _compute_dtype(x.dtype if dtype is None else dtype),
    )
