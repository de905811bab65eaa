import functools
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from build_tools.benchmark.suites.startup.cases import ROWS
from build_tools.benchmark.timing import Job, Turn


def _processes(folder: Path, repeats: int, arguments: tuple[str, ...]) -> Turn:
    def once() -> float:
        environment, began = os.environ | {"DRAGON_IREE_CACHE": "cache"}, time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
        )
        return 1000 * (time.perf_counter() - began)

    return lambda: {"milliseconds": statistics.median(once() for _ in range(repeats))}


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    shutil.rmtree(folder / "cache", ignore_errors=True)
    return [
        Job({"row": row, "name": "process"}, functools.partial(_processes, folder, *how))
        for row, how in ROWS.items()
    ]
