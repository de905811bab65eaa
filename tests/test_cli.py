"""The command line, the demo and the README's example, run as a user would run them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dragon_iree import _benchmark, cli, runtime

ROOT = Path(__file__).parents[1]


def run(*arguments, cwd=None):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


def dragon_iree(*arguments, cwd=None):
    return run("-m", "dragon_iree", *arguments, cwd=cwd)


def test_build_then_inspect_then_bench(tmp_path):
    options = [
        "--heads",
        "2",
        "--embd",
        "4",
        "--latent",
        "6",
        "--dtype",
        "bf16",
        "--target",
        "cpu",
        "--entries",
        "relu_lowrank",
    ]
    built = dragon_iree("build", *options, "-o", tmp_path / "new" / "ops")
    assert built.returncode == 0, built.stderr
    assert built.stdout.endswith("ops: cpu (tiled)\n")
    assert "-> (y: bf16[B,2,T,6])" in dragon_iree("inspect", tmp_path / "new" / "ops").stdout
    (row,) = json.loads(dragon_iree("bench", tmp_path / "new" / "ops", "--json", "--seconds", "0").stdout)[
        "rows"
    ]
    assert row["label"] == "relu_lowrank forward"
    assert 0 < row["error"] < row["limit"] == 1e-2


def test_devices():
    assert "cpu: " in dragon_iree("devices").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build --heads 0 --embd 4 --latent 6 -o out", "heads: got 0"),
        ("build --heads x --embd 4 --latent 6 -o out", "--heads"),
        ("build --heads 1", "--embd"),
        ("inspect nowhere", "nowhere/manifest.json"),
        ("bench nowhere", "nowhere/manifest.json"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_refusal_is_one_line_and_a_failing_exit(tmp_path, arguments, message):
    done = dragon_iree(*arguments.split(), cwd=tmp_path)
    assert (done.returncode != 0, done.stdout, done.stderr.count("\n")) == (True, "", 1)
    assert message in done.stderr


def test_bench_fails_on_a_wrong_result(bundle, monkeypatch):
    right = runtime.Module.relu_lowrank
    monkeypatch.setattr(
        runtime.Module, "relu_lowrank", lambda *arguments: 1.001 * np.asarray(right(*arguments))
    )
    monkeypatch.setattr(sys, "argv", ["dragon-iree", "bench", str(bundle), "--time", "9", "--seconds", "0"])
    with pytest.raises(
        SystemExit, match=f"outside their limit: {_benchmark.LOWRANK.label}; relu_lowrank forward . back"
    ):
        cli.main()


def test_the_demo(tmp_path):
    done = run(ROOT / "examples" / "demo.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (done.stdout.count(": ok\n"), done.stdout.count(" ms\n")) == (9, 4)


def test_the_python_in_the_docs_runs(bundle, tmp_path):
    """The examples take their sizes from the bundle in out/ops."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "ops").symlink_to(bundle)
    for page in ("README.md", "docs/runtime.md", "docs/ops.md"):
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        assert blocks
        done = run("-c", "\n".join(blocks), cwd=tmp_path)
        assert done.returncode == 0, f"{page}: {done.stderr}"
