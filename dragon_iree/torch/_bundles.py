"""Finds the module that has an entry point: in a bundle that `use` was given, or else by building it."""

import atexit
import functools
import itertools
import logging
import os
import threading
from pathlib import Path

import torch

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._platform.cuda_launches import Driver
from dragon_iree._platform.paths import as_path, temporary_folder
from dragon_iree.bundle._entry_points import SPECIFICATION, Sizes, covers, entries_of
from dragon_iree.runtime.backends.drivers import MOST_THREADS
from dragon_iree.runtime.backends.selection import select
from dragon_iree.runtime.calls.borrowed import Borrower
from dragon_iree.runtime.calls.executable import _instance
from dragon_iree.runtime.calls.scheduled import Scheduled
from dragon_iree.torch import _first_use, _library

Runner = Scheduled | Borrower
Names = tuple[str, ...]
_given: list[bundle.Bundle] = []
_lock = threading.Lock()


def use(path: str | os.PathLike[str]) -> None:
    """Has the ops take what they can from this bundle. The latest that fits a call is taken."""
    opened = bundle.read(as_path(path).absolute())
    if not any(entry.name.startswith(tuple(SPECIFICATION)) for entry in opened.manifest.entries):
        raise DragonError(f"{path}: holds none of the ops; build it with --heads, --embd and --latent")
    if any(target.device == "cuda" and not target.schedule for target in opened.manifest.targets):
        logging.getLogger("dragon_iree").warning(
            "%s: has no schedule, so on CUDA each call waits and no CUDA graph can hold it; build it again",
            path,
        )
        _library.keep_out_of_graphs()
    with _lock:
        _given[:] = opened, *(each for each in _given if each.path != opened.path)
        _loaded.cache_clear()
        _find.cache_clear()


def _load(opened: bundle.Bundle, device: torch.device) -> Runner:
    if device.type == "cuda":
        target, _ = select(opened.manifest, str(device))
        if target.schedule:
            return Scheduled(opened, target, target.schedule, Driver(device.index))
    threads = min(torch.get_num_threads(), os.cpu_count() or 1, MOST_THREADS)
    return Borrower(runtime.load(opened.path, str(device), threads=threads))


@functools.cache
def _loaded(path: Path, device: torch.device) -> Runner:
    return _load(next(each for each in _given if each.path == path), device)


@functools.cache
def _build(name: str, sizes: Sizes, device: torch.device) -> Runner:
    with temporary_folder() as folder:
        return _load(_first_use.build(name, sizes, str(device), folder / "ops"), device)


@functools.cache
def _find(
    op: str, sizes: Sizes, device: torch.device, shape: tuple[int, int], given: Names, wanted: Names
) -> tuple[Runner, bundle.Entry]:
    # Scores that are saved alone only spare work, and an older bundle has no entry point for them.
    spared = set() if "states" in (*given, *wanted) else {"scores"}
    calls = (given, wanted), (set(given) - spared, set(wanted) - spared)
    covering = [entry for call in calls for entry in entries_of(op, sizes) if covers(entry, *shape, *call)]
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


def find(
    op: str, sizes: Sizes, like: torch.Tensor, given: Names, wanted: Names
) -> tuple[Runner, bundle.Entry]:
    """The module, and the entry point with the least work. `like` has the call's heads, tokens and device."""
    with _lock:
        # Only whether there is one token decides.
        return _find(op, sizes, like.device, (like.shape[1], 1 if like.shape[2] == 1 else 2), given, wanted)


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
