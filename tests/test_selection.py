"""Which module `load` takes on which machine, and what it says about the others."""

import re
import sys
from dataclasses import replace

import pytest

from dragon_iree import DragonError, bundle, compiler, runtime
from dragon_iree._platform import cpu, cuda, vulkan
from dragon_iree.compiler import _build, _targets
from dragon_iree.runtime.backends.selection import select
from tests.commands import FORMAT_1

H100 = cuda.Gpu("H100", (9, 0), (13, 0))
RTX_4090, RTX_5090, T4, V100 = (H100._replace(capability=each) for each in ((8, 9), (12, 0), (7, 5), (7, 0)))
DESKTOP = vulkan.Adapter("RTX", "discrete", (1, 4), 1024, 49152, 2**20, 2**32 - 1, (32,), (16,))
PHONE = vulkan.Adapter("Mali", "integrated", (1, 3), 512, 32768, 35, 2**28, (16,))
SOFTWARE = PHONE._replace(name="llvmpipe", kind="software")
NOTHING = bundle.File("", "")


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr(cuda, "gpus", lambda: [])
    monkeypatch.setattr(vulkan, "adapters", lambda: [])


def manifest(*names, kernels=None):
    targets = [
        bundle.Target(
            spec.name, spec.device, spec.needs | spec.kernels[name].needs, name, 0, False, {}, NOTHING
        )
        for spec in _targets.select(names, "f16")
        for name in [kernels or next(iter(spec.kernels))]
    ]
    return bundle.Manifest(1, 1, 1, "f32", "", (), tuple(targets), NOTHING)


@pytest.mark.parametrize(
    ("gpus", "asked", "chosen", "other", "reason"),
    [
        ([H100], "auto", ("cuda-sm90", "cuda:0"), "cpu", "cuda-sm90 on cuda:0 is faster"),
        ([H100], "cpu", ("cpu", "cpu"), "cuda-sm90", "device cpu was asked for"),
        ([RTX_4090], "cuda", ("cuda-sm80", "cuda:0"), "cuda-sm90", "capability 9.0, and cuda:0 has 8.9"),
        ([RTX_5090], "auto", ("cuda-sm80", "cuda:0"), "cuda-sm90", "capability 9.0, and cuda:0 has 12.0"),
        (
            [H100._replace(driver=(12, 2))],
            "auto",
            ("cuda-sm80", "cuda:0"),
            "cuda-sm90",
            "driver for CUDA 12.8",
        ),
        ([T4], "auto", ("cuda-sm75", "cuda:0"), "cuda-sm80", "capability 8.0 or later"),
        ([V100], "auto", ("cpu", "cpu"), "cuda-sm75", "capability 7.5 or later"),
        ([V100, H100], "cuda", ("cuda-sm90", "cuda:1"), "cuda-sm80", "cuda-sm90 on cuda:1 is faster"),
        ([H100, RTX_4090], "cuda:1", ("cuda-sm80", "cuda:1"), "cuda-sm90", "cuda:1 has 8.9"),
        ([], "auto", ("cpu", "cpu"), "cuda-sm90", "no cuda device or driver"),
    ],
)
def test_the_choice_and_its_reasons(monkeypatch, gpus, asked, chosen, other, reason):
    monkeypatch.setattr(cuda, "gpus", lambda: gpus)
    _, selection = select(manifest("cuda", "cpu"), asked)
    assert (selection.target, selection.device) == chosen
    assert len(selection.passed_over) == 3
    assert reason in selection.passed_over[other]
    assert reason in str(selection)


@pytest.mark.parametrize(
    ("gpus", "built", "asked", "message"),
    [
        ([], ("cuda", "cpu"), "cuda", "got 'cuda', and this machine has cpu"),
        ([H100], ("cuda", "cpu"), "cuda:1", "this machine has cuda:0, cpu"),
        ([H100], ("cuda", "cpu"), "tpu", "got 'tpu'"),
        ([V100], ("cuda", "cpu"), "cuda", "no module fits 'cuda'.*has 7.0"),
        ([H100], ("cpu",), "cuda", "no module fits 'cuda'.*--target cuda"),
        ([], ("cuda",), "auto", "no module fits 'auto'.*--target cpu"),
        ([H100], ("metal",), "auto", "does not drive metal devices.*--target cuda"),
        ([], ("cpu",), None, "device: got None"),
    ],
)
def test_a_named_device_never_falls_back(monkeypatch, gpus, built, asked, message):
    monkeypatch.setattr(cuda, "gpus", lambda: gpus)
    with pytest.raises(DragonError, match=message):
        select(manifest(*built), asked)


