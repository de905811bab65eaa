"""The primitives of recurrent_attention. `chunk_weights` defines a, b and M.

Scores are [B,H,T,C]: each token against those of its chunk. States are [B,H,chunks,N,D] in the compute
dtype: one as each chunk is entered. Terms are [H,any]: summands of the decay gradient, in as many pieces as
suits the target.
"""

import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp

from dragon_iree._core.operands import Decay
from dragon_iree.ops._primitive import contract, each_head, fold_heads, like, primitive
from dragon_iree.ops.attention.chunk_weights import lags, power, state_weights, steps, token_weights


def _chunks(x: jax.Array, chunk: int) -> jax.Array:
    """[B,H,T,X] as [B,H,chunks,C,X], padded with zeros."""
    batch, heads, time, width = x.shape
    count = (time + chunk - 1) // chunk
    padded = jax.lax.pad(
        x, jnp.zeros((), x.dtype), [(0, 0, 0), (0, 0, 0), (0, count * chunk - time, 0), (0, 0, 0)]
    )
    return padded.reshape(batch, heads, count, chunk, width)


def _tokens(x: jax.Array, time: Any) -> jax.Array:
    """The inverse of `_chunks`."""
    batch, heads, count, chunk, width = x.shape
    padded = x.reshape(batch, heads, count * chunk, width)
    return jax.lax.pad(
        padded, jnp.zeros((), x.dtype), [(0, 0, 0), (0, 0, 0), (0, time - count * chunk, 0), (0, 0, 0)]
    )


def _within_chunks(x: jax.Array, y: jax.Array, chunk: int) -> jax.Array:
    """x y' within each chunk, as [B,H,T,C]."""
    return _tokens(contract("bhctk,bhcsk->bhcts", _chunks(x, chunk), _chunks(y, chunk)), x.shape[2])


def _terms(summands: jax.Array) -> jax.Array:
    """The sum for each head, an axis at a time. lavapipe would cut one long loop short."""
    while summands.ndim > 2:
        summands = summands.sum(-1)
    return summands.sum(0)[:, None]


@primitive
def without_padding(x: jax.Array, lengths: jax.Array) -> jax.Array:
    """[B,H,T,X] with zeros for its padding, where a weight of 0 would leave a NaN."""
    t = jax.lax.broadcasted_iota(jnp.int32, x.shape, 2)
    return jnp.where(t < lengths[:, None, None, None], x, 0)


@primitive
def decayed_values(
    x: jax.Array, decay: Decay, *, weights: Literal["a", "b"], chunk: int, final: bool = True
) -> jax.Array:
    """a x or b x, as [B,H,T,D].

    Without a `final` state they only cross from one chunk to another, so for one a kernel may leave them out.
    """
    return (token_weights(decay, weights, x.shape[2], chunk) * x).astype(x.dtype)


@primitive
def chunk_scores(
    query: jax.Array, decay: Decay, *, for_decay: bool, chunk: int
) -> tuple[jax.Array, jax.Array | None]:
    """A = M * (Q Q'), and for the decay gradient E: A with one factor of g fewer, and unrounded."""
    lag, causal = lags(decay, query.shape[2], chunk)
    e = jnp.where(
        causal, power(decay.g, jnp.maximum(lag - 1, 0), chunk) * _within_chunks(query, query, chunk), 0
    )
    return (decay.g[:, None, None] * e).astype(query.dtype), e if for_decay else None


@primitive
def chunk_scores_backward(
    value: jax.Array, grad: jax.Array, decay: Decay, e: jax.Array | None, *, chunk: int
) -> tuple[jax.Array, jax.Array | None]:
    """P + P' for P = M * (dO V'). With E, also the terms of sum(dM/dg * (Q Q') * (dO V'))."""
    _, heads, time, _ = grad.shape
    (lag, causal), dov = lags(decay, time, chunk), _within_chunks(grad, each_head(value, heads), chunk)
    p = _chunks(jnp.where(causal, power(decay.g, lag, chunk) * dov, 0).astype(grad.dtype), chunk)
    terms = None if e is None else _terms(jnp.where(causal, lag * dov * e, 0))
    return _tokens(p + p.mT, time), terms


