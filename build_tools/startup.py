"""Times what a user waits for, each as a whole process, on a CPU bundle of the 25M model's sizes.

usage: python -m build_tools.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

COMMAND = ("-m", "dragon_iree")
BUILD = "build --heads 4 --embd 256 --latent 8192 --target cpu -o ops"
FIRST_RESULT = """
import numpy as np
from dragon_iree import runtime
m, x = runtime.load("ops"), np.ones((1, 1, 64, 256), np.float32)
context, _ = m.recurrent_attention(m.relu_lowrank(x, np.full((4, 256, 8192), 1 / 256, np.float32)), x)
assert (np.asarray(context) == 8192 * np.arange(64)[:, None]).all()
"""
ROWS = {
    "a build with an empty cache": (1, (*COMMAND, *BUILD.split())),
    "the same build again": (9, (*COMMAND, *BUILD.split())),
    "import, load, and both ops on 64 tokens": (9, ("-c", FIRST_RESULT)),
    "`verify`": (3, (*COMMAND, "verify", "ops")),
}


def main() -> None:
    print("| a whole process | seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"DRAGON_IREE_CACHE": f"{folder}/cache"}
        for label, (repeats, arguments) in ROWS.items():
            seconds = []
            for _ in range(repeats):
                began = time.perf_counter()
                subprocess.run(
                    [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
                )
                seconds.append(time.perf_counter() - began)
            print(f"| {label} | {statistics.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main()
