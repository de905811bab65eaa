"""Finds the module that has an entry point: in a bundle that `use` was given, or else by building it."""

import atexit
import functools
import itertools
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._frameworks import first_use
from dragon_iree._platform.cuda_launches import Driver
from dragon_iree._platform.paths import as_path, temporary_folder
from dragon_iree.bundle._entry_points import SPECIFICATION, Sizes, covers, entries_of
from dragon_iree.runtime.backends.drivers import MOST_THREADS
from dragon_iree.runtime.backends.selection import select
from dragon_iree.runtime.calls.borrowed import Borrower
from dragon_iree.runtime.calls.executable import _instance
from dragon_iree.runtime.calls.scheduled import Scheduled

Runner = Scheduled | Borrower
Names = tuple[str, ...]
# It is asked when a module is loaded on a CPU.
Threads = Callable[[], int | None]
_given: list[bundle.Bundle] = []
_lock = threading.Lock()


def read(path: str | os.PathLike[str]) -> bundle.Bundle:
    opened = bundle.read(as_path(path).absolute())
    if not any(entry.name.startswith(tuple(SPECIFICATION)) for entry in opened.manifest.entries):
        raise DragonError(f"{path}: holds none of the ops; build it with --heads, --embd and --latent")
    return opened


def lacks_a_schedule(opened: bundle.Bundle) -> bool:
    return any(target.device == "cuda" and not target.schedule for target in opened.manifest.targets)


def use(opened: bundle.Bundle) -> None:
    with _lock:
        _given[:] = opened, *(each for each in _given if each.path != opened.path)
        _loaded.cache_clear()
        _find.cache_clear()


def _load(opened: bundle.Bundle, device: str, threads: Threads) -> Runner:
    kind, _, index = device.partition(":")
    if kind == "cuda":
        target, _ = select(opened.manifest, device)
        if target.schedule:
            return Scheduled(opened, target, target.schedule, Driver(int(index)))
    count = min(threads() or 1, os.cpu_count() or 1, MOST_THREADS)
    return Borrower(runtime.load(opened.path, device, threads=count))


@functools.cache
def _loaded(path: Path, device: str, threads: Threads) -> Runner:
    return _load(next(each for each in _given if each.path == path), device, threads)


@functools.cache
def _build(name: str, sizes: Sizes, device: str, threads: Threads) -> Runner:
    with temporary_folder() as folder:
        return _load(first_use.build(name, sizes, device, folder / "ops"), device, threads)


def _has(manifest: bundle.Manifest, entry: bundle.Entry) -> bool:
    """Only the same kind of kernels can read saved states and scores, so one bundle must have both passes."""
    saves = any(each.name == "scores" for each in entry.results)
    needed = re.sub("^layer|^recurrent_attention", r"\g<0>_backward", entry.name) if saves else entry.name
    return entry in manifest.entries and any(each.name == needed for each in manifest.entries)


@functools.cache
def _find(
    op: str, sizes: Sizes, device: str, shape: tuple[int, int], given: Names, wanted: Names, threads: Threads
) -> tuple[Runner, bundle.Entry]:
    # Scores that are saved alone only spare work, and an older bundle has no entry point for them.
    spared = set() if "states" in (*given, *wanted) else {"scores"}
    calls = (given, wanted), (set(given) - spared, set(wanted) - spared)
    covering = [entry for call in calls for entry in entries_of(op, sizes) if covers(entry, *shape, *call)]
    if not covering:
        raise DragonError(f"{op}: has no entry point for {sizes} and these inputs; call it as the docs show")
    fitting = [
        opened
        for opened in _given
        for manifest in [opened.manifest]
        if (manifest.heads, manifest.embd, manifest.latent, manifest.dtype) == sizes
        and any(target.device == device.partition(":")[0] for target in manifest.targets)
    ]
    for entry, opened in itertools.product(covering, fitting):
        if _has(opened.manifest, entry):
            return _loaded(opened.path, device, threads), entry
    if fitting and spared & set(given):
        # One of those bundles may have served the forward pass, and written no scores.
        covering = [entry for entry in covering if all(each.name != "scores" for each in entry.inputs)]
    return _build(covering[0].name, sizes, device, threads), covering[0]


def find(
    op: str,
    sizes: Sizes,
    device: str,
    shape: tuple[int, ...],
    given: Names,
    wanted: Names,
    threads: Threads = os.cpu_count,
) -> tuple[Runner, bundle.Entry]:
    """The module, and the entry point with the least work. `shape` is that of the call's `x` or `value`."""
    with _lock:
        # Only whether there is one token decides.
        return _find(op, sizes, device, (shape[1], 1 if shape[2] == 1 else 2), given, wanted, threads)


def _unlock() -> None:
    """A thread that held the lock is not in a forked child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@atexit.register
def _forget() -> None:
    """A framework may keep this module past Python's end, and IREE would print its objects as leaks."""
    for cached in (_find, _loaded, _build, _instance):
        cached.cache_clear()
