"""The three ops. `ops` checks their arguments, and here each pass then becomes a call of an entry point."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp

from dragon_iree import ops
from dragon_iree._core.operands import Decay, Relu, Rope
from dragon_iree.jax._calls import Arrays, run, serves
from dragon_iree.ops._primitive import replacement
from dragon_iree.ops._vjp import differentiable
from dragon_iree.ops.attention.recurrent_attention import _recurrent_attention, by_name
from dragon_iree.ops.projection.merge_heads import _merge_heads
from dragon_iree.ops.projection.relu_lowrank import _relu_lowrank

P = ParamSpec("P")
R = TypeVar("R")
Names = tuple[str, ...]


def _with_core(op: Callable[P, R], core: Callable[..., Any]) -> Callable[P, R]:
    @functools.wraps(op)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        token = replacement.set(core)
        try:
            return op(*arguments, **options)
        finally:
            replacement.reset(token)

    return call


def _projection(inputs: Arrays) -> str:
    return "relu_lowrank" + "_rotated" * ("units" in inputs) + "_gated" * (inputs["gate"] is not None)


def _project(saves: bool, **inputs: Any) -> tuple[Arrays, Arrays]:
    results = run(_projection(inputs), inputs["weight"].shape, inputs["x"], ["y"], **inputs)
    return results, {"y": results["y"]} if "query" in results else {}


def _project_backward(needs: Names, grads: Arrays, saved: Arrays, **inputs: Any) -> Arrays:
    op = f"{_projection(inputs)}_backward"
    wanted = sorted(
        {"bias" if name == "threshold" else name for name in needs} & {"x", "weight", "bias", "gate"}
    )
    if saved:
        grads = {name: jnp.zeros_like(saved["y"]) if each is None else each for name, each in grads.items()}
        inputs |= saved | {"bias": None, "threshold": None, "grad_query": grads["query"]}
    found = run(op, inputs["weight"].shape, inputs["x"], wanted, grad=grads["y"], **inputs)
    return found | ({"threshold": -found["bias"].sum()} if "bias" in found else {})


def _projection_core(x: Any, weight: Any, relu: Relu, rope: Rope | None, gate: Any) -> Any:
    if not serves(x.dtype, *x.shape, *weight.shape):
        return _relu_lowrank(x, weight, relu, rope, gate)
    inputs = {"x": x, "weight": weight, "gate": gate, **relu._asdict(), **(rope._asdict() if rope else {})}
    results = differentiable(_project, _project_backward)(inputs)
    return (results["y"], results["query"]) if rope else results["y"]


def _attention_sizes(inputs: Arrays) -> tuple[tuple[int, ...], Any]:
    (_, heads, _, latent), value = inputs["query"].shape, inputs["value"]
    return (heads, value.shape[3], latent), value


def _attend(wanted: Names, saves: bool, **inputs: Any) -> tuple[Arrays, Arrays]:
    results = run("recurrent_attention", *_attention_sizes(inputs), wanted, **inputs)
    return {name: results[name] for name in wanted}, {}


def _attend_backward(needs: Names, grads: Arrays, saved: Arrays, **inputs: Any) -> Arrays:
    inputs |= {"grad_context": grads["context"], "grad_rho": grads.get("rho")}
    return run("recurrent_attention_backward", *_attention_sizes(inputs), needs, **inputs)


def _attention_core(query: Any, value: Any, rho: Any, decay: Decay, final_state: bool) -> Any:
    if not serves(query.dtype, *query.shape, *value.shape):
        return _recurrent_attention(query, value, rho, decay, final_state)
    forward = functools.partial(_attend, ("context", "rho")[: 1 + final_state])
    results = differentiable(forward, _attend_backward)(by_name(query, value, rho, decay))
    return results["context"], results.get("rho")


def _merge(saves: bool, y: Any, weight: Any) -> tuple[Arrays, Arrays]:
    return run("merge_heads", weight.shape, y, ["x"], y=y, weight=weight), {}


def _merge_backward(needs: Names, grads: Arrays, saved: Arrays, y: Any, weight: Any) -> Arrays:
    return run("merge_heads_backward", weight.shape, y, needs, y=y, weight=weight, grad=grads["x"])


def _merge_core(y: Any, weight: Any) -> jax.Array:
    if not serves(y.dtype, *y.shape, *weight.shape):
        return _merge_heads(y, weight)
    return differentiable(_merge, _merge_backward)({"y": y, "weight": weight.mT})["x"]


relu_lowrank = _with_core(ops.relu_lowrank, _projection_core)
recurrent_attention = _with_core(ops.recurrent_attention, _attention_core)
merge_heads = _with_core(ops.merge_heads, _merge_core)
