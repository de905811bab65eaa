"""From entry points to the bytes of one target's .vmfb."""

import errno
import functools
import logging
import os
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from iree.compiler import tools
from iree.compiler.tools import binaries

from dragon_iree._core.errors import DragonError
from dragon_iree._platform.paths import writing_temporary_files
from dragon_iree.bundle._schedule import Schedule
from dragon_iree.compiler._targets import TargetSpec
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.export import stablehlo
from dragon_iree.compiler.iree_workarounds import empty_grids, result_storage, scratch_order, spirv
from dragon_iree.compiler.lowering import convention, objects, schedules
from dragon_iree.compiler.lowering.builders import as_text
from dragon_iree.compiler.lowering.kernel_sets import KernelSet
from dragon_iree.compiler.lowering.splicer import Splicer

TO_FLOW = ("--iree-input-type=stablehlo", "--iree-execution-model=async-external", "--compile-to=flow")
# IREE would run a kernel whose inputs are all constants here, on the CPU. This runs it at loading.
NOT_HERE = ("--iree-opt-const-eval=false",)
# IREE would run such a kernel once, into a buffer of the module's. A schedule has only its caller's.
IN_EACH_CALL = ("--iree-opt-const-expr-hoisting=false",)
SEARCH = "--iree-hal-executable-object-search-path"
FROM_STREAM = ("--compile-from=stream",)
TO_SHADERS = (*FROM_STREAM, "--compile-to=executable-targets")
FROM_SHADERS = ("--compile-from=executable-targets",)
TO_HAL, FROM_HAL = (*FROM_SHADERS, "--compile-to=hal"), ("--compile-from=hal",)


class Spliced(NamedTuple):
    mlir: str
    # By entry point: its StableHLO as JAX exported it, and the names of its custom dispatches.
    exported: dict[str, str]
    dispatches: dict[str, list[str]]
    aliases: dict[str, list[str]]
    # The types under 32 bits that IREE's own code would meet, each with its origin.
    under_32_bits: dict[str, str]


def splice(programs: Sequence[Program], kernels: KernelSet, heads: int, *, located: bool = False) -> Spliced:
    splicer, dispatches = Splicer(kernels.calls, located=located), {}
    exported = {each.entry.name: stablehlo(each, kernels.lowering, kernels.calls) for each in programs}
    kernels.compile_traced()
    for program in programs:
        name = program.entry.name
        calls = splicer.add(program, exported[name], heads)
        dispatches[name] = [call.values["kernel"] for call in calls if "kernel" in call.values]
    return Spliced(
        splicer.module(kernels.executables), exported, dispatches, splicer.aliases, splicer.under_32_bits
    )


