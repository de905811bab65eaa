"""One layer of the BDH model for training, and its VJP, composed from the ops.

`x` and its gradient are wide. The three weights are [H,D,N], and the products are in their dtype. Of the
[B,H,T,N] tensors only `ay` goes from one pass to the other: one cheap kernel gives `a` and the query again.
"""

from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree.ops import _dropout, _options, _projection, _recurrent, _rotation
from dragon_iree.ops._stages import add, normalize, normalize_back

Arrays = dict[str, Any]


def _neutral(x: jax.Array, encoder: jax.Array) -> tuple[jax.Array, ...]:
    """The bias, threshold, mask and decay that change nothing."""
    heads, _, latent = encoder.shape
    zeros = jnp.zeros((heads, latent), x.dtype), jnp.zeros((), x.dtype)
    return *zeros, jnp.ones(latent, x.dtype), jnp.ones(heads, x.dtype)


def forward(
    x: Any,
    encoder: Any,
    encoder_v: Any,
    decoder: Any,
    seed: Any,
    rate: Any,
    rho: Any = None,
    keeps: bool = False,
    **rope: Any,
) -> Arrays:
    """The next x and rho, and what `backward` needs. `keeps` adds the attention's notes, and takes no rho."""
    (bias, threshold, mask, decay), narrow = _neutral(x, encoder), add(x, dtype=encoder.dtype)
    a, query = _rotation.project_rotated(narrow, encoder, bias, threshold, mask, *rope.values())
    if keeps:
        context, (states, scores) = _recurrent.forward_keeping(query, narrow, decay)
        more: Arrays = {"states": states, "scores": scores}
    else:
        context, final = _recurrent.forward(query, narrow, rho, decay, rho is not None)
        more = {"rho": final}
    ay = _dropout.project_dropped(normalize(context), encoder_v, bias, threshold, mask, a, seed, rate)
    merged = _projection.project_back(ay, decoder, mask, heads=1)
    return {"x": normalize(merged, x), "context": context, "ay": ay, "merged": merged, **more}


def backward(
    x: Any,
    encoder: Any,
    encoder_v: Any,
    decoder: Any,
    context: Any,
    ay: Any,
    merged: Any,
    grad: Any,
    rate: Any,
    rho: Any = None,
    states: Any = None,
    scores: Any = None,
    needs: tuple[str, ...] = (),
    **rope: Any,
) -> Arrays:
    """The gradients of x, the weights, and "rho" if `needs` has it. None comes from the final state."""
    (bias, threshold, mask, decay), narrow = _neutral(x, encoder), add(x, dtype=encoder.dtype)
    dsum = normalize_back(add(x, normalize(merged), dtype=x.dtype), grad)
    dmerged = normalize_back(merged, dsum)
    a, query = _rotation.project_rotated(narrow, encoder, bias, threshold, mask, *rope.values())
    dz, da = _dropout.spread_back(dmerged, decoder, a, ay, rate)
    second = _projection.gradients(normalize(context), encoder_v, dz, mask, ("x", "weight"))
    dcontext, notes = normalize_back(context, second["x"]), () if states is None else (states, scores)
    attention = _recurrent.backward(query, narrow, dcontext, rho, decay, None, needs, notes)
    first = _options.rotated_backward(
        narrow, encoder, a, da, attention["query"], mask, ("x", "weight"), **rope
    )
    return {
        "x": add(dsum, attention["value"], first["x"], dtype=x.dtype),
        "encoder": first["weight"],
        "encoder_v": second["weight"],
        "rho": attention.get("rho"),
        "decoder": _projection.correlate(dmerged, ay, mask),
    }