@primitive
def scan(factors: jax.Array, updates: jax.Array, start: jax.Array, *, reverse: bool) -> tuple[jax.Array, ...]:
    """S <- factors[h,i] S + updates[b,h,i] for each i: the S before each, and the S after the last.

    The factors may also be [B,H,i].
    """

    def enter(state: jax.Array, this: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        factor, update = this
        return factor[..., None, None] * state + update, state

    each = jnp.moveaxis(factors, -1, 0), jnp.moveaxis(updates, 2, 0)
    last, states = jax.lax.scan(enter, like(start, factors, updates), each, reverse=reverse)
    return jnp.moveaxis(states, 0, 2), last


@primitive
def chunk_states(
    query: jax.Array,
    decayed: jax.Array,
    decay: Decay,
    initial: jax.Array | None,
    *,
    reverse: bool,
    final: bool,
    probe: tuple[jax.Array, bool] | None = None,
    chunk: int,
) -> tuple[jax.Array, jax.Array | None, jax.Array | None]:
    """Carries S <- g^C S + Q' decayed across the chunks, from zeros, or from `initial` and in its dtype.

    Returns the states, the final S if asked, and with `probe` the terms of C g^(C-1) sum(S * probe).
    `probe` is the forward scan's states, and whether that scan had an initial state.
    A kernel may leave out the zeros that stand for an absent `initial`.
    """
    updates = contract("bhctn,bhctd->bhcnd", _chunks(query, chunk), _chunks(decayed, chunk))
    (batch, heads, _, latent, embd), time = updates.shape, query.shape[2]
    start = jnp.zeros((batch, heads, latent, embd), updates.dtype) if initial is None else initial
    factors = state_weights(decay, time, chunk)
    states, last = scan(factors, updates, start.astype(updates.dtype), reverse=reverse)
    terms = None
    if probe is not None:
        terms = _terms(state_weights(decay, time, chunk, slope=True) * (states * probe[0]).sum(4).sum(3))
    return states.astype(query.dtype), last.astype(start.dtype) if final else None, terms


@primitive
def chunk_states_scores(
    query: jax.Array,
    decayed: jax.Array,
    decay: Decay,
    initial: jax.Array | None,
    *,
    final: bool,
    for_decay: bool,
    chunk: int,
) -> tuple[Any, ...]:
    """The forward scan's states and final S, then the scores' A and E.

    The scan waits on memory and the scores on arithmetic, so a target may run them side by side.
    """
    states, last, _ = chunk_states(query, decayed, decay, initial, reverse=False, final=final, chunk=chunk)
    return states, last, *chunk_scores(query, decay, for_decay=for_decay, chunk=chunk)


@primitive
def chunk_output(
    x: jax.Array,
    states: jax.Array,
    scores: jax.Array,
    y: jax.Array,
    decay: Decay,
    *,
    form: Literal["context", "value", "query"],
    first: bool,
    heads: int,
    more: tuple[jax.Array, jax.Array, bool] | None = None,
    probe: jax.Array | None = None,
    chunk: int,
) -> tuple[jax.Array, jax.Array | None]:
    """Reads the states and the chunk's own tokens, in one of three forms, into `heads` heads.

                       x    states   scores   y    more
        O  = a (Q S)   Q    S        A        V                 + A V
        dV = b (Q dS)  Q    dS       A        dO                + A' dO
        dQ = a (dO S') dO   S        P + P'   Q    b V, dS      + (P + P') Q + (b V) dS'

    `first` is False where the scan of `states` had no initial state, and the flag in `more` says the
    same of its states. With `probe` it also returns the terms of sum(dw/dg * probe * (x states)),
    where w is the form's a or b.
    """
    time = x.shape[2]

    def read(x: jax.Array, states: jax.Array) -> jax.Array:
        equation = "bhctd,bhcnd->bhctn" if form == "query" else "bhctn,bhcnd->bhctd"
        return contract(equation, _chunks(x, chunk), states)

    equation = "bhcst,bhcsk->bhctk" if form == "value" else "bhcts,bhcsk->bhctk"
    rest = contract(equation, _chunks(scores, chunk), _chunks(each_head(y, x.shape[1]), chunk))
    if more is not None:
        rest += read(*more[:2])
    weights = functools.partial(token_weights, decay, "b" if form == "value" else "a", time, chunk)
    carried = _tokens(read(x, states), time)
    out = weights() * carried + _tokens(rest, time)
    terms = None if probe is None else _terms(weights(slope=True) * probe * carried)
    return fold_heads(out, heads).astype(x.dtype), terms


@primitive
def decay_gradient(terms: tuple[Any, ...]) -> jax.Array:
    """The decay gradient [H]: the sum of all its terms."""
    return jnp.concatenate(terms, axis=1).sum(1)


def _outer(query: jax.Array, value: jax.Array, decay: jax.Array) -> jax.Array:
    """g outer(q, v) for each token, as [B,H,T,N,D]."""
    return decay[:, None, None, None] * (
        query.astype(decay.dtype)[..., None] * value.astype(decay.dtype)[:, :, :, None, :]
    )


@primitive
def step(query: jax.Array, value: jax.Array, rho: jax.Array, decay: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One token: its context, and the state after it."""
    context = contract("bhtn,bhnd->bhtd", query.astype(decay.dtype), rho.astype(decay.dtype))
    final = decay[:, None, None] * rho + _outer(query, value, decay).squeeze(2)
    return context.astype(query.dtype), final.astype(rho.dtype)


@primitive
def history(query: jax.Array, value: jax.Array, rho: jax.Array, decay: Decay) -> jax.Array:
    """The state before each token, [B,H,T,N,D]."""
    factors, updates = jnp.broadcast_to(decay.g[:, None], query.shape[1:3]), _outer(query, value, decay.g)
    if not decay.is_packed:
        return scan(factors, updates, rho, reverse=False)[0]
    is_read, is_kept = steps(decay, query.shape[2])
    factors = jnp.where(is_read, jnp.where(is_kept, factors, 0), 1)
    states, _ = scan(factors, jnp.where(is_read[..., None, None], updates, 0), rho, reverse=False)
    return jnp.where(is_kept[..., None, None], states, 0)
