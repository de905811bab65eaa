"""Compiles a launch's kernel to PTX that IREE can call. It needs no GPU."""

import contextlib
import io
import os
import re
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from dragon_iree._core.dtypes import ELEMENT_NAMES
from dragon_iree._core.errors import DragonError
from dragon_iree._platform.paths import temporary_folder, writing_temporary_files
from dragon_iree.kernels.triton.launch import Launch
from dragon_iree.kernels.triton.spills import lighter

# Shared memory a block may use. sm_80 code also serves sm_86, sm_87 and sm_89, which allow 99 KB.
SHARED_BYTES = {"sm90": 227 * 1024, "sm80": 99 * 1024}
# Triton's default is newer than most drivers read. Below 8.6 its TMA code does not assemble.
PTX_VERSION = {"sm90": 87, "sm80": 80}
ASSEMBLED_FOR = {"sm90": "sm_90a", "sm80": "sm_89", "sm75": "sm_75"}
POINTERS = {"f32": "*fp32", "f16": "*fp16", "bf16": "*bf16", "i32": "*i32", "i8": "*i8"}


@dataclass(frozen=True)
class Kernel:
    """Its parameters: the inputs, the results, the descriptor space if any, the scalars, `spare` zeros."""

    name: str
    ptx: str
    threads: int
    shared_bytes: int
    descriptor_bytes: int
    spare: int


class _Source(ASTSource):
    """Is read by one thread at a time: both methods call `ast.parse`, which fails if threads overlap there.

    That is CPython's issue 106905. Both are Python, so the GIL would make them take turns anyway.
    """

    _reading = threading.Lock()

    def hash(self) -> str:
        with self._reading:
            return super().hash()

    def make_ir(self, *arguments: Any) -> Any:
        with self._reading:
            return super().make_ir(*arguments)


def compile_kernel(launch: Launch, architecture: str) -> Kernel:
    body, tile = launch.body, launch.tile
    arrays: dict[str, Any] = launch.inputs | launch.results
    types = {name: POINTERS[ELEMENT_NAMES[np.dtype(array.dtype)]] for name, array in arrays.items()}
    types |= dict.fromkeys(launch.scalars, "i32") | dict.fromkeys(launch.constants, "constexpr")
    aligned = {(body.arg_names.index(name),): [["tt.divisibility", 16]] for name in arrays}
    source = _Source(body, {name: types[name] for name in body.arg_names}, launch.constants, aligned)
    options = {
        "num_warps": tile.warps,
        "num_stages": tile.stages,
        "maxnreg": tile.registers or None,
        "ptx_version": PTX_VERSION[architecture],
        "enable_fp_fusion": True,
        # Only the PTX is kept, so Triton need not optimise the machine code that it also makes.
        "ptx_options": "-O0",
    }
    try:
        with writing_temporary_files():
            compiled = triton.compile(
                source, GPUTarget("cuda", int(architecture.removeprefix("sm")), 32), options
            )
    except triton.TritonError as error:
        first: BaseException = error
        while first.__cause__:
            first = first.__cause__
        cause = " ".join(str(first).split())[-300:]
        raise DragonError(
            f"kernel {launch.name}: Triton cannot compile it for {architecture}: {cause}"
        ) from error
    facts = compiled.metadata
    if facts.shared > SHARED_BYTES[architecture] and tile.stages > 2:
        # Triton's versions differ in what they keep there: 3.8 needs a stage less for `rope_input_gradient`.
        fewer = replace(tile, stages=tile.stages - 1)
        constants = launch.constants | ({"STAGES": fewer.stages} if "STAGES" in launch.constants else {})
        return compile_kernel(replace(launch, tile=fewer, constants=constants), architecture)
    if facts.shared > SHARED_BYTES[architecture]:
        raise DragonError(
            f"kernel {launch.name}: its tile takes {facts.shared} bytes of shared memory, "
            f"and {architecture} allows {SHARED_BYTES[architecture]}; choose a smaller tile"
        )
    # Triton appends two scratch pointers. The first holds the TMA descriptors; the second is unused.
    declared = [name for name in body.arg_names if name not in launch.constants] + ["descriptors", "unused"]
    if facts.global_scratch_size:
        order = [*arrays, "descriptors", *launch.scalars, "unused"]
    else:
        order = [*arrays, *launch.scalars, "descriptors", "unused"]
    ptx = _redeclare(compiled.asm["ptx"], facts.name, launch.name, [declared.index(name) for name in order])
    spare = 1 if facts.global_scratch_size else 2
    return Kernel(launch.name, ptx, 32 * facts.num_warps, facts.shared, facts.global_scratch_size, spare)


def _without_spills(launch: Launch, architecture: str) -> Kernel:
    """If nothing lighter is free of them, it is the launch as it was given."""
    for each in (launch, *lighter(launch)):
        if not spilled_bytes((kernel := compile_kernel(each, architecture)).ptx.encode(), architecture):
            return kernel
    return compile_kernel(launch, architecture)


def compile_kernels(launches: Sequence[Launch], architecture: str) -> list[Kernel]:
    """Side by side, as Triton releases the GIL for most of its work."""

    def key(launch: Launch) -> str:
        types = {name: np.dtype(each.dtype) for name, each in (launch.inputs | launch.results).items()}
        return repr((launch.name, launch.body, launch.tile, types, list(launch.scalars), launch.constants))

    different = {key(each): each for each in launches}
    # Where ptxas fails, Triton prints the whole kernel.
    with contextlib.redirect_stdout(io.StringIO()), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        found = pool.map(lambda each: _without_spills(each, architecture), different.values())
        kernels = dict(zip(different, found, strict=True))
    return [kernels[key(each)] for each in launches]


def spilled_bytes(ptx: bytes, architecture: str) -> int:
    """How many a thread has no registers for, once the PTX is assembled."""
    with temporary_folder() as folder:
        (folder / "kernel.ptx").write_bytes(ptx)
        command = [triton.knobs.nvidia.ptxas.path, "-v", f"-arch={ASSEMBLED_FOR[architecture]}", "kernel.ptx"]
        done = subprocess.run(command, check=True, cwd=folder, capture_output=True, text=True)
    return max(map(int, re.findall(r"(\d+) bytes spill stores", done.stderr)))


def _redeclare(ptx: str, old: str, name: str, order: list[int]) -> str:
    """Renames the entry and puts its parameters in `order`: IREE passes all buffers before any scalar.

    The body refers to parameters by name. Line information is dropped, as it holds the builder's paths.
    """
    before, _, rest = ptx.partition(f".entry {old}(")
    declarations, _, after = rest.partition(")")
    parameters = declarations.split(",")
    ptx = f"{before}.entry {name}({','.join(parameters[place].rstrip() for place in order)}\n){after}"
    code = (line.partition("//")[0].rstrip() for line in ptx.partition("\t.file\t")[0].splitlines())
    return "".join(f"{line}\n" for line in code if line and not line.startswith("\t.loc\t"))
