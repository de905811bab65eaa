import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dragon_iree._core.errors import DragonError


def as_path(path: str | os.PathLike[str]) -> Path:
    try:
        if "\0" not in os.fspath(path):
            return Path(path)
    except TypeError:
        pass
    raise DragonError(f"path: got {path!r}, needs the path of a file or folder")


def read_file(file: Path, most_bytes: float = float("inf")) -> bytes:
    """A file that a user has brought."""
    try:
        if (size := file.stat().st_size) > most_bytes:
            raise DragonError(f"{file}: has {size:,} bytes, and the limit is {most_bytes:,}")
        if not file.is_file():
            raise DragonError(f"{file}: is not a plain file; name a file")
        content = file.read_bytes()
    except OSError as error:
        raise DragonError(f"{file}: {error.strerror}; name a file that can be read") from None
    if content.startswith(b"version https://git-lfs"):
        raise DragonError(f"{file}: is a Git LFS pointer, and not the file itself; run `git lfs pull`")
    return content


def replace_file(file: Path, content: bytes) -> None:
    """A failure leaves an earlier file whole."""
    try:
        with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as staging:
            with Path(staging, "new").open("wb") as new:
                new.write(content)
                new.flush()
                os.fsync(new.fileno())
            Path(staging, "new").replace(file)
    except OSError as error:
        raise DragonError(f"{file}: {error.strerror}; name another file") from None


@contextlib.contextmanager
def writing_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Where no folder takes a file, asking which one is in use fails too.
        place = error.filename or tempfile.tempdir or "any folder"
        raise DragonError(
            f"cannot write temporary files in {place}: {error.strerror}; make room there, or set TMPDIR"
        ) from None


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    with writing_temporary_files():
        folder = tempfile.TemporaryDirectory(prefix="dragon-iree-")
    with folder:
        yield Path(folder.name)
