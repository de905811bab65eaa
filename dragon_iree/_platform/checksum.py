"""The checksum in the metadata of a safetensors file that we write. That format has none of its own."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from dragon_iree._platform.paths import replace_file

KEY = "dragon_iree_sha256"


def _digest(arrays: Mapping[str, np.ndarray], covered: str) -> str:
    digest = hashlib.sha256(covered.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def save(file: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str], covered: str = "") -> None:
    """`covered` is what the checksum holds beside the arrays. A failure leaves an earlier file whole."""
    content = memoryview(safetensors.numpy.save(arrays, metadata | {KEY: _digest(arrays, covered)}))
    # The library lists the metadata in another order each time.
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(bytes(content[8:end])), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    replace_file(file, b"".join([len(header).to_bytes(8, "little"), header, content[end:]]))


def is_damaged(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str], covered: str = "") -> bool:
    """A file without a checksum passes."""
    return KEY in metadata and metadata[KEY] != _digest(arrays, covered)
