"""All the model's layers as one op for each pass, which makes a call for each layer."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from dragon_iree._core import residuals
from dragon_iree._frameworks.bundles import one_chunk
from dragon_iree.bundle import _entry_points as spec
from dragon_iree.runtime.calls.borrowed import ALIGNMENT
from dragon_iree.torch import _calls
from dragon_iree.torch._autograd import transformable
from dragon_iree.torch._library import custom_op

WEIGHTS = spec.MATRICES.split()
# Of the `others`, which are the rest of an entry point's inputs: those with a row for each of the batch's,
# and those with a gradient.
BY_ROW, LEARNED = ("position", "starts", "lengths"), ("gamma", "beta")
# A forward pass saves some of these, from the first. Each spares the backward pass more work.
SAVED = "context", "merged", "ay", "scores", "states"
# Or it saves all of these, for one chunk.
WITH_LATENTS = *SAVED[:-1], *spec.LATENTS.split()
# With `recompute` it saves some of these, from the first. None is of size N.
WITH_RECOMPUTE = "context", "merged", "scores"
# With `recompute`, a call takes as many rows as give a [B,H,T,N] tensor about so many elements.
SLAB = 2**27
# Rows of so many 32-bit numbers are aligned, so that none is copied. A seed is the first two of such a row.
ALIGNED = ALIGNMENT // 4
_one_chunk = torch.compiler.assume_constant_result(one_chunk)


def _slabs(
    x: Tensor, weights: list[Tensor], others: dict[str, Tensor], seeds: Tensor, rate: float, recompute: bool
) -> Iterator[tuple[slice, Tensor, Callable[..., dict[str, Tensor]]]]:
    """Some rows of the batch, their seeds, and a function that calls an entry point on them."""
    (batch, _, time, _), (heads, _, latent) = x.shape, weights[0].shape
    step = max(SLAB // (heads * time * latent), 1) if recompute else batch
    common = dict(zip(WEIGHTS, weights, strict=True), **others, rate=x.new_full((), rate))
    for first in range(0, batch, step):
        rows, own = slice(first, first + step), seeds.clone() if first else seeds
        if first:
            # The mask is then the same as for the whole batch.
            own[:, 0] += first * heads * time

        def call(op: str, wanted: Iterable[str], rows: slice = rows, **inputs: Any) -> dict[str, Tensor]:
            inputs |= common | {name: others[name][rows] for name in BY_ROW if name in others}
            return _calls.run(op, weights[0].shape, inputs["x"], wanted, weights[0].dtype, **inputs)

        yield rows, own[:, :2], call


def _saved_names(count: int, recompute: bool) -> tuple[str, ...]:
    if recompute:
        return WITH_RECOMPUTE[:count]
    return WITH_LATENTS if count == len(WITH_LATENTS) else SAVED[:count]


def _by_name(names: str, tensors: Any) -> dict[str, Tensor]:
    return dict(zip(names.split(), tensors, strict=True))


def _learned(names: str) -> list[str]:
    return [name for name in LEARNED if name in names.split()]


def _trained(frozen: str) -> list[str]:
    return [name for name in WEIGHTS if name not in frozen.split()]


def _joined(slabs: list[list[Tensor]]) -> list[Tensor]:
    return slabs[0] if len(slabs) == 1 else [torch.cat(each) for each in zip(*slabs, strict=True)]


def _shapes(x: Tensor, weights: list[Tensor], wanted: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    (batch, _, time, embd), (heads, _, latent) = x.shape, weights[0].shape
    widths = {"context": embd, "ay": latent, "a": latent, "query": latent}
    widths |= residuals.widths(embd, latent, wanted)
    shapes = {name: (batch, heads, time, width) for name, width in widths.items()}
    return shapes | {"x": x.shape, "merged": x.shape, "rho": (batch, heads, latent, embd)}


@custom_op
def layers(
    x: Tensor,
    weights: list[Tensor],
    others: list[Tensor],
    rhos: list[Tensor],
    seeds: Tensor,
    rate: float,
    count: int,
    recompute: bool = False,
    names: str = spec.ROPE,
) -> list[Tensor]:
    """Each layer's x, each final rho, and the `count` that each layer saves. `names` names the `others`."""
    wanted, slabs = ("x", *["rho"] * bool(rhos), *_saved_names(count, recompute)), []
    for rows, own, call in _slabs(x, weights, _by_name(names, others), seeds, rate, recompute):
        found, shapes = [{"x": x[rows]}], _shapes(x[rows], weights, wanted)
        for layer, seed in enumerate(own):
            results = call(
                "layer", wanted, x=found[-1]["x"], seed=seed, rho=rhos[layer][rows] if rhos else None
            )
            for name in wanted:
                if name not in results or results[name].shape != shapes[name]:
                    # An older bundle will not read it.
                    results[name] = weights[0].new_empty(shapes[name])
            found.append({name: results[name] for name in wanted})
            del results
        slabs.append([each[name] for name in wanted for each in found[1:]])
    return _joined(slabs)


