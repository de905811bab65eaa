"""The parts of a bundle that take JAX and IREE to make."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from dragon_iree import bundle
from dragon_iree._core.errors import DragonError
from dragon_iree.compiler import _cache
from dragon_iree.compiler._assembly import ENTRIES, STABLEHLO, TARGET, Files, Request, assemble
from dragon_iree.compiler._targets import TargetSpec
from dragon_iree.compiler.entries import built_in
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.export import stablehlo
from dragon_iree.compiler.lowering import kernel_sets
from dragon_iree.compiler.lowering.pipeline import Spliced, compile_module, splice
from dragon_iree.compiler.lowering.splicer import portable
from dragon_iree.compiler.test_vectors import built_in as test_vectors
from dragon_iree.ops._primitive import XLA_CHUNK, Lowering

# The most that IREE's runtime for CUDA binds to one kernel.
CUDA_BUFFERS = 16


def _programs(request: Request) -> list[Program]:
    return built_in.select(request.heads, request.embd, request.latent, request.dtype, request.entries)


def listed(programs: list[Program]) -> Files:
    return {ENTRIES: msgspec.json.encode([program.entry for program in programs])}


def _compiled(
    programs: list[Program],
    heads: int,
    spec: TargetSpec,
    kernels: kernel_sets.KernelSet,
    progress: Callable[[str], None] = lambda stage: None,
    stages: Path | None = None,
) -> Files:
    progress("tracing")
    spliced = splice(programs, kernels, heads)
    progress("compiling")
    return finished(spliced, programs, spec, kernels, stages)


def finished(
    spliced: Spliced,
    programs: list[Program],
    spec: TargetSpec,
    kernels: kernel_sets.KernelSet,
    stages: Path | None,
) -> Files:
    vmfb, scratch, buffers, schedule = compile_module(spliced, programs, kernels, spec, stages)
    if spec.device == "cuda" and buffers > CUDA_BUFFERS:
        raise DragonError(
            f"{spec.name}: a kernel takes {buffers} buffers, and IREE's limit is {CUDA_BUFFERS}; "
            "split the function, or stack some of its arrays"
        )
    needs = spec.needs | (spec.kernels[kernels.name].needs if kernels.name in spec.kernels else {})
    if "buffers" in needs:
        # IREE's own shaders, between our kernels, may bind more buffers than ours do.
        needs["buffers"] = max(buffers, needs["buffers"])
    if kernels.bf16_matrices:
        needs["cooperative"] = needs["cooperative"] | {"element": "bf16"}
    files = {spec.name + (".o" if spec.library else ".vmfb"): vmfb}
    if schedule:
        files[f"{spec.name}.schedule.json"] = msgspec.json.encode(schedule)
    file, *others = (bundle.File.holding(*each) for each in files.items())
    target = bundle.Target(
        name=spec.name,
        device=spec.device,
        needs=needs,
        kernels=kernels.name,
        chunk=kernels.lowering.chunk,
        in_place=kernels.in_place,
        dispatches=spliced.dispatches,
        file=file,
        scratch=scratch,
        only_compiled=spec.only_compiled,
        schedule=others[0] if others else None,
        aliases=spliced.aliases,
        fallbacks=tuple(bundle.Fallback(*each) for each in sorted(kernels.dispatcher.fallbacks)),
    )
    return files | {spec.name + TARGET: msgspec.json.encode(target)}


def plain_stablehlo(programs: list[Program]) -> Files:
    plain = Lowering(XLA_CHUNK)
    return {STABLEHLO: portable({each.entry.name: stablehlo(each, plain) for each in programs}).encode()}


def entries(request: Request) -> Files:
    return listed(_programs(request))


def module(
    request: Request, spec: TargetSpec, kernels: str, progress: Callable[[str], None], stages: Path | None
) -> Files:
    chosen = kernel_sets.named(kernels, spec, request.dtype, request.embd)
    return _compiled(_programs(request), request.heads, spec, chosen, progress, stages)


def extras(request: Request, for_library: bool, cache: bool) -> Files:
    files = plain_stablehlo(programs := _programs(request))
    for program in programs:
        # Training builds a forward entry point alone, and then again beside its backward one.
        key = "checks", program.entry.name, replace(request, entries=None), for_library
        make = functools.partial(test_vectors.files, program, request, for_library)
        files |= _cache.cached(key, make) if cache else make()
    return files


def write_module(
    output: str | os.PathLike[str],
    sizes: tuple[int, int, int, str],
    programs: list[Program],
    spec: TargetSpec,
    kernels: kernel_sets.KernelSet,
) -> bundle.Bundle:
    """A bundle of one module, past the cache. The tuner and the tests make it from tiles of their own."""
    return assemble(
        output, Request(*sizes, None), listed(programs) | _compiled(programs, sizes[0], spec, kernels)
    )
