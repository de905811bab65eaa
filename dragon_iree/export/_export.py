"""Compiles a bundle whose kernels are an object file, and makes a folder of it."""

import dataclasses
import logging
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dragon_iree import DragonError, _checkpoints, bundle, compiler
from dragon_iree._core.config import FIELDS
from dragon_iree._platform.paths import temporary_folder
from dragon_iree.compiler import _boards
from dragon_iree.compiler._functions import check_functions
from dragon_iree.export import _c, _folder, _web
from dragon_iree.export._contents import Contents, Model
from dragon_iree.models._build import SHORTCUTS, as_functions

Output = str | os.PathLike[str]


def _export(
    output: Output, target: str, name: str, build: Callable[..., bundle.Bundle], model: Model | None = None
) -> Path:
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,30}", name)) or name in _c.TAKEN:
        raise DragonError(
            f"name: got {name!r}, needs up to 31 small letters, digits and '_', starting with a letter, "
            f"and none of {', '.join(_c.TAKEN)}"
        )
    board, place = _boards.named(target, name), _folder.check(output)
    with temporary_folder() as scratch:
        contents = Contents(build(scratch / "bundle", target=board), model)
    for each in contents.target.fallbacks:
        logging.getLogger("dragon_iree").warning("%s: %s: %s", target, each.primitive, each.reason)
    return _folder.write(place, (_web if target == "web" else _c).files(contents, name))


def _of_functions(
    functions: Mapping[str, compiler.Function], target: str, **options: Any
) -> Callable[..., bundle.Bundle]:
    """A board has no room for the large test vector, and a page runs none."""
    check_functions(functions)
    small = {key: dataclasses.replace(each, large=False) for key, each in functions.items()}
    options = {"modules_only": target == "web"} | options
    return lambda place, target: compiler.build_functions(place, small, target=target, **options)


def ops(output: Output, *, target: str = "cpu", name: str = "bdh", **options: Any) -> Path:
    """Exports the two ops. The other options are `compiler.build`'s, from `heads` to `entries`.

    Args:
        target: "cpu", which is this machine, another such as "cpu-aarch64", or "web".
        name: the prefix of every name in C.
    """
    options = {"modules_only": target == "web"} | options
    return _export(
        output, target, name, lambda place, target: compiler.build(place, target=target, **options)
    )


def functions(
    output: Output,
    functions: Mapping[str, compiler.Function],
    *,
    target: str = "cpu",
    name: str = "bdh",
    **options: Any,
) -> Path:
    """Exports what `compiler.build_functions` takes. A function must have no loop or branch."""
    return _export(output, target, name, _of_functions(functions, target, **options))


def model(output: Output, checkpoint: Output, **options: Any) -> Path:
    """Exports what `models.build` takes, with the `target` and the `name` of `ops`."""
    read = {key: options.pop(key) for key in (*FIELDS, "tokenizer") if key in options}
    return from_checkpoint(output, _checkpoints.read(checkpoint, **read), **options)


def from_checkpoint(
    output: Output,
    saved: _checkpoints.Checkpoint,
    *,
    dtype: str = "f32",
    weights: str | None = None,
    state: str = "f32",
    target: str = "cpu",
    name: str = "bdh",
    **options: Any,
) -> Path:
    parts = as_functions(saved, dtype, weights, state, neurons=target == "web")
    unwanted = {"activations", *SHORTCUTS, *["prefill", "prefill_last"] * (target == "web")}
    entries = {key: each for key, each in parts["functions"].items() if key not in unwanted}
    build = _of_functions(entries, target, weights=parts["weights"], **options)
    return _export(output, target, name, build, Model.of(parts["metadata"], saved.tokenizer))
