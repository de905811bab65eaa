"""relu_lowrank and merge_heads as custom ops. A weight is [H,D,N], and is rounded to x's dtype within."""

from typing import Any

from torch import Tensor

from dragon_iree.torch import _calls
from dragon_iree.torch._autograd import differentiable, transformable
from dragon_iree.torch._library import custom_op, fake_gradients, gradients, in_order, needed


def _latents(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[0], x.shape[2], weight.shape[2])


@custom_op
def relu_lowrank(
    x: Tensor, weight: Tensor, bias: Tensor | None, gate: Tensor | None, mask: Tensor | None, threshold: float
) -> Tensor:
    name = "relu_lowrank" if gate is None else "relu_lowrank_gated"
    return _calls.run(
        name, weight.shape, x, ["y"], x=x, weight=weight, bias=bias, gate=gate, mask=mask, threshold=threshold
    )["y"]


@custom_op
def relu_lowrank_backward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    gate: Tensor | None,
    mask: Tensor | None,
    threshold: float,
    grad: Tensor,
    needs: list[bool],
) -> list[Tensor]:
    name = "relu_lowrank_backward" if gate is None else "relu_lowrank_gated_backward"
    inputs = {"x": x, "weight": weight, "bias": bias, "gate": gate}
    wanted = needed(needs, inputs)
    results = _calls.run(name, weight.shape, x, wanted, **inputs, mask=mask, threshold=threshold, grad=grad)
    return gradients(results, needs, **inputs)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    *tensors, ctx.threshold = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, grad: Tensor) -> Any:
    needs = list(ctx.needs_input_grad[:4])
    return in_order(_gradients(*ctx.saved_tensors, ctx.threshold, grad, needs), needs, 6)


relu_lowrank.register_fake(_latents)
project, _gradients = differentiable(relu_lowrank, _save, _backward), transformable(relu_lowrank_backward)
relu_lowrank_backward.register_fake(lambda *inputs: fake_gradients(inputs[-1], *inputs[:4]))


@custom_op
def relu_lowrank_rotated(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    position: Tensor,
    units: Tensor,
    rest: Tensor,
    threshold: float,
    starts: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    results = _calls.run(
        "relu_lowrank_rotated", weight.shape, x, ["y", "query"], x=x, weight=weight, bias=bias, mask=mask,
        position=position, units=units, rest=rest, threshold=threshold, starts=starts,
    )  # fmt: skip
    return results["y"], results["query"]


@custom_op
def relu_lowrank_rotated_backward(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    position: Tensor,
    units: Tensor,
    rest: Tensor,
    y: Tensor,
    grad: Tensor,
    grad_query: Tensor,
    needs: list[bool],
    starts: Tensor | None = None,
) -> list[Tensor]:
    results = _calls.run(
        "relu_lowrank_rotated_backward", weight.shape, x, needed(needs, ("x", "weight", "bias")),
        x=x, weight=weight, mask=mask, position=position, units=units, rest=rest,
        y=y, grad=grad, grad_query=grad_query, starts=starts,
    )  # fmt: skip
    return gradients(results, needs, x=x, weight=weight, bias=bias)


def _rotated_backward(ctx: Any, *grads: Tensor) -> Any:
    needs, (*tensors, starts) = list(ctx.needs_input_grad[:3]), ctx.saved_tensors
    return in_order(_rotated_gradients(*tensors, *grads, needs, starts), needs, len(ctx.needs_input_grad))


relu_lowrank_rotated.register_fake(lambda *inputs: (_latents(*inputs), _latents(*inputs)))
project_rotated = differentiable(
    relu_lowrank_rotated,
    lambda ctx, inputs, output: ctx.save_for_backward(*inputs[:7], output[0], inputs[8]),
    _rotated_backward,
)
_rotated_gradients = transformable(relu_lowrank_rotated_backward)
relu_lowrank_rotated_backward.register_fake(lambda *inputs: fake_gradients(inputs[10], *inputs[:3]))


@custom_op
def merge_heads(y: Tensor, weight: Tensor) -> Tensor:
    return _calls.run("merge_heads", weight.shape, y, ["x"], y=y, weight=weight)["x"]


@custom_op
def merge_heads_backward(y: Tensor, weight: Tensor, grad: Tensor, needs: list[bool]) -> list[Tensor]:
    inputs = {"y": y, "weight": weight}
    results = _calls.run("merge_heads_backward", weight.shape, y, needed(needs, inputs), **inputs, grad=grad)
    return gradients(results, needs, **inputs)


def _merge_backward(ctx: Any, grad: Tensor) -> Any:
    needs = list(ctx.needs_input_grad)
    return in_order(_merge_gradients(*ctx.saved_tensors, grad, needs), needs, 2)


merge_heads.register_fake(lambda y, weight: y.new_empty(y.shape[0], 1, y.shape[2], weight.shape[1]))
merge = differentiable(
    merge_heads, lambda ctx, inputs, output: ctx.save_for_backward(*inputs), _merge_backward
)
_merge_gradients = transformable(merge_heads_backward)
merge_heads_backward.register_fake(lambda y, weight, grad, needs: fake_gradients(needs, y, weight))
