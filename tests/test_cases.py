"""The conformance cases, on compiled modules."""

import platform

import pytest

from dragon_iree.conformance._cases import CASES
from tests.setups import Setup

CPU, CPU_CODEGEN = Setup("cpu", "tiled"), Setup("cpu", "codegen")
PORTABLE, DESKTOP = Setup("vulkan-portable", "tiled"), Setup("vulkan-desktop", "tiled")
VULKAN_CODEGEN = Setup("vulkan-desktop", "codegen")
SETUPS = CPU, CPU_CODEGEN, PORTABLE, DESKTOP, VULKAN_CODEGEN
# Building is what takes the time, so the subset is chosen by bundle. The CPU's tiled kernels run every case.
# Most cases share the bundle with the usual sizes, and those run on every kernel choice of both devices.
# Those with `codegen` are slow.
USUAL = [
    (CPU, "f32"),
    (CPU, "f16"),
    (CPU, "bf16"),
    (CPU_CODEGEN, "bf16"),
    (PORTABLE, "f32"),
    (VULKAN_CODEGEN, "f32"),
]
# The tests of PyTorch build these in f32.
FOR_PYTORCH = "fused_options", "layer", "layer_every_option", "reset", "lengths", "saved_scores"
ALSO = {
    "burn_dragon_lowrank_gradients": [(DESKTOP, "f32")],
    "fused_ragged": [(PORTABLE, "bf16")],
    # Its tiles skip zeros, in other sizes than those of AVX-512, which `cpu` may have.
    "sparsity": [(Setup("cpu-avx2", "tiled"), "f32")] * (platform.machine() == "x86_64"),
}
SLOW = {"ragged_width_101x37": [(PORTABLE, "f16"), (CPU_CODEGEN, "f16")], "wide_grid": [(PORTABLE, "bf16")]}
SLOW |= dict.fromkeys(("reset", "lengths"), ((PORTABLE, "bf16"), (CPU_CODEGEN, "f32")))
SLOW |= {"layer_every_option": [(DESKTOP, "f32")], "layer_ragged": [(PORTABLE, "f16")]}


def runs(case, turn, chosen, everything, slow):
    """The bundles with other sizes than the usual take the dtypes in turn."""
    if everything or (chosen and case.entries is None):
        return [(setup, dtype) for setup in ([chosen] if chosen else SETUPS) for dtype in setup.dtypes(case)]
    if case.entries is None:
        return [
            (setup, dtype)
            for setup, dtype in USUAL
            if dtype in case.dtypes and (slow or setup.kernels != "codegen")
        ]
    dtypes = ["f32"] if case.name in FOR_PYTORCH and not chosen else (chosen or CPU).dtypes(case)
    own = [(chosen or CPU, dtypes[turn % len(dtypes)])] if dtypes else []
    return own if chosen else own + ALSO.get(case.name, []) + list(SLOW.get(case.name, [])) * slow


def pytest_generate_tests(metafunc):
    assert ALSO.keys() | SLOW.keys() <= CASES.keys()
    options = list(map(metafunc.config.getoption, ("--on", "--all-cases", "--slow")))
    turns = {sizes: turn for turn, sizes in enumerate(dict.fromkeys(case.sizes for case in CASES.values()))}
    found = [
        (setup, case, dtype)
        for case in CASES.values()
        for setup, dtype in runs(case, turns[case.sizes], *options)
    ]
    # The cases of one bundle stay together, so that one worker builds and loads it.
    found.sort(key=lambda run: (run[0], run[1].bundle_name(run[2])))
    ids = [f"{setup}-{case.name}-{dtype}" for setup, case, dtype in found]
    metafunc.parametrize(("setup", "case", "dtype"), found, ids=ids)


def test_case(setup, case, dtype, trial_for, request):
    if case.scope == "gpu" and (setup.device == "cpu" or not request.config.getoption("--on")):
        pytest.skip("needs a GPU with 60 GB of memory")
    trial = trial_for(case, dtype)
    case.run(trial)
    assert trial.verdicts
    assert trial.misses == []