@pytest.mark.parametrize(("driver", "device"), [(cuda, "cuda"), (vulkan, "vulkan")])
def test_a_missing_driver_is_named(monkeypatch, driver, device):
    monkeypatch.setattr(driver, "LIBRARY", "libabsent.so")
    for request in (device, "auto"):
        with pytest.raises(DragonError, match=r"libabsent\.so is missing, so install"):
            select(manifest(device), request)


def test_a_named_target_is_taken_or_refused(monkeypatch):
    monkeypatch.setattr(cuda, "gpus", lambda: [H100])
    built = manifest("cuda", "vulkan", "cpu")
    _, selection = select(built, "auto", "cuda-sm80")
    assert (selection.target, selection.passed_over["cuda-sm90"]) == (
        "cuda-sm80",
        "target cuda-sm80 was asked for",
    )
    for name, message in (
        ("vulkan-portable", "no vulkan device"),
        ("cuda", "needs one of the bundle's: cuda-sm90"),
    ):
        with pytest.raises(DragonError, match=message):
            select(built, "auto", name)


@pytest.mark.parametrize(
    ("needs", "message"),
    [({"features": ["AVX512F"]}, "lacks AVX512F"), ({"architecture": "riscv64"}, "built for riscv64")],
)
def test_a_module_for_another_cpu_is_refused(monkeypatch, needs, message):
    built = manifest("cpu")
    (target,) = built.targets
    monkeypatch.setattr(cpu, "features", lambda: frozenset(target.needs["features"]) - {"AVX512F"})
    with pytest.raises(DragonError, match=message):
        select(replace(built, targets=(replace(target, needs=target.needs | needs),)), "cpu")


@pytest.mark.parametrize(
    ("gpus", "targets"),
    [
        ([], ["cpu"]),
        ([V100], ["cpu"]),
        ([T4], ["cuda-sm75", "cpu"]),
        ([H100], ["cuda-sm90", "cpu"]),
        ([RTX_5090], ["cuda-sm80", "cpu"]),
    ],
)
def test_the_default_targets_are_those_that_run_here(monkeypatch, gpus, targets):
    monkeypatch.setattr(cuda, "gpus", lambda: gpus)
    assert _targets.runnable() == targets


@pytest.mark.parametrize(
    ("gpus", "adapters", "asked", "chosen", "reason"),
    [
        ([H100], [DESKTOP], "auto", ("cuda-sm90", "cuda:0"), "cuda-sm90 on cuda:0 is faster"),
        ([V100], [SOFTWARE, PHONE, DESKTOP], "auto", ("vulkan-cooperative", "vulkan:2"), ""),
        ([], [DESKTOP._replace(subgroups=(64,))], "auto", ("vulkan-desktop", "vulkan:0"), "subgroups of 32"),
        ([], [DESKTOP._replace(subgroups=(32, 64))], "auto", ("vulkan-cooperative", "vulkan:0"), ""),
        ([], [DESKTOP._replace(scalar_block_layout=False)], "auto", ("cpu", "cpu"), "scalarBlockLayout"),
        ([], [DESKTOP._replace(matrix_sides=(8,))], "auto", ("vulkan-desktop", "vulkan:0"), "no 16 x 16 f16"),
        ([], [DESKTOP._replace(buffers=4)], "auto", ("vulkan-portable", "vulkan:0"), "16 storage buffers"),
        ([], [DESKTOP._replace(version=(1, 2))], "auto", ("cpu", "cpu"), "IREE needs Vulkan 1.3"),
        ([], [PHONE], "auto", ("vulkan-portable", "vulkan:0"), "49152 bytes of shared memory"),
        ([], [SOFTWARE], "auto", ("cpu", "cpu"), "shared memory"),
        ([], [SOFTWARE], "vulkan", ("vulkan-portable", "vulkan:0"), "shared memory"),
    ],
)
def test_vulkan_comes_between_cuda_and_the_cpu(monkeypatch, gpus, adapters, asked, chosen, reason):
    monkeypatch.setattr(cuda, "gpus", lambda: gpus)
    monkeypatch.setattr(vulkan, "adapters", lambda: adapters)
    _, selection = select(manifest("cuda", "vulkan", "cpu"), asked)
    assert (selection.target, selection.device) == chosen
    assert reason in selection.passed_over.get("vulkan-cooperative", "")


