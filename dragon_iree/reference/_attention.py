"""For each token: context[t] = query[t] @ S, then S = g * (S + outer(query[t], value[t])).

With `reset` [B,T], S is zeroed before such a token. From `lengths` [B] on, a row's tokens are passed over.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class _Tokens(NamedTuple):
    """Q [B,H,T,N], V [B,H',T,D] and g [H,1,1] in float64, and two flags, each [B,T,1,1,1]."""

    q: np.ndarray
    v: np.ndarray
    g: np.ndarray
    is_read: np.ndarray
    resets: np.ndarray

    def without_padding(self, array: Any) -> np.ndarray:
        return np.where(self.is_read[:, None, :, 0, 0], np.asarray(array).astype(np.float64), 0)

    def entered(self, s: np.ndarray, t: int) -> np.ndarray:
        return np.where(self.resets[:, t], 0, s) if self.resets[:, t].any() else s

    def decay(self, t: int) -> np.ndarray:
        return np.where(self.is_read[:, t], self.g, 1)


def _operands(query: Any, value: Any, rho: Any, decay: Any, reset: Any, lengths: Any) -> tuple[_Tokens, Any]:
    """The tokens and S, with the defaults filled in."""
    (batch, heads, time, latent), embd = np.shape(query), np.shape(value)[3]
    s = np.zeros((batch, heads, latent, embd)) if rho is None else np.asarray(rho).astype(np.float64)
    g = np.ones(heads) if decay is None else np.asarray(decay).astype(np.float64)
    is_read = np.arange(time) < (np.full(batch, time) if lengths is None else np.asarray(lengths))[:, None]
    resets = is_read & (False if reset is None else np.asarray(reset, bool))
    tokens = _Tokens(
        query, value, g[:, None, None], *(each[..., None, None, None] for each in (is_read, resets))
    )
    return tokens._replace(q=tokens.without_padding(query), v=tokens.without_padding(value)), s


def _outer(a: np.ndarray, b: np.ndarray, t: int) -> np.ndarray:
    return a[:, :, t, :, None] * b[:, :, t, None, :]


def _states(tokens: _Tokens, s: np.ndarray, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
    """The state that each token reads, and then the one after the last."""
    for t in range(start, tokens.q.shape[2] if stop is None else stop):
        yield (s := tokens.entered(s, t))
        s = tokens.decay(t) * (s + _outer(tokens.q, tokens.v, t))
    yield s


def recurrent_attention(
    query: Any, value: Any, rho: Any = None, decay: Any = None, *, reset: Any = None, lengths: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The context [B,H,T,D] and the final rho."""
    tokens, s = _operands(query, value, rho, decay, reset, lengths)
    context, states = np.zeros((*tokens.q.shape[:3], s.shape[3])), _states(tokens, s)
    for t in range(context.shape[2]):
        context[:, :, t] = np.vecmat(tokens.q[:, :, t], next(states))
    return context, next(states)


def recurrent_history(
    query: Any, value: Any, rho: Any = None, decay: Any = None, *, reset: Any = None, lengths: Any = None
) -> np.ndarray:
    """The state before each token, [B,H,T,N,D]."""
    return np.stack(list(_states(*_operands(query, value, rho, decay, reset, lengths))), axis=2)[:, :, :-1]


def _states_reversed(tokens: _Tokens, s: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each token and the state before it, last first, holding only 2 sqrt(T) states at a time."""
    time = tokens.q.shape[2]
    span = max(math.isqrt(time), 1)
    kept = [(t, state) for t, state in enumerate(_states(tokens, s)) if t % span == 0 and t < time]
    for start, state in reversed(kept):
        stop = min(start + span, time)
        yield from reversed(list(zip(range(start, stop), _states(tokens, state, start, stop), strict=False)))


def recurrent_attention_backward(
    query: Any,
    value: Any,
    grad_context: Any,
    rho: Any = None,
    decay: Any = None,
    grad_rho: Any = None,
    *,
    reset: Any = None,
    lengths: Any = None,
) -> dict[str, np.ndarray]:
    """The gradients of "query", "value", "rho" and "decay"."""
    tokens, s = _operands(query, value, rho, decay, reset, lengths)
    (q, v, g, is_read, _), do = tokens, tokens.without_padding(grad_context)
    ds = np.zeros_like(s) if grad_rho is None else np.asarray(grad_rho).astype(np.float64)
    dq, dv, dg = np.zeros_like(q), np.zeros_like(do), np.zeros(len(g))
    for t, state in _states_reversed(tokens, s):
        dg += np.einsum("bhnd,bhnd->bh", ds, state + _outer(q, v, t)).sum(0, where=is_read[:, t, 0, 0])
        ds = tokens.decay(t) * ds
        dq[:, :, t] = np.matvec(state, do[:, :, t]) + np.matvec(ds, v[:, :, t])
        dv[:, :, t] = np.vecmat(q[:, :, t], ds)
        ds = tokens.entered(ds + _outer(q, do, t), t)
    return {"query": dq, "value": dv.sum(1, keepdims=True) if v.shape[1] == 1 else dv, "rho": ds, "decay": dg}


def recurrent_attention_terms(
    query: Any,
    value: Any,
    grad_context: Any,
    rho: Any = None,
    decay: Any = None,
    grad_rho: Any = None,
    **packed: Any,
) -> dict[str, np.ndarray]:
    """The sum of the squared terms behind each element of "context", "final" and each gradient.

    Every term is a product of inputs, so the same loops on squared inputs give it.
    """
    q, v, do, s, g, ds = (
        None if array is None else np.asarray(array).astype(np.float64) ** 2
        for array in (query, value, grad_context, rho, decay, grad_rho)
    )
    context, final = recurrent_attention(q, v, s, g, **packed)
    return {"context": context, "final": final, **recurrent_attention_backward(q, v, do, s, g, ds, **packed)}
