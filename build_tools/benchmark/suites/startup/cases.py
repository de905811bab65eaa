from pathlib import Path

from dragon_iree.bundle import OPS

COMMAND = ("-m", "dragon_iree")
BUILD = f"build --heads 4 --embd 256 --latent 8192 --entries {','.join(OPS)} --target cpu -o ops"
FIRST_RESULT = """
import numpy as np
from dragon_iree import runtime
m, x = runtime.load("ops"), np.ones((1, 1, 64, 256), np.float32)
context, _ = m.recurrent_attention(m.relu_lowrank(x, np.full((4, 256, 8192), 1 / 256, np.float32)), x)
assert (np.asarray(context) == 8192 * np.arange(64)[:, None]).all()
"""
# How many times each runs, and its arguments to Python.
ROWS = {
    "a build with an empty cache": (1, (*COMMAND, *BUILD.split())),
    "the same build again": (9, (*COMMAND, *BUILD.split())),
    "import, load, and both ops on 64 tokens": (9, ("-c", FIRST_RESULT)),
    "`verify`": (3, (*COMMAND, "verify", "ops")),
}


def build(suite: str, folder: Path) -> None:
    """Building is the first thing that this suite times, so it only needs a folder."""
    folder.mkdir(parents=True, exist_ok=True)
