"""The Triton kernels' arithmetic and indexing, in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param("recurrent f32 sm80 19 21", marks=pytest.mark.slow),
        "recurrent f16 sm90 16 24",
        pytest.param("recurrent bf16 sm90 19 24", marks=pytest.mark.slow),
        # The sums over N are split.
        pytest.param("recurrent f16 sm90 8 130", marks=pytest.mark.slow),
        "split f16 sm90 8 130",
        "tokens bf16 sm90 37 40",
        "lowrank f16 sm90 24 40",
        "lowrank bf16 sm80 24 40",
        pytest.param("lowrank f32 sm90 24 40", marks=pytest.mark.slow),
        # The planes of x are padded.
        pytest.param("lowrank f32 sm90 19 40", marks=pytest.mark.slow),
        "lowrank f32 sm80 19 37",
        "fused f16 sm90 24 40",
        "fused bf16 sm90 40 38 384",
        "fused f32 sm80 19 38",
        "layer f16 sm90 16 24",
        pytest.param("layer bf16 sm80 19 22", marks=pytest.mark.slow),
        pytest.param("layer bf16 sm90 19 40 1024", marks=pytest.mark.slow),
        # D ends before the last piece of a held weight, and no copy engine masks its rows.
        "layer f16 sm90 96 22",
        # N is long enough for the scores to be split.
        pytest.param("lighter f16 sm90 24 264", marks=pytest.mark.slow),
        pytest.param("lighter bf16 sm80 37 70", marks=pytest.mark.slow),
        "options f16 sm90 19 24",
        "vectors bf16 sm90 8 16",
        "packed f16 sm90 16 24",
        "dropout f16 sm90 16 40 1024",
        "dropout bf16 sm90 16 40",
        "dropout f32 sm80 5 38",
        "stages f16 sm90 16 40",
        "stages f16 sm90 19 38",
        # D is past the tiles that would hold it.
        pytest.param("stages f16 sm90 40 38", marks=pytest.mark.slow),
        "tails bf16 sm90 37 134",
        pytest.param("tails f32 sm80 8 40", marks=pytest.mark.slow),
        "skipping f32 sm90 8 40",
    ],
)
def test_interpreted(arguments):
    # Triton reads this when a kernel is defined, so it needs a process of its own.
    done = subprocess.run(
        [sys.executable, "-m", "tests.interpreted", *arguments.split()],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
