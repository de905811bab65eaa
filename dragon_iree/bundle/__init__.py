"""A bundle is a folder: `manifest.json`, one `.vmfb` for each target, and the portable StableHLO."""

from dragon_iree.bundle._folder import Bundle, check_destination, read, write
from dragon_iree.bundle._manifest import MOST_ROWS, Entry, File, Manifest, Target, Tensor

__all__ = [
    "MOST_ROWS",
    "Bundle",
    "Entry",
    "File",
    "Manifest",
    "Target",
    "Tensor",
    "check_destination",
    "read",
    "write",
]
