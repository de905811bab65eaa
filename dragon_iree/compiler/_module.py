"""From entry points to the bytes of one target's .vmfb."""

import functools
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from iree.compiler import tools

from dragon_iree._errors import DragonError
from dragon_iree.compiler import _convention, _spirv
from dragon_iree.compiler._entries import Program
from dragon_iree.compiler._export import stablehlo
from dragon_iree.compiler._kernels import KernelSet
from dragon_iree.compiler._splice import Splicer
from dragon_iree.compiler._targets import TargetSpec

FIRST_HALF = ("--iree-input-type=stablehlo", "--iree-execution-model=async-external", "--compile-to=stream")
SECOND_HALF = ("--compile-from=stream",)
TO_SHADERS = (*SECOND_HALF, "--compile-to=executable-targets")
FROM_SHADERS = ("--compile-from=executable-targets",)


class Spliced(NamedTuple):
    mlir: str
    # By entry point: its StableHLO as JAX exported it, and the names of its custom dispatches.
    exported: dict[str, str]
    dispatches: dict[str, list[str]]
    aliases: dict[str, list[str]]


def splice(programs: Sequence[Program], kernels: KernelSet, heads: int) -> Spliced:
    splicer, exported, dispatches = Splicer(kernels.calls.made), {}, {}
    for program in programs:
        name = program.entry.name
        exported[name] = stablehlo(program, kernels.lowering)
        calls = splicer.add(program, exported[name], heads)
        dispatches[name] = [call.values["kernel"] for call in calls if "kernel" in call.values]
    return Spliced(splicer.module(kernels.executables), exported, dispatches, splicer.aliases)


def _save(folder: Path, files: dict[str, str | bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def _compile(
    source: str | bytes, phases: Sequence[str], kernels: KernelSet, target: TargetSpec, more: Sequence[str]
) -> bytes:
    """Runs iree-compile. If that fails, what it was given is kept, with a script that repeats the run."""
    objects: dict[str, str | bytes] = dict(kernels.objects)
    flags, search = [*target.flags, *phases], "--iree-hal-executable-object-search-path"
    with tempfile.TemporaryDirectory(prefix="dragon-iree-") as folder:
        _save(Path(folder), objects)
        try:
            return tools.compile_str(
                source, input_type="none", extra_args=[*flags, f"{search}={folder}", *more]
            )
        except tools.CompilerToolError as error:
            log = str(error)
    kept = Path(tempfile.mkdtemp(prefix="dragon-iree-failure-"))
    command = shlex.join(["iree-compile", "input.mlir", *flags, f"{search}=.", "-o", "output"])
    _save(
        kept,
        objects
        | {"input.mlir": source, "errors.txt": log, "repeat.sh": f'cd "$(dirname "$0")"\n{command}\n'},
    )
    cause = next((line for line in log.splitlines() if "error:" in line), " ".join(log.split()))
    raise DragonError(
        f"{target.name}: iree-compile failed: {cause.rpartition('error:')[2].strip()[:160]}; "
        f"{kept / 'repeat.sh'} repeats it"
    )


def compile_module(
    spliced: Spliced, programs: Sequence[Program], kernels: KernelSet, target: TargetSpec, stages: Path | None
) -> tuple[bytes, dict[str, str], int]:
    """The module, with the rest of what `_convention.complete` returns. `stages` is a folder for the IR."""
    try:
        dump = []
        if stages:
            exported = {f"exported/{name}.mlir": text for name, text in spliced.exported.items()}
            _save(stages, {**exported, "spliced.mlir": spliced.mlir, **kernels.objects})
            dump = [f"--dump-compilation-phases-to={stages / 'phases'}"]
        run = functools.partial(_compile, kernels=kernels, target=target, more=dump)
        whole, scratch, buffers = _convention.complete(
            run(spliced.mlir, FIRST_HALF),
            [program.entry for program in programs],
            whole_words=kernels.whole_words,
            binding_limit=target.binding_limit,
        )
        if target.mends_spirv:
            return run(_spirv.mend(run(whole, TO_SHADERS)), FROM_SHADERS), scratch, buffers
        return run(whole, SECOND_HALF), scratch, buffers
    except OSError as error:
        raise DragonError(
            f"{target.name}: cannot write the compiler's files in {error.filename or tempfile.gettempdir()}: "
            f"{error.strerror}; make room there"
        ) from None
