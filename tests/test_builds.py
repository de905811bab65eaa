"""The same inputs give the same bytes, the cache knows every input, and a failure can be repeated."""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from dragon_iree import DragonError, compiler, ops
from dragon_iree.compiler import _artifacts, _cache, _targets
from dragon_iree.compiler.entries import built_in
from dragon_iree.compiler.lowering import kernel_sets, pipeline
from tests.commands import FORMAT_1, ROOT, contents, execute, succeed

SMALL = {"heads": 2, "embd": 4, "latent": 6, "target": "cpu", "entries": "=relu_lowrank"}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(_cache.VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_another_checkout_gives_the_same_bytes_and_the_cache_gives_them_without_jax(tmp_path, cache):
    options = "--heads 2 --embd 4 --latent 6 --target cpu,vulkan-portable,cuda-sm90 --entries =relu_lowrank"
    for name in ("dragon_iree", "mlir"):
        shutil.copytree(ROOT / name, tmp_path / "copy" / name)

    def build(name, checkout, seed, *more):
        program = "import atexit, sys; atexit.register(lambda: print('jax' in sys.modules)); "
        program += "import dragon_iree.__main__"
        environment = os.environ | {"PYTHONHASHSEED": seed, "HOME": str(tmp_path / f"home{seed}")}
        arguments = "build", *options.split(), *more, "-o", tmp_path / name
        printed = succeed(sys.executable, "-c", program, *arguments, cwd=checkout, env=environment)
        return contents(tmp_path / name), printed.split()[-1]

    first, used_jax = build("first", ROOT, "1")
    assert used_jax == "True"
    assert build("second", tmp_path / "copy", "2", "--no-cache") == (first, "True")
    assert build("third", tmp_path / "copy", "1") == (first, "False")


def test_results_that_nothing_reads_get_the_same_places_in_scratch_each_time():
    spec = _targets.TARGETS["cpu"]
    kernels = kernel_sets.named("tiled", spec, "f32", 4)

    def unread(rho, query, value, decay):
        # Each of these steps leaves a state of its own size unread.
        steps = (ops.recurrent_attention(query[..., :n], value, rho[:, :, :n], decay) for n in (3, 4, 5, 6))
        return {"context": sum(context for context, _ in steps)}

    program = replace(built_in.select(1, 4, 6, "f32", ["=recurrent_attention_step"])[0], function=unread)
    program = replace(program, entry=replace(program.entry, results=program.entry.results[:1]))
    flow = pipeline._compile(pipeline.splice([program], kernels, 1).mlir, pipeline.TO_FLOW, kernels, spec, [])
    assert len({pipeline._to_stream(flow, spec) for _ in range(4)}) == 1


def test_every_option_is_part_of_the_key(tmp_path, cache, monkeypatch):
    def compiles(**changes):
        with pytest.raises(InterruptedError):
            compiler.build(tmp_path / "out", **SMALL | changes, modules_only=True)

    def interrupt(*arguments):
        raise InterruptedError

    compiler.build(tmp_path / "out", **SMALL, modules_only=True)
    monkeypatch.setattr(_artifacts, "module", interrupt)
    compiler.build(tmp_path / "out", **SMALL, modules_only=True)
    for change in (
        {"heads": 3}, {"embd": 5}, {"latent": 7}, {"dtype": "f16"}, {"target": "vulkan-portable"},
        {"kernels": "codegen"}, {"entries": "relu_lowrank"}, {"cache": False}, {"keep_ir": True},
    ):  # fmt: skip
        compiles(**change)
    with monkeypatch.context() as patch:
        # What "cpu" means on another machine.
        patch.setitem(_targets.TARGETS, "cpu", replace(_targets.TARGETS["cpu-riscv64"], name="cpu"))
        compiles()
    monkeypatch.setenv("IREE_COMPILER_OPTIONS", "1")
    compiles()


def test_an_entry_points_checks_are_computed_once_for_all_its_bundles(tmp_path, cache, monkeypatch):
    def computed(**changes):
        names.clear()
        compiler.build(tmp_path / "out", **SMALL | changes)
        return names

    names, files = [], _artifacts.test_vectors.files
    monkeypatch.setattr(
        _artifacts.test_vectors,
        "files",
        lambda each, *rest: names.append(each.entry.name) or files(each, *rest),
    )
    both = "=relu_lowrank,=relu_lowrank_backward"
    assert computed() == ["relu_lowrank"]
    assert computed(entries=both) == ["relu_lowrank_backward"]
    partly_cached = contents(tmp_path / "out")
    assert computed(entries=both, cache=False) == ["relu_lowrank", "relu_lowrank_backward"]
    assert contents(tmp_path / "out") == partly_cached
    assert computed(latent=8) == ["relu_lowrank"]


@pytest.mark.parametrize(
    "name",
    ["dragon_iree/ops/layer/passes.py", "dragon_iree/kernels/mlir/tiles/avx2.json", "mlir/entry.mlir", None],
)
def test_the_source_and_the_tools_are_part_of_the_key(tmp_path, monkeypatch, name):
    for folder in ("dragon_iree", "mlir"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.setattr(_cache, "PACKAGE", tmp_path / "dragon_iree")
    monkeypatch.setattr(_cache.templates, "folder", lambda: tmp_path / "mlir")
    before = _cache._toolchain.__wrapped__()
    if name:
        (tmp_path / name).write_text((tmp_path / name).read_text() + " ")
    else:
        monkeypatch.setattr(_cache.metadata, "version", lambda tool: "99")
    assert _cache._toolchain.__wrapped__() != before


def test_a_damaged_part_is_made_again(cache):
    _cache.cached("request", lambda: {"file": os.urandom(999)})
    (part,) = cache.iterdir()
    part.write_bytes(part.read_bytes()[:500] + bytes(8) + part.read_bytes()[508:])
    assert _cache.cached("request", lambda: {"file": b"again"}) == {"file": b"again"}
    assert _cache.cached("request", dict) == {"file": b"again"}


def test_the_cache_drops_its_oldest_parts_and_nothing_else(cache, monkeypatch):
    monkeypatch.setattr(_cache, "MOST_BYTES", 2500)
    cache.mkdir()
    (cache / "notes.part").write_bytes(bytes(9999))
    for number in range(3):
        for path in cache.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        _cache.cached(number, lambda: {"file": os.urandom(1000)})
    assert [bool(_cache.cached(number, dict)) for number in (2, 1, 0)] == [True, True, False]
    assert (cache / "notes.part").exists()


def test_a_cache_that_cannot_be_written_costs_only_a_warning(cache, caplog):
    cache.touch()
    assert _cache.cached("request", lambda: {"file": b"made"}) == {"file": b"made"}
    assert f"set {_cache.VARIABLE} to another folder" in caplog.text


def test_a_compiler_failure_is_one_line_with_a_reproducer_and_keeps_the_earlier_bundle(tmp_path, monkeypatch):
    spec = _targets.TARGETS["cpu"]
    flags = (*spec.flags[:-1], "--iree-llvmcpu-stack-allocation-limit=1")
    monkeypatch.setitem(_targets.TARGETS, "cpu", replace(spec, flags=flags))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shutil.copytree(FORMAT_1, tmp_path / "out")
    with pytest.raises(DragonError, match=r"cpu: iree-compile failed: .*stack") as caught:
        compiler.build(tmp_path / "out", **SMALL)
    message = str(caught.value)
    assert ("\n" in message, len(message) < 400) == (False, True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    repeated = execute("sh", re.search(r"(\S+) repeats it", message)[1], env=os.environ | {"PATH": path})
    assert (repeated.returncode, "stack" in repeated.stderr) == (1, True)
    assert contents(tmp_path / "out") == contents(FORMAT_1)


def test_keep_ir_saves_each_stage_and_changes_no_byte(tmp_path):
    for name, keep_ir in (("out", True), ("plain", False)):
        compiler.build(tmp_path / name, **SMALL, modules_only=True, keep_ir=keep_ir)
    stages = {name: text.decode() for name, text in contents(tmp_path / "out.ir" / "cpu").items()}
    assert "stablehlo.custom_call" in stages["exported/relu_lowrank.mlir"]
    assert "hal.executable.source" in stages["spliced.mlir"]
    assert {name.split(".")[-2] for name in stages} >= {"input", "flow", "stream", "hal", "vm"}
    assert contents(tmp_path / "out") == contents(tmp_path / "plain")