@pytest.mark.parametrize(("adapter", "targets"), [(SOFTWARE, ["cpu"]), (PHONE, ["vulkan", "cpu"])])
def test_only_a_real_gpu_makes_vulkan_a_default_target(monkeypatch, adapter, targets):
    monkeypatch.setattr(vulkan, "adapters", lambda: [adapter])
    assert _targets.runnable() == targets


@pytest.mark.parametrize(
    ("architecture", "level", "chosen"),
    [
        ("x86_64", "avx512", "cpu-avx512"),
        ("x86_64", "avx2", "cpu-avx2"),
        ("aarch64", "baseline", "cpu-aarch64"),
    ],
)
def test_a_cpu_takes_the_widest_module_that_it_runs(monkeypatch, architecture, level, chosen):
    monkeypatch.setattr(cpu, "architecture", lambda: architecture)
    monkeypatch.setattr(cpu, "features", lambda: frozenset(cpu.LEVELS[level]))
    assert select(manifest("cpu-avx2", "cpu-aarch64", "cpu-avx512"), "auto")[1].target == chosen


@pytest.mark.parametrize(
    ("driver", "built", "warning"),
    [
        ((12, 8), ("cuda-sm90", "tensor-core"), ""),
        ((12, 4), ("cuda-sm80", "tensor-core"), ""),
        ((11, 8), ("cuda-sm80", "tiled"), "need a driver for CUDA 12.0"),
    ],
)
def test_the_default_build_for_hopper_runs_on_its_driver(monkeypatch, caplog, driver, built, warning):
    monkeypatch.setattr(cuda, "gpus", lambda: [H100._replace(driver=driver)])
    (spec, kernels), _ = _build.choose(None, "bf16", "auto")
    assert ((spec.name, kernels), warning in caplog.text, bool(caplog.text)) == (built, True, bool(warning))
    assert select(manifest(spec.name, kernels=kernels), "auto")[1].device == "cuda:0"


def test_tiled_kernels_need_no_recent_driver_whatever_an_older_manifest_says(monkeypatch):
    monkeypatch.setattr(cuda, "gpus", lambda: [H100._replace(driver=(12, 2))])
    (target,) = (built := manifest("cuda-sm90", kernels="tiled")).targets
    older = replace(built, targets=(replace(target, needs=target.needs | {"driver": [12, 8]}),))
    assert select(older, "auto")[1].device == "cuda:0"


def test_auto_goes_on_from_a_device_that_cannot_be_opened(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "gpus", lambda: [H100])
    monkeypatch.setattr(cuda, "LINK", "libabsent.so")
    opened = bundle.read(FORMAT_1)
    (on_gpu,), own = manifest("cuda-sm90").targets, opened.manifest.targets
    cause = r"IREE opens the driver as libabsent\.so, and this machine has only .*LD_LIBRARY_PATH"

    def load(targets, device):
        changed = replace(opened, manifest=replace(opened.manifest, targets=targets))
        monkeypatch.setattr(bundle, "read", lambda path: changed)
        return runtime.load(FORMAT_1, device)

    selection = load((on_gpu, *own), "auto").selection
    assert (selection.device, "libabsent.so" in selection.passed_over["cuda-sm90"]) == ("cpu", True)
    assert re.search(f"WARNING.*{cause}.*Going on to cpu", caplog.text)
    for targets, device in (((on_gpu, *own), "cuda"), ((on_gpu,), "auto")):
        with pytest.raises(DragonError, match=cause):
            load(targets, device)


def test_macos_is_offered_only_what_iree_has_there(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(vulkan, "adapters", vulkan.adapters.__wrapped__)
    monkeypatch.setattr(cuda, "gpus", lambda: [])
    assert (list(runtime.devices()), _targets.runnable()) == (["cpu"], ["cpu"])
    assert {target for target, _, _ in compiler.choices("metal,cpu")} == {"metal", "cpu"}
    for target in ("cuda", "hip-gfx942"):
        with pytest.raises(DragonError, match="compiler for macOS cannot build"):
            compiler.choices(target)
    for device, message in (("vulkan", "macOS has no Vulkan"), ("cuda", "macOS has no CUDA")):
        with pytest.raises(DragonError, match=message):
            runtime.load(FORMAT_1, device)
