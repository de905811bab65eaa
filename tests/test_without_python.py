"""A bundle's own checks, run by IREE's stock tool on this CPU, on Vulkan and on an emulated Arm board."""

import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from uv import find_uv_bin

from dragon_iree import bundle as bundles
from dragon_iree import compiler
from dragon_iree.conformance._verify import verify
from tests.commands import FORMAT_1, execute, succeed

TOOL = Path("iree/_runtime_libs/iree-run-module")
NATIVE = [metadata.distribution("iree-base-runtime").locate_file(TOOL)]
ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu")
SUCCESS = "[SUCCESS] all function outputs matched"


def check(folder, target, entry, tool=NATIVE, device="local-task", *more):
    flags = f"--module={target}.vmfb", f"--device={device}", f"--flagfile=checks/{entry}.flags"
    return execute(*tool, *flags, *more, cwd=folder)


def check_all(folder, target, *how):
    for entry in bundles.read(folder).manifest.entries:
        expected = re.findall("expected_output=(.*)", (folder / f"checks/{entry.name}.flags").read_text())
        assert any(each != "(ignored)" and not each.endswith("=0.0") for each in expected)
        done = check(folder, target, entry.name, *how)
        assert (done.returncode, SUCCESS in done.stdout) == (0, True), done.stdout[-999:] + done.stderr


def test_every_entry_point_on_this_cpu(bundle):
    check_all(bundle, "cpu")


def test_a_model_of_real_size_has_small_checks(tmp_path):
    entries = "=relu_lowrank,=relu_lowrank_backward_x,=recurrent_attention_step"
    compiler.build(tmp_path, heads=4, embd=256, latent=8192, dtype="bf16", target="cpu", entries=entries)
    check_all(tmp_path, "cpu")
    assert sum(path.stat().st_size for path in (tmp_path / "checks").iterdir()) < 2**20


def test_a_layer_whose_residuals_go_from_one_entry_point_to_another(tmp_path):
    sizes = {"heads": 2, "embd": 12, "latent": 18}
    compiler.build(tmp_path, **sizes, dtype="f16", target="cpu", entries="=layer_backward_keeping")
    assert verify(tmp_path).summary == "4 passed, 0 failed, 0 not run"
    check_all(tmp_path, "cpu")


def test_an_emulated_arm_board(tmp_path, request):
    if not (shutil.which("qemu-aarch64") and ARM_LIBRARIES.exists()):
        report = pytest.fail if request.config.getoption("--require-qemu") else pytest.skip
        report("install qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross")
    wheel = f"iree-base-runtime=={metadata.version('iree-base-runtime')}"
    options = "--python", sys.executable, "--python-platform", "aarch64-manylinux_2_28", "--no-deps"
    succeed(find_uv_bin(), "pip", "install", *options, "--target", tmp_path / "arm", wheel)
    entries = "=relu_lowrank_backward_x_weight,=recurrent_attention_step,=recurrent_attention_backward"
    compiler.build(
        tmp_path / "out", heads=2, embd=37, latent=101, dtype="f16", target="cpu-aarch64",
        entries=entries,
    )  # fmt: skip
    tool = ["qemu-aarch64", "-L", ARM_LIBRARIES, tmp_path / "arm" / TOOL]
    check_all(tmp_path / "out", "cpu-aarch64", tool)
    check_all(FORMAT_1, "cpu-aarch64", tool)


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_one_wrong_element_fails_the_check(bundle, tmp_path, factor):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    for path in folder.glob("checks/context-*.npy"):
        expected = np.load(path)
        expected.flat[-1] *= factor
        np.save(path, expected)
    done = check(folder, "cpu", "recurrent_attention")
    assert (done.returncode, "[FAILED] result[0]" in done.stdout) == (1, True)


def test_the_tool_gets_the_entry_points_own_refusal(bundle, tmp_path):
    flags = shutil.copytree(bundle, tmp_path / "bundle") / "checks" / "recurrent_attention.flags"
    flags.write_text("\n".join([*flags.read_text().splitlines()[:-1], "--input=&256xi8"]))
    done = check(tmp_path / "bundle", "cpu", "recurrent_attention")
    assert (done.returncode != 0, "scratch: smaller than" in done.stderr) == (True, True)
