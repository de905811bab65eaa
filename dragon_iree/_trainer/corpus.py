"""Text files as one row of token ids, which stays on disk. A file or an end token ends a document."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dragon_iree import DragonError
from dragon_iree._tokenizers.kinds import Bytes, Characters, Tokenizer

# About how many characters are tokenized at a time.
PIECE = 2**18


class _Part(NamedTuple):
    file: Path
    # In tokens.
    offset: int
    size: int


def _pieces(file: Path) -> Iterator[str]:
    """Each ends with a line, unless that is very long."""
    try:
        with file.open(encoding="utf-8-sig") as text:
            while piece := text.read(PIECE):
                yield piece + text.readline(PIECE)
    except UnicodeDecodeError:
        raise DragonError(f"{file}: is not UTF-8; save it as that, or train on its bytes") from None


def characters(files: Sequence[Path]) -> Characters:
    found: set[str] = set()
    for file in files:
        found.update(*map(set, _pieces(file)))
    return Characters(sorted(found) or [" "])


class Corpus:
    def __init__(self, files: Sequence[Path], tokenizer: Tokenizer, scratch: Path) -> None:
        """Plain bytes are mapped where they lie. Other tokens are written to the file `scratch` first."""
        self._end, self._map = tokenizer.end, functools.lru_cache(64)(np.memmap)
        self._dtype = np.min_scalar_type(tokenizer.size - 1)
        if tokenizer == Bytes():
            parts = [_Part(file, 0, file.stat().st_size) for file in files]
        else:
            parts = list(self._tokenized(files, tokenizer, scratch))
        self._parts = [part for part in parts if part.size]
        self._starts = np.cumsum([0, *(part.size for part in self._parts)])
        self.size, self.is_packed = int(self._starts[-1]), len(self._parts) > 1 or self._end is not None

    def _tokenized(self, files: Sequence[Path], tokenizer: Tokenizer, scratch: Path) -> Iterator[_Part]:
        with scratch.open("wb") as out:
            for file in files:
                offset = out.tell() // self._dtype.itemsize
                for piece in _pieces(file):
                    out.write(np.array(tokenizer.encode(piece), self._dtype).tobytes())
                if self._end is not None:
                    out.write(np.array(self._end, self._dtype).tobytes())
                yield _Part(scratch, offset, out.tell() // self._dtype.itemsize - offset)

    def read(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """So many tokens, and whether each starts a document."""
        tokens, reset, done = np.empty(count, np.int64), np.zeros(count, bool), 0
        while done < count:
            number = self._starts.searchsorted(start + done, "right") - 1
            (file, offset, size), within = self._parts[number], start + done - self._starts[number]
            taken = min(size - within, count - done)
            tokens[done : done + taken] = self._map(file, self._dtype, "r")[offset + within :][:taken]
            reset[done], done = within == 0, done + taken
        if self._end is not None:
            reset[1:] |= tokens[:-1] == self._end
        return tokens, reset

    def fingerprint(self) -> str:
        """Of its sizes and of samples all along it, so that a large one is not read through."""
        digest, count = hashlib.sha256(self._starts.tobytes()), min(self.size, 4096)
        for start in np.linspace(0, self.size - count, 256, dtype=np.int64):
            digest.update(self.read(start, count)[0].tobytes())
        return digest.hexdigest()
