"""The kernel choices: what each puts in place of the primitives while entry points are traced."""

import hashlib
import importlib.util
from dataclasses import dataclass, field
from typing import Any

import jax

from dragon_iree._dtypes import F32
from dragon_iree._errors import DragonError
from dragon_iree.compiler._export import Calls
from dragon_iree.compiler._targets import TargetSpec
from dragon_iree.kernels.cuda.tiling import Tiling, next_power_of_two
from dragon_iree.ops._primitive import Lowering


@dataclass(frozen=True)
class KernelSet:
    name: str
    lowering: Lowering
    calls: Calls
    in_place: bool
    # The files that the dispatches embed, by name. Tracing fills it.
    objects: dict[str, str] = field(default_factory=dict)


class _Structured:
    """The two definitions that `codegen` hands to IREE as structured ops. Their templates say why."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def contract(self, equation: str, left: Any, right: Any) -> Any:
        operands, _, kept = equation.partition("->")
        letters = dict(zip(("left", "right"), operands.split(","), strict=True))
        sizes = dict(zip(letters["left"] + letters["right"], left.shape + right.shape, strict=True))
        loops = [*kept, *(letter for letter in sizes if letter not in kept)]
        return self._calls.call(
            "contract",
            {"left": left, "right": right},
            {},
            {"y": jax.ShapeDtypeStruct(tuple(sizes[letter] for letter in kept), F32)},
            axes={operand: list(map(loops.index, used)) for operand, used in letters.items()},
            kept=len(kept),
            summed=len(loops) - len(kept),
        )["y"]

    def carry(self, factors: Any, updates: Any, start: Any, *, reverse: bool) -> tuple[Any, ...]:
        tensors = {"factors": factors, "updates": updates, "start": start}
        results = {"states": updates, "last": start}
        return tuple(
            self._calls.call("carry", tensors, {"count": updates.shape[2]}, results, reverse=reverse).values()
        )


def plain_chunk(embd: int) -> int:
    """With a chunk of about D tokens, the scores cost as much as the states."""
    return min(max(next_power_of_two(embd), 32), 256)


def codegen(embd: int) -> KernelSet:
    calls = Calls()
    return KernelSet("codegen", Lowering(plain_chunk(embd), _Structured(calls)), calls, in_place=False)


def tensor_core(architecture: str, tiling: Tiling) -> KernelSet:
    # Triton is an extra, so nothing imports it until a build needs it.
    from dragon_iree.kernels.cuda.launch import Launch
    from dragon_iree.kernels.cuda.primitives import Primitives
    from dragon_iree.kernels.cuda.ptx import compile_kernel

    calls, objects = Calls(), {}

    def emit(launch: Launch) -> dict[str, Any]:
        kernel = compile_kernel(launch, architecture)
        file = f"{kernel.name}.{hashlib.sha256(kernel.ptx.encode()).hexdigest()[:12]}.ptx"
        objects[file] = kernel.ptx
        sizes = {"programs": launch.programs, **launch.scalars}
        return calls.call("cuda_dispatch", launch.inputs, sizes, launch.results, kernel=kernel, file=file)

    return KernelSet("tensor-core", Lowering(tiling.chunk, Primitives(tiling, emit)), calls, True, objects)


def choose(choice: str, target: TargetSpec, dtype: str, embd: int) -> KernelSet:
    name = target.kernels[0] if choice == "auto" else choice
    if name not in target.kernels:
        raise DragonError(f"kernels: got {choice!r}, and {target.name} has {', '.join(target.kernels)}")
    if name == "codegen":
        return codegen(embd)
    if importlib.util.find_spec("triton") is None:
        raise DragonError(
            f"{target.name}: its kernels need Triton; install 'dragon-iree[cuda]', or build with --target cpu"
        )
    architecture = target.name.removeprefix("cuda-")
    return tensor_core(architecture, Tiling.load(architecture, dtype))
