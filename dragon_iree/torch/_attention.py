"""recurrent_attention as custom ops."""

from typing import Any

import torch
from torch import Tensor

from dragon_iree._core import residuals
from dragon_iree.torch import _calls
from dragon_iree.torch._autograd import differentiable, transformable
from dragon_iree.torch._library import custom_op, fake_gradients, gradients, in_order, needed


def _run(op: str, wanted: list[str], query: Tensor, value: Tensor, **inputs: Any) -> dict[str, Tensor]:
    sizes = query.shape[1], value.shape[3], query.shape[3]
    return _calls.run(op, sizes, value, wanted, query=query, value=value, **inputs)


def _state(query: Tensor, value: Tensor, wanted: bool) -> Tensor:
    """An empty one stands for None."""
    shape = (*query.shape[:2], query.shape[3], value.shape[3]) if wanted else (0,)
    return query.new_empty(shape, dtype=torch.float32)


@custom_op
def recurrent_attention(
    query: Tensor,
    value: Tensor,
    rho: Tensor | None,
    decay: Tensor | None,
    final_state: bool,
    starts: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    wanted = ["context", "rho"] if final_state else ["context"]
    results = _run(
        "recurrent_attention", wanted, query, value, rho=rho, decay=decay, starts=starts, lengths=lengths
    )
    if final_state and rho is not None and not query.shape[2]:
        results["rho"].copy_(rho)
    return results["context"], results["rho"] if final_state else _state(query, value, False)


def _empty_scores(query: Tensor, value: Tensor) -> Tensor:
    return query.new_empty(*query.shape[:3], residuals.scores_chunk(value.shape[3]))


@custom_op
def recurrent_attention_saving(
    query: Tensor, value: Tensor, rho: Tensor | None, decay: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The context, the final state if there is a `rho`, and the scores for the backward pass."""
    wanted = ["context", "scores"] if rho is None else ["context", "rho", "scores"]
    results = _run("recurrent_attention", wanted, query, value, rho=rho, decay=decay)
    # A bundle without this entry point neither writes nor reads them.
    scores = results["scores"] if "scores" in results else _empty_scores(query, value)
    return results["context"], _state(query, value, False) if rho is None else results["rho"], scores


@custom_op
def recurrent_attention_backward(
    query: Tensor,
    value: Tensor,
    rho: Tensor | None,
    decay: Tensor | None,
    grad_context: Tensor | None,
    grad_rho: Tensor | None,
    needs: list[bool],
    starts: Tensor | None = None,
    lengths: Tensor | None = None,
    scores: Tensor | None = None,
) -> list[Tensor]:
    inputs = {"query": query, "value": value, "rho": rho, "decay": decay}
    results = _run(
        "recurrent_attention_backward",
        needed(needs, inputs),
        **inputs,
        grad_context=grad_context,
        grad_rho=grad_rho,
        starts=starts,
        lengths=lengths,
        scores=scores if grad_rho is None else None,
    )
    if grad_rho is not None and not query.shape[2]:
        results["rho"].copy_(grad_rho)
    return gradients(results, needs, **inputs)


@custom_op
def recurrent_attention_history(
    query: Tensor,
    value: Tensor,
    rho: Tensor | None,
    decay: Tensor | None,
    starts: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    inputs = {"rho": rho, "decay": decay, "starts": starts, "lengths": lengths}
    return _run("recurrent_attention", ["history"], query, value, **inputs)["history"]


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    *tensors, ctx.final_state, starts, lengths = inputs
    ctx.save_for_backward(*tensors, starts, lengths)
    # A final state that nothing uses then costs no work.
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad_context: Tensor | None, grad_rho: Tensor | None, *unused: Any) -> Any:
    needs, grads = list(ctx.needs_input_grad[:4]), (grad_context, grad_rho if ctx.final_state else None)
    # Under a checkpoint they may be read only once.
    saved = ctx.saved_tensors
    return in_order(_gradients(*saved[:4], *grads, needs, *saved[4:]), needs, len(ctx.needs_input_grad))


def _save_scores(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.final_state = inputs[2] is not None
    ctx.save_for_backward(*inputs, None, None, output[2])
    ctx.mark_non_differentiable(output[2])
    ctx.set_materialize_grads(False)


@recurrent_attention.register_fake
def _fake(
    query: Tensor, value: Tensor, rho: Any, decay: Any, final_state: bool, *packed: Any
) -> tuple[Tensor, Tensor]:
    return value.new_empty(*query.shape[:3], value.shape[3]), _state(query, value, final_state)


@recurrent_attention_saving.register_fake
def _fake_saving(query: Tensor, value: Tensor, rho: Any, decay: Any) -> tuple[Tensor, Tensor, Tensor]:
    return *_fake(query, value, rho, decay, rho is not None), _empty_scores(query, value)


def attend(query: Tensor, value: Tensor, rho: Any, decay: Any, final_state: bool, *packed: Any) -> Any:
    """It saves the scores where they spare the backward pass work, and an entry point takes them."""
    if (
        _calls.saves_scores(value, query.shape[3], rho is not None)
        and torch.is_grad_enabled()
        and (query.requires_grad or value.requires_grad)
        and not any(each is not None and each.requires_grad for each in (rho, decay))
        and all(each is None for each in packed)
        and final_state == (rho is not None)
        and query.shape[2] > 1
    ):
        return _attend_saving(query, value, rho, decay)[:2]
    return _attend(query, value, rho, decay, final_state, *packed)


_attend = differentiable(recurrent_attention, _save, _backward)
_attend_saving = differentiable(recurrent_attention_saving, _save_scores, _backward)
_gradients = transformable(recurrent_attention_backward)
history = transformable(
    recurrent_attention_history, lambda ctx, inputs, output: ctx.mark_non_differentiable(output)
)
recurrent_attention_backward.register_fake(lambda *inputs: fake_gradients(inputs[6], *inputs[:4]))
recurrent_attention_history.register_fake(
    lambda query, value, *rest: query.new_empty(*query.shape, value.shape[3], dtype=torch.float32)
)
