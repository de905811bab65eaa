"""A compiled function's test vectors. They stay small, however large its tensors are.

An input is a short pattern that repeats, and a result is a sample of its elements. A layer's saved chunks
have neither: they go from its forward entry point to its backward one.
"""

from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree.bundle._manifest import Entry

# A prime, so that no two rows of an input are the same.
PATTERN = 4099
SAMPLES = 4096
PREFIXES = "input/", "result/", "alternative/"


def sample(array: np.ndarray) -> np.ndarray:
    count = min(array.size, SAMPLES)
    return array.reshape(-1)[np.arange(count) * (1 if count == array.size else 2**31 - 1) % array.size]


def file_name(entry: Entry, number: int) -> str:
    return f"checks/{entry.name}-{number}.safetensors"


@dataclass(frozen=True)
class Example:
    batch: int
    time: int
    tolerance: float
    patterns: dict[str, np.ndarray]
    samples: dict[str, np.ndarray]
    # Where float64 and JAX's own dtypes give different results, either is right. These are float64's.
    alternatives: dict[str, np.ndarray] = field(default_factory=dict)

    def inputs(self, entry: Entry) -> dict[str, np.ndarray]:
        return {
            each.name: np.resize(
                self.patterns[each.name].astype(ELEMENTS[each.dtype]), each.shape_at(self.batch, self.time)
            )
            for each in entry.inputs
            if each.name in self.patterns
        }

    def to_bytes(self) -> bytes:
        arrays = {
            "sizes": np.array([self.batch, self.time], np.int64),
            "tolerance": np.array([self.tolerance]),
        }
        for prefix, each in zip(PREFIXES, (self.patterns, self.samples, self.alternatives), strict=True):
            arrays |= {prefix + name: np.ascontiguousarray(array, np.float64) for name, array in each.items()}
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Example":
        arrays = safetensors.numpy.load(content)
        parts = (
            {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
            for prefix in PREFIXES
        )
        batch, time = arrays["sizes"].tolist()
        return cls(batch, time, arrays["tolerance"].item(), *parts)
