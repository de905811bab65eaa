"""Makes a bundle of a build's parts. A part is some files, with records in JSON for the manifest."""

import os
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import msgspec

from dragon_iree import bundle
from dragon_iree.compiler.test_vectors import flag_files

Files = dict[str, bytes]
ENTRIES, TARGET, STABLEHLO, ATTACHED = "entries.json", ".target.json", "stablehlo.mlir", "attachments/"


@dataclass(frozen=True)
class Request:
    heads: int
    embd: int
    latent: int
    dtype: str
    # The names that pick entry points. None is both ops, both ways.
    entries: tuple[str, ...] | None
    longest_merge: int = 0


def assemble(
    output: str | os.PathLike[str], request: Request, parts: Files, about: dict[str, Any] | None = None
) -> bundle.Bundle:
    files = dict(parts)
    entries = msgspec.json.decode(files.pop(ENTRIES), type=tuple[bundle.Entry, ...])
    targets = tuple(
        msgspec.json.decode(files.pop(name), type=bundle.Target) for name in parts if name.endswith(TARGET)
    )
    for entry in entries:
        if (name := flag_files.flag_file(entry)) in files:
            files[name] += flag_files.last_flags(entry, targets, flag_files.WEIGHTS in files)
    listed = {name: bundle.File.holding(name, content) for name, content in files.items()}
    manifest = bundle.Manifest(
        heads=request.heads,
        embd=request.embd,
        latent=request.latent,
        dtype=request.dtype,
        iree_version=metadata.version("iree-base-compiler"),
        entries=entries,
        targets=targets,
        stablehlo=listed.get(STABLEHLO),
        checks=tuple(file for name, file in listed.items() if name.startswith(f"{flag_files.FOLDER}/")),
        weights=listed.get(flag_files.WEIGHTS),
        metadata=about or {},
        longest_merge=request.longest_merge,
        attachments=tuple(file for name, file in listed.items() if name.startswith(ATTACHED)),
    )
    return bundle.write(output, manifest, files)
