"""Options that choose where the tests run, and bundles that are built once for all of them.

Only a build imports JAX and the compiler, so the runtime's tests also run from prebuilt bundles.
"""

import collections
import functools
import gc
import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from dragon_iree import bundle as bundles
from dragon_iree import runtime
from dragon_iree._frameworks import bundles as in_use
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import Trial
from dragon_iree.runtime.backends import drivers
from dragon_iree.runtime.calls.borrowed import Borrower
from dragon_iree.runtime.calls.scheduled import Scheduled
from tests import lavapipe, shaders
from tests.commands import ROOT
from tests.setups import Setup
from tests.small_model import build_small, built, int8_options

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Tracing makes many objects, and full collections over JAX's caches would take much of the time.
gc.set_threshold(50_000)
# What XLA compiles here runs once or twice.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Parallel workers already fill the cores, and lavapipe would wait for its own threads at every dispatch.
os.environ.setdefault("LP_NUM_THREADS", "0")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

CPU, VULKAN = Setup("cpu", "tiled"), Setup("vulkan-portable", "tiled")


def pytest_addoption(parser):
    parser.addoption(
        "--on", type=Setup.parse, help="test only this TARGET:KERNELS, such as cuda-sm90:tensor-core"
    )
    parser.addoption("--bundles", type=Path, help="where `dragon-iree conformance build` left its bundles")
    parser.addoption("--slow", action="store_true", help="also the slow tests, as in CI")
    parser.addoption("--all-cases", action="store_true", help="every case in every dtype, and the slow tests")
    parser.addoption("--require-vulkan", action="store_true", help="fail, and do not skip, without a device")
    parser.addoption("--vulkan-tools", type=Path, help="a conda prefix with spirv-tools and mesa-lavapipe")
    parser.addoption("--require-tools", action="store_true", help="the same without a tool of the exports")
    parser.addoption("--require-qemu", action="store_true", help="fail, and do not skip, without qemu-user")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "each_device(slow_on_vulkan): runs on the CPU and on Vulkan, unless --on is given"
    )
    config.addinivalue_line("markers", "slow: runs only with --slow, --all-cases or --on")
    config.option.slow |= config.option.all_cases or bool(config.option.on)


def pytest_collection_modifyitems(config, items):
    if not config.option.slow:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_generate_tests(metafunc):
    """A test that takes `dtype` gets each one. To save builds, 16 bits on Vulkan are left to the cases."""
    if not (marker := metafunc.definition.get_closest_marker("each_device")):
        return
    chosen = metafunc.config.getoption("--on")
    setups = [chosen] if chosen else [CPU, VULKAN]
    if "dtype" not in metafunc.fixturenames:
        marks = {VULKAN: [pytest.mark.slow] * marker.kwargs.get("slow_on_vulkan", False)}
        each = [pytest.param(setup, marks=marks.get(setup, ())) for setup in setups]
        return metafunc.parametrize("setup", each, ids=str)
    pairs = [(setup, dtype) for setup in setups for dtype in setup.dtypes(CASES["options"])]
    metafunc.parametrize(
        ("setup", "dtype"), [pair for pair in pairs if chosen or pair[0] == CPU or pair[1] == "f32"], ids=str
    )


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that parallel workers have in common."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def own_cache_and_quiet_devices(shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRAGON_IREE_CACHE", str(shared / "cache"))
        patch.setattr(drivers, "start", lavapipe.start_politely)
        yield


@pytest.fixture(autouse=True)
def only_its_own_bundles():
    """What one test gives to `use`, or builds on first use, must not serve the next."""
    yield
    in_use._given.clear()
    for cached in (in_use._find, in_use._loaded, in_use._build):
        cached.cache_clear()


@pytest.fixture
def setup(request):
    return request.config.getoption("--on") or CPU


@pytest.fixture
def briefly(request, setup):
    """Whether to do less of a long test, as Vulkan may be in software here."""
    return setup.device == "vulkan" and not request.config.option.slow


@pytest.fixture
def needs_vulkan(request):
    def check():
        if not any(name.startswith("vulkan") for name in runtime.devices()):
            required = request.config.getoption("--require-vulkan") or request.config.getoption("--on")
            (pytest.fail if required else pytest.skip)("no Vulkan device; install mesa-vulkan-drivers")

    return check


@pytest.fixture(scope="session")
def spirv_val(request):
    return functools.cache(
        lambda: shaders.validator(*map(request.config.getoption, ("--vulkan-tools", "--require-vulkan")))
    )


@pytest.fixture(autouse=True)
def shaders_are_valid(request, spirv_val, monkeypatch):
    """In CI, every shader that this test builds passes spirv-val."""
    if not request.config.getoption("--require-vulkan"):
        return
    write = bundles.write

    def validated(*arguments):
        written = write(*arguments)
        assert shaders.complaints(written.path, spirv_val()) == []
        return written

    monkeypatch.setattr(bundles, "write", validated)