@layers.register_fake
def _fake(
    x: Tensor,
    weights: Any,
    others: Any,
    rhos: Any,
    seeds: Any,
    rate: float,
    count: int,
    recompute: bool = False,
    names: str = spec.ROPE,
) -> list[Tensor]:
    wanted = "x", *["rho"] * bool(rhos), *_saved_names(count, recompute)
    shapes = _shapes(x, weights, wanted)
    return [
        (x if name in ("x", "rho") else weights[0]).new_empty(shapes[name])
        for name in wanted
        for _ in range(len(seeds))
    ]


def _room_for_each(layers: int, like: dict[str, Tensor], grad: Tensor) -> dict[str, Tensor]:
    """Aligned places for every layer's gradients, if there is memory to spare.

    One sum at the end moves half the bytes of an addition after each layer.
    """
    sizes = {name: -(-each.numel() // ALIGNED) * ALIGNED for name, each in like.items()}
    if not grad.numel() or 4 * layers * sum(sizes.values()) > _calls.spare_bytes(grad.device):
        return {}
    return {
        name: grad.new_empty(layers, sizes[name])[:, : each.numel()].unflatten(1, each.shape)
        for name, each in like.items()
    }


@custom_op
def layers_backward(
    xs: list[Tensor],
    weights: list[Tensor],
    others: list[Tensor],
    rhos: list[Tensor],
    saved: list[Tensor],
    seeds: Tensor,
    rate: float,
    grad: Tensor,
    needs_rho: bool = False,
    names: str = spec.ROPE,
    frozen: str = "",
    recompute: bool = False,
) -> list[Tensor]:
    """The gradients of the first x, the weights but the `frozen`, any of LEARNED, and each needed rho."""
    kinds, summed = _saved_names(len(saved) // len(xs), recompute), _trained(frozen) + _learned(names)
    wanted = "x", *summed, *["rho"] * needs_rho
    given = _by_name(f"{spec.MATRICES} {names}", weights + others)
    apart = {} if recompute else _room_for_each(len(xs), {name: given[name] for name in summed}, grad)
    totals, spare, slabs = list[Tensor](), dict[str, Tensor](), []
    for rows, own, call in _slabs(grad, weights, _by_name(names, others), seeds, rate, recompute):
        dx, states = grad[rows], list[Tensor]()
        for layer in reversed(range(len(xs))):
            kept = {name: each[rows] for name, each in zip(kinds, saved[layer :: len(xs)], strict=True)}
            kept |= {"rho": rhos[layer][rows] if rhos else None, "seed": own[layer] if recompute else None}
            spare |= {name: each[layer] for name, each in apart.items()}
            results = call("layer_backward", wanted, x=xs[layer][rows], grad=dx, spare=spare, **kept)
            dx, gradients = results["x"], [results.pop(name) for name in summed]
            if totals and not apart:
                torch._foreach_add_(totals, gradients)
                spare = dict(zip(summed, gradients, strict=True))
            totals, states = totals or gradients, [*([results["rho"]] if needs_rho else []), *states]
        slabs.append([dx, *states])
    dx, *states = _joined(slabs)
    return [dx, *([each.sum(0) for each in apart.values()] or totals), *states]


@layers_backward.register_fake
def _fake_backward(
    xs: Any,
    weights: Any,
    others: Any,
    rhos: Any,
    saved: Any,
    seeds: Any,
    rate: float,
    grad: Any,
    needs_rho: bool = False,
    names: str = spec.ROPE,
    frozen: str = "",
    recompute: bool = False,
) -> list[Tensor]:
    trained = weights[: len(_trained(frozen))]
    learned = map(_by_name(names, others).__getitem__, _learned(names))
    return [xs[0].new_empty(each.shape) for each in (xs[0], *trained, *learned, *(rhos if needs_rho else ()))]


def _split(tensors: Any, *counts: int) -> list[list[Tensor]]:
    """A list of each count, and then the rest."""
    parts, rest = [], list(tensors)
    for count in counts:
        parts.append(rest[:count])
        rest = rest[count:]
    return [*parts, rest]


def _gradients(
    names: str,
    frozen: str,
    states: int,
    rate: float,
    needs_rho: bool,
    recompute: bool,
    grad: Tensor,
    seeds: Tensor,
    *tensors: Tensor,
) -> Any:
    """`tensors` are WEIGHTS, the others, each layer's x, any rhos, and what the layers saved."""
    weights, others, xs, rhos, saved = _split(tensors, len(WEIGHTS), len(names.split()), len(seeds), states)
    options = needs_rho, names, frozen, recompute
    return layers_backward(xs, weights, others, rhos, saved, seeds, rate, grad, *options)


def _saved(x: Tensor, weight: Tensor, layers: int, names: str, has_state: bool, recompute: bool) -> int:
    """How many tensors each layer saves."""
    (batch, _, time, _), (heads, embd, latent) = x.shape, weight.shape

    def has_room(width: int) -> bool:
        return layers * batch * heads * time * width * weight.dtype.itemsize <= _calls.spare_bytes(x.device)

    if has_state or not _calls.saves_scores(x, latent, has_state):
        return (WITH_RECOMPUTE if recompute else SAVED).index("scores")
    if recompute:
        return WITH_RECOMPUTE.index("scores") + has_room(residuals.scores_chunk(embd))
    if time > _one_chunk(heads, embd, latent, _calls.NAMES[weight.dtype], x.device.type):
        return len(SAVED)
    return len(WITH_LATENTS) if "units" in names.split() and has_room(2 * latent) else SAVED.index("states")


_transformable_gradients = transformable(_gradients)


class _Layers(torch.autograd.Function):
    """Takes x in f32, and WEIGHTS, each [H,D,N], which it rounds to `dtype`. Gives x and the final rhos, and
    after them what the backward pass needs.

    There is a layer for each row of `seeds`. Without `saves` there can be no backward pass.
    """

    @staticmethod
    def forward(
        dtype: Any,
        rate: float,
        saves: bool,
        recompute: bool,
        names: str,
        seeds: Tensor,
        x: Tensor,
        *tensors: Tensor,
    ) -> tuple[Tensor, ...]:
        """`tensors` are WEIGHTS, the others that `names` names, and any rhos."""
        given, others, rhos = _split(tensors, len(WEIGHTS), len(names.split()))
        # What is saved must be an output, and no output may be an input.
        weights = [
            each.to(dtype, copy=saves, memory_format=torch.contiguous_format).contiguous() for each in given
        ]
        kept = _saved(x, weights[0], len(seeds), names, len(rhos) > 0, recompute) if saves else 0
        count, results = len(seeds), layers(x, weights, others, rhos, seeds, rate, kept, recompute, names)
        finals, saved = results[count : count + len(rhos)], results[count + len(rhos) :]
        return results[count - 1], *finals, *([*weights, *results[: count - 1], *saved] if saves else [])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _, ctx.rate, _, ctx.recompute, ctx.names, seeds, x, *tensors = inputs
        _, others, rhos = _split(tensors, len(WEIGHTS), len(ctx.names.split()))
        _, weights, xs, saved = _split(output, 1 + len(rhos), len(WEIGHTS), len(seeds) - 1)
        ctx.states = len(rhos)
        ctx.save_for_backward(seeds, *weights, *others, x, *xs, *rhos, *saved)
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *unused: Any) -> tuple[Tensor | None, ...]:
        needs_rho, names = ctx.states > 0 and any(ctx.needs_input_grad[-ctx.states :]), ctx.names
        needed = zip(WEIGHTS, ctx.needs_input_grad[7:], strict=False)
        frozen = " ".join(name for name, is_needed in needed if not is_needed)
        given = names, frozen, ctx.states, ctx.rate, needs_rho, ctx.recompute, grad, *ctx.saved_tensors
        wanted = "x", *_trained(frozen), *_learned(names)
        found, rhos = _split(_transformable_gradients(*given), len(wanted))
        gradients = map(dict(zip(wanted, found, strict=True)).get, ("x", *WEIGHTS, *names.split()))
        return *[None] * 6, *gradients, *(rhos if needs_rho else [None] * ctx.states)


def _compiled(*arguments: Any) -> Any:
    return _Layers.apply(*arguments)


run = transformable(_Layers.forward, _Layers.setup_context, _Layers.backward, compiled=_compiled)
