"""Both ops as a user of PyTorch or JAX would write them for speed. In float64 they are also the oracle."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dragon_iree.conformance._timing import THRESHOLD, Workload

Arrays = dict[str, Any]


class Framework(NamedTuple):
    xp: Any
    arange: Callable[[int], Any]
    einsum: Callable[..., Any]
    cast: Callable[[Any, Any], Any]
    relu: Callable[[Any], Any]
    vjp: Callable[..., Any]


def lowrank(on: Framework, inputs: Arrays, chunk: int) -> Arrays:
    z = on.einsum("btd,hdn->bhtn", inputs["x"][:, 0], inputs["weight"])
    return {"y": on.cast(on.relu(z - THRESHOLD), inputs["x"].dtype)}


def recurrent(on: Framework, inputs: Arrays, chunk: int) -> Arrays:
    """The chunkwise form, with the matmuls of all chunks batched. T is a whole number of chunks."""
    query, value, state, decay = (inputs[name] for name in ("query", "value", "rho", "decay"))
    (batch, heads, time, latent), dtype = query.shape, query.dtype
    chunk, g = min(chunk, time), decay[:, None, None]
    if time == 1:
        return {"context": (query.mT * state).sum(2)[:, :, None], "final": g * (state + query.mT * value)}
    t = on.arange(chunk)[:, None]
    table = decay[:, None] ** on.arange(chunk + 1)
    m = on.xp.where(t > t.T, g ** abs(t - t.T), 0)[:, None]
    a, b = table[:, None, :chunk, None], (g ** (chunk - t))[:, None]
    q, v = query.reshape(batch, heads, -1, chunk, latent), value.reshape(batch, 1, time // chunk, chunk, -1)

    updates, states = on.einsum("bhctn,bhctd->bhcnd", q, on.cast(b * v, dtype)), []
    for index in range(time // chunk):
        states.append(on.cast(state, dtype))
        state = table[:, chunk, None, None] * state + updates[:, :, index]
    scores = on.cast(m * on.einsum("bhctn,bhcsn->bhcts", q, q), dtype)
    context = on.einsum("bhcts,bcsd->bhctd", scores, v[:, 0])
    context = context + a * on.einsum("bhctn,bhcnd->bhctd", q, on.xp.stack(states, 2))
    return {"context": on.cast(context, dtype).reshape(batch, heads, time, -1), "final": state}


FORMULAS = {"relu_lowrank": lowrank, "recurrent_attention": recurrent}


def with_gradients(
    workload: Workload, forward: Callable[[Arrays], Arrays], vjp: Any
) -> Callable[[Arrays], Arrays]:
    """The whole workload as one function, so that a compiler sees both passes at once."""
    seeds = {
        "y": "grad",
        "context": "grad_context",
        **({"final": "grad_rho"} if workload.through_rho else {}),
    }

    def run(inputs: Arrays) -> Arrays:
        if not workload.gradients:
            return forward(inputs)

        def differentiable(chosen: Arrays) -> tuple[Arrays, Arrays]:
            outputs = forward({**inputs, **chosen})
            return (
                {name: array for name, array in outputs.items() if name in seeds},
                {name: array for name, array in outputs.items() if name not in seeds},
            )

        outputs, pull, others = vjp(
            differentiable, {name: inputs[name] for name in workload.gradients}, has_aux=True
        )
        (gradients,) = pull({name: inputs[seeds[name]] for name in outputs})
        return {**outputs, **others, **{f"d{name}": array for name, array in gradients.items()}}

    return run
