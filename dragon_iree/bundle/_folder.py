"""Reads and writes a bundle's files."""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dragon_iree._errors import DragonError
from dragon_iree.bundle._manifest import File, Manifest

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    def content(self, file: File) -> bytes:
        """The file's bytes, checked against the manifest: IREE itself loads a truncated module."""
        path = self.path / file.name
        if path.name != file.name:
            raise DragonError(f"{self.path / MANIFEST}: names {file.name!r}, which is outside the bundle")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise DragonError(f"{path}: {error.strerror}; copy or build the bundle again") from None
        if File.holding(file.name, content) != file:
            raise DragonError(f"{path}: its SHA-256 is not the manifest's; copy or build the bundle again")
        return content


def _path(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path)
    except TypeError:
        raise DragonError(f"path: got {path!r}, needs the path of a folder") from None


def read(path: str | os.PathLike[str]) -> Bundle:
    folder = _path(path)
    try:
        return Bundle(folder, Manifest.from_json((folder / MANIFEST).read_text()))
    except OSError as error:
        raise DragonError(
            f"{folder / MANIFEST}: {error.strerror}; name a folder that `dragon-iree build` wrote"
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DragonError(f"{folder / MANIFEST}: cannot be read as a manifest: {cause}") from None


def _names(manifest: Manifest) -> set[str]:
    return {MANIFEST, manifest.stablehlo.name, *(target.file.name for target in manifest.targets)}


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuses a place where writing a bundle would lose anything but an earlier bundle."""
    folder = _path(path)
    try:
        present = {child.name for child in folder.iterdir()}
    except FileNotFoundError:
        return folder
    except OSError as error:
        raise DragonError(f"{folder}: {error.strerror}; name a new or empty folder") from None
    # If it is no bundle, all that it holds is somebody's.
    with contextlib.suppress(DragonError):
        present -= _names(read(folder).manifest)
    if present:
        raise DragonError(
            f"{folder}: holds {min(present)}, which is no part of a bundle; name another folder"
        )
    return folder


def write(path: str | os.PathLike[str], manifest: Manifest, files: dict[str, bytes]) -> Bundle:
    """Writes the bundle beside its place and then moves it in, so a failure leaves the earlier one."""
    folder = check_destination(path)
    place = folder.resolve()
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{place.name}.", dir=place.parent) as staging:
            new, old = Path(staging, "new"), Path(staging, "old")
            new.mkdir()
            for name, content in {**files, MANIFEST: manifest.to_json().encode()}.items():
                (new / name).write_bytes(content)
            if place.exists():
                place.rename(old)
            try:
                new.rename(place)
            finally:
                if old.exists() and not place.exists():
                    old.rename(place)
    except OSError as error:
        raise DragonError(f"{folder}: cannot write the bundle: {error.strerror}") from None
    return Bundle(folder, manifest)
