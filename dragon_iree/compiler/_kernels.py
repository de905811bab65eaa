"""The kernel choices: what each puts in place of the primitives while entry points are traced."""

import hashlib
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

from dragon_iree.compiler._calls import Calls
from dragon_iree.compiler._targets import TargetSpec
from dragon_iree.compiler._tiled import Renderer
from dragon_iree.kernels.arrays import next_power_of_two
from dragon_iree.kernels.cuda.tiling import Tiling
from dragon_iree.kernels.tiled import tiling as tiled_tiling
from dragon_iree.kernels.tiled.layers import Layers
from dragon_iree.ops._primitive import Lowering

# Memory bounds these, so their MLIR serves beside the Triton kernels.
WITHOUT_TENSOR_CORES = "add", "expand", "rotate", "rotate_back", "sparse", "merge_token"


@dataclass(frozen=True)
class KernelSet:
    name: str
    lowering: Lowering
    calls: Calls
    in_place: bool
    # The files that the dispatches embed, by name. Tracing fills it.
    objects: dict[str, str] = field(default_factory=dict)
    # The kernels that are MLIR. Tracing fills it too.
    executables: list[str] = field(default_factory=list)
    # Whether each buffer is bound up to a multiple of four bytes.
    whole_words: bool = False


def plain_chunk(embd: int) -> int:
    """With a chunk of about D tokens, the scores cost as much as the states."""
    return min(max(next_power_of_two(embd), 32), 256)


def codegen(embd: int, tiling: tiled_tiling.Tiling) -> KernelSet:
    tiled = in_mlir("codegen", tiling)
    # The one kernel of ours is for a loop whose length is free.
    lowering = Lowering(plain_chunk(embd), SimpleNamespace(carry=tiled.lowering.kernels.carry))
    return replace(tiled, lowering=lowering, in_place=False)


def tensor_core(architecture: str, tiling: Tiling) -> KernelSet:
    # Triton is an extra, so nothing imports it until a build needs it.
    from dragon_iree.kernels.cuda import layers
    from dragon_iree.kernels.cuda.launch import Launch
    from dragon_iree.kernels.cuda.ptx import compile_kernel

    tiled, objects = in_mlir("tensor-core", tiled_tiling.Tiling.load("cuda")), {}

    def emit(launch: Launch) -> dict[str, Any]:
        kernel = compile_kernel(launch, architecture)
        file = f"{kernel.name}.{hashlib.sha256(kernel.ptx.encode()).hexdigest()[:12]}.ptx"
        objects[file] = kernel.ptx
        sizes = {"programs": launch.programs, **launch.scalars}
        return tiled.calls.call(
            "cuda_dispatch", launch.inputs, sizes, launch.results, kernel=kernel.name, code=kernel, file=file
        )

    kernels = layers.Layers(tiling, emit)
    for name in WITHOUT_TENSOR_CORES:
        setattr(kernels, name, getattr(tiled.lowering.kernels, name))
    return replace(tiled, lowering=Lowering(tiling.chunk, kernels), objects=objects)


def in_mlir(name: str, tiling: tiled_tiling.Tiling) -> KernelSet:
    calls = Calls()
    renderer = Renderer(tiling, calls)
    lowering = Lowering(tiling.chunk, Layers(tiling, renderer.emit))
    return KernelSet(
        name, lowering, calls, True, executables=renderer.executables, whole_words=tiling.engine != "cpu"
    )


def named(name: str, target: TargetSpec, dtype: str, embd: int) -> KernelSet:
    choice = target.kernels[name]
    if choice.written_in == "triton":
        return tensor_core(choice.tiles, Tiling.load(choice.tiles, dtype))
    tiling = tiled_tiling.Tiling.load(choice.tiles)
    kernels = codegen(embd, tiling) if choice.written_in == "iree" else in_mlir(name, tiling)
    kernels.calls.fuses_reductions = target.device not in ("vulkan", "metal")
    return kernels
