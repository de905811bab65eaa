"""Finds the module that has an entry point: in a bundle that `use` was given, or else by building it."""

import atexit
import functools
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import torch

from dragon_iree import DragonError, _cuda, bundle, runtime
from dragon_iree._paths import as_path, temporary_folder
from dragon_iree.runtime._backends import MOST_THREADS
from dragon_iree.runtime._borrowed import Borrower
from dragon_iree.runtime._executable import _instance


class Sizes(NamedTuple):
    heads: int
    embd: int
    latent: int
    dtype: str


_given: list[bundle.Bundle] = []
_lock = threading.Lock()


def use(path: str | os.PathLike[str]) -> None:
    """Has the ops take what they can from this bundle. The latest that fits a call is taken."""
    opened = bundle.read(as_path(path).absolute())
    if not any(
        entry.name.startswith((*bundle.OPS, "merge_heads", "layer")) for entry in opened.manifest.entries
    ):
        raise DragonError(f"{path}: holds none of the ops; build it with --heads, --embd and --latent")
    with _lock:
        _given[:] = opened, *(each for each in _given if each.path != opened.path)
        _loaded.cache_clear()
        _find.cache_clear()


def _load(path: Path, device: torch.device) -> Borrower:
    threads = min(torch.get_num_threads(), os.cpu_count() or 1, MOST_THREADS)
    return Borrower(runtime.load(path, str(device), threads=threads))


_loaded = functools.cache(_load)


def _build(name: str, sizes: Sizes, device: torch.device) -> Borrower:
    """In a process of its own, as JAX would claim most of a card's memory."""
    target, kernels = "cpu", "auto"
    if device.type == "cuda":
        card = _cuda.cards()[device.index]
        target, kernels = card.target, "auto" if card.runs_triton else "tiled"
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
def _find(name: str, sizes: Sizes, device: torch.device) -> Borrower:
    for opened in _given:
        manifest = opened.manifest
        if (
            (manifest.heads, manifest.embd, manifest.latent, manifest.dtype) == sizes
            and any(entry.name == name for entry in manifest.entries)
            and any(target.device == device.type for target in manifest.targets)
        ):
            return _loaded(opened.path, device)
    return _build(name, sizes, device)


def find(name: str, sizes: Sizes, device: torch.device) -> Borrower:
    with _lock:
        return _find(name, sizes, device)


def _unlock() -> None:
    """A thread that held the lock is not in a forked child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@atexit.register
def _forget() -> None:
    """PyTorch may keep this module past the interpreter's end, and IREE would print its objects as leaks."""
    for cached in (_find, _loaded, _instance):
        cached.cache_clear()
