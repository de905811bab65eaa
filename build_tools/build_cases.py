"""Builds the bundles of every conformance case, so that the tests can run where the compiler is not.

usage: python -m build_tools.build_cases FOLDER TARGET:KERNELS...
"""

import sys
from pathlib import Path
from typing import NamedTuple

from dragon_iree.conformance._case import Case
from dragon_iree.conformance._cases import CASES


class Setup(NamedTuple):
    target: str
    kernels: str

    @classmethod
    def parse(cls, text: str) -> "Setup":
        return cls(*text.split(":"))

    def __str__(self) -> str:
        return f"{self.target}:{self.kernels}"

    @property
    def device(self) -> str:
        return self.target.partition("-")[0]

    def dtypes(self, case: Case) -> list[str]:
        """Those of the case's that the target builds with these kernels. tests/test_compiler.py checks it."""
        if self.target == "vulkan-cooperative":
            return [dtype for dtype in case.dtypes if dtype == "f16"]
        only_f32 = self.kernels == "codegen" and self.device != "cpu"
        return [dtype for dtype in case.dtypes if dtype == "f32" or not only_f32]

    def path(self, folder: Path, case: Case, dtype: str) -> Path:
        return folder / f"{self.target}-{self.kernels}" / case.bundle_name(dtype)


def build_case(case: Case, dtype: str, setup: Setup, folder: Path) -> None:
    # Here, as the tests import this file where there is no compiler.
    from dragon_iree import compiler

    sizes, path = case.sizes._asdict(), setup.path(folder, case, dtype)
    compiler.build(
        path, **sizes, dtype=dtype, target=setup.target, kernels=setup.kernels, entries=case.entries
    )


def main(folder: Path, setups: list[Setup]) -> None:
    for setup in setups:
        bundles = {
            case.bundle_name(dtype): (case, dtype) for case in CASES.values() for dtype in setup.dtypes(case)
        }
        for name, (case, dtype) in bundles.items():
            print(setup, name, flush=True)
            build_case(case, dtype, setup, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(Setup.parse, sys.argv[2:])))
