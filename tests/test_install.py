"""Both ways to install, each in a new environment outside the checkout."""

import json
import os
import shutil
import sys
import tomllib

import pytest
from uv import find_uv_bin

import dragon_iree
from dragon_iree.compiler import _requirements
from tests.commands import FORMAT_1, ROOT, execute, succeed

BUILD = ["build", "--heads", 2, "--embd", 4, "--latent", 6, "--entries", "=relu_lowrank", "-o", "out"]
UV = find_uv_bin()


@pytest.fixture
def source(tmp_path):
    """A copy of what a clone holds. It is gone by the time that anything runs."""
    for name in ("dragon_iree", "mlir", "slim"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "source")
    return tmp_path / "source"


def wheel(folder, tmp_path):
    succeed(UV, "build", "--python", sys.executable, "--wheel", "-o", tmp_path / "dist", folder)
    return next((tmp_path / "dist").glob("*.whl"))


def git_url(source):
    who = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], [*who, "commit", "-m", "Add the source"]):
        succeed("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


def install(requirement, source, tmp_path, monkeypatch):
    """The new environment's programs."""
    programs = tmp_path / "venv" / "bin"
    succeed(UV, "venv", "--python", sys.executable, programs.parent)
    succeed(UV, "pip", "install", "--python", programs / "python", requirement)
    shutil.rmtree(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return programs


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_plain_install_builds_and_runs(source, tmp_path, monkeypatch, origin):
    requirement = wheel(source, tmp_path) if origin == "wheel" else git_url(source)
    command = install(requirement, source, tmp_path, monkeypatch) / "dragon-iree"
    succeed(command, *BUILD, "--target", "cpu", "--no-cache")
    assert "2 passed, 0 failed" in succeed(command, "verify", "out")
    if origin == "wheel":
        for target, file in (("cpu", "src/call.c"), ("web", "module.js")):
            succeed(command, "export", *BUILD[1:-1], target, "--target", target, "--modules-only")
            assert (tmp_path / target / file).exists()


def test_the_slim_install_runs_and_says_what_building_lacks(source, tmp_path, monkeypatch):
    programs = install(wheel(source / "slim", tmp_path), source, tmp_path, monkeypatch)
    listed = json.loads(succeed(UV, "pip", "list", "--python", programs / "python", "--format", "json"))
    names = {package["name"] for package in listed}
    assert names & {"jax", "jaxlib", "iree-base-compiler", "triton", "iree-base-runtime"} == {
        "iree-base-runtime"
    }

    command = programs / "dragon-iree"
    program = f"from dragon_iree import runtime; print(runtime.load({os.fspath(FORMAT_1)!r}, 'cpu'))"
    assert "H=2, D=4, N=8" in succeed(programs / "python", "-c", program)
    assert " 0 failed" in succeed(command, "verify", FORMAT_1, "--device", "cpu")
    assert "recurrent forward" in succeed(command, "bench", FORMAT_1, "--time", 9, "--seconds", 0)
    assert "bytes of scratch" in succeed(command, "inspect", FORMAT_1, "--time", 9)
    assert "cpu: " in succeed(command, "devices")
    for arguments in (BUILD, ["export", *BUILD[1:]], ["conformance"]):
        done = execute(command, *arguments)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert "building needs jax, iree-base-compiler" in done.stderr


def test_the_slim_install_is_the_plain_one_without_the_compiler():
    plain, slim = (
        tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in (".", "slim")
    )
    compiler = tuple(_requirements.COMPILER.values())
    assert slim["dependencies"] == [each for each in plain["dependencies"] if not each.startswith(compiler)]
    assert plain["version"] == dragon_iree.__version__
    assert all(slim[field] == plain[field] for field in ("version", "requires-python", "scripts"))
    assert plain["optional-dependencies"]["cuda"] == [
        f"triton>={_requirements.TRITONS[0]},<3.10; sys_platform == 'linux'"
    ]
