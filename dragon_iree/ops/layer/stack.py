"""All the layers, for inference. They share one set of weights, and each has a rho of its own."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Rope, Rows, Tail, Weights
from dragon_iree.ops._primitive import primitive
from dragon_iree.ops.attention import tail
from dragon_iree.ops.layer import arguments, passes
from dragon_iree.ops.norm.primitives import cast, layer_norm
from dragon_iree.ops.projection.primitives import dequantize, input_gradient, merge_token, no_mask

# A running scale stays between this and its inverse, which leaves rho most of f32's range.
LEAST_SCALE = 2.0**-40


def prefill(
    x: Any, rhos: list[Any], weights: Weights, rope: Rope | None, scale: Any, dtype: Any, neurons: bool
) -> tuple[Any, Any, Any]:
    """The next x and rhos, and if `neurons` each layer's `a`."""
    each = None if scale is None else scale[:, :, None, None]
    x, finals, fired = layer_norm(x, weights.norm), [], []
    rounded: Any = cast(x, dtype)
    for rho in rhos:
        x, rho, rounded, saved = passes.forward(
            x, rounded, weights, rope, rho, scale=each, activations=neurons
        )
        finals.append(rho)
        fired += [saved[0]] if neurons else []
    return x, finals, fired


@primitive
def decode(
    x: Any,
    rhos: list[Any],
    weights: Weights,
    rope: Rope | None,
    scale: Any,
    moved: Any,
    dtype: Any,
    neurons: bool,
) -> tuple[Any, Any, Any]:
    """One token, after which a state is moved * rho. `moved` is 1, or scale * decay.

    With the second, rho changes only in the rows where the query is not 0. A kernel may skip the others, and
    the weights of each latent whose `a` or `a * y` is 0.
    """
    x, finals, fired = prefill(x, rhos, weights, rope, scale, dtype, neurons)
    if scale is not None:
        finals = [(rho * (scale / moved)[:, :, None, None]).astype(rho.dtype) for rho in finals]
    return x, finals, fired


def layers(*given: Any, neurons: bool) -> tuple[Any, Any, Any, Any]:
    """Takes the arguments of `bdh_layers` in order. The third result is each layer's `a`, if `neurons`."""
    x, rhos, layer, rope, scale, dtype = arguments.checked(*given)
    if x.shape[2] != 1:
        return *prefill(x, rhos, layer, rope, scale, dtype, neurons), scale
    moved = None
    if scale is not None:
        size = jnp.abs(carried := scale * layer.decay.g)
        moved = jnp.where((size >= LEAST_SCALE) & (size <= 1 / LEAST_SCALE), carried, 1)
    return *decode(x, rhos, layer, rope, scale, moved, dtype, neurons), moved


def layers_with_tails(*given: Any, tails: Sequence[Tail]) -> tuple[Any, list[Any]]:
    """Like `layers`, but it only reads the rhos. It gives x as [1,1,B*T,D], and each layer's next tail."""
    x, rhos, layer, rope, scale, dtype = arguments.checked(*given)
    x, finals = layer_norm(x.reshape(1, 1, x.shape[0] * x.shape[2], x.shape[3]), layer.norm), []
    rounded: Any = cast(x, dtype)
    for rho, own in zip(rhos, tails, strict=True):
        own = Tail(own.queries.astype(dtype), own.values.astype(dtype), own.filled)
        attend = functools.partial(tail.attend, rho=rho, tail=own, rope=rope, g=layer.decay.g, scale=scale)
        x, final, rounded, _ = passes.forward(x, rounded, layer, None, None, attend=attend)
        finals.append(final)
    return x, finals


def bdh_layers(
    x: Any,
    rhos: Sequence[Any],
    weights: Mapping[str, Any],
    position: Any,
    scale: Any = None,
    *,
    dtype: Any = None,
    state: str = "f32",
) -> tuple[jax.Array, list[jax.Array], jax.Array | None]:
    """Embedded tokens through a layer for each rho. Its kernels have no gradient.

    Args:
        x: [B,1,T,D], before its first LayerNorm.
        rhos: each [B,H,N,D].
        weights: as `models.pack` gives them.
        position: integers [B], the count of tokens before these.
        scale: [B,H], a factor of every rho, which starts at ones. One token's decay goes there, and not into
            all of rho. None is ones that stay so.
        dtype: that of the matmuls over many tokens. By default that of `x`.
        state: "bf16" takes and returns the rhos in that. Their sums stay in f32.

    Returns:
        (x, rhos, scale). All else is f32.
    """
    x, finals, _, scale = layers(x, rhos, weights, position, scale, dtype, state, neurons=False)
    return x, finals, scale


def logits(x: Any, head: Any, scales: Any, dtype: Any) -> Any:
    """x [B,1,T,D] times a `head` [1,D,V] as it is stored. One in int8 has `scales` [V]."""
    if x.shape[2] == 1:
        sums = merge_token(x, head)
    else:
        rows = Rows(head, None if scales is None else jnp.ones(head.shape[:2], x.dtype))
        weight = dequantize(rows, dtype) if scales is None else rows
        sums = cast(input_gradient(cast(x, dtype), weight, no_mask(x), 1), x.dtype)
    return sums if scales is None else sums * scales


def activations(
    embedded: Any, x: Any, is_first: Any, weights: Mapping[str, Any], dtype: Any
) -> dict[str, Any]:
    """One layer from no state, with its "a" and "ay". The first layer takes `embedded`, and the others x."""
    batch, sizes = x.shape[0], weights["encoder"]["rows"].shape
    given = [jnp.zeros((batch, *sizes), x.dtype)], weights, jnp.zeros(batch, jnp.int32), None, dtype
    embedded, _, layer, rope, _, dtype = arguments.checked(embedded, *given)
    x = jnp.where(is_first, layer_norm(embedded, layer.norm), x)
    x, _, _, (a, ay) = passes.forward(x, cast(x, dtype), layer, rope, None, activations=True)
    return {"x": x, "a": cast(a, dtype), "ay": cast(ay, dtype)}
