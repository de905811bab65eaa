"""Renders launches of the MLIR kernels: an executable for each different kernel, and a call for each use."""

from typing import Any, NamedTuple

import numpy as np
from iree.compiler import ir

from dragon_iree._core.dtypes import ELEMENT_NAMES
from dragon_iree.compiler.frontend.calls import Calls
from dragon_iree.compiler.lowering.builders import run_passes
from dragon_iree.compiler.lowering.templates import render
from dragon_iree.kernels.mlir.launch import Launch
from dragon_iree.kernels.mlir.tiling import Tiling

GRID_WIDTH = 32768


class _Tensor(NamedTuple):
    binding: int
    element: str
    start: str


def _simplified(executable: str) -> str:
    """With its helpers inlined and the unused ones gone. IREE would run its whole pipeline on each."""
    passes = "symbol-dce, inline{default-pipeline=}, symbol-dce, canonicalize, cse"
    with ir.Context():
        module = ir.Module.parse(executable)
        run_passes(f"hal.executable.source(builtin.module({passes}))", module)
        return module.body.operations[0].get_asm(assume_verified=True, use_local_scope=True)


class Renderer:
    def __init__(self, tiling: Tiling, calls: Calls) -> None:
        self._tiling, self._calls = tiling, calls
        self._symbols: dict[str, str] = {}
        self.executables: list[str] = []

    def emit(self, launch: Launch) -> dict[str, Any]:
        tiling, buffers = self._tiling, [*launch.inputs, *launch.results]
        sizes = {"programs": launch.programs, **launch.sizes}
        values = {
            "scalars": list(sizes),
            # Whether each binding is written.
            "bindings": [name in launch.results for name in buffers],
            "tensors": {
                name: _Tensor(buffers.index(buffer), ELEMENT_NAMES[np.dtype(dtype)], start)
                for name, (buffer, dtype, start) in launch.tensors().items()
            },
            "engine_name": tiling.engine,
            "tile": tiling.tile("default"),
            "lanes": tiling.lanes,
            "items": tiling.items,
            "native_f16": tiling.native_f16,
            "wmma": tiling.wmma,
            "grid_width": GRID_WIDTH,
        } | launch.values
        if (key := repr((launch.name, values))) not in self._symbols:
            symbol = self._symbols[key] = f"{launch.name}_{len(self._symbols)}"
            self.executables.append(
                _simplified(render(f"tiled/kernels/{launch.template}", symbol=symbol, **values))
            )
        return self._calls.call(
            "tiled/dispatch",
            launch.inputs,
            sizes,
            launch.results,
            kernel=launch.name,
            symbol=self._symbols[key],
        )
