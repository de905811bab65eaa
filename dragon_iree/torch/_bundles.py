"""Finds the module that has an entry point: in a bundle that `use` was given, or else by building it."""

import atexit
import functools
import itertools
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._platform import cuda
from dragon_iree._platform.paths import as_path, temporary_folder
from dragon_iree.bundle._entry_points import SPECIFICATION, Sizes, covers, entries_of
from dragon_iree.runtime.backends.drivers import MOST_THREADS
from dragon_iree.runtime.calls.borrowed import Borrower
from dragon_iree.runtime.calls.executable import _instance

_given: list[bundle.Bundle] = []
_lock = threading.Lock()


def use(path: str | os.PathLike[str]) -> None:
    """Has the ops take what they can from this bundle. The latest that fits a call is taken."""
    opened = bundle.read(as_path(path).absolute())
    if not any(entry.name.startswith(tuple(SPECIFICATION)) for entry in opened.manifest.entries):
        raise DragonError(f"{path}: holds none of the ops; build it with --heads, --embd and --latent")
    with _lock:
        _given[:] = opened, *(each for each in _given if each.path != opened.path)
        _loaded.cache_clear()
        _find.cache_clear()


def _load(path: Path, device: torch.device) -> Borrower:
    threads = min(torch.get_num_threads(), os.cpu_count() or 1, MOST_THREADS)
    return Borrower(runtime.load(path, str(device), threads=threads))


_loaded = functools.cache(_load)


@functools.cache
def _build(name: str, sizes: Sizes, device: torch.device) -> Borrower:
    """In a process of its own, as JAX would claim most of a GPU's memory."""
    target, kernels = "cpu", "auto"
    if device.type == "cuda":
        gpu = cuda.gpus()[device.index]
        target, kernels = gpu.target, "auto" if gpu.runs_triton else "tiled"
    logging.getLogger("dragon_iree").info("building %s for %s", name, target)
    with temporary_folder() as folder:
        options = {**sizes._asdict(), "target": target, "kernels": kernels}
        options |= {"entries": f"={name}", "output": Path(folder, "ops")}
        flags = "--modules-only", *(f"--{key}={value}" for key, value in options.items())
        done = subprocess.run(
            [sys.executable, "-m", "dragon_iree", "build", *flags],
            env=os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise DragonError(
                f"{name}: no bundle given to `use` has it for {target} and {sizes}, and it cannot be built: "
                f"{done.stderr.strip().rpartition(os.linesep)[2].removeprefix('dragon-iree: ')}"
            )
        borrower = _load(Path(folder, "ops"), device)
    if device.type == "cuda" and borrower.module.selection.kernels != "tensor-core":
        logging.getLogger("dragon_iree").warning(
            "%s: has the slower tiled kernels; %s",
            name,
            "update NVIDIA's driver"
            if kernels == "tiled"
            else "install 'dragon-iree[cuda]', or pass a bundle to `use`",
        )
    return borrower


@functools.cache
def _find(op: str, sizes: Sizes, device: torch.device, *call: Any) -> tuple[Borrower, bundle.Entry]:
    covering = [entry for entry in entries_of(op, sizes) if covers(entry, *call)]
    if not covering:
        raise DragonError(f"{op}: has no entry point for {sizes} and these inputs; call it as the docs show")
    for entry, opened in itertools.product(covering, _given):
        manifest = opened.manifest
        if (
            (manifest.heads, manifest.embd, manifest.latent, manifest.dtype) == sizes
            and entry in manifest.entries
            and any(target.device == device.type for target in manifest.targets)
        ):
            return _loaded(opened.path, device), entry
    return _build(covering[0].name, sizes, device), covering[0]


def find(op: str, sizes: Sizes, like: torch.Tensor, given: Iterable[str], wanted: Iterable[str]) -> Any:
    """The module, and the entry point with the least work. `like` has the call's heads, tokens and device."""
    # Only whether there is one token decides.
    call = like.shape[1], 1 if like.shape[2] == 1 else 2, tuple(given), tuple(wanted)
    with _lock:
        return _find(op, sizes, like.device, *call)


def _unlock() -> None:
    """A thread that held the lock is not in a forked child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@atexit.register
def _forget() -> None:
    """PyTorch may keep this module past the interpreter's end, and IREE would print its objects as leaks."""
    for cached in (_find, _loaded, _build, _instance):
        cached.cache_clear()
