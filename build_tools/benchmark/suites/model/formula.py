"""The streaming model with rope and no decay, as a user of PyTorch or JAX would write it for speed.

In float64 it is also the oracle.
"""

from typing import Any

import numpy as np

from build_tools.benchmark.suites.ops.formulas import Arrays, Framework

# Rope's cosines and sines come from a table of this many positions, which is not timed.
POSITIONS = 4096


def rope_table(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    latent = tensors["encoder"].shape[2]
    formula = 65536.0 ** -(np.arange(latent) // 2 * 2 / latent) / (2 * np.pi)
    angles = 2 * np.pi * np.outer(np.arange(POSITIONS), tensors.get("attn.freqs", formula).reshape(-1)[::2])
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


def _norm(on: Framework, x: Any, dtype: Any) -> Any:
    centred = on.cast(x, dtype) - on.cast(x, dtype).mean(-1)[..., None]
    return centred * ((centred * centred).mean(-1)[..., None] + 1e-5) ** -0.5


def _add_outer(rho: Any, q: Any, v: Any) -> Any:
    return rho.addcmul_(q.mT, v) if hasattr(rho, "addcmul_") else rho + q.mT * v


def _kept(old: Any, new: Any) -> Any:
    return old.copy_(new) if hasattr(old, "copy_") else new


def state_shapes(heads: int, embd: int, latent: int) -> list[tuple[int, ...]]:
    """A layer's rho, and its last query and value."""
    return [(heads, latent, embd), (heads, 1, latent), (1, embd)]


def _step(on: Framework, q: Any, v: Any, state: Any, form: str) -> tuple[Any, Any]:
    rho, *last = state
    q, v = on.cast(q, rho.dtype), on.cast(v, rho.dtype)
    if form == "late write":
        # A compiler copies a state that is read before it is overwritten. So a token is written by the next.
        rho = _add_outer(rho, *last)
        return (q.mT * rho).sum(-2)[..., None, :], [rho, _kept(last[0], q), _kept(last[1], v)]
    context = q @ rho if form == "product" else (q.mT * rho).sum(-2)[..., None, :]
    return context, [_add_outer(rho, q, v), *last]


def _chunks(on: Framework, q: Any, v: Any, state: Any, chunk: int) -> tuple[Any, Any]:
    (heads, time, latent), (rho, *last), t = q.shape, state, on.arange(chunk)[:, None]
    q, v = q.reshape(heads, -1, chunk, latent), v.reshape(time // chunk, chunk, -1)
    updates, states = q.mT @ v, []
    for index in range(time // chunk):
        states.append(on.cast(rho, q.dtype))
        rho = rho + updates[:, index]
    context = on.xp.where(t > t.T, q @ q.mT, 0) @ v + q @ on.xp.stack(states, 1)
    return context.reshape(heads, time, -1), [rho, *last]


def layer(
    on: Framework,
    weights: Arrays,
    x: Any,
    state: Any,
    turn: Any,
    thresholds: Any,
    form: str = "",
    chunk: int = 0,
) -> tuple[Any, Any, Any]:
    """x is [T,D], or for a step [B,1,1,D], in the dtype of the state. Also returns a, the query and a * y."""
    dtype, (cos, sin) = weights["encoder"].dtype, turn
    v = on.cast(x, dtype)
    a = on.relu(v @ weights["encoder"] - thresholds[0])
    even, odd = a[..., ::2], a[..., 1::2]
    q = on.xp.stack([even * cos - odd * sin, odd * cos + even * sin], -1).reshape(a.shape)
    c, state = _chunks(on, q, v, state, chunk) if chunk else _step(on, q, v, state, form)
    ay = a * on.relu(on.cast(_norm(on, c, x.dtype), dtype) @ weights["encoder_v"] - thresholds[1])
    merged = on.cast(ay @ weights["decoder"].reshape(state[0].shape[-3:]), x.dtype).sum(-3).reshape(x.shape)
    return _norm(on, x + _norm(on, merged, x.dtype), x.dtype), state, (a, q, ay)


def forward(
    on: Framework, each_layer: Any, weights: Arrays, tokens: Any, position: Any, states: list[Any]
) -> tuple[Any, list[Any]]:
    """`tokens` is [T] or [B,1,1]. `each_layer(x, state, turn)` gives the next x and state."""
    at, sums = (position + on.arange(tokens.shape[-1])) % POSITIONS, states[0][0].dtype
    x, turn, finals = (
        _norm(on, weights["embed.weight"][tokens], sums),
        (weights["cos"][at], weights["sin"][at]),
        [],
    )
    for state in states:
        x, state = each_layer(x, state, turn)
        finals.append(state)
    return on.cast(on.cast(x, weights["lm_head"].dtype) @ weights["lm_head"], sums), finals
