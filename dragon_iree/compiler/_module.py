"""From entry points to the bytes of one target's .vmfb."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from iree.compiler import tools

from dragon_iree._errors import DragonError
from dragon_iree.compiler import _convention
from dragon_iree.compiler._entries import Program
from dragon_iree.compiler._export import stablehlo
from dragon_iree.compiler._kernels import KernelSet
from dragon_iree.compiler._splice import Splicer
from dragon_iree.compiler._targets import TargetSpec


def splice(programs: Sequence[Program], kernels: KernelSet, heads: int) -> tuple[str, dict[str, list[str]]]:
    """The module's MLIR, and the names of each entry point's custom dispatches."""
    splicer, dispatches = Splicer(kernels.calls.made), {}
    for program in programs:
        calls = splicer.add(program.entry, stablehlo(program, kernels.lowering), heads)
        dispatches[program.entry.name] = [call.values["kernel"] for call in calls if "kernel" in call.values]
    return splicer.module(kernels.executables), dispatches


def compile_module(mlir: str, programs: Sequence[Program], kernels: KernelSet, target: TargetSpec) -> bytes:
    with tempfile.TemporaryDirectory(prefix="dragon-iree-") as folder:
        for name, content in kernels.objects.items():
            Path(folder, name).write_text(content)
        flags = [*target.flags, f"--iree-hal-executable-object-search-path={folder}"]
        try:
            first_half = [*flags, "--iree-execution-model=async-external", "--compile-to=stream"]
            stream = tools.compile_str(mlir, input_type="stablehlo", extra_args=first_half)
            whole = _convention.complete(
                stream, [program.entry for program in programs],
                whole_words=kernels.whole_words, binding_limit=target.binding_limit,
            )  # fmt: skip
            return target.mend(tools.compile_str(whole, extra_args=[*flags, "--compile-from=stream"]))
        except tools.CompilerToolError as error:
            lines = str(error).splitlines()
            cause = next((line for line in lines if "error:" in line), lines[0])
            raise DragonError(f"{target.name}: iree-compile failed: {cause[:300]}") from error