def _save(folder: Path, files: dict[str, str | bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


class ToolFailure(DragonError):
    """IREE's compiler has failed."""


def _failure(
    target: TargetSpec, command: Sequence[str], files: dict[str, str | bytes], log: str
) -> DragonError:
    """Keeps what the tool was given, with a script that repeats its run."""
    if (full := os.strerror(errno.ENOSPC)) in log:
        raise OSError(errno.ENOSPC, full)
    kept = Path(tempfile.mkdtemp(prefix="dragon-iree-failure-"))
    script = f'cd "$(dirname "$0")"\n{shlex.join([*command, "input.mlir", "-o", "output"])}\n'
    _save(kept, files | {"errors.txt": log, "repeat.sh": script})
    cause = next((line for line in log.splitlines() if "error:" in line), " ".join(log.split()))
    return ToolFailure(
        f"{target.name}: {command[0]} failed: {cause.rpartition('error:')[2].strip()[:160]}; "
        f"{kept / 'repeat.sh'} repeats it"
    )


def _invoke(source: str | bytes, flags: Sequence[str], kernels: KernelSet, target: TargetSpec) -> bytes:
    with tempfile.TemporaryDirectory(prefix="dragon-iree-") as folder:
        _save(Path(folder), dict(kernels.objects))
        return tools.compile_str(
            source, input_type="none", extra_args=[*target.flags, *flags, f"{SEARCH}={folder}"]
        )


def _compile(
    source: str | bytes, phases: Sequence[str], kernels: KernelSet, target: TargetSpec, more: Sequence[str]
) -> bytes:
    try:
        return _invoke(source, [*phases, *more], kernels, target)
    except tools.CompilerToolError as error:
        command = ["iree-compile", *target.flags, *phases, f"{SEARCH}=."]
        raise _failure(target, command, {**kernels.objects, "input.mlir": source}, str(error)) from None


def _to_stream(source: bytes, target: TargetSpec) -> bytes:
    """IREE's stream phase, in two parts. iree-compile cannot stop between them."""

    def run(source: bytes, passes: str) -> bytes:
        flags = [flag for flag in target.flags if flag.startswith("--iree-stream-")]
        flags += [f"--pass-pipeline=builtin.module({passes})", "--emit-bytecode"]
        try:
            return binaries.invoke_immediate([binaries.find_tool("iree-opt"), *flags], immediate_input=source)
        except tools.CompilerToolError as error:
            raise _failure(target, ["iree-opt", *flags], {"input.mlir": source}, str(error)) from None

    return run(scratch_order.settle(run(source, scratch_order.BEFORE)), scratch_order.AFTER)


def culprit(programs: Sequence[Program], kernels: KernelSet, target: TargetSpec, heads: int) -> str:
    """After a failure, the primitive that IREE blames, if it blames one."""
    located = splice(programs, kernels, heads, located=True).mlir
    try:
        with writing_temporary_files():
            _invoke(located, (*TO_FLOW[:2], *NOT_HERE), kernels, target)
    except tools.CompilerToolError as error:
        return kernels.calls.origin(str(error))
    return ""


class Compiled(NamedTuple):
    # Or for a library, its object file.
    vmfb: bytes
    # By entry point, the formula of its scratch.
    scratch: dict[str, str]
    # The most that one dispatch binds.
    buffers: int
    schedule: Schedule | None = None


def compile_module(
    spliced: Spliced, programs: Sequence[Program], kernels: KernelSet, target: TargetSpec, stages: Path | None
) -> Compiled:
    """`stages` is a folder for the IR."""
    with writing_temporary_files(), tempfile.TemporaryDirectory(prefix="dragon-iree-") as folder:
        dump, object_file = [], Path(folder, "kernels.o")
        if target.library:
            target = replace(target, flags=(*target.flags, *objects.flags(object_file)))
        if stages:
            exported = {f"exported/{name}.mlir": text for name, text in spliced.exported.items()}
            _save(stages, {**exported, "spliced.mlir": spliced.mlir, **kernels.objects})
            dump = [f"--dump-compilation-phases-to={stages / 'phases'}"]
        run = functools.partial(_compile, kernels=kernels, target=target, more=dump)
        # IREE's own code may keep constants in the module, and a user's function may branch.
        is_ours = kernels.name != "codegen" and all(each.is_built_in for each in programs)
        is_scheduled = (target.device == "cuda" and is_ours) or bool(target.library)
        flow = run(spliced.mlir, TO_FLOW + NOT_HERE * (target.device != "cpu") + IN_EACH_CALL * is_scheduled)
        flow, constants = objects.without_constants(flow) if target.library else (flow, {})
        whole, scratch, buffers = convention.complete(
            _to_stream(result_storage.write_in_storage(flow, programs), target),
            entries := [program.entry for program in programs],
            in_words=kernels.whole_words,
            binding_limit=target.binding_limit,
            is_vulkan=target.device == "vulkan",
        )
        if stages:
            _save(stages, {"phases/dragon_iree.7.stream.mlir": as_text(whole)})
        if target.library:
            own = schedules.read(run(objects.named(run(whole, TO_SHADERS), target.library), TO_HAL), entries)
            own.constants = constants
            return Compiled(object_file.read_bytes(), scratch, buffers, own)
        if target.mends_spirv:
            shaders = spirv.mend(run(whole, TO_SHADERS), kernels.bf16_matrices)
            return Compiled(run(shaders, FROM_SHADERS), scratch, buffers)
        skips = target.device in ("cuda", "hip") and kernels.calls.may_be_empty
        has_graphs = target.device == "cuda" and kernels.name != "codegen"
        replayed = [each.entry for each in programs if each.is_replayed and has_graphs]
        if not (is_scheduled or skips or replayed):
            return Compiled(run(whole, FROM_STREAM), scratch, buffers)
        hal = run(exports := run(whole, TO_SHADERS), TO_HAL)
        hal = schedules.with_held_buffers(hal) if replayed else hal
        vmfb = run(empty_grids.skip(hal) if skips else hal, FROM_HAL)
        try:
            wanted = entries if is_scheduled else replayed
            schedule = schedules.read(hal, wanted, (exports, vmfb)) if wanted else None
        except schedules.Unschedulable as error:
            logging.getLogger("dragon_iree").warning("%s; so %s has none", error, target.name)
            schedule = None
        return Compiled(vmfb, scratch, buffers, schedule)
