"""Finds the module that has an entry point: in a bundle that `use` was given, or else by building it."""

import atexit
import functools
import itertools
import os
import threading
from collections.abc import Callable
from pathlib import Path

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._core import residuals
from dragon_iree._frameworks import first_use
from dragon_iree._platform.cuda_launches import Driver
from dragon_iree._platform.paths import as_path, temporary_folder
from dragon_iree.bundle._entry_points import (
    LATENTS,
    NEUTRAL,
    SPECIFICATION,
    Sizes,
    covers,
    entries_of,
    forward_of,
)
from dragon_iree.runtime.backends.drivers import MOST_THREADS
from dragon_iree.runtime.backends.selection import select
from dragon_iree.runtime.calls.borrowed import Borrower
from dragon_iree.runtime.calls.executable import _instance
from dragon_iree.runtime.calls.scheduled import Scheduled

Runner = Scheduled | Borrower
Names = tuple[str, ...]
Entries = list[bundle.Entry]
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


def _reads_scores(entry: bundle.Entry) -> bool:
    return any(each.name == "scores" for each in entry.inputs)


def _has(manifest: bundle.Manifest, entry: bundle.Entry) -> bool:
    """An entry point that saves scores counts only beside one that reads them."""
    saves = any(each.name == "scores" for each in entry.results)
    read = (forward_of(each.name) for each in manifest.entries if _reads_scores(each))
    return entry in manifest.entries and (not saves or entry.name in read)


def _covering(op: str, sizes: Sizes, shape: tuple[int, int], given: Names, wanted: Names) -> Entries:
    # What is saved only spares work, and an older bundle may have no entry point for it.
    latents = set(LATENTS.split()) if "a" in given + wanted else set()
    every = set() if "states" in wanted else latents | set(residuals.NAMES)
    calls = [(set(given) - spared, set(wanted) - spared) for spared in (set(), latents, every)]
    entries = list(entries_of(op, sizes))
    covering = [entry for call in calls for entry in entries if covers(entry, *shape, *call)]
    if not covering:
        raise DragonError(f"{op}: has no entry point for {sizes} and these inputs; call it as the docs show")
    return covering


def _first(covering: Entries, fitting: list[bundle.Bundle]) -> tuple[bundle.Entry, bundle.Bundle] | None:
    pairs = itertools.product(covering, fitting)
    return next(((entry, opened) for entry, opened in pairs if _has(opened.manifest, entry)), None)


def _fitting(sizes: Sizes, device: str) -> list[bundle.Bundle]:
    return [
        opened
        for opened in _given
        for manifest in [opened.manifest]
        if (manifest.heads, manifest.embd, manifest.latent, manifest.dtype) == sizes
        and any(target.device == device.partition(":")[0] for target in manifest.targets)
    ]


def one_chunk(heads: int, embd: int, latent: int, dtype: str, device: str) -> int:
    """The most tokens for which a layer saves no states. An older bundle has only the shorter chunk."""
    fitting = _fitting(Sizes(heads, embd, latent, dtype), device)
    names = {each.name for opened in fitting for each in opened.manifest.entries}
    is_older = "layer_keeping" in names and names.isdisjoint(("layer_scores", "layer_latents"))
    return residuals.CHUNK if is_older else residuals.scores_chunk(embd)


@functools.cache
def _find(
    op: str, sizes: Sizes, device: str, shape: tuple[int, int], given: Names, wanted: Names, threads: Threads
) -> tuple[Runner, bundle.Entry]:
    covering, fitting = _covering(op, sizes, shape, given, wanted), _fitting(sizes, device)
    found, plain = None, [each for each in covering if not _reads_scores(each)]
    if _reads_scores(covering[0]):
        # What is saved means something only to the bundle, and the pair of entry points, that wrote it.
        forward_op, name = forward_of(op), forward_of(covering[0].name)
        forward = next(each for each in entries_of(forward_op, sizes) if each.name == name)
        inputs = tuple(each.name for each in forward.inputs if each.name in given or each.name not in NEUTRAL)
        results = tuple(each.name for each in forward.results)
        if writer := _first(_covering(forward_op, sizes, shape, inputs, results), fitting):
            readers = [
                each for each in covering if _reads_scores(each) and forward_of(each.name) == writer[0].name
            ]
            found, covering = _first(readers, [writer[1]]), plain
    if found := found or _first(plain, fitting):
        return _loaded(found[1].path, device, threads), found[0]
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
