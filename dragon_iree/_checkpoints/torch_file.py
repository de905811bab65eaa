"""Reads what `torch.save` wrote, as weights only and without PyTorch, which is far larger than all the rest.

Nothing that the file names is imported or called. Tensors become arrays, and other objects inert records.
"""

import collections
import math
import pickle
import zipfile
from typing import Any

import ml_dtypes
import numpy as np

STORAGES: dict[str, Any] = {
    "Float": "<f4", "Half": "<f2", "BFloat16": ml_dtypes.bfloat16, "Double": "<f8",
    "Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?",
}  # fmt: skip
# An expanded tensor repeats its storage, and reading it makes every copy.
MOST_REPEATED = 2**24


class Record(dict):
    """Stands in for any object, such as a saved config, and holds its attributes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.update(state)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def append(self, item: Any) -> None:
        """A list of another class is pickled as calls of this."""


def _tensor(storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *rest: Any) -> Any:
    if not isinstance(storage, np.ndarray):
        return Record()
    size = storage.itemsize
    if math.prod(shape) > max(storage.size, MOST_REPEATED):
        raise ValueError("a tensor is far larger than its storage")
    # This constructor, unlike as_strided, refuses a view that leaves its buffer.
    return np.ndarray(
        shape, storage.dtype, storage.view(np.uint8), offset * size, [each * size for each in strides]
    )


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        super().__init__(archive.open(name))
        self._archive, self._root = archive, name.removesuffix("data.pkl")
        self._storages: dict[str, bytes] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in STORAGES:
            return name.removesuffix("Storage")
        # Each is made afresh, as a pickle can also set attributes on what it is given.
        known: dict[tuple[str, str], Any] = {
            ("collections", "OrderedDict"): collections.OrderedDict,
            ("_codecs", "encode"): lambda text, encoding: str.encode(text, "latin1"),
            ("torch._utils", "_rebuild_tensor_v2"): lambda *arguments: _tensor(*arguments),
            ("torch._utils", "_rebuild_parameter"): lambda tensor, *rest: tensor,
            ("torch._utils", "_rebuild_parameter_with_state"): lambda tensor, *rest: tensor,
        }
        return known.get((module, name)) or type("Record", (Record,), {})

    def persistent_load(self, saved: Any) -> Any:
        _, kind, key, *_ = saved
        if not isinstance(kind, str):
            return Record()
        if key not in self._storages:
            self._storages[key] = self._archive.read(f"{self._root}data/{key}")
        return np.frombuffer(self._storages[key], STORAGES[kind])


def read(archive: zipfile.ZipFile) -> Any:
    (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
    order = name.removesuffix("data.pkl") + "byteorder"
    if order in archive.namelist() and archive.read(order) != b"little":
        raise ValueError("it was saved on a big-endian machine")
    return _Unpickler(archive, name).load()
