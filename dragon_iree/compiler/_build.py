import os
from collections.abc import Callable, Iterable
from importlib import metadata

from dragon_iree import bundle
from dragon_iree._dtypes import dtype_name
from dragon_iree._errors import DragonError
from dragon_iree._shapes import whole_number
from dragon_iree.compiler import _entries, _kernels, _targets
from dragon_iree.compiler._export import stablehlo
from dragon_iree.compiler._module import compile_module, splice
from dragon_iree.compiler._splice import portable
from dragon_iree.ops._primitive import XLA_CHUNK, Lowering

# Kernels index within a tile, and count tiles, in 32 bits.
MOST_WIDTH = 2**20
MOST_WEIGHTS = 2**31 - 1
KERNELS = ("auto", "tensor-core", "tiled", "codegen")


def _names(argument: str, names: str | Iterable[str]) -> list[str]:
    try:
        return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    except (TypeError, AttributeError):
        raise DragonError(f"{argument}: got {names!r}, needs a list of names") from None


def build(
    output: str | os.PathLike[str],
    *,
    heads: int,
    embd: int,
    latent: int,
    dtype: str = "f32",
    target: str | Iterable[str] | None = None,
    kernels: str = "auto",
    entries: str | Iterable[str] | None = None,
    progress: Callable[[str], None] = lambda stage: None,
) -> bundle.Bundle:
    """Builds both ops for H = `heads`, D = `embd` and N = `latent`, and writes the bundle to `output`.

    Args:
        dtype: "f32", "f16" or "bf16".
        target: some of "cpu", "vulkan" and "cuda", or names like "cpu-avx2". By default, what runs here.
        kernels: "auto", "tensor-core", "tiled" or "codegen". One that a target lacks is refused.
        entries: the ops to build, such as "relu_lowrank,recurrent_attention". By default, all four.
        progress: called with the name of each stage as it starts.
    """
    heads, embd, latent = (
        whole_number(name, size, least=1)
        for name, size in (("heads", heads), ("embd", embd), ("latent", latent))
    )
    if max(heads, embd, latent) > MOST_WIDTH or heads * embd * latent > MOST_WEIGHTS:
        raise DragonError(
            f"sizes: got H={heads}, D={embd}, N={latent}; each may be at most {MOST_WIDTH}, "
            f"and their product at most {MOST_WEIGHTS}"
        )
    dtype = dtype_name(dtype)
    programs = _entries.select(
        heads, embd, latent, dtype, None if entries is None else _names("entries", entries)
    )
    if kernels not in KERNELS:
        raise DragonError(f"kernels: got {kernels!r}, needs one of {', '.join(KERNELS)}")
    specs = _targets.select(
        _targets.runnable() if target is None else _names("target", target), dtype, kernels
    )
    chosen = [_kernels.choose(kernels, spec, dtype, embd) for spec in specs]
    return write_bundle(
        output, (heads, embd, latent, dtype), programs, zip(specs, chosen, strict=True), progress
    )


def _portable(programs: list[_entries.Program]) -> bytes:
    plain = Lowering(XLA_CHUNK)
    return portable({program.entry.name: stablehlo(program, plain) for program in programs}).encode()


def write_bundle(
    output: str | os.PathLike[str],
    sizes: tuple[int, int, int, str],
    programs: list[_entries.Program],
    chosen: Iterable[tuple[_targets.TargetSpec, _kernels.KernelSet]],
    progress: Callable[[str], None] = lambda stage: None,
) -> bundle.Bundle:
    """The build itself. The tuner calls it with tiles of its own."""
    bundle.check_destination(output)
    heads, embd, latent, dtype = sizes
    files, targets = {}, []
    for spec, kernel_set in chosen:
        progress(f"{spec.name}: tracing {kernel_set.name} kernels")
        mlir, dispatches = splice(programs, kernel_set, heads)
        progress(f"{spec.name}: compiling")
        name = f"{spec.name}.vmfb"
        files[name] = compile_module(mlir, programs, kernel_set, spec)
        targets.append(
            bundle.Target(
                name=spec.name,
                device=spec.device,
                needs=spec.needs,
                kernels=kernel_set.name,
                chunk=kernel_set.lowering.chunk,
                in_place=kernel_set.in_place,
                dispatches=dispatches,
                file=bundle.File.holding(name, files[name]),
            )
        )

    progress("exporting the portable StableHLO")
    name = "stablehlo.mlir"
    files[name] = _portable(programs)
    manifest = bundle.Manifest(
        heads=heads,
        embd=embd,
        latent=latent,
        dtype=dtype,
        iree_version=metadata.version("iree-base-compiler"),
        entries=tuple(program.entry for program in programs),
        targets=tuple(targets),
        stablehlo=bundle.File.holding(name, files[name]),
    )
    return bundle.write(output, manifest, files)
