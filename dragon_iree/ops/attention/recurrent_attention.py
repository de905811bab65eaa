"""recurrent_attention and its VJP, composed from the attention's primitives.

For a chunk entered with state S, and with a, b, M, A and P as `primitives` defines them:

    O      = A V + a (Q S)                    dQ = (P + P') Q + a (dO S') + (b V) dS_out'
    S_out  = g^C S + Q' (b V)                 dV = A' dO + b (Q dS_out)
                                              dS = g^C dS_out + Q' (a dO)
    dg = sum(dM/dg * (Q Q') * (dO V')) + sum(da/dg * Q * (dO S'))
       + sum(db/dg * V * (Q dS_out)) + C g^(C-1) sum(dS_out * S)
"""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from dragon_iree._core import shapes
from dragon_iree.ops._arguments import floating
from dragon_iree.ops._primitive import accumulation_dtype, as_one, chunk_size, core, like
from dragon_iree.ops.attention import primitives
from dragon_iree.ops.attention.residuals import Residuals, restore_chunks, save_chunks

INPUTS = ("query", "value", "rho", "decay")


def recurrent_attention(
    query: Any,
    value: Any,
    rho: Any = None,
    decay: Any = None,
    *,
    history: bool = False,
    final_state: bool = True,
) -> tuple[Any, ...]:
    """For each token: context[t] = query[t] @ S, then S = g * (S + outer(query[t], value[t])).

    Args:
        query: [B,H,T,N]. Its dtype is the context's.
        value: [B,1,T,D], shared by all heads, or [B,H,T,D].
        rho: the incoming S, [B,H,N,D] in f32. None means zeros.
        decay: g for each head, [H] in f32. None means ones.
        history: also return the state before each token, [B,H,T,N,D] in f32.
        final_state: False skips the final state's work, and returns None for it.

    Returns:
        (context [B,H,T,D], final rho), and then the history if it was asked for.
    """
    query, value = floating("query", query), floating("value", value)
    if query.ndim != 4:
        raise shapes.mismatch("query", query.shape, (("B", "H", "T", "N"),))
    batch, heads, time, latent = query.shape
    embd = value.shape[3] if value.ndim == 4 else "D"
    shapes.require("value", value.shape, shapes.input_shapes(batch, heads, time, embd))
    value, sums = value.astype(query.dtype), accumulation_dtype(query.dtype)
    if rho is not None:
        rho = floating("rho", rho).astype(sums)
        shapes.require("rho", rho.shape, ((batch, heads, latent, embd),))
    decay = jnp.ones(heads, sums) if decay is None else floating("decay", decay).astype(sums)
    shapes.require("decay", decay.shape, ((heads,),))

    def incoming() -> jax.Array:
        return jnp.zeros((batch, heads, latent, embd), sums) if rho is None else rho

    if 0 in query.shape:
        results = jnp.zeros((batch, heads, time, embd), query.dtype), incoming() if final_state else None
    else:
        results = core(_recurrent_attention)(query, value, rho, decay, bool(final_state))
    return (*results, primitives.history(query, value, incoming(), decay)) if history else results


def forward(
    query: jax.Array, value: jax.Array, rho: jax.Array | None, decay: jax.Array, final_state: bool
) -> tuple[jax.Array, jax.Array | None]:
    _, heads, time, _ = query.shape
    if time == 1 and rho is not None and final_state:
        return primitives.step(query, value, rho, decay)
    chunk = chunk_size(time)
    bv = primitives.decayed_values(value, decay, weights="b", chunk=chunk)
    s, final, a, _ = primitives.chunk_states_scores(
        query, bv, decay, rho, final=final_state, for_decay=False, chunk=chunk
    )
    context, _ = primitives.chunk_output(
        query, s, a, value, decay, form="context", first=rho is not None, heads=heads, chunk=chunk
    )
    return context, final


