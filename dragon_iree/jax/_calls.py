"""Runs an entry point within a JAX computation. XLA owns the memory, and the stream."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.buffer_callback import buffer_callback

from dragon_iree import DragonError, bundle
from dragon_iree._core.dtypes import DTYPES, dtype_name
from dragon_iree._frameworks import bundles
from dragon_iree.bundle._entry_points import NEUTRAL, Sizes
from dragon_iree.ops._primitive import like, lowering
from dragon_iree.ops.entry_points import FUNCTIONS
from dragon_iree.runtime.calls.borrowed import ALIGNMENT

Arrays = dict[str, Any]
PLATFORM = "cuda"


def use(path: str | os.PathLike[str]) -> None:
    """Has the ops take what they can from this bundle. The latest that fits a call is taken."""
    bundles.use(bundles.read(path))


@functools.cache
def _devices() -> dict[int, str]:
    """By ordinal, the runtime's name of each GPU that JAX has."""
    try:
        ordinals = [each.local_hardware_id for each in jax.local_devices(backend=PLATFORM)]
    except RuntimeError:
        return {}
    return {ordinal: f"cuda:{ordinal}" for ordinal in ordinals}


def serves(dtype: Any, *sizes: Any) -> bool:
    """Whether there are kernels for such a call. In a function that is being compiled, the build has them."""
    is_sized = all(isinstance(size, int) and size > 0 for size in sizes)
    return is_sized and dtype in DTYPES.values() and lowering.value is None and bool(_devices())


def one_chunk(sizes: Sequence[int], dtype: Any) -> int:
    heads, embd, latent = sizes
    return bundles.one_chunk(heads, embd, latent, dtype_name(dtype), PLATFORM)


def _launch(runner: Any, signature: Any, context: Any, buffers: Sequence[Any]) -> None:
    addresses = [each.__cuda_array_interface__["data"][0] for each in buffers]
    if any(address % ALIGNMENT for address in addresses):
        raise DragonError(f"{signature.name}: got a buffer that is not aligned to {ALIGNMENT} bytes; copy it")
    runner.call(signature, addresses, context.stream)


def _crossing(dtype: Any) -> Any:
    """CUDA's array interface has no name for bf16."""
    return jnp.uint16 if dtype == jnp.bfloat16 else dtype


@functools.partial(jax.jit, static_argnums=range(5))
def _call(
    op: str, entry: bundle.Entry, runners: tuple[tuple[int, Any], ...], batch: int, time: int, given: Arrays
) -> Arrays:
    signed = {ordinal: (runner, runner.signature(entry, batch, time)) for ordinal, runner in runners}
    signature = max((each for _, each in signed.values()), key=lambda each: each.scratch)

    def callback(context: Any, results: Any, *inputs: Any) -> None:
        _launch(*signed[results[-1].__dlpack_device__()[1]], context, (*inputs, *results))

    def on_kernels(inputs: Arrays) -> Arrays:
        types = [jax.ShapeDtypeStruct(slot.shape, _crossing(slot.dtype)) for slot in signature.results]
        types.append(jax.ShapeDtypeStruct((signature.scratch + ALIGNMENT,), jnp.uint8))
        arrays = (inputs[slot.name].view(_crossing(slot.dtype)) for slot in signature.inputs)
        *results, _ = buffer_callback(callback, types, vmap_method="sequential")(*arrays)
        pairs = zip(signature.results, results, strict=True)
        return {slot.name: like(each.view(slot.dtype), *inputs.values()) for slot, each in pairs}

    def on_xla(inputs: Arrays) -> Arrays:
        results = FUNCTIONS[op](tuple(slot.name for slot in signature.results), **inputs)
        return {
            slot.name: like(results[slot.name].astype(slot.dtype), *inputs.values())
            for slot in signature.results
        }

    inputs = {
        name: given[name].astype(dtype) if name in given else jnp.full(shape, NEUTRAL[name], dtype)
        for name, shape, dtype, _ in signature.inputs
    }
    # A process with a GPU may still compute on its CPU.
    return jax.lax.platform_dependent(inputs, **{PLATFORM: on_kernels}, default=on_xla)


def run(op: str, sizes: Sequence[int], leading: Any, wanted: Iterable[str], **inputs: Any) -> Arrays:
    """`sizes` is H, D and N. `leading` has the shape of the call's `x` or `value`, and the kernels' dtype.

    It may give more results than are wanted.
    """
    given, (heads, embd, latent) = {name: each for name, each in inputs.items() if each is not None}, sizes
    own, wanted, runners = Sizes(heads, embd, latent, dtype_name(leading.dtype)), tuple(wanted), []
    for ordinal, device in _devices().items():
        runner, entry = bundles.find(op, own, device, leading.shape, tuple(given), wanted)
        if PLATFORM == "cuda" and not isinstance(runner, bundles.Scheduled):
            raise DragonError(f"{entry.name}: its bundle has no schedule, which JAX needs; build it again")
        runners.append((ordinal, runner))
    return _call(op, entry, tuple(runners), leading.shape[0], leading.shape[2], given)
