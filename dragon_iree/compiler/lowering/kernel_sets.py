"""The kernel choices: what each puts in place of the primitives while entry points are traced."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dragon_iree._core import residuals
from dragon_iree.compiler._targets import TargetSpec
from dragon_iree.compiler.frontend.calls import Calls
from dragon_iree.compiler.lowering.mlir_kernels import Renderer
from dragon_iree.kernels.arrays import next_power_of_two
from dragon_iree.kernels.mlir import launcher as mlir_launcher
from dragon_iree.kernels.mlir import tiling as mlir_tiling
from dragon_iree.kernels.registry import IREE, MLIR, TRITON, Dispatcher
from dragon_iree.kernels.triton.launch import Launch, Launcher
from dragon_iree.kernels.triton.tiling import Tiling
from dragon_iree.ops._primitive import Lowering


@dataclass(frozen=True)
class KernelSet:
    name: str
    lowering: Lowering
    dispatcher: Dispatcher
    calls: Calls
    in_place: bool
    # The kernels that are MLIR, and by name the files that the others embed. Tracing fills both.
    executables: list[str]
    objects: dict[str, str] = field(default_factory=dict)
    # Whether each buffer is bound up to a multiple of four bytes.
    whole_words: bool = False
    # Whether its cooperative matrices, which the MLIR calls f16, hold bf16.
    bf16_matrices: bool = False
    # Makes the `objects` of the calls that have been traced.
    compile_traced: Callable[[], None] = lambda: None


def plain_chunk(embd: int) -> int:
    """With a chunk of about D tokens, the scores cost as much as the states."""
    return min(max(next_power_of_two(embd), 32), 256)


def in_mlir(
    name: str, tiling: mlir_tiling.Tiling, embd: int, kind: str = MLIR, chunk: int = 0, **more: Any
) -> KernelSet:
    """Every kind of target has some MLIR kernels. `more` has the launchers of other languages."""
    renderer = Renderer(tiling, calls := Calls())
    dispatcher = Dispatcher(kind, {MLIR: mlir_launcher.Launcher(tiling, renderer.emit), **more})
    chunk = chunk or tiling.chunk
    # A CPU's short chunks suit long texts. A short one takes less work as one chunk, whose scores are saved.
    saves_scores = chunk == residuals.CHUNK or (tiling.engine == "cpu" and kind == MLIR)
    lowering = Lowering(chunk, dispatcher, residuals.scores_chunk(embd) if saves_scores else None)
    in_place = kind != IREE
    return KernelSet(
        name, lowering, dispatcher, calls, in_place, renderer.executables, whole_words=tiling.engine != "cpu"
    )


def tensor_core(architecture: str, tiling: Tiling, embd: int) -> KernelSet:
    # Triton is an extra, so nothing imports it until a build needs it.
    from dragon_iree.kernels.triton.ptx import compile_kernels

    waiting: list[tuple[Launch, dict[str, Any]]] = []

    def emit(launch: Launch) -> dict[str, Any]:
        sizes = {"programs": launch.programs, **launch.scalars}
        results = kernels.calls.call(
            "cuda_dispatch", launch.inputs, sizes, launch.results, kernel=launch.name
        )
        waiting.append((launch, kernels.calls.made[-1].values))
        return results

    def compile_traced() -> None:
        compiled = compile_kernels([launch for launch, _ in waiting], architecture)
        for (_, values), kernel in zip(waiting, compiled, strict=True):
            file = f"{kernel.name}.{hashlib.sha256(kernel.ptx.encode()).hexdigest()[:12]}.ptx"
            kernels.objects[file] = kernel.ptx
            values |= {"code": kernel, "file": file}
        waiting.clear()

    beside = mlir_tiling.Tiling.load("cuda")
    kernels = in_mlir("tensor-core", beside, embd, TRITON, tiling.chunk, triton=Launcher(tiling, emit))
    return replace(kernels, compile_traced=compile_traced)


def named(name: str, target: TargetSpec, dtype: str, embd: int) -> KernelSet:
    choice = target.kernels[name]
    if choice.written_in == TRITON:
        return tensor_core(choice.tiles, Tiling.load(choice.tiles, dtype, embd), embd)
    chunk = plain_chunk(embd) if choice.written_in == IREE else 0
    kernels = in_mlir(name, mlir_tiling.Tiling.load(choice.tiles), embd, choice.written_in, chunk)
    kernels.calls.fuses_reductions = target.device not in ("vulkan", "metal")
    return replace(kernels, bf16_matrices="cooperative" in target.needs and dtype == "bf16")
