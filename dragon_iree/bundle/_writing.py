"""Writes a bundle so that nothing is lost: not the earlier bundle if the build dies, and no other file."""

import contextlib
import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dragon_iree._core.errors import DragonError
from dragon_iree._platform.paths import as_path
from dragon_iree.bundle._folder import MANIFEST, Bundle, read
from dragon_iree.bundle._manifest import Manifest

AT_FDCWD, EXCHANGE = -100, 2


def _strangers(folder: Path, own: set[Path]) -> Iterator[Path]:
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.is_symlink() and any(child in each.parents for each in own):
            yield from _strangers(child, own)
        elif child not in own or child.is_dir():
            yield child


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuses a place where writing a bundle would lose anything but an earlier bundle."""
    folder, names = as_path(path), []
    # If it is no bundle, all that it holds is somebody's.
    with contextlib.suppress(DragonError):
        names = [MANIFEST, *(file.name for file in read(folder).manifest.files)]
    try:
        stranger = next(_strangers(folder, {folder / name for name in names}), None)
    except FileNotFoundError:
        return folder
    except OSError as error:
        raise DragonError(f"{folder}: {error.strerror}; name a new or empty folder") from None
    if stranger:
        name = stranger.relative_to(folder)
        if not names and (folder / MANIFEST).exists():
            raise DragonError(
                f"{folder}: holds a {MANIFEST} that cannot be read, so it may be no bundle; "
                "remove the folder yourself, or name another"
            )
        raise DragonError(f"{folder}: holds {name}, which is no part of a bundle; name another folder")
    if folder.samefile("."):
        raise DragonError(f"{folder}: is the working folder, and a build replaces its folder; name another")
    return folder


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        # Some file systems report a full disk only here.
        file.flush()
        os.fsync(file.fileno())


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step, where the system and the file system can."""
    if sys.platform not in ("linux", "darwin"):
        return False
    system, names = ctypes.CDLL(None), (bytes(one), bytes(other))
    if hasattr(system, "renameat2"):
        return system.renameat2(AT_FDCWD, names[0], AT_FDCWD, names[1], EXCHANGE) == 0
    return hasattr(system, "renamex_np") and system.renamex_np(*names, EXCHANGE) == 0


def _move_in(new: Path, place: Path) -> None:
    """What was in `place` ends up beside `new`, or in it."""
    if not place.exists():
        new.rename(place)
    elif not _exchange(new, place):
        old = place.rename(new.with_name("old"))
        try:
            new.rename(place)
        finally:
            if not place.exists():
                old.rename(place)


def write(path: str | os.PathLike[str], manifest: Manifest, files: dict[str, bytes]) -> Bundle:
    """Writes the bundle beside its place and then moves it in, so a failure leaves the earlier one."""
    folder = check_destination(path)
    place = folder.resolve()
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{place.name}.", dir=place.parent) as staging:
            new = Path(staging, "new")
            for name, content in {**files, MANIFEST: manifest.to_json().encode()}.items():
                _save(new / name, content)
            _move_in(new, place)
    except OSError as error:
        raise DragonError(
            f"{folder}: cannot write the bundle: {error.strerror}; make room, or name another folder"
        ) from None
    return Bundle(folder, manifest)
