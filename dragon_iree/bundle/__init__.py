"""A bundle is a folder: `manifest.json`, one `.vmfb` for each target, the portable StableHLO, and checks."""

from dragon_iree.bundle._folder import Bundle, read
from dragon_iree.bundle._manifest import (
    FUNCTION,
    MOST_ROWS,
    OPS,
    Entry,
    Fallback,
    File,
    Manifest,
    Target,
    Tensor,
)
from dragon_iree.bundle._writing import check_destination, write

__all__ = [
    "FUNCTION",
    "MOST_ROWS",
    "OPS",
    "Bundle",
    "Entry",
    "Fallback",
    "File",
    "Manifest",
    "Target",
    "Tensor",
    "check_destination",
    "read",
    "write",
]
