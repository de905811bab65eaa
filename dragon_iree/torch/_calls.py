"""Runs an entry point on tensors. Its results and its scratch come from PyTorch's allocator."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from dragon_iree import DragonError
from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.shapes import mismatch
from dragon_iree.bundle._entry_points import NEUTRAL, Sizes
from dragon_iree.runtime.calls.borrowed import ALIGNMENT
from dragon_iree.runtime.calls.executable import Slot
from dragon_iree.torch._bundles import find

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
NAMES = {dtype: name for name, dtype in TYPES.items()}
_OF_NUMPY = {ELEMENTS[name]: dtype for name, dtype in (TYPES | {"i32": torch.int32}).items()}
# Takes the inputs, and tensors for any results that need no new ones. Returns the results.
Call = Callable[[dict[str, Any], dict[str, Tensor]], dict[str, Tensor]]


@functools.lru_cache(maxsize=256)
def _constant(value: float, shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.full(shape, value, dtype=torch.float32, device=device)


def _placed(slot: Slot, given: Any, device: torch.device) -> Tensor:
    """The tensor itself, if the kernels can read it where it lies."""
    dtype = _OF_NUMPY[slot.dtype]
    if given is None and len(slot.shape) == 4:
        # Too large to keep.
        return torch.zeros(slot.shape, dtype=dtype, device=device)
    if not isinstance(given, Tensor):
        return _constant(NEUTRAL[slot.name] if given is None else given, slot.shape, device)
    # The ops can be called through torch.ops too, and here only addresses go on.
    if given.shape != slot.shape:
        raise mismatch(slot.name, tuple(given.shape), (slot.shape,))
    if given.device != device:
        raise DragonError(f"{slot.name}: is on {given.device}, and needs to be on {device}")
    if given.dtype == dtype and given.is_contiguous() and given.data_ptr() % ALIGNMENT == 0:
        return given
    return torch.empty(slot.shape, dtype=dtype, device=device).copy_(given)


@contextlib.contextmanager
def queue(
    op: str,
    sizes: tuple[int, ...],
    like: Tensor,
    dtype: torch.dtype,
    given: Iterable[str],
    wanted: Iterable[str],
) -> Iterator[Call]:
    """Gives a function that queues a call. Until the block has ended, only later calls may read its results.

    `sizes` is H, D and N. `like` is the calls' `x` or `value`, or has their B, T and device.
    """
    (batch, _, time, _), device = like.shape, like.device
    on_gpu, make = device.type == "cuda", torch.empty if batch and time else torch.zeros
    with torch.cuda.device(device) if on_gpu else contextlib.nullcontext():
        borrower, entry = find(op, Sizes(sizes[0], sizes[1], sizes[2], NAMES[dtype]), like, given, wanted)
        signature = borrower.signature(entry, batch, time)
        # PyTorch must hand out none of this memory again while IREE may use it.
        scratch, held = torch.empty(signature.scratch + ALIGNMENT, dtype=torch.uint8, device=device), []
        # IREE has a stream of its own. The wait also ends any earlier use of the memory just taken.
        wait = torch.cuda.current_stream().synchronize if on_gpu else lambda: None

        def call(inputs: dict[str, Any], reused: dict[str, Tensor]) -> dict[str, Tensor]:
            results = {
                name: reused[name] if name in reused else make(shape, dtype=_OF_NUMPY[element], device=device)
                for name, shape, element, _ in signature.results
            }
            if batch and time:
                tensors = [_placed(slot, inputs.get(slot.name), device) for slot in signature.inputs]
                held.append(tensors := [*tensors, *results.values(), scratch])
                borrower.call(signature, [tensor.data_ptr() for tensor in tensors], wait)
            return results

        with borrower.queue():
            yield call


def run(
    op: str, sizes: tuple[int, ...], like: Tensor, wanted: Iterable[str], **inputs: Any
) -> dict[str, Tensor]:
    """One call, in the dtype of `like`. It may give more results than are wanted."""
    given = (name for name, each in inputs.items() if each is not None)
    with queue(op, sizes, like, like.dtype, given, wanted) as call:
        return call(inputs, {})
