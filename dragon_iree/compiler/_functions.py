"""Builds a bundle of a user's own JAX functions, with our kernels in place of the ops that they call."""

import functools
import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dragon_iree import bundle
from dragon_iree._core.errors import DragonError
from dragon_iree.compiler import _cache
from dragon_iree.compiler._assembly import ATTACHED, TARGET, Request, assemble
from dragon_iree.compiler._build import Names, checked_request, choose
from dragon_iree.compiler.test_vectors import flag_files
from dragon_iree.reference._judge import TOLERANCES


@dataclass(frozen=True)
class Function:
    """One entry point.

    Attributes:
        function: takes the weights, if there are any, and then the inputs in order. It returns a pytree of
            arrays, which are named by their paths; a single one is "result".
        inputs: each input's name and type, such as {"x": "f32[B,1,T,256]"}. B and T are free at run time.
        example: for any input, values that its test vector repeats. By default floats are normal, and
            integers span the widest range that leaves the results finite.
        tolerance: the relative error that `verify` allows. By default 1e-4 in f32, 1e-2 in f16, 5e-2 in bf16.
        large: False leaves out the large test vector, which takes most of the time to compute.
    """

    function: Callable[..., Any]
    inputs: Mapping[str, str]
    example: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float | None = None
    large: bool = True
    _is_replayed: bool = field(default=False, repr=False)


def check_functions(functions: Any) -> None:
    if not (
        isinstance(functions, Mapping)
        and functions
        and all(type(each) is Function for each in functions.values())
    ):
        raise DragonError("functions: needs a dict of names and `compiler.Function`s")
    for name, each in functions.items():
        if not isinstance(each.inputs, Mapping):
            raise DragonError(f"{name}: its inputs need a dict of names and types")
        for key, values in each.example.items():
            if key not in each.inputs or not np.size(values):
                raise DragonError(
                    f"{name}: its example needs some values for one of its inputs, and got {key!r}"
                )
        if each.tolerance is not None and not 0 < each.tolerance < 1:
            raise DragonError(f"{name}: got the tolerance {each.tolerance}, needs one between 0 and 1")


def build_functions(
    output: str | os.PathLike[str],
    functions: Mapping[str, Function],
    *,
    weights: Any = None,
    metadata: Mapping[str, Any] | None = None,
    attachments: Mapping[str, bytes] | None = None,
    target: Names | None = None,
    kernels: str = "auto",
    modules_only: bool = False,
    cache: bool = True,
    keep_ir: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
) -> bundle.Bundle:
    """Compiles each function as the entry point of its name, and writes the bundle to `output`.

    `weights` is a pytree of arrays, which the bundle holds once for all functions and targets. `metadata` is
    anything that JSON holds, for the manifest. `attachments` are files by name, for the bundle's folder
    of that name. The other options are those of `build`.
    """
    from dragon_iree.compiler import _artifacts
    from dragon_iree.compiler.entries import user_functions
    from dragon_iree.compiler.lowering import kernel_sets, pipeline
    from dragon_iree.compiler.test_vectors import for_functions

    check_functions(functions)
    try:
        about = json.loads(json.dumps(dict(metadata or {}), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DragonError(f"metadata: needs a dict that JSON can hold: {error}") from None
    for name, content in (attachments := dict(attachments or {})).items():
        if not (re.fullmatch(r"\w[\w.-]*", str(name)) and isinstance(content, bytes)) or name.endswith(
            TARGET
        ):
            raise DragonError(f"attachments: got {name!r}, needs plain file names with bytes for each")
    place = bundle.check_destination(output).resolve()
    held, spy = user_functions.Weights(weights), user_functions.Spy()
    programs = [
        replace(
            user_functions.program(name, each.function, each.inputs, held, spy), is_replayed=each._is_replayed
        )
        for name, each in functions.items()
    ]
    if len(spy.dtypes) > 1:
        raise DragonError(
            f"functions: they call the ops in {' and '.join(sorted(spy.dtypes))}; use one dtype"
        )
    dtype = next(iter(spy.dtypes), "f32")
    for sizes in {*spy.sizes, *spy.merges}:
        checked_request(*sizes, dtype, None)
    heads, embd, latent = map(max, zip((1, 1, 1), *(spy.sizes or spy.merges), strict=True))
    # B * H * T has a limit, which must hold for every op.
    heads = max([heads, *(sizes[0] for sizes in spy.merges)])
    request = Request(heads, embd, latent, dtype, None, max((sizes[2] for sizes in spy.merges), default=0))
    tensors = [
        each
        for program in programs
        for each in (*held.tensors, *program.entry.inputs, *program.entry.results)
    ]
    halves = sorted({request.dtype, *(each.dtype for each in tensors)} & {"f16", "bf16"})
    chosen = choose(target, request.dtype, kernels)

    files, chunks = _artifacts.listed(programs), []
    for number, (spec, name) in enumerate(chosen, 1):
        progress(f"{spec.name} ({number} of {len(chosen)}): {name} kernels")
        kernel_set = kernel_sets.named(name, spec, request.dtype, request.embd)
        spliced = pipeline.splice(programs, kernel_set, request.heads)
        if spec.device == "vulkan" and spliced.under_32_bits:
            element, origin = min(spliced.under_32_bits.items())
            refusal = (
                f"{spec.name}: cannot compile {origin or 'the function'}: IREE has no {element} code "
                "for what lies between our ops; use 32 bits"
            )
            if target is not None:
                raise DragonError(refusal)
            logging.getLogger("dragon_iree").warning("%s, or the bundle has no module for it", refusal)
            continue
        stages = Path(f"{place}.ir", spec.name) if keep_ir else None
        make = functools.partial(_artifacts.finished, spliced, programs, spec, kernel_set, stages)
        key: tuple[Any, ...] = spliced.mlir, kernel_set.objects, spec.name, spec.flags, spec.needs, name
        key += sorted(kernel_set.dispatcher.fallbacks), [each.is_replayed for each in programs]
        try:
            files |= _cache.cached(key, make) if cache and not keep_ir else make()
        except pipeline.ToolFailure as failure:
            if origin := pipeline.culprit(programs, kernel_set, spec, request.heads):
                raise DragonError(
                    f"cannot compile {origin}: write it another way, or with fixed sizes ({failure})"
                ) from None
            raise
        chunks.append(kernel_set.lowering.chunk)
    if held.arrays:
        files[flag_files.WEIGHTS] = held.file()
    if not modules_only:
        progress("exporting the portable StableHLO, and computing the checks")
        files |= _artifacts.plain_stablehlo(programs)
        usual = max(TOLERANCES[dtype].function for dtype in ("f32", *halves))
        for program, each in zip(programs, functions.values(), strict=True):
            given = held.by_argument, each.example, each.tolerance or usual, max(chunks)
            files |= for_functions.files(program, *given, thorough=True, large=each.large)
    files |= {ATTACHED + name: content for name, content in attachments.items()}
    return assemble(output, request, files, about)
