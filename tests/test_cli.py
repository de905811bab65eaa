"""The command line, the demo and the README's example, run as a user would run them."""

import json
import os
import re
import sys

import numpy as np
import pytest

from dragon_iree import cli, runtime
from dragon_iree.conformance import _timing
from tests.commands import FORMAT_1, ROOT, dragon_iree, python, run_the_python_in


def test_build_then_inspect_then_bench(tmp_path):
    options, path = "--heads 2 --embd 4 --latent 6 --dtype bf16 --target cpu", tmp_path / "new" / "ops"
    built = dragon_iree("build", *options.split(), "--entries", "relu_lowrank", "--no-cache", "-o", path)
    assert built.returncode == 0, built.stderr
    assert built.stdout.endswith("ops: cpu (tiled)\n")
    assert "cpu (1 of 1): compiling\n" in built.stderr
    signature = "mask: f32[6], y_storage: buffer, scratch: buffer) -> (y: bf16[B,2,T,6])"
    shown = dragon_iree("inspect", path).stdout
    assert signature in shown
    assert all(call in (ROOT / "docs/embedding.md").read_text() for call in re.findall(r"iree_\w+", shown))
    (row,) = json.loads(dragon_iree("bench", path, "--json", "--seconds", "0").stdout)["rows"]
    assert row["label"] == "relu_lowrank forward"
    assert 0 < row["error"] < row["limit"] == 1e-2


def test_inspect_gives_the_memory_that_a_call_takes(bundle, trial):
    sizes = "--batch", 5, "--time", 1000
    memory = json.loads(dragon_iree("inspect", bundle, "--json", *sizes).stdout)["memory"]
    for entry in trial.module.manifest.entries:
        signature = trial.module._engine.signature(entry, 5, 1000)
        assert memory[entry.name] == {
            "inputs": {slot.name: slot.size for slot in signature.inputs},
            "results": {slot.name: slot.size for slot in signature.results},
            "scratch": {"cpu": signature.scratch},
        }
    assert "bytes of results: y 960,000\n" in dragon_iree("inspect", bundle, *sizes).stdout


def test_devices():
    assert "cpu: " in dragon_iree("devices").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build --heads 0 --embd 4 --latent 6 -o out", "heads: got 0"),
        ("build --heads x --embd 4 --latent 6 -o out", "--heads"),
        ("build --heads 1 -o out", "--embd"),
        ("build --checkpoint a --heads 1 -o out", "--heads: does not go with --checkpoint"),
        ("build --layers 1 -o out", "needs --checkpoint"),
        ("build --checkpoint a --blocks 4 -o out", "blocks: got '4'"),
        ("inspect nowhere", "nowhere/manifest.json"),
        ("bench nowhere", "nowhere/manifest.json"),
        ("verify nowhere", "nowhere/manifest.json"),
        (f"verify {FORMAT_1} --device tpu", "device: got 'tpu'"),
        (f"inspect {FORMAT_1} --batch 0", "batch: got 0"),
        (f"inspect {FORMAT_1} --time 99999999", "the limit is"),
        ("conformance --cases nothing", "cases: got 'nothing'"),
        ("conformance --jobs 2 run nowhere", "put them after it"),
        ("conformance build out --target cpu --kernels tensor-core", "needs some of tiled, codegen"),
        ("conformance run nowhere", "nowhere/conformance.json"),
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
        SystemExit, match=f"outside their limit: {_timing.LOWRANK.label}; relu_lowrank forward . back"
    ):
        cli.main()


def test_the_demo(tmp_path):
    done = python(ROOT / "examples" / "demo.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (done.stdout.count(": ok\n"), done.stdout.count(" ms\n")) == (9, 4)


def test_the_python_in_the_docs_runs(bundle, tmp_path):
    """The examples take their sizes from the bundle in out/ops."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "ops").symlink_to(bundle)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for page in ("README.md", "docs/runtime.md", "docs/ops.md", "docs/functions.md", "docs/bdh.md"):
        run_the_python_in(page, tmp_path)


def test_version():
    assert re.fullmatch(r"dragon-iree \d+\.\d+\.\d+, IREE 3\.14\.\d+\n", dragon_iree("--version").stdout)


@pytest.mark.parametrize("room", [0, 100, 3000])
@pytest.mark.parametrize(
    "arguments",
    [
        "build --heads 1 --embd 4 --latent 6 --entries =relu_lowrank --target cpu --no-cache -o out",
        "build --heads 1 --embd 4 --latent 8 --entries =relu_lowrank --target cuda-sm80 --no-cache -o out",
        "conformance --cases diagonal --dtype f32 --kernels tiled --target cpu",
    ],
    ids=["cpu", "cuda", "conformance"],
)
def test_no_room_for_temporary_files_is_one_line(tmp_path, arguments, room):
    """No file can grow past `room` bytes."""
    program = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        "from dragon_iree import cli; cli.main()"
    )
    fresh = {name: str(tmp_path / name) for name in ("TRITON_CACHE_DIR", "DRAGON_IREE_CACHE")}
    done = python("-Bc", program, *arguments.split(), cwd=tmp_path, env=os.environ | fresh)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert done.stderr.splitlines()[-1].startswith("dragon-iree: cannot write temporary files")
