from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree._core import shapes
from dragon_iree._core.errors import DragonError


def floating(name: str, value: Any, *, any_real: bool = False) -> jax.Array:
    """`value` as a JAX array. With `any_real` it may hold integers or booleans, as a mask may."""
    if isinstance(value, np.ndarray):
        value = value.astype(value.dtype.newbyteorder("="), copy=False)
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError):
        raise DragonError(f"{name}: got {type(value).__name__}, needs an array of floats") from None
    # In a list such as decay=[1, 1] the integers are spelling, not a dtype that somebody chose.
    any_real = any_real or not hasattr(value, "dtype")
    if not jnp.issubdtype(array.dtype, jnp.floating):
        if not any_real or jnp.iscomplexobj(array):
            raise DragonError(f"{name}: got dtype {array.dtype}, needs a floating-point array")
        return array.astype(jnp.float32)
    return array


def integers(name: str, value: Any, allowed: tuple[shapes.Shape, ...]) -> jax.Array:
    try:
        array = jnp.asarray(value)
        # JAX wraps a NumPy array's wider integers around.
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
            np.array(value.tolist(), np.int32)
    except (TypeError, ValueError, OverflowError):
        raise DragonError(f"{name}: got {type(value).__name__}, needs integers that fit in 32 bits") from None
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise DragonError(f"{name}: got dtype {array.dtype}, needs integers")
    shapes.require(name, array.shape, allowed)
    return array.astype(jnp.int32)


def document_starts(reset: Any, batch: Any, time: Any) -> jax.Array | None:
    """The `starts` of a `Decay`."""
    if reset is None:
        return None
    try:
        array = jnp.asarray(reset)
    except (TypeError, ValueError):
        raise DragonError(f"reset: got {type(reset).__name__}, needs an array of booleans") from None
    if array.dtype != jnp.bool_ and array.size != 0:
        raise DragonError(f"reset: got dtype {array.dtype}, needs booleans")
    shapes.require("reset", array.shape, ((batch, time),))
    return jax.lax.cummax(jnp.where(array, jax.lax.broadcasted_iota(jnp.int32, array.shape, 1), -1), 1)


def row_lengths(lengths: Any, batch: Any, time: Any) -> jax.Array | None:
    """Those that are traced cannot be checked, and are clipped."""
    if lengths is None:
        return None
    array = integers("lengths", lengths, ((batch,),))
    if isinstance(time, int) and not any(
        isinstance(each, jax.core.Tracer) for each in jax.tree.leaves(lengths)
    ):
        shapes.require_lengths(np.asarray(lengths).tolist(), time)
    return jnp.clip(array, 0, jnp.int32(time))
