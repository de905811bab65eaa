"""recurrent_attention and its VJP, composed from the attention's primitives.

For a chunk entered with state S, and with a, b, M, A and P as `primitives` defines them:

    O      = A V + a (Q S)                    dQ = (P + P') Q + a (dO S') + (b V) dS_out'
    S_out  = g^C S + Q' (b V)                 dV = A' dO + b (Q dS_out)
                                              dS = g^C dS_out + Q' (a dO)
    dg = sum(dM/dg * (Q Q') * (dO V')) + sum(da/dg * Q * (dO S'))
       + sum(db/dg * V * (Q dS_out)) + C g^(C-1) sum(dS_out * S)
"""

from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp

from dragon_iree._core import shapes
from dragon_iree._core.operands import Decay
from dragon_iree.ops._arguments import document_starts, floating, row_lengths
from dragon_iree.ops._primitive import accumulation_dtype, as_one, chunk_size, core, like
from dragon_iree.ops._vjp import Arrays, differentiable
from dragon_iree.ops.attention import primitives
from dragon_iree.ops.attention.residuals import Residuals, restore_chunks, save_chunks


def recurrent_attention(
    query: Any,
    value: Any,
    rho: Any = None,
    decay: Any = None,
    *,
    history: bool = False,
    final_state: bool = True,
    reset: Any = None,
    lengths: Any = None,
) -> tuple[Any, ...]:
    """For each token: context[t] = query[t] @ S, then S = g * (S + outer(query[t], value[t])).

    Args:
        query: [B,H,T,N]. Its dtype is the context's.
        value: [B,1,T,D], shared by all heads, or [B,H,T,D].
        rho: the incoming S, [B,H,N,D] in f32. None means zeros.
        decay: g for each head, [H] in f32. None means ones.
        history: also return the state before each token, [B,H,T,N,D] in f32.
        final_state: False skips the final state's work, and returns None for it.
        reset: booleans [B,T]. S is zero before such a token is read, and no gradient crosses there.
        lengths: integers [B]. Later tokens are padding: they leave S alone, and their context is 0.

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
    decay = Decay(decay, document_starts(reset, batch, time), row_lengths(lengths, batch, time))

    def incoming() -> jax.Array:
        return jnp.zeros((batch, heads, latent, embd), sums) if rho is None else rho

    if 0 in query.shape:
        results = jnp.zeros((batch, heads, time, embd), query.dtype), incoming() if final_state else None
    else:
        results = core(_recurrent_attention)(query, value, rho, decay, bool(final_state))
    return (*results, primitives.history(query, value, incoming(), decay)) if history else results


def _without_padding(decay: Decay, *arrays: jax.Array) -> list[jax.Array]:
    return [x if decay.lengths is None else primitives.without_padding(x, decay.lengths) for x in arrays]


def forward(
    query: jax.Array, value: jax.Array, rho: jax.Array | None, decay: Decay, final_state: bool
) -> tuple[jax.Array, jax.Array | None]:
    _, heads, time, _ = query.shape
    if time == 1 and rho is not None and final_state and not decay.is_packed:
        return primitives.step(query, value, rho, decay.g)
    chunk, (query, value) = chunk_size(time), _without_padding(decay, query, value)
    bv = primitives.decayed_values(value, decay, weights="b", chunk=chunk, final=final_state)
    s, final, a, _ = primitives.chunk_states_scores(
        query, bv, decay, rho, final=final_state, for_decay=False, chunk=chunk
    )
    context, _ = primitives.chunk_output(
        query, s, a, value, decay, form="context", first=rho is not None, heads=heads, chunk=chunk
    )
    return context, final


def forward_saving(
    query: jax.Array, value: jax.Array, rho: jax.Array | None, decay: Decay, names: Collection[str]
) -> tuple[jax.Array, jax.Array | None, Residuals]:
    """The context, the final state if there is a `rho`, and residuals for `backward`."""
    heads, chunk = query.shape[1], chunk_size(query.shape[2], names)
    bv = primitives.decayed_values(value, decay, weights="b", chunk=chunk, final=rho is not None)
    s, final, a, residuals = save_chunks(query, bv, decay, rho, names, chunk=chunk)
    context, _ = primitives.chunk_output(
        query, s, a, value, decay, form="context", first=rho is not None, heads=heads, chunk=chunk
    )
    return context, final, residuals


def backward(
    query: jax.Array,
    value: jax.Array,
    grad_context: jax.Array,
    rho: jax.Array | None,
    decay: Decay,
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
    chunk, probing = chunk_size(time, residuals or ()), "decay" in needs
    query, value, grad_context = _without_padding(decay, query, value, grad_context)
    has_s, has_ds = rho is not None, grad_rho is not None
    bv = primitives.decayed_values(value, decay, weights="b", chunk=chunk, final=has_ds)
    ado = primitives.decayed_values(grad_context, decay, weights="a", chunk=chunk, final="rho" in needs)
    if residuals:
        (s, a), e = restore_chunks(query, bv, decay, rho, residuals, chunk=chunk), None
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


_forward, _backward = as_one(forward, static=4), as_one(backward, static=6)


def by_name(query: Any, value: Any, rho: Any, decay: Decay) -> Arrays:
    """The inputs as its entry points name them."""
    return {"query": query, "value": value, "rho": rho, "decay": decay.g} | {
        name: getattr(decay, name) for name in ("starts", "lengths")
    }


def _recurrent_attention(query: Any, value: Any, rho: Any, decay: Decay, final_state: bool) -> Any:
    def there(saves: bool, query: Any, value: Any, rho: Any, decay: Any, **packed: Any) -> Any:
        context, final = _forward(query, value, rho, Decay(decay, **packed), final_state)
        return {"context": context} | ({"rho": final} if final_state else {}), {}

    def back(
        needs: Any, grads: Arrays, saved: Any, query: Any, value: Any, rho: Any, decay: Any, **packed: Any
    ) -> Arrays:
        if (grad := grads["context"]) is None:
            grad = like(jnp.zeros((*query.shape[:3], value.shape[3]), query.dtype), query)
        return _backward(query, value, grad, rho, Decay(decay, **packed), grads.get("rho"), needs)

    results = differentiable(there, back)(by_name(query, value, rho, decay))
    return results["context"], results.get("rho")
