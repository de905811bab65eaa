"""Checks a request, and puts its bundle together. Only a part that is not in the cache imports JAX."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from dragon_iree import bundle
from dragon_iree._core.dtypes import DTYPES, dtype_name
from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import whole_number
from dragon_iree.compiler import _cache, _targets
from dragon_iree.compiler._assembly import Files, Request, assemble

# Kernels index within a tile, and count tiles, in 32 bits.
MOST_WIDTH = 2**20
MOST_WEIGHTS = 2**31 - 1
KERNELS = ("auto", "tensor-core", "tiled", "codegen")
Names = str | Iterable[str]


def _names(argument: str, names: Names) -> list[str]:
    try:
        return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    except (TypeError, AttributeError):
        raise DragonError(f"{argument}: got {names!r}, needs a list of names") from None


def _target_names(target: Names | None) -> list[str]:
    return _targets.runnable() if target is None else _names("target", target)


def checked_request(heads: Any, embd: Any, latent: Any, dtype: Any, entries: Names | None) -> Request:
    heads, embd, latent = (
        whole_number(name, size, least=1)
        for name, size in (("heads", heads), ("embd", embd), ("latent", latent))
    )
    if max(heads, embd, latent) > MOST_WIDTH or heads * embd * latent > MOST_WEIGHTS:
        raise DragonError(
            f"sizes: got H={heads}, D={embd}, N={latent}; each may be at most {MOST_WIDTH}, "
            f"and their product at most {MOST_WEIGHTS}"
        )
    picked = None if entries is None else tuple(sorted(set(_names("entries", entries))))
    return Request(heads, embd, latent, dtype_name(dtype), picked)


def choose(target: Any, dtype: str, kernels: str) -> list[tuple[_targets.TargetSpec, str]]:
    """Each target to build, with the name of its kernels."""
    if kernels not in KERNELS:
        raise DragonError(f"kernels: got {kernels!r}, needs one of {', '.join(KERNELS)}")
    if isinstance(target, _targets.TargetSpec):
        if kernels not in ("auto", *target.kernels):
            raise DragonError(f"kernels: got {kernels!r}, and an export has only tiled ones")
        return [(target, "tiled")]
    specs = _targets.select(_target_names(target), dtype, kernels)
    return [(spec, _targets.kernels_for(spec, dtype, kernels, for_here=target is None)) for spec in specs]


def _artifacts() -> Any:
    from dragon_iree.compiler import _artifacts

    return _artifacts


def choices(target: Names | None = None) -> list[tuple[str, str, str]]:
    """Each target, kernels and dtype that `build` takes together, for the targets that `target` names."""
    return [
        (spec.name, kernels, dtype)
        for spec in _targets.named(_target_names(target))
        for kernels in spec.kernels
        for dtype in DTYPES
        if kernels in spec.offers(dtype)
    ]


def build(
    output: str | os.PathLike[str],
    *,
    heads: int,
    embd: int,
    latent: int,
    dtype: str = "f32",
    target: Names | None = None,
    kernels: str = "auto",
    entries: Names | None = None,
    modules_only: bool = False,
    cache: bool = True,
    keep_ir: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
) -> bundle.Bundle:
    """Builds both ops for H = `heads`, D = `embd` and N = `latent`, and writes the bundle to `output`.

    Args:
        dtype: "f32", "f16" or "bf16".
        target: some of "cpu", "vulkan" and "cuda", or names like "cpu-avx2". By default, what runs here.
        kernels: "auto", "tensor-core", "tiled" or "codegen". One that a target lacks is refused.
        entries: the ops to build, such as "relu_lowrank,recurrent_attention". By default, all four,
            and "packed", for `reset` and `lengths`.
            Training adds "fused", their options, and "layer", a whole one. "all" is all of these.
        modules_only: leave out the portable StableHLO and the checks for iree-run-module.
        cache: False neither reads nor writes the cache.
        keep_ir: save each stage of each target in the folder `<output>.ir`.
        progress: called with the name of each stage as it starts.
    """
    request = checked_request(heads, embd, latent, dtype, entries)
    chosen = choose(target, request.dtype, kernels)
    place, for_library = bundle.check_destination(output).resolve(), bool(chosen[0][0].library)

    def part(name: str, make: Callable[[], Files], *more: object, fresh: bool = False) -> Files:
        return _cache.cached((name, astuple(request), more), make) if cache and not fresh else make()

    def module(spec: _targets.TargetSpec, kernels: str, label: str) -> Files:
        stages = Path(f"{place}.ir", spec.name) if keep_ir else None
        return _artifacts().module(
            request, spec, kernels, lambda stage: progress(f"{label}: {stage}"), stages
        )

    def extras() -> Files:
        progress("exporting the portable StableHLO, and computing the checks")
        return _artifacts().extras(request, for_library, cache)

    files = part("entries", lambda: _artifacts().entries(request))
    for number, (spec, name) in enumerate(chosen, 1):
        label = f"{spec.name} ({number} of {len(chosen)})"
        progress(f"{label}: {name} kernels")
        make = functools.partial(module, spec, name, label)
        files |= part("module", make, spec.name, spec.flags, spec.needs, name, fresh=keep_ir)
    if not modules_only:
        files |= part("extras", extras, for_library)
    return assemble(output, request, files)
