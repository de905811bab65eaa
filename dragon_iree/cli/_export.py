import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from dragon_iree.cli._build import Subject, with_subject
from dragon_iree.cli._common import progress

TARGETS = (
    "cpu, which is this machine; cpu-avx512, cpu-avx2, cpu-x86_64, cpu-aarch64, cpu-armv7, cpu-riscv64 or "
    "cpu-cortex-m; or web."
)


@with_subject
def export(
    what: Subject,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder to write.")],
    target: Annotated[str, typer.Option(help=TARGETS)] = "cpu",
    name: Annotated[str, typer.Option(help="The prefix of every name in C.")] = "bdh",
    modules_only: Annotated[bool, typer.Option("--modules-only", help="Leave out the test vectors.")] = False,
) -> None:
    """Write the model in a checkpoint, or the two ops, as a C library or as a web page."""
    from dragon_iree.export._export import from_checkpoint, ops

    with progress(log=True) as show:
        options: dict[str, Any] = what.options | {"target": target, "name": name, "progress": show}
        options |= {"modules_only": True} if modules_only else {}
        folder = from_checkpoint(output, what.saved, **options) if what.saved else ops(output, **options)
    then = f"{'python -m http.server -d' if target == 'web' else 'make -C'} {shlex.quote(str(folder))}"
    print(f"{folder}: {target}" + f"; next, run `{then}`" * (target != "web" or what.saved is not None))
