"""The ops as users call them: these check the arguments, follow autocast, and give each its one shape."""

import operator
from typing import Any

import torch
from torch import Tensor

from dragon_iree import BlockPattern, DragonError
from dragon_iree._core import shapes
from dragon_iree._core.rope import fixed_point, usual_freqs
from dragon_iree.torch import _attention, _lowrank
from dragon_iree.torch._autograd import is_transformed
from dragon_iree.torch._calls import NAMES


def _require(name: str, tensor: Tensor, *allowed: tuple[Any, ...]) -> None:
    if not any(tuple(tensor.shape) == shape for shape in allowed):
        raise shapes.mismatch(name, tuple(tensor.shape), allowed)


def _first(name: str, tensor: Any, letters: tuple[str, ...]) -> Tensor:
    """The argument that sets the device and the dtype."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        raise DragonError(
            f"{name}: got {getattr(tensor, 'dtype', type(tensor).__name__)}, needs a floating-point tensor"
        )
    if tensor.ndim != 4:
        raise shapes.mismatch(name, tuple(tensor.shape), (letters,))
    return tensor.to(dtype_of(name, tensor))


def dtype_of(name: str, tensor: Tensor) -> torch.dtype:
    """That of the kernels, for a call that `tensor` leads."""
    if (kind := tensor.device.type) not in ("cpu", "cuda", "meta"):
        raise DragonError(f"{name}: is on {kind}, and needs to be on cpu or cuda")
    if tensor.dtype not in NAMES:
        raise DragonError(f"{name}: got {tensor.dtype}, needs float32, float16 or bfloat16")
    return (
        torch.get_autocast_dtype(kind) if kind != "meta" and torch.is_autocast_enabled(kind) else tensor.dtype
    )


def _beside(first: Tensor, name: str, value: Any, dtype: Any = None, *, any_real: bool = False) -> Tensor:
    """A tensor must be on the device already, unless it is one number. Anything else is put there."""
    if not isinstance(value, Tensor):
        try:
            return torch.tensor(value, dtype=dtype or torch.float32, device=first.device)
        except (TypeError, ValueError, RuntimeError):
            raise DragonError(f"{name}: got {type(value).__name__}, needs a tensor") from None
    if value.is_complex() or not (any_real or value.is_floating_point()):
        raise DragonError(f"{name}: got {value.dtype}, needs a floating-point tensor")
    if value.device != first.device and value.ndim:
        raise DragonError(f"{name}: is on {value.device}, and needs to be on {first.device}")
    return value.to(first.device, dtype)


def _mask(x: Tensor, mask: Any, latent: int) -> Tensor:
    if isinstance(mask, BlockPattern):
        # torch.compile can hand a constant's function only plain numbers.
        blocks = None if mask.blocks is None else [operator.index(block) for block in mask.blocks]
        mask = _pattern(operator.index(mask.block_size), blocks, operator.index(latent))
    mask = _beside(x, "mask", mask, torch.float32, any_real=True).detach()
    _require("mask", mask, *shapes.mask_shapes(latent))
    return mask.reshape(latent)


@torch.compiler.assume_constant_result
def _pattern(size: int, blocks: Any, latent: int) -> tuple[float, ...]:
    return tuple(BlockPattern(size, blocks).mask(latent).tolist())


def _marks(name: str, given: Any, shape: tuple[int, ...]) -> Tensor:
    try:
        tensor = torch.as_tensor(given)
    except (TypeError, ValueError, RuntimeError):
        raise DragonError(f"{name}: got {type(given).__name__}, needs a tensor") from None
    _require(name, tensor, shape)
    is_boolean = tensor.dtype == torch.bool
    if tensor.numel() and (tensor.is_floating_point() or is_boolean != (name == "reset")):
        raise DragonError(
            f"{name}: got {tensor.dtype}, needs {'booleans' if name == 'reset' else 'integers'}"
        )
    return tensor


def document_starts(first: Tensor, reset: Any, batch: int, time: int) -> Tensor | None:
    """For each token, the latest one up to it that `reset` marks, or -1."""
    if reset is None:
        return None
    marks = _marks("reset", reset, (batch, time)).to(first.device, torch.bool)
    starts = torch.where(marks, torch.arange(time, dtype=torch.int32, device=first.device), -1)
    return starts.cummax(1).values if time else starts


def row_lengths(first: Tensor, lengths: Any, batch: int, time: int) -> Tensor | None:
    """Those that cannot be read without a wait or a graph break are clipped instead of checked."""
    if lengths is None:
        return None
    tensor = _marks("lengths", lengths, (batch,))
    if tensor.device.type == "cpu" and not torch.compiler.is_compiling() and not is_transformed(tensor):
        shapes.require_lengths(tensor.tolist(), time)
    return tensor.to(first.device).clamp(0, time).int()


def rope_arguments(x: Tensor, position: Any, freqs: Any, latent: int) -> tuple[Tensor, ...]:
    if latent % 2:
        raise DragonError(f"rope: needs an even N, and got {latent}")
    if isinstance(position, int):
        if not -(2**31) <= position < 2**31:
            raise DragonError(f"rope: got {position}, needs a position that fits in 32 bits")
        position = torch.full((), position, device=x.device)
    if not isinstance(position, Tensor) or position.is_floating_point() or position.dtype == torch.bool:
        raise DragonError("rope: needs the position as an integer, or a tensor of them")
    position = _beside(x, "rope", position, torch.int32, any_real=True)
    _require("rope", position, (), (x.shape[0],))
    if freqs is None:
        freqs = usual_freqs(torch.arange(latent, dtype=torch.float64, device=x.device))
    freqs = _beside(x, "freqs", freqs, torch.float64).detach()
    _require("freqs", freqs, *shapes.mask_shapes(latent))
    units, rest = fixed_point(freqs.reshape(-1)[::2].repeat_interleave(2))
    return position.expand(x.shape[0]), units.int(), rest.float()


def relu_lowrank(
    x: Tensor,
    weight: Tensor,
    bias: Any = None,
    threshold: Any = 0.0,
    mask: Any = None,
    *,
    rope: Any = None,
    freqs: Any = None,
    gate: Any = None,
    reset: Any = None,
) -> Any:
    """y[b,h,t,n] = max(sum_d x[b,h',t,d] * weight[h,d,n] + bias[h,n] - threshold, 0) * mask[n]

    The arguments are those of `dragon_iree.ops.relu_lowrank`, but a weight is one for the whole batch.
    """
    x = _first("x", x, ("B", "1 or H", "T", "D"))
    weight = _beside(x, "weight", weight)
    if weight.ndim not in (3, 4) or 0 in weight.shape:
        raise shapes.mismatch("weight", tuple(weight.shape), (("H", "D", "N"), (1, "H", "D", "N")))
    (batch, _, time, _), (heads, embd, latent) = x.shape, weight.shape[-3:]
    _require("x", x, (batch, 1, time, embd), (batch, heads, time, embd))
    _require("weight", weight, (heads, embd, latent), (1, heads, embd, latent))
    weight = weight.reshape(heads, embd, latent)
    if bias is not None:
        bias = _beside(x, "bias", bias, torch.float32)
        _require("bias", bias, (heads, latent), (heads, 1, latent), (1, 1, latent))
        bias = bias.reshape(-1, latent).expand(heads, latent)
    if not isinstance(threshold, int | float):
        # In the bias it stays on the device, and gets its gradient.
        level = _beside(x, "threshold", threshold, torch.float32, any_real=True)
        _require("threshold", level, ())
        bias, threshold = -level.expand(heads, latent) if bias is None else bias - level, 0.0
    mask = None if mask is None else _mask(x, mask, latent)
    shapes.require_one_option(rope, freqs, gate, reset)
    if rope is not None:
        angles = rope_arguments(x, rope, freqs, latent)
        starts = document_starts(x, reset, batch, time)
        return _lowrank.project_rotated(x, weight, bias, mask, *angles, float(threshold), starts)
    if gate is not None:
        gate = _beside(x, "gate", gate, x.dtype)
        _require("gate", gate, (batch, heads, time, latent))
    return _lowrank.project(x, weight, bias, gate, mask, float(threshold))


def recurrent_attention(
    query: Tensor,
    value: Tensor,
    rho: Any = None,
    decay: Any = None,
    *,
    history: bool = False,
    final_state: bool = True,
    reset: Any = None,
    lengths: Any = None,
) -> tuple[Any, ...]:
    """For each token: context[t] = query[t] @ S, then S = decay * (S + outer(query[t], value[t])).

    The arguments and results are those of `dragon_iree.ops.recurrent_attention`. The history has no gradient.
    """
    query = _first("query", query, ("B", "H", "T", "N"))
    (batch, heads, time, latent), value = query.shape, _beside(query, "value", value, query.dtype)
    embd = value.shape[3] if value.ndim == 4 else "D"
    _require("value", value, (batch, 1, time, embd), (batch, heads, time, embd))
    if rho is not None:
        rho = _beside(query, "rho", rho, torch.float32)
        _require("rho", rho, (batch, heads, latent, embd))
    if decay is not None:
        decay = _beside(query, "decay", decay, torch.float32)
        _require("decay", decay, (heads,))
    packed = document_starts(query, reset, batch, time), row_lengths(query, lengths, batch, time)
    context, final = _attention.attend(query, value, rho, decay, bool(final_state), *packed)
    if not history:
        return context, final if final_state else None
    with torch.no_grad():
        states = _attention.history(query, value, rho, decay, *packed)
    return context, final if final_state else None, states


def merge_heads(y: Tensor, weight: Tensor) -> Tensor:
    """out[b,0,t,d] = sum_h sum_n y[b,h,t,n] * weight[h,n,d]"""
    y = _first("y", y, ("B", "H", "T", "N"))
    weight = _beside(y, "weight", weight)
    _require("weight", weight, (y.shape[1], y.shape[3], weight.shape[2] if weight.ndim == 3 else "D"))
    return _lowrank.merge(y, weight.mT)
