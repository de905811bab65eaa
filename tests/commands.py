"""Runs programs as a user would."""

import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A bundle of format 1, for H=2, D=4 and N=8. It is never rebuilt.
FORMAT_1 = ROOT / "tests" / "data" / "format-1"


def execute(*arguments, **options):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)


def succeed(*arguments, **options):
    done = execute(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(*arguments, **options):
    return execute(sys.executable, *arguments, **options)


def dragon_iree(*arguments, **options):
    return python("-m", "dragon_iree", *arguments, **options)


def eventually(attempt):
    """The first true result of `attempt`, which depends on another thread or process."""
    for _ in range(600):
        if result := attempt():
            return result
        time.sleep(0.05)
    raise AssertionError("it did not happen in 30 seconds")


def python_in(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def run_the_python_in(page, folder):
    succeed(sys.executable, "-c", python_in(page), cwd=folder)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
