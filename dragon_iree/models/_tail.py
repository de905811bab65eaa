"""A stream's latest queries and values, which its rho has not had. `ops/attention/tail.py` has the sums."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_iree import runtime
from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.errors import Unsupported
from dragon_iree.runtime import _rows

# Each token reads rho by itself, so a prefill is faster past this many in a row.
MOST_TOKENS = 16
# By kind of device, the fewest tokens in a row, and in all rows, from which dense matmuls beat `decode`'s
# sparse reads. docs/model.md says where each comes from.
LEAST_TOKENS = {"cpu": (2, 32), "cuda": (1, 5)}
LEAST_ELSEWHERE = 1, 16


def tensors(module: runtime.Module) -> list[Any]:
    """A bundle that is older, or has no kernel for it, has none."""
    inputs = next((entry.inputs for entry in module.manifest.entries if entry.name == "decode_tail"), ())
    return [each for each in inputs if each.name.startswith(("queries.", "values."))]


class Tail:
    """It takes memory only from its first use. Nothing past a row's `filled` is read."""

    def __init__(self, module: runtime.Module, batch: int) -> None:
        self._module, self._tensors = module, tensors(module)
        self.arrays: dict[str, runtime.DeviceArray] = {}
        # Each layer's bound call.
        self.folds: list[Any] = []
        self.filled, self.is_allowed = np.zeros(batch, np.int32), bool(self._tensors)
        self._least = LEAST_TOKENS.get(module.selection.device.partition(":")[0], LEAST_ELSEWHERE)

    def pays(self, time: int) -> bool:
        """Whether `decode_tail` is the fastest way to feed each row that many tokens, and within limits."""
        (each, in_all), batch, engine = self._least, len(self.filled), self._module._engine
        if not (self.is_allowed and each <= time <= MOST_TOKENS and time * batch >= in_all):
            return False
        try:
            engine.signature(engine.entry("decode_tail"), batch, time)
        except Unsupported:
            return False
        return True

    def room(self) -> int:
        """For how many more tokens in each row."""
        return int(self._tensors[0].shape[2] - self.filled.max())

    def allocate(self) -> None:
        self.arrays = self.arrays or {
            each.name: _rows.empty(self._module, each.shape_at(len(self.filled), 1), ELEMENTS[each.dtype])
            for each in self._tensors
        }

    def fold(self, state: dict[str, Any]) -> None:
        """Adds it to each rho of `state`, and is then empty."""
        for layer in range(len(self.folds), len(self.arrays) // 2):
            held = {name: self.arrays[f"{name}.{layer}"] for name in ("queries", "values")}
            held |= {name: state[name] for name in state.keys() & {"scale"}}
            given = held | {"rho": state[f"rho.{layer}"], "filled": self.filled}
            self.folds.append(self._module.bind("fold_tail", given, inplace="rho", held=held))
            self.folds[-1]._share_scratch(self.folds[0])
        for fold in self.folds:
            fold({"filled": self.filled})
        self.filled[:] = 0

    def pairs(self, source: "Tail", sources: Sequence[int]) -> list[tuple[Any, Any]]:
        """The arrays whose rows must be copied along with those rows of `source`."""
        if not source.filled[list(sources)].any():
            return []
        self.allocate()
        return [(array, source.arrays[name]) for name, array in self.arrays.items()]
