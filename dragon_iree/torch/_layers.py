"""All the model's layers as one op for each pass, which queues a call for each layer.

A GPU then does not stand idle between the ops, while Python prepares the next.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from dragon_iree._core import residuals
from dragon_iree.bundle import _entry_points as spec
from dragon_iree.runtime.calls.borrowed import ALIGNMENT
from dragon_iree.torch import _calls
from dragon_iree.torch._autograd import transformable
from dragon_iree.torch._library import custom_op

WEIGHTS, ROPE, SAVED, CHUNKS = (
    tuple(names.split()) for names in (spec.MATRICES, spec.ROPE, spec.SAVED, spec.CHUNKS)
)
# The kinds of device on which saving CHUNKS spares the backward pass work.
SAVES_CHUNKS = ("cuda",)
# A seed is the first two integers of a row. Each row is aligned, so that none is copied.
SEED_ROW = ALIGNMENT // 4


def _queue(op: str, x: Tensor, weights: list[Tensor], given: Iterable[str], wanted: Iterable[str]) -> Any:
    return _calls.queue(
        op, weights[0].shape, x, weights[0].dtype, ("x", "rate", *WEIGHTS, *ROPE, *given), wanted
    )


@custom_op
def layers(
    x: Tensor,
    weights: list[Tensor],
    rope: list[Tensor],
    rhos: list[Tensor],
    seeds: Tensor,
    rate: float,
    count: int,
) -> list[Tensor]:
    """Each layer's x, each final rho, and each layer's first `count` of SAVED and CHUNKS."""
    common = dict(zip(WEIGHTS + ROPE, weights + rope, strict=True), rate=rate)
    found: list[dict[str, Tensor]] = []
    state = ["rho"] * bool(rhos)
    wanted = "x", *state, *(SAVED + CHUNKS)[:count]
    with _queue("layer", x, weights, ["seed", *state], wanted) as call:
        for seed, rho in zip(seeds, rhos or [None] * len(seeds), strict=True):
            reused = {name: found[0][name] for name in SAVED if found and not count}
            found.append(
                call(common | {"x": found[-1]["x"] if found else x, "seed": seed[:2], "rho": rho}, reused)
            )
    return [each[name] for name in wanted for each in found]


@layers.register_fake
def _fake(x: Tensor, weights: Any, rope: Any, rhos: Any, seeds: Any, rate: float, count: int) -> list[Tensor]:
    (batch, _, time, embd), (heads, _, latent) = x.shape, weights[0].shape
    sums = [x.shape, *[(batch, heads, latent, embd)] * bool(rhos)]
    context, ay, *chunks = [
        (batch, heads, time, width) for width in (embd, latent, *residuals.widths(embd, latent).values())
    ]
    rounded = [context, ay, x.shape, *chunks][:count]
    return [
        like.new_empty(shape)
        for like, shapes in ((x, sums), (weights[0], rounded))
        for shape in shapes
        for _ in range(len(seeds))
    ]


@custom_op
def layers_backward(
    xs: list[Tensor],
    weights: list[Tensor],
    rope: list[Tensor],
    rhos: list[Tensor],
    saved: list[Tensor],
    rate: float,
    grad: Tensor,
    needs_rho: bool = False,
) -> list[Tensor]:
    """The gradients of the first x and of the weights, and with `needs_rho` that of each rho."""
    common = dict(zip(WEIGHTS + ROPE, weights + rope, strict=True), rate=rate)
    found: list[dict[str, Tensor]] = []
    given = "grad", *["rho"] * bool(rhos), *(SAVED + CHUNKS)[: len(saved) // len(xs)]
    with _queue("layer_backward", grad, weights, given, ["x", *WEIGHTS, *["rho"] * needs_rho]) as call:
        for layer in reversed(range(len(xs))):
            own = dict(
                zip(SAVED + CHUNKS, saved[layer :: len(xs)], strict=False), rho=rhos[layer] if rhos else None
            )
            found.append(call(common | own | {"x": xs[layer], "grad": found[-1]["x"] if found else grad}, {}))
    for each in found[1:]:
        torch._foreach_add_([found[0][name] for name in WEIGHTS], [each[name] for name in WEIGHTS])
    states = [each["rho"] for each in reversed(found) if needs_rho]
    return [found[-1]["x"], *(found[0][name] for name in WEIGHTS), *states]


@layers_backward.register_fake
def _fake_backward(
    xs: Any, weights: Any, rope: Any, rhos: Any, saved: Any, rate: float, grad: Any, needs_rho: bool = False
) -> list[Tensor]:
    return [xs[0].new_empty(each.shape) for each in (xs[0], *weights, *(rhos if needs_rho else ()))]


def _gradients(count: int, states: int, rate: float, needs_rho: bool, grad: Tensor, *tensors: Tensor) -> Any:
    """`tensors` are WEIGHTS, ROPE, each layer's x, any rhos, and what the layers saved."""
    xs, rest = list(tensors[6 : 6 + count]), list(tensors[6 + count :])
    return layers_backward(
        xs, list(tensors[:3]), list(tensors[3:6]), rest[:states], rest[states:], rate, grad, needs_rho
    )


_transformable_gradients = transformable(_gradients)


class _Layers(torch.autograd.Function):
    """Takes x in f32, and WEIGHTS, each [H,D,N], which it rounds to `dtype`. Gives x and the final rhos, and
    after them what the backward pass needs.

    There is a layer for each row of `seeds`. Without `saves` there can be no backward pass.
    """

    @staticmethod
    def forward(
        dtype: Any, rate: float, saves: bool, seeds: Tensor, x: Tensor, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        """`tensors` are WEIGHTS, ROPE and any rhos."""
        # What is saved must be an output, and no output may be an input.
        weights = [
            each.to(dtype, copy=saves, memory_format=torch.contiguous_format).contiguous()
            for each in tensors[:3]
        ]
        rope, rhos = list(tensors[3:6]), list(tensors[6:])
        keeps = x.device.type in SAVES_CHUNKS and len(rhos) == 0 and x.shape[2] > residuals.CHUNK
        names = (SAVED + CHUNKS if keeps else SAVED) if saves else ()
        count, results = len(seeds), layers(x, weights, rope, rhos, seeds, rate, len(names))
        finals, saved = results[count : count + len(rhos)], results[count + len(rhos) :]
        return results[count - 1], *finals, *([*weights, *results[: count - 1], *saved] if saves else [])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        (_, ctx.rate, _, seeds, x), rope, rhos = inputs[:5], inputs[8:11], inputs[11:]
        ctx.count, ctx.states, kept = len(seeds), len(rhos), output[1 + len(rhos) :]
        weights, xs, saved = kept[:3], kept[3 : 2 + ctx.count], kept[2 + ctx.count :]
        ctx.save_for_backward(*weights, *rope, x, *xs, *rhos, *saved)
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *unused: Any) -> tuple[Tensor | None, ...]:
        needs_rho = any(ctx.needs_input_grad[11:])
        found = _transformable_gradients(ctx.count, ctx.states, ctx.rate, needs_rho, grad, *ctx.saved_tensors)
        return *[None] * 4, *found[:4], *[None] * 3, *(found[4:] if needs_rho else [None] * ctx.states)


def _compiled(*arguments: Any) -> Any:
    return _Layers.apply(*arguments)


run = transformable(_Layers.forward, _Layers.setup_context, _Layers.backward, compiled=_compiled)
