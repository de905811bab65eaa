"""Runs each program as a whole process under GNU time, and checks its greedy text."""

import functools
import math
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from build_tools.benchmark.results import ROOT, Record
from build_tools.benchmark.suites.export.cases import PYTHON, ROWS, WEB, C, Row, folder_of
from build_tools.benchmark.timing import Job, Turn

PROMPT, TOKENS = b"ROMEO:\n", 500


def _contend(row: Row, program: str, folder: Path) -> Turn:
    own, count = folder_of(folder, row.model, program), TOKENS if row.what == "decode" else 1
    commands: dict[str, list[str | Path]] = {
        PYTHON: [sys.executable, "-m", "dragon_iree", "generate", own],
        C: [own / C],
        WEB: ["node", own / WEB],
    }
    flags = f"--max-tokens={count}", "--temperature=0", f"--threads={row.threads}"
    expected = np.load(ROOT / "tests" / "data" / "bdh-3m.expected.npz")["greedy"].tobytes()
    files = {PYTHON: [], C: [own / C], WEB: [own / "kernels.wasm", own / "tables.json", *own.glob("*.*js")]}

    def turn() -> Record:
        began = time.perf_counter()
        command = ["time", "--format=%M", *commands[program], *flags]
        done = subprocess.run(command, input=PROMPT, capture_output=True, check=True)
        seconds, rate = time.perf_counter() - began, re.search(rb"then (\S+) tokens", done.stderr)
        return {
            "milliseconds": 1000 * (1 / float(rate[1]) if rate else seconds),
            "error_share": 0 if done.stdout[: len(expected)] == expected[: len(PROMPT) + count] else math.inf,
            "peak_bytes": 1024 * int(done.stderr.split()[-1]),
            "code_bytes": sum(each.stat().st_size for each in files[program]),
        }

    return turn


def plan(suite: str, folder: Path, text: Path | None) -> list[Job]:
    return [
        Job({"row": str(row), "name": program}, functools.partial(_contend, row, program, folder))
        for row in ROWS
        for program in row.programs
    ]
