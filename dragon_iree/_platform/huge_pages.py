"""Asks Linux for huge pages under a large host buffer, as NumPy does for its arrays.

A tile's rows lie kilobytes apart, so with small pages each row costs a miss in the TLB.
"""

import ctypes
import mmap

HUGE_PAGE = 2 << 20


def prefer_huge(address: int, size: int) -> None:
    """Only advice: where the system refuses it, nothing changes but time."""
    if size >= 2 * HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -address % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
