"""For each token: context[t] = query[t] @ S, then S = g * (S + outer(query[t], value[t]))."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np


def _operands(query: Any, value: Any, rho: Any, decay: Any) -> tuple[np.ndarray, ...]:
    """Q [B,H,T,N], V [B,H',T,D], S [B,H,N,D] and g [H,1,1] in float64, with the defaults filled in."""
    q, v = np.asarray(query).astype(np.float64), np.asarray(value).astype(np.float64)
    batch, heads, _, latent = q.shape
    s = np.zeros((batch, heads, latent, v.shape[3])) if rho is None else np.asarray(rho).astype(np.float64)
    g = np.ones(heads) if decay is None else np.asarray(decay).astype(np.float64)
    return q, v, s, g[:, None, None]


def _outer(a: np.ndarray, b: np.ndarray, t: int) -> np.ndarray:
    return a[:, :, t, :, None] * b[:, :, t, None, :]


def _states(q: np.ndarray, v: np.ndarray, s: np.ndarray, g: np.ndarray) -> Iterator[np.ndarray]:
    """The state before each token, and then the final one."""
    yield s
    for t in range(q.shape[2]):
        s = g * (s + _outer(q, v, t))
        yield s


def recurrent_attention(
    query: Any, value: Any, rho: Any = None, decay: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The context [B,H,T,D] and the final rho."""
    q, v, s, g = _operands(query, value, rho, decay)
    context = np.zeros((*q.shape[:3], v.shape[3]))
    states = _states(q, v, s, g)
    for t in range(q.shape[2]):
        context[:, :, t] = np.vecmat(q[:, :, t], next(states))
    return context, next(states)


def recurrent_history(query: Any, value: Any, rho: Any = None, decay: Any = None) -> np.ndarray:
    """The state before each token, [B,H,T,N,D]."""
    return np.stack(list(_states(*_operands(query, value, rho, decay))), axis=2)[:, :, :-1]


def _states_reversed(
    q: np.ndarray, v: np.ndarray, s: np.ndarray, g: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each token and the state before it, last first, holding only 2 sqrt(T) states at a time."""
    time = q.shape[2]
    span = max(math.isqrt(time), 1)
    kept = [(t, state) for t, state in enumerate(_states(q, v, s, g)) if t % span == 0 and t < time]
    for start, state in reversed(kept):
        tokens = slice(start, min(start + span, time) - 1)
        yield from reversed(list(enumerate(_states(q[:, :, tokens], v[:, :, tokens], state, g), start)))


def recurrent_attention_backward(
    query: Any, value: Any, grad_context: Any, rho: Any = None, decay: Any = None, grad_rho: Any = None
) -> dict[str, np.ndarray]:
    """The gradients of "query", "value", "rho" and "decay"."""
    q, v, s, g = _operands(query, value, rho, decay)
    _, do, ds, _ = _operands(query, grad_context, grad_rho, None)
    dq, dv, dg = np.zeros_like(q), np.zeros_like(do), np.zeros(len(g))
    for t, state in _states_reversed(q, v, s, g):
        dg += np.einsum("bhnd,bhnd->h", ds, state + _outer(q, v, t))
        ds = g * ds
        dq[:, :, t] = np.matvec(state, do[:, :, t]) + np.matvec(ds, v[:, :, t])
        dv[:, :, t] = np.vecmat(q[:, :, t], ds)
        ds = ds + _outer(q, do, t)
    return {"query": dq, "value": dv.sum(1, keepdims=True) if v.shape[1] == 1 else dv, "rho": ds, "decay": dg}


def recurrent_attention_terms(
    query: Any, value: Any, grad_context: Any, rho: Any = None, decay: Any = None, grad_rho: Any = None
) -> dict[str, np.ndarray]:
    """The sum of the squared terms behind each element of "context", "final" and each gradient.

    Every term is a product of inputs, so the same loops on squared inputs give it.
    """
    q, v, do, s, g, ds = (
        None if array is None else np.asarray(array).astype(np.float64) ** 2
        for array in (query, value, grad_context, rho, decay, grad_rho)
    )
    context, final = recurrent_attention(q, v, s, g)
    return {"context": context, "final": final, **recurrent_attention_backward(q, v, do, s, g, ds)}