@pytest.fixture
def bundle_for(request, setup, needs_vulkan, shared):
    """The folder of a case's bundle. Parallel workers share what any of them has built."""
    if setup.device == "vulkan":
        needs_vulkan()
    prebuilt = request.config.getoption("--bundles")

    def find(case, dtype):
        path = (prebuilt or shared) / setup.bundle(case, dtype)
        if prebuilt is None:
            from dragon_iree import compiler

            with FileLock(shared / f"{path.parent.name}-{path.name}.lock"):
                if not path.exists():
                    compiler.build(
                        path, **case.sizes._asdict(), **setup._asdict(), dtype=dtype, entries=case.to_build,
                        modules_only=(setup, case.entries, dtype) != (CPU, None, "f32"),
                    )  # fmt: skip
        return path

    return find


@pytest.fixture(scope="session")
def loaders():
    """By device. Each keeps its latest modules."""
    return collections.defaultdict(lambda: functools.lru_cache(maxsize=4)(runtime.load))


@pytest.fixture(autouse=True)
def vulkan_closed_when_unused(loaders, setup):
    """While lavapipe is open, two threads spin in it."""
    if setup.device != "vulkan":
        loaders.pop("vulkan", None)


@pytest.fixture
def device_with(setup, bundle_for):
    """Gives the PyTorch ops the f32 bundles of some cases, and returns the device that they run on."""
    import torch

    from dragon_iree.torch import use

    if setup.device not in ("cpu", "cuda"):
        pytest.skip("PyTorch has no such device")

    def prepare(*cases):
        for case in cases:
            use(bundle_for(CASES[case], "f32"))
        torch.manual_seed(0)
        return torch.device(setup.device)

    return prepare


@pytest.fixture
def trial_for(bundle_for, setup, loaders):
    """A fresh trial on a case's module."""

    def start(case, dtype, seed=0):
        module = loaders[setup.device](bundle_for(case, dtype), setup.device)
        assert (module.selection.target, module.selection.kernels) == setup
        return Trial(module, case.sizes, dtype, module.manifest.targets[0].chunk, seed)

    return start


@pytest.fixture
def bundle(bundle_for):
    """An f32 bundle with every entry point, for H=3, D=8 and N=16."""
    return bundle_for(CASES["options"], "f32")


@pytest.fixture
def trial(trial_for):
    """A trial on that bundle."""
    return trial_for(CASES["options"], "f32")


@pytest.fixture
def models_folder(request, shared):
    """`python -m tests.small_model` leaves the small models beside prebuilt bundles."""
    return request.config.getoption("--bundles") or shared


@pytest.fixture
def example(shared, setup, needs_vulkan):
    """The 3M model's bundle."""
    if setup.device == "vulkan":
        needs_vulkan()
    options = "--layers", 6, "--context", 512, "--target", setup.target, "--modules-only"
    return built(
        shared / f"model-{setup.target}", "--checkpoint", ROOT / "examples" / "bdh-3m.safetensors", *options
    )


@pytest.fixture
def small(models_folder, setup, needs_vulkan):
    """The small model's bundle."""
    if setup.device == "vulkan":
        needs_vulkan()
    return build_small(
        models_folder / f"small-{setup.target}", setup.target, *["--modules-only"] * (setup.device != "cpu")
    )


@pytest.fixture
def int8(models_folder, setup, needs_vulkan):
    """The same with int8 weights, and every kind of decay."""
    if setup.device == "vulkan":
        needs_vulkan()
    return build_small(
        models_folder / f"int8-{setup.target}", setup.target, *int8_options(setup), "--modules-only"
    )


@pytest.fixture
def frozen(shared, setup):
    """A layer of the "layer" case's sizes, whose backward leaves out two weights' gradients."""
    sizes = [f"--{name}={size}" for name, size in CASES["layer"].sizes._asdict().items()]
    options = "--target", setup.target, "--kernels", setup.kernels
    entries = "--entries==layer_backward_scores_frozen_encoder_frozen_decoder"
    return built(shared / f"frozen-{setup.target}", *sizes, *options, entries)


@pytest.fixture
def calls(monkeypatch):
    """The name and the addresses of each call that PyTorch makes of an entry point."""

    def noted(call, self, signature, addresses, *stream):
        seen.append((signature.name, addresses))
        call(self, signature, addresses, *stream)

    seen = []
    for runner in (Borrower, Scheduled):
        monkeypatch.setattr(runner, "call", lambda *given, call=runner.call: noted(call, *given))
    return seen
