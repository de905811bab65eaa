"""The levels that CPU modules are built for, and what this machine's CPU offers."""

import functools
import platform

import numpy as np

# A manifest's name for each feature, and LLVM's.
_SSE4 = {"SSE3": "sse3", "SSSE3": "ssse3", "SSE41": "sse4.1", "SSE42": "sse4.2"}
_AVX2 = _SSE4 | {"AVX": "avx", "AVX2": "avx2", "FMA3": "fma", "F16C": "f16c"}
_AVX512 = _AVX2 | {f"AVX512{part}": f"avx512{part.lower()}" for part in ("F", "BW", "DQ", "VL")}
LEVELS: dict[str, dict[str, str]] = {"avx512": _AVX512, "avx2": _AVX2, "baseline": {}}
# What NumPy reports for each level: from its version 2.4, and before.
REPORTED = {"avx512": ({"X86_V4"}, {"AVX512_SKX"}), "avx2": ({"X86_V3"}, {"AVX2", "FMA3", "F16C"})}


def architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


@functools.cache
def features() -> frozenset[str]:
    """NumPy also checks that the system saves the vector registers."""
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return frozenset(
        feature
        for name, signs in REPORTED.items()
        if any(map(found.issuperset, signs))
        for feature in LEVELS[name]
    )


def level() -> str:
    """The highest level that this CPU runs."""
    return next(name for name, needs in LEVELS.items() if features().issuperset(needs))
