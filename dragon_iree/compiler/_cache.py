"""Keeps the parts of earlier builds, each under a digest of everything that went into it."""

import contextlib
import functools
import hashlib
import logging
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import platformdirs

from dragon_iree.compiler.lowering import templates

VARIABLE = "DRAGON_IREE_CACHE"
MOST_BYTES = 2**30
PACKAGE = Path(__file__).parents[1]
# The parts of the package that the compiler does not import. tests/test_imports.py holds it to that.
UNUSED = (
    "runtime",
    "conformance",
    "cli",
    "models",
    "export",
    "torch",
    "jax",
    "_frameworks",
    "_checkpoints",
    "_tokenizers",
    "_trainer",
    "_server",
)
TOOLS = ("iree-base-compiler", "jax", "jaxlib", "triton", "jinja2", "numpy", "ml_dtypes")
SETTINGS = ("IREE_", "JAX_", "TRITON_", "XLA_", "MLIR_", "LLVM_")
Files = dict[str, bytes]


def folder() -> Path:
    return Path(os.environ.get(VARIABLE) or platformdirs.user_cache_dir("dragon-iree"))


@functools.cache
def _toolchain() -> str:
    """A digest of this package's source and of the tools' versions."""
    digest = hashlib.sha256(sys.version.encode())
    for root in (PACKAGE, templates.folder()):
        for path in sorted(root.rglob("*")):
            name = path.relative_to(root)
            if path.suffix in (".py", ".json", ".mlir") and (root != PACKAGE or name.parts[0] not in UNUSED):
                digest.update(repr((name.parts, path.read_bytes())).encode())
    for tool in TOOLS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            digest.update(repr((tool, metadata.version(tool))).encode())
    return digest.hexdigest()


def _fetch(path: Path) -> Files | None:
    """An archive's checksums show if it is damaged, and it then counts as absent."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except Exception:
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return files or None


def _store(path: Path, files: Files) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        with zipfile.ZipFile(whole := Path(staging, "part"), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        whole.replace(path)
    # What was used longest ago goes first. Another build may be doing the same.
    with contextlib.suppress(FileNotFoundError):
        total, parts = 0, {part: part.stat() for part in path.parent.glob("?" * 64 + ".part")}
        for part in sorted(parts, key=lambda part: -parts[part].st_mtime):
            if (total := total + parts[part].st_size) > MOST_BYTES:
                part.unlink()


def cached(request: object, make: Callable[[], Files]) -> Files:
    """What `make` returns. The repr of `request` must say all that it depends on, beside the toolchain."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith(SETTINGS))
    path = folder() / f"{hashlib.sha256(repr((_toolchain(), settings, request)).encode()).hexdigest()}.part"
    if (files := _fetch(path)) is None:
        files = make()
        try:
            _store(path, files)
        except OSError as error:
            logging.getLogger("dragon_iree").warning(
                "%s: cannot keep the cache: %s; set %s to another folder", folder(), error.strerror, VARIABLE
            )
    return files
