"""Writes an export's folder. It replaces the files of an earlier export, and leaves all others alone."""

import hashlib
import json
import os
import tempfile
from pathlib import Path

from dragon_iree import DragonError
from dragon_iree._platform.paths import as_path

# It has the SHA-256 of each file that was written.
LISTING = "export.json"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _earlier(folder: Path) -> list[Path]:
    """The files of an earlier export. One that has been edited is refused, as it would be lost."""
    if not folder.exists() or not any(folder.iterdir()):
        return []
    try:
        listed = dict(json.loads((folder / LISTING).read_bytes())["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DragonError(f"{folder}: holds files, and no export; name a new or empty folder") from None
    found = [path for path in folder.rglob("*") if path.relative_to(folder).as_posix() in listed]
    for path in found:
        if _digest(path.read_bytes()) != listed[path.relative_to(folder).as_posix()]:
            raise DragonError(f"{path}: has changed since its export; remove it, or name another folder")
    return [*found, folder / LISTING]


def check(output: str | os.PathLike[str]) -> Path:
    try:
        _earlier(folder := as_path(output))
    except OSError as error:
        raise DragonError(f"{error.filename}: {error.strerror}; name a new or empty folder") from None
    return folder


def write(folder: Path, files: dict[str, bytes]) -> Path:
    """All are written aside first, so that a full disk leaves the earlier export."""
    listing = json.dumps({"files": {name: _digest(content) for name, content in files.items()}}, indent=1)
    files = files | {LISTING: f"{listing}\n".encode()}
    try:
        earlier = _earlier(folder)
        for path in (folder / name for name in files):
            if path.exists() and path not in earlier:
                raise DragonError(
                    f"{path}: is no part of the earlier export; remove it, or name another folder"
                )
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=".export.", dir=folder if earlier else folder.parent
        ) as aside:
            for number, content in enumerate(files.values()):
                Path(aside, str(number)).write_bytes(content)
            for path in earlier:
                path.unlink()
            for number, name in enumerate(files):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                Path(aside, str(number)).replace(folder / name)
    except OSError as error:
        raise DragonError(
            f"{folder}: cannot write the export: {error.strerror}; make room, or name another folder"
        ) from None
    return folder
