from pathlib import Path
from typing import Annotated

import typer

from dragon_iree.cli._common import progress


def build(
    heads: Annotated[int, typer.Option(help="H, the number of heads.")],
    embd: Annotated[int, typer.Option(help="D, the embedding size.")],
    latent: Annotated[int, typer.Option(help="N, the latent size of one head.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The bundle's folder.")],
    dtype: Annotated[str, typer.Option(help="f32, f16 or bf16.")] = "f32",
    target: Annotated[
        str | None,
        typer.Option(help="Some of cpu, vulkan, cuda, or one like cpu-avx2. Default: what runs here."),
    ] = None,
    kernels: Annotated[str, typer.Option(help="auto, tensor-core, tiled or codegen.")] = "auto",
    entries: Annotated[
        str | None,
        typer.Option(help="The ops to build, such as relu_lowrank,recurrent_attention. Default: all."),
    ] = None,
    modules_only: Annotated[
        bool,
        typer.Option("--modules-only", help="Leave out the StableHLO and the checks for iree-run-module."),
    ] = False,
    cache: Annotated[bool, typer.Option(help="Reuse, and keep, the parts of earlier builds.")] = True,
    keep_ir: Annotated[bool, typer.Option("--keep-ir", help="Save each stage in OUTPUT.ir.")] = False,
) -> None:
    """Compile both ops into a bundle. Needs no GPU."""
    from dragon_iree import compiler

    with progress(log=True) as show:
        built = compiler.build(
            output, heads=heads, embd=embd, latent=latent, dtype=dtype, target=target, kernels=kernels,
            entries=entries, modules_only=modules_only, cache=cache, keep_ir=keep_ir, progress=show,
        )  # fmt: skip
    print(f"{built.path}: " + ", ".join(f"{each.name} ({each.kernels})" for each in built.manifest.targets))
