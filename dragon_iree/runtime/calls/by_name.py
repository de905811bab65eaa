"""Calls an entry point with the tensors that its manifest lists."""

from collections.abc import Mapping
from typing import Any

from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import mismatch
from dragon_iree.bundle import Entry, Tensor
from dragon_iree.runtime._arguments import floating, integers
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime.backends.storage import Pool
from dragon_iree.runtime.calls.engine import Engine
from dragon_iree.runtime.calls.executable import Signature


def fitted(tensor: Tensor, value: Any, sizes: dict[Any, Any]) -> Any:
    """The first array that has a B or a T sets it in `sizes`."""
    array = (integers if tensor.dtype == "i32" else floating)(tensor.name, value)
    if len(array.shape) == len(tensor.shape):
        for size, got in zip(tensor.shape, array.shape, strict=True):
            if isinstance(size, str):
                sizes.setdefault(size, got)
    if array.shape != (wanted := tuple(sizes.get(size, size) for size in tensor.shape)):
        raise mismatch(tensor.name, array.shape, (wanted,))
    if 0 in array.shape:
        raise DragonError(f"{tensor.name}: is empty, and B and T must be at least 1")
    return array


def checked(
    engine: Engine, entry: Entry, inputs: Mapping[str, Any], inplace: tuple[str, ...], *, owned: bool
) -> tuple[dict[str, Any], Signature]:
    """The inputs, and the entry point at their B and T.

    Without `owned`, an input that is updated in place may be a host array: its copy is.
    """
    names, sizes = [tensor.name for tensor in entry.inputs], dict[str, int]()
    if not isinstance(inputs, Mapping) or inputs.keys() != set(names):
        got = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
        raise DragonError(f"{entry.name}: got {got}, needs a dict of {', '.join(names)}")
    given = {tensor.name: fitted(tensor, inputs[tensor.name], sizes) for tensor in entry.inputs}
    for name in inplace:
        tensor = next((each for each in entry.results if each.name == name and each in entry.inputs), None)
        if tensor is None:
            raise DragonError(f"inplace: got {name!r}, needs an input that has a result of its name and type")
        array = given[name]
        if owned and not (
            type(array) is DeviceArray
            and (array._device, array._dtype) == (engine.device, ELEMENTS[tensor.dtype])
            and sum(other is array for other in given.values()) == 1
        ):
            raise DragonError(
                f"{name}: inplace needs an {tensor.dtype} array on {engine.device.name} that is no other "
                "input; pass an earlier result, or use to_device"
            )
    return given, engine.signature(entry, sizes.get("B", 1), sizes.get("T", 1))


def call(
    engine: Engine,
    pool: Pool,
    entry: Entry,
    inputs: Mapping[str, Any],
    inplace: tuple[str, ...],
    *,
    owned: bool = True,
) -> dict[str, DeviceArray]:
    given, signature = checked(engine, entry, inputs, inplace, owned=owned)
    return engine.run(pool, signature, given, inplace)
