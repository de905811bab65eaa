"""Runs an entry point on tensors. Its results and its scratch come from PyTorch's allocator."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from dragon_iree import DragonError
from dragon_iree._core import residuals
from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.shapes import mismatch
from dragon_iree._frameworks.bundles import find
from dragon_iree.bundle._entry_points import NEUTRAL, Sizes
from dragon_iree.runtime.calls.borrowed import ALIGNMENT
from dragon_iree.runtime.calls.executable import Slot
from dragon_iree.runtime.calls.scheduled import Scheduled

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
NAMES = {dtype: name for name, dtype in TYPES.items()}
_OF_NUMPY = {ELEMENTS[name]: dtype for name, dtype in (TYPES | {"i32": torch.int32}).items()}
# The kinds of device on which saved scores and chunk states always spare a backward pass work.
SAVES_CHUNKS = ("cuda",)
# Only on a CPU. On a GPU a kept tensor would belong to one stream, or to one CUDA graph.
_constant = functools.lru_cache(maxsize=256)(torch.full)
# PyTorch caches no large blocks on a CPU, and clearing new pages would take a tenth of a training step.
# So the last call's scratch is kept for the next, up to so many bytes.
KEPT_SCRATCH = 2**31
_idle: list[Tensor] = []
# The share of a GPU's memory that a model may take only to save time.
SPARE_SHARE = 1 / 12


def spare_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    return int(SPARE_SHARE * torch.cuda.get_device_properties(device).total_memory)


def saves_scores(value: Tensor, latent: int, has_state: bool) -> bool:
    """A CPU then takes the tokens as one chunk. That is less work up to about 4 D of them, from no state."""
    time, embd = value.shape[2:]
    chunk = residuals.scores_chunk(embd)
    is_short = time <= min(4 * embd, chunk) and not has_state
    return value.device.type in SAVES_CHUNKS or (is_short and latent >= chunk)


def _scratch(size: int, device: torch.device) -> Tensor:
    """A thread takes the kept one away, so no two calls share it."""
    with contextlib.suppress(IndexError):
        if device.type == "cpu" and len(kept := _idle.pop()) >= size:
            return kept
    return torch.empty(size, dtype=torch.uint8, device=device)


def _placed(slot: Slot, given: Any, device: torch.device) -> Tensor:
    """The tensor itself, if the kernels can read it where it lies."""
    dtype = _OF_NUMPY[slot.dtype]
    if not isinstance(given, Tensor):
        full = _constant if device.type == "cpu" and len(slot.shape) < 4 else torch.full
        return full(slot.shape, NEUTRAL[slot.name] if given is None else given, dtype=dtype, device=device)
    # The ops can be called through torch.ops too, and here only addresses go on.
    if given.shape != slot.shape:
        raise mismatch(slot.name, tuple(given.shape), (slot.shape,))
    if given.device != device:
        raise DragonError(f"{slot.name}: is on {given.device}, and needs to be on {device}")
    if given.dtype == dtype and given.is_contiguous() and given.data_ptr() % ALIGNMENT == 0:
        return given
    return torch.empty(slot.shape, dtype=dtype, device=device).copy_(given)


def run(
    op: str,
    sizes: tuple[int, ...],
    like: Tensor,
    wanted: Iterable[str],
    dtype: Any = None,
    spare: dict[str, Tensor] | None = None,
    **inputs: Any,
) -> dict[str, Tensor]:
    """`sizes` is H, D and N. `like` is the call's `x` or `value`, or has its B, T and device, and its dtype.

    It may give more results than are wanted. On CUDA they are ready in the order of the current stream.
    `spare` has results of a like call, which this one may overwrite.
    """
    (batch, _, time, _), device, (heads, embd, latent) = like.shape, like.device, sizes
    given = tuple(name for name, each in inputs.items() if each is not None)
    with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
        own = Sizes(heads, embd, latent, NAMES[dtype or like.dtype])
        runner, entry = find(op, own, str(device), like.shape, given, tuple(wanted), torch.get_num_threads)
        signature = runner.signature(entry, batch, time)
        make = torch.zeros if signature.is_empty else torch.empty
        spare = spare if spare and not signature.is_empty else {}
        results = {
            name: spare[name] if name in spare else make(shape, dtype=_OF_NUMPY[element], device=device)
            for name, shape, element, _ in signature.results
        }
        if signature.is_empty:
            return results
        tensors = [_placed(slot, inputs.get(slot.name), device) for slot in signature.inputs]
        tensors += *results.values(), _scratch(signature.scratch + ALIGNMENT, device)
        addresses = [tensor.data_ptr() for tensor in tensors]
        if isinstance(runner, Scheduled):
            runner.call(signature, addresses, torch.cuda.current_stream().cuda_stream)
        else:
            if device.type == "cuda":
                # IREE has a stream of its own. The wait also ends any earlier use of the memory just taken.
                torch.cuda.current_stream().synchronize()
            runner.call(signature, addresses)
        if device.type == "cpu" and len(tensors[-1]) <= KEPT_SCRATCH:
            _idle[:] = tensors[-1:]
    return results
