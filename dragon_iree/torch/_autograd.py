"""Autograd for the custom ops, in the form that `torch.func` can transform.

What `register_autograd` gives an op serves `backward` and torch.compile. But `torch.func.grad` refuses it,
and forward mode takes the op for a constant.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from dragon_iree import DragonError


def is_transformed(*tensors: Tensor) -> bool:
    """Whether `torch.func` has wrapped any of them."""
    return not torch.compiler.is_compiling() and any(
        torch.func.debug_unwrap(each) is not each for each in tensors
    )


def _no_forward_mode(*arguments: Any) -> Any:
    raise DragonError(
        "jvp: the ops have no forward-mode derivative; use backward, torch.func.grad, vjp or jacrev"
    )


def _no_second_derivative(*arguments: Any) -> Any:
    raise DragonError("the ops have no second derivative; detach a gradient before you differentiate it")


def _keep_nothing(ctx: Any, inputs: Any, output: Any) -> None:
    pass


def _one_by_one(function: Callable[..., Any], count: int, axes: Any, arguments: Any) -> tuple[Any, Any]:
    """`vmap`, as a loop. Any argument may be mapped, and each slice has its own gradient of a weight."""

    def part(argument: Any, axis: Any, place: int) -> Any:
        return argument.select(axis, place) if isinstance(axis, int) else argument

    if not count:
        raise DragonError("vmap: got an axis of size 0, needs at least one slice")
    found = [
        function(*(part(*pair, place) for pair in zip(arguments, axes, strict=True)))
        for place in range(count)
    ]
    if isinstance(found[0], Tensor):
        return torch.stack(found), 0
    return tuple(map(torch.stack, zip(*found, strict=True))), 0


def transformable(
    forward: Callable[..., Any],
    setup_context: Callable[..., None] = _keep_nothing,
    backward: Callable[..., Any] = _no_second_derivative,
    *,
    compiled: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """`forward` with that gradient. torch.compile takes no rule for forward mode, so it calls `compiled`."""

    def call(*arguments: Any) -> Any:
        if not torch.compiler.is_compiling():
            return rule.apply(*arguments)
        for each in arguments:
            if isinstance(each, Tensor) and forward_ad.unpack_dual(each).tangent is not None:
                _no_forward_mode()
        return (compiled or forward)(*arguments)

    def results(*arguments: Any) -> Any:
        found = forward(*arguments)
        return tuple(found) if isinstance(found, list) else found

    rules = {
        "forward": results,
        "setup_context": setup_context,
        "backward": backward,
        "jvp": _no_forward_mode,
        "vmap": lambda info, axes, *arguments: _one_by_one(call, info.batch_size, axes, arguments),
    }
    rule: Any = type(
        "DragonIree", (torch.autograd.Function,), {name: staticmethod(each) for name, each in rules.items()}
    )
    return call


def differentiable(
    op: Any, setup_context: Callable[..., None], backward: Callable[..., Any]
) -> Callable[..., Any]:
    op.register_autograd(backward, setup_context=setup_context)
    return transformable(op, setup_context, backward)
