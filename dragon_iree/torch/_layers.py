"""All the model's layers as one op for each pass, which queues a call for each layer.

A card then does not stand idle between the ops, while Python prepares the next.
"""

from typing import Any

import torch
from torch import Tensor

from dragon_iree import _notes
from dragon_iree.runtime._borrowed import ALIGNMENT
from dragon_iree.torch import _calls
from dragon_iree.torch._autograd import transformable
from dragon_iree.torch._library import custom_op

WEIGHTS, ROPE = ("encoder", "encoder_v", "decoder"), ("position", "units", "rest")
# What the backward pass takes from each layer. NOTES spare it a sweep on these kinds of device.
SAVED, NOTES, KEEP_NOTES = ("context", "ay", "merged"), ("states", "scores"), ("cuda",)
# A seed is the first two integers of a row. Each row is aligned, so that none is copied.
SEED_ROW = ALIGNMENT // 4


def _queue(name: str, x: Tensor, weights: list[Tensor], rhos: list[Tensor], count: int) -> Any:
    suffix = "" if rhos else "_keeping" if count > len(SAVED) else "_stateless"
    return _calls.queue(name + suffix, weights[0].shape, x, weights[0].dtype)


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
    """Each layer's x, each final rho, and each layer's first `count` of SAVED and NOTES."""
    common = dict(zip(WEIGHTS + ROPE, weights + rope, strict=True), rate=rate)
    found: list[dict[str, Tensor]] = []
    with _queue("layer", x, weights, rhos, count) as call:
        for seed, rho in zip(seeds, rhos or [None] * len(seeds), strict=True):
            reused = {name: found[0][name] for name in SAVED if found and not count}
            found.append(
                call(common | {"x": found[-1]["x"] if found else x, "seed": seed[:2], "rho": rho}, reused)
            )
    return [each[name] for name in ("x", *["rho"] * bool(rhos), *(SAVED + NOTES)[:count]) for each in found]


@layers.register_fake
def _fake(x: Tensor, weights: Any, rope: Any, rhos: Any, seeds: Any, rate: float, count: int) -> list[Tensor]:
    (batch, _, time, embd), (heads, _, latent) = x.shape, weights[0].shape
    wide = [x.shape, *[(batch, heads, latent, embd)] * bool(rhos)]
    context, ay, *notes = [
        (batch, heads, time, width) for width in (embd, latent, *_notes.widths(embd, latent).values())
    ]
    narrow = [context, ay, x.shape, *notes][:count]
    return [
        like.new_empty(shape)
        for like, shapes in ((x, wide), (weights[0], narrow))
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
    with _queue("layer_backward" + "_rho" * needs_rho, grad, weights, rhos, len(saved) // len(xs)) as call:
        for layer in reversed(range(len(xs))):
            own = dict(
                zip(SAVED + NOTES, saved[layer :: len(xs)], strict=False), rho=rhos[layer] if rhos else None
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
        keeps = x.device.type in KEEP_NOTES and len(rhos) == 0 and x.shape[2] > _notes.CHUNK
        names = (SAVED + NOTES if keeps else SAVED) if saves else ()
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
