"""Fits a launch to a device that binds few buffers to a kernel. Vulkan guarantees only four."""

import math
from dataclasses import replace

from dragon_iree._core.dtypes import F32
from dragon_iree.kernels.arrays import Array, Result, Size, tiles_over
from dragon_iree.kernels.mlir.launch import Emit, Launch, Placement
from dragon_iree.kernels.mlir.tiling import Tiling


def _pack(arrays: list[Array], tiling: Tiling, emit: Emit) -> tuple[Array, list[Size]]:
    """The arrays' words in one buffer, and where each starts: on a whole vector."""
    inputs = {f"part{index}": array for index, array in enumerate(arrays)}
    sizes: dict[str, Size] = {}
    starts, end = [], 0
    for name, array in inputs.items():
        words = tiles_over(math.prod(array.shape) * array.dtype.itemsize, 4)
        sizes |= {f"{name}_at": end, f"{name}_words": words}
        starts.append(end)
        end += 4 * tiles_over(words, 4)
    results, as_words = {"out": Result((end,), F32)}, {name: Placement(name, F32) for name in inputs}
    programs = tiles_over(end, tiling.items)
    launch = Launch("pack", "pack", programs, inputs, results, sizes | {"lines": end}, {}, as_words)
    return emit(launch)["out"], starts


def fit(launch: Launch, tiling: Tiling, emit: Emit) -> Launch:
    """The launch with its last inputs copied into one, as far as is needed. `emit` runs the copies."""
    names, room = list(launch.inputs), tiling.bindings - len(launch.results)
    if len(names) <= room:
        return launch
    kept, waiting = names[: room - 1], names[room - 1 :]
    packed, starts = launch.inputs[waiting[-1]], {waiting.pop(): 0}
    while waiting:
        # A copy has the same limit, so the buffer grows by a few arrays at a time.
        joining = [waiting.pop() for _ in range(min(len(waiting), tiling.bindings - 2))]
        packed, (_, *others) = _pack([packed, *(launch.inputs[name] for name in joining)], tiling, emit)
        starts |= dict(zip(joining, others, strict=True))
    return replace(
        launch,
        inputs={name: launch.inputs[name] for name in kept} | {"packed": packed},
        sizes=launch.sizes | {f"{name}_start": start for name, start in starts.items()},
        placed={name: Placement("packed", launch.inputs[name].dtype, f"{name}_start") for name in starts},
    )