def forward_saving(
    query: jax.Array, value: jax.Array, decay: jax.Array, names: Collection[str]
) -> tuple[jax.Array, Residuals]:
    """The context from no state, and residuals for `backward`."""
    heads, chunk = query.shape[1], chunk_size(query.shape[2])
    bv = primitives.decayed_values(value, decay, weights="b", chunk=chunk)
    s, a, residuals = save_chunks(query, bv, decay, names, chunk=chunk)
    context, _ = primitives.chunk_output(
        query, s, a, value, decay, form="context", first=False, heads=heads, chunk=chunk
    )
    return context, residuals


def backward(
    query: jax.Array,
    value: jax.Array,
    grad_context: jax.Array,
    rho: jax.Array | None,
    decay: jax.Array,
    grad_rho: jax.Array | None,
    needs: Collection[str],
    residuals: Residuals | None = None,
    query_gradient: Callable[..., Any] = primitives.chunk_output,
) -> dict[str, jax.Array]:
    """The gradients of "query" and "value", and those of "rho" and "decay" that `needs` names.

    The states, one to a chunk, and the scores are computed again, unless there are `residuals`. Those do not
    serve the gradient of "decay". A layer passes a `query_gradient` that also does what follows it.
    """
    _, heads, time, _ = query.shape
    chunk, probing = chunk_size(time), "decay" in needs
    has_s, has_ds = rho is not None, grad_rho is not None
    bv = primitives.decayed_values(value, decay, weights="b", chunk=chunk)
    ado = primitives.decayed_values(grad_context, decay, weights="a", chunk=chunk)
    if residuals:
        (s, a), e = restore_chunks(query, bv, decay, residuals, chunk=chunk), None
    else:
        s, _, a, e = primitives.chunk_states_scores(
            query, bv, decay, rho, final=False, for_decay=probing, chunk=chunk
        )
    p, from_m = primitives.chunk_scores_backward(value, grad_context, decay, e, chunk=chunk)
    ds, drho, from_state = primitives.chunk_states(
        query, ado, decay, grad_rho,
        reverse=True, final="rho" in needs, probe=(s, has_s) if probing else None, chunk=chunk,
    )  # fmt: skip
    dvalue, from_b = primitives.chunk_output(
        query, ds, a, grad_context, decay,
        form="value", first=has_ds, heads=value.shape[1], probe=value if probing else None, chunk=chunk,
    )  # fmt: skip
    dquery, from_a = query_gradient(
        grad_context, s, p, query, decay,
        form="query", first=has_s, heads=heads, more=(bv, ds, has_ds), probe=query if probing else None,
        chunk=chunk,
    )  # fmt: skip
    gradients = {"query": dquery, "value": dvalue}
    if drho is not None:
        gradients["rho"] = drho
    if probing:
        gradients["decay"] = primitives.decay_gradient((from_m, from_a, from_b, from_state))
    return gradients


_recurrent_attention = jax.custom_vjp(as_one(forward, static=4), nondiff_argnums=(4,))
_backward = as_one(backward, static=6)


@functools.partial(jax.tree_util.register_dataclass, data_fields=["inputs"], meta_fields=["needs"])
@dataclass
class _Saved:
    inputs: tuple[Any, ...]
    needs: tuple[str, ...]


def _vjp_forward(query: Any, value: Any, rho: Any, decay: Any, final_state: bool) -> tuple[Any, _Saved]:
    given = query, value, rho, decay
    inputs = tuple(None if primal is None else primal.value for primal in given)
    needs = tuple(name for name, primal in zip(INPUTS, given, strict=True) if primal and primal.perturbed)
    return _recurrent_attention(*inputs, final_state), _Saved(inputs, needs)


def _vjp_backward(final_state: bool, saved: _Saved, grads: tuple[Any, Any]) -> tuple[Any, ...]:
    query, value, rho, decay = saved.inputs
    grad_context, grad_rho = grads
    if isinstance(grad_context, SymbolicZero):
        grad_context = like(jnp.zeros(grad_context.shape, grad_context.dtype), query)
    if isinstance(grad_rho, SymbolicZero):
        grad_rho = None
    gradients = _backward(query, value, grad_context, rho, decay, grad_rho, saved.needs)
    return tuple(gradients.get(name) for name in INPUTS)


_recurrent_attention.defvjp(_vjp_forward, _vjp_backward, symbolic_zeros=True)
