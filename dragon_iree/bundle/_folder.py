"""Reads a bundle's files."""

import os
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import msgspec

from dragon_iree._core.errors import DragonError
from dragon_iree._platform.paths import as_path
from dragon_iree.bundle import _consistency, _model
from dragon_iree.bundle._manifest import File, Manifest, NewerFormat

MANIFEST = "manifest.json"
AGAIN = "copy or build the bundle again"


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    def content(self, file: File) -> bytes:
        """The file's bytes, checked against the manifest: IREE itself loads a truncated module."""
        path = self.path / file.name
        try:
            if not Path(os.path.realpath(path)).is_relative_to(self.path.resolve()):
                raise DragonError(f"{path}: is a link that leads outside the bundle; copy the file itself")
            if path.exists() and not path.is_file():
                raise DragonError(f"{path}: is not a plain file; {AGAIN}")
            content = path.read_bytes()
        except OSError as error:
            raise DragonError(f"{path}: {error.strerror}; {AGAIN}") from None
        if File.holding(file.name, content) != file:
            raise DragonError(
                f"{path}: is cut short or altered, as its SHA-256 is not the manifest's; {AGAIN}"
            )
        return content


def _stays_inside(name: str) -> bool:
    # Windows has the most ways to leave: it takes both kinds of slash, and drives.
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and name.isprintable()


def read(path: str | os.PathLike[str]) -> Bundle:
    folder = as_path(path)
    source = folder / MANIFEST
    try:
        manifest = Manifest.from_json(source.read_text(encoding="utf-8"))
        _consistency.check(manifest)
        if manifest.metadata.get("model") == "bdh" and "vocabulary" in manifest.metadata:
            manifest = _model.checked(manifest)
    except OSError as error:
        raise DragonError(
            f"{source}: {error.strerror}; name a folder that `dragon-iree build` wrote"
        ) from None
    except NewerFormat as error:
        raise DragonError(f"{source}: {error}; upgrade dragon-iree") from None
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise DragonError(f"{source}: cannot be read as a manifest: {error}; {AGAIN}") from None
    for file in manifest.files:
        if not _stays_inside(file.name):
            raise DragonError(f"{source}: names {file.name!r}, which is outside the bundle; {AGAIN}")
    return Bundle(folder, manifest)
