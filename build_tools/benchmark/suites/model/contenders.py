"""Each way to run a case. `prepare` gives a function that starts a stream, and returns how to feed it.

Feeding takes [1,T] tokens from the host, and returns when the logits are ready: on the host for one token,
and on the device for a prefill. `to_host` then gives them as [T,V].
"""

import functools
import itertools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch

from build_tools.benchmark.suites.model import cases, formula
from build_tools.benchmark.suites.model.cases import Case, Contender
from build_tools.benchmark.suites.ops import problem
from build_tools.benchmark.suites.ops.formulas import Framework
from dragon_iree import models

Feed = Callable[[np.ndarray], Any]
Start = Callable[[], Feed]


def to_host(logits: Any) -> np.ndarray:
    array = logits.cpu().numpy() if isinstance(logits, torch.Tensor) else np.asarray(logits)
    return array.reshape(-1, array.shape[-1])


def _arrays(case: Case, int8: Collection[str] = ()) -> tuple[dict[str, np.ndarray], list[tuple[int, ...]]]:
    """`int8` names what is rounded: the "layers", and the "ends", which are the embedding and the head."""
    tensors = cases.tensors(case.model)
    if "layers" in int8:
        packed = models.pack(tensors, weights="int8")
        for name in ("encoder", "encoder_v", "decoder"):
            rows = packed[name]["rows"] * packed[name]["scales"][..., None]
            tensors[name] = rows if name == "decoder" else rows.swapaxes(1, 2)
    if "ends" in int8:
        for name, axis in (("embed.weight", 1), ("lm_head", 0)):
            step = np.abs(tensors[name]).max(axis, keepdims=True) / 127
            tensors[name] = np.round(tensors[name] / step) * step
    return tensors | formula.rope_table(tensors), formula.state_shapes(*tensors["encoder"].shape)


def in_torch(
    case: Case, dtype: Any, sums: Any, int8: Collection[str] = ()
) -> tuple[dict[str, Any], list[Any]]:
    arrays, shapes = _arrays(case, int8)
    weights = {name: torch.from_numpy(array).to(problem.DEVICE, dtype) for name, array in arrays.items()}
    return weights, [
        [torch.zeros(shape, dtype=sums, device=problem.DEVICE) for shape in shapes]
        for _ in range(cases.LAYERS)
    ]


def oracle(
    case: Case, tokens: np.ndarray, thresholds: Any, int8: Collection[str]
) -> tuple[np.ndarray, dict[str, float]]:
    """The logits in float64, and the share of each activation that is not zero. int8 is another model."""
    (weights, states), shares = in_torch(case, torch.float64, torch.float64, int8), []

    def each_layer(x: Any, state: Any, turn: Any) -> Any:
        *after, active = formula.layer(
            problem.TORCH, weights, x, state, turn, thresholds, chunk=min(len(tokens), 512)
        )
        shares.append([float((each != 0).float().mean()) for each in active])
        return after

    ids = torch.from_numpy(tokens).to(problem.DEVICE)
    logits, _ = formula.forward(problem.TORCH, each_layer, weights, ids, 0, states)
    return logits.cpu().numpy(), dict(zip(("a", "query", "a * y"), np.mean(shares, 0).tolist(), strict=True))


def _ours(case: Case, folder: Path, target: str) -> Start:
    model = models.load(folder, target.partition("-")[0])

    def start() -> Feed:
        stream = model.stream()
        if case.time == 1 or target == "cpu":
            return stream.feed
        state = stream._state
        return lambda tokens: model.module.call("prefill", {"tokens": tokens} | state, inplace=state)[
            "logits"
        ]

    return start


def _torch(case: Case, name: str, tuned: bool = False, **form: Any) -> Start:
    weights, states = in_torch(case, problem.TYPES[case.dtype], torch.float32)
    on_gpu, options = problem.DEVICE == "cuda", {"max_autotune": tuned, "coordinate_descent_tuning": tuned}
    position = torch.zeros((), dtype=torch.int64, device=problem.DEVICE)
    # The tokens and the logits pass through pinned memory, so that a graph can hold both copies.
    ids = torch.zeros(case.time, dtype=torch.int32, pin_memory=on_gpu)
    logits = torch.zeros(1, 256, pin_memory=on_gpu)

    def compiled(function: Any) -> Any:
        return torch.compile(function, dynamic=False, options=options) if "compile" in name else function

    def layer(x: Any, state: Any, turn: Any) -> Any:
        return formula.layer(problem.TORCH, weights, x, state, turn, case.thresholds, **form)[:2]

    # Nothing fuses across the layers of a long prefill, so one compiled layer serves them all.
    forward = functools.partial(
        formula.forward, problem.TORCH, compiled(layer) if case.time > 1 else layer, weights
    )
    forward = compiled(forward) if case.time == 1 else forward

    @torch.no_grad()
    def run() -> Any:
        found, states[:] = forward(ids.to(problem.DEVICE, non_blocking=True), position, states)
        position.add_(case.time)
        return logits.copy_(found, non_blocking=True) if case.time == 1 else found

    run()
    graph = torch.cuda.CUDAGraph() if "graph" in name else None
    if graph:
        with torch.cuda.graph(graph):
            run()
    host_ids, host_logits = ids.numpy(), logits.numpy()
    wait = torch.cuda.current_stream().synchronize if on_gpu else lambda: None

    def feed(tokens: np.ndarray) -> Any:
        host_ids[:] = tokens[0]
        found = graph.replay() if graph else run()
        wait()
        return host_logits.copy() if case.time == 1 else found

    def start() -> Feed:
        for each in (position, *itertools.chain(*states)):
            each.zero_()
        return feed

    return start


def _jax(case: Case, form: str) -> Start:
    import jax
    import jax.numpy as jnp

    on, (arrays, shapes) = (
        Framework(jnp, jnp.arange, jnp.einsum, jnp.astype, jax.nn.relu, jax.vjp),
        _arrays(case),
    )
    weights = {name: jnp.asarray(array, jnp.float32) for name, array in arrays.items()}

    @functools.partial(jax.jit, donate_argnums=(2, 3))
    def run(weights: Any, tokens: Any, position: Any, states: Any) -> Any:
        def layer(x: Any, state: Any, turn: Any) -> Any:
            return formula.layer(on, weights, x, state, turn, case.thresholds, form)[:2]

        return *formula.forward(on, layer, weights, tokens, position, states), position + case.time

    def start() -> Feed:
        state = [jnp.zeros((), jnp.int32), [list(map(jnp.zeros, shapes)) for _ in range(cases.LAYERS)]]

        def feed(tokens: np.ndarray) -> np.ndarray:
            logits, state[1], state[0] = run(weights, tokens[0], *state)
            return np.asarray(logits)

        return feed

    return start


def prepare(case: Case, contender: Contender, bundles: Path) -> Start:
    if "bundle" in contender.variant:
        return _ours(case, bundles / contender.folder, contender.variant["bundle"]["target"])
    if contender.name == "jax.jit":
        return _jax(case, **contender.variant)
    return _torch(case, contender.name, **contender.variant)
