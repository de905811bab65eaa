import os
from pathlib import Path

from dragon_iree._errors import DragonError


def as_path(path: str | os.PathLike[str]) -> Path:
    try:
        if "\0" not in os.fspath(path):
            return Path(path)
    except TypeError:
        pass
    raise DragonError(f"path: got {path!r}, needs the path of a file or folder")
