"""The x86-64 levels that CPU modules are built for, and what this machine's CPU offers."""

import functools
import platform

from numpy._core._multiarray_umath import __cpu_features__

# Each level's features, under NumPy's names. NumPy also checks that the system saves the wide registers.
_V2 = ("SSE3", "SSSE3", "SSE41", "SSE42", "POPCNT")
_V3 = (*_V2, "AVX", "AVX2", "FMA3", "F16C")
_V4 = (*_V3, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL")
LEVELS = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2, "x86-64": ()}


def architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


@functools.cache
def features() -> frozenset[str]:
    return frozenset(name for name, present in __cpu_features__.items() if present)


def level() -> str:
    """The highest level that this CPU runs, as LLVM names it."""
    if architecture() != "x86_64":
        return "generic"
    return next(name for name, needs in LEVELS.items() if features().issuperset(needs))
