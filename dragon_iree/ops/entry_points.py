"""The JAX function behind each op of `bundle/_entry_points.py`.

Each takes the names of the results that are wanted, and then the inputs of its variant.
"""

from collections.abc import Callable
from typing import Any

from dragon_iree._core.config import BDHConfig, constants
from dragon_iree._core.operands import Decay, Dropout, Norm, Relu, Rope
from dragon_iree._core.residuals import NAMES
from dragon_iree.ops.attention import recurrent_attention as attention
from dragon_iree.ops.attention.primitives import history
from dragon_iree.ops.layer import passes
from dragon_iree.ops.norm.primitives import add
from dragon_iree.ops.projection import merge_heads
from dragon_iree.ops.projection import relu_lowrank as projection
from dragon_iree.ops.projection.primitives import project, project_rope

Names = tuple[str, ...]
Arrays = dict[str, Any]


def _group(kind: Any, inputs: Arrays) -> Any:
    return kind(*map(inputs.get, kind._fields))


def _project(wanted: Names, x: Any, weight: Any, gate: Any = None, **inputs: Any) -> Arrays:
    if "query" not in wanted:
        return {"y": project(x, weight, _group(Relu, inputs), gate)}
    y, query = project_rope(x, weight, _group(Relu, inputs), _group(Rope, inputs))
    return {"y": y, "query": query}


def _project_backward(wanted: Names, x: Any, weight: Any, grad: Any, **inputs: Any) -> Arrays:
    return projection.backward(x, weight, _group(Relu, inputs), grad, wanted, inputs.get("gate"))


def _rope_backward(wanted: Names, x: Any, weight: Any, y: Any, grad: Any, **inputs: Any) -> Arrays:
    relu, rope = _group(Relu, inputs), _group(Rope, inputs)
    return projection.backward_rope(x, weight, relu, rope, y, grad, inputs["grad_query"], wanted)


def _merge(wanted: Names, y: Any, weight: Any, grad: Any = None) -> Arrays:
    if grad is None:
        return {"x": merge_heads.forward(y, weight)}
    return dict(zip(("y", "weight"), merge_heads.backward(y, weight, grad), strict=True))


def _attend(wanted: Names, query: Any, value: Any, decay: Any, rho: Any = None, **packed: Any) -> Arrays:
    decay = Decay(decay, **packed)
    if "history" in wanted:
        return {"history": history(query, value, rho, decay)}
    if "scores" in wanted:
        context, final, saved = attention.forward_saving(query, value, rho, decay, ["scores"])
        return {"context": context, "rho": final, **saved}
    return dict(zip(wanted, attention.forward(query, value, rho, decay, "rho" in wanted), strict=False))


def _attend_backward(
    wanted: Names, decay: Any, rho: Any = None, grad_rho: Any = None, **inputs: Any
) -> Arrays:
    decay = Decay(decay, inputs.pop("starts", None), inputs.pop("lengths", None))
    saved = {"scores": inputs.pop("scores")} if "scores" in inputs else None
    return attention.backward(
        **inputs, rho=rho, decay=decay, grad_rho=grad_rho, needs=wanted, residuals=saved
    )


def _layer(wanted: Names, x: Any, rho: Any = None, grad: Any = None, **inputs: Any) -> Arrays:
    """Either pass. The options are the defaults, but for the `layer_options` that the inputs have."""
    encoder, rope = inputs["encoder"], _group(Rope, inputs) if "units" in inputs else None
    if rope and rho is None:
        # Only a state shows where a document starts: scores depend on the distance between positions alone.
        rope = rope._replace(starts=None)
    heads, embd, latent = encoder.shape
    arrays = constants(BDHConfig(1, heads, embd, latent, rope=False)) | inputs
    if "threshold" in inputs:
        arrays["threshold"] = {"encoder": inputs["threshold"], "encoder_v": inputs["threshold_v"]}
    arrays["norm"] = {name: inputs[name] for name in Norm._fields if name in inputs}
    weights = passes.weights_of(arrays, x.dtype)
    given = x, add(x, dtype=encoder.dtype), weights, rope, rho
    if grad is not None:
        chunks = {name: inputs[name] for name in NAMES if name in inputs}
        saved = _group(passes.Saved, inputs)._replace(chunks=chunks)
        return passes.backward(*given, saved, _group(Dropout, inputs), grad, wanted)
    dropout, names = _group(Dropout, inputs), [name for name in NAMES if name in wanted]
    x, rho, _, saved = passes.forward(*given, dropout=dropout, saves_chunks=names)
    return {"x": x, "rho": rho, **saved._asdict(), **saved.chunks}


FUNCTIONS: dict[str, Callable[..., Arrays]] = {
    "relu_lowrank": _project,
    "relu_lowrank_backward": _project_backward,
    "recurrent_attention": _attend,
    "recurrent_attention_backward": _attend_backward,
    "relu_lowrank_gated": _project,
    "relu_lowrank_gated_backward": _project_backward,
    "relu_lowrank_rotated": _project,
    "relu_lowrank_rotated_backward": _rope_backward,
    "merge_heads": _merge,
    "merge_heads_backward": _merge,
    "layer": _layer,
    "layer_backward": _layer,
}
