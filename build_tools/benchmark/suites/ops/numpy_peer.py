"""Both ops as a user of NumPy would write them for speed: BLAS into storage that is allocated once."""

from collections.abc import Callable

import numpy as np

from build_tools.benchmark.suites.ops.formulas import Arrays
from dragon_iree.conformance._timing import THRESHOLD, Workload


def _lowrank(inputs: Arrays, training: bool) -> Callable[[], Arrays]:
    x, weight, grad = inputs["x"], inputs["weight"], inputs["grad"]
    y, dz, is_open = np.empty_like(grad), np.empty_like(grad), np.empty(grad.shape, bool)

    def call() -> Arrays:
        np.matmul(x, weight, out=y)
        np.maximum(np.subtract(y, THRESHOLD, out=y), 0, out=y)
        if not training:
            return {"y": y}
        np.multiply(grad, np.greater(y, 0, out=is_open), out=dz)
        return {"y": y, "dx": (dz @ weight.mT).sum(1, keepdims=True), "dweight": (x.mT @ dz).sum(0)}

    return call


def _recurrent(inputs: Arrays, training: bool, chunk: int) -> Callable[[], Arrays]:
    """A head and a chunk at a time, so that the state stays in the cache. T is a whole number of chunks."""
    query, value, rho, decay, grad = (
        inputs[name] for name in ("query", "value", "rho", "decay", "grad_context")
    )
    t, g = np.arange(chunk)[:, None], decay[:, None, None]
    weights = [each.astype(np.float32) for each in ((t > t.T) * g ** abs(t - t.T), g**t, g ** (chunk - t))]
    chunks = [slice(start, start + chunk) for start in range(0, query.shape[2], chunk)]
    context, final, dquery, dvalue = map(np.empty_like, (grad, rho, query, value))
    states = np.empty((len(chunks), *rho.shape[2:]), np.float32)
    update, ds, extra = np.empty_like(states[0]), np.empty_like(states[0]), np.empty_like(query[0, 0, :chunk])

    def head(row: int, h: int) -> None:
        (m, a, b), state, scores = (each[h] for each in weights), final[row, h], []
        state[:] = rho[row, h]
        for index, tokens in enumerate(chunks):
            q, v = query[row, h, tokens], value[row, 0, tokens]
            scores.append(m * (q @ q.T))
            context[row, h, tokens] = scores[index] @ v + a * (q @ state)
            if training:
                states[index] = state
            state *= b[0]
            state += np.matmul(q.T, b * v, out=update)
        for index, tokens in reversed(list(enumerate(chunks))) if training else ():
            q, v, do, dq = (
                query[row, h, tokens],
                value[row, 0, tokens],
                grad[row, h, tokens],
                dquery[row, h, tokens],
            )
            p = m * (do @ v.T)
            np.matmul(p + p.T, q, out=dq)
            dq += np.matmul(a * do, states[index].T, out=extra)
            dvalue[row, 0, tokens] += scores[index].T @ do
            if index == len(chunks) - 1:
                ds[:] = 0
            else:
                dq += np.matmul(b * v, ds.T, out=extra)
                dvalue[row, 0, tokens] += b * (q @ ds)
            if index:
                np.add(np.multiply(ds, b[0], out=ds), np.matmul(q.T, a * do, out=update), out=ds)

    def call() -> Arrays:
        dvalue[:] = 0
        for place in np.ndindex(query.shape[:2]):
            head(*place)
        return {"context": context, "final": final} | (
            {"dquery": dquery, "dvalue": dvalue} if training else {}
        )

    return call


def prepare(workload: Workload, inputs: Arrays, chunk: int) -> Callable[[], Arrays]:
    training = bool(workload.gradients)
    return (
        _lowrank(inputs, training) if workload.op == "relu_lowrank" else _recurrent(inputs, training, chunk)
    )
