"""Builds the bundles of every conformance case, so that the tests can run where the compiler is not.

usage: python -m build_tools.build_cases FOLDER TARGET...
"""

import sys
from pathlib import Path

from dragon_iree import compiler
from dragon_iree.conformance._case import Case
from dragon_iree.conformance._cases import CASES


def build_case(case: Case, dtype: str, target: str, folder: Path) -> None:
    path = folder / target / case.bundle_name(dtype)
    compiler.build(path, **case.sizes._asdict(), dtype=dtype, target=target, entries=case.entries)


def main(folder: str, *targets: str) -> None:
    bundles = {case.bundle_name(dtype): (case, dtype) for case in CASES.values() for dtype in case.dtypes}
    for target in targets:
        for name, (case, dtype) in bundles.items():
            print(target, name, flush=True)
            build_case(case, dtype, target, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
