"""Options that choose where the tests run, and bundles that are built once for all of them.

Nothing here imports JAX or the compiler, so the runtime's tests also run from prebuilt bundles.
"""

import functools
import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from dragon_iree import runtime
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import Trial

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--target", default="cpu", help="cpu, cuda-sm90 or cuda-sm80")
    parser.addoption("--bundles", type=Path, help="where build_tools/build_cases.py left its bundles")
    parser.addoption("--all-cases", action="store_true", help="every case in every dtype, not a subset")


@pytest.fixture(scope="session")
def target(request):
    return request.config.getoption("--target")


@pytest.fixture(scope="session")
def bundle_for(request, target, tmp_path_factory):
    """The folder of a case's bundle. Parallel workers share what any of them has built."""
    prebuilt = request.config.getoption("--bundles")
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def find(case, dtype):
        path = (prebuilt or shared) / target / case.bundle_name(dtype)
        if prebuilt is None:
            from build_tools.build_cases import build_case

            with FileLock(shared / f"{path.name}.lock"):
                if not path.exists():
                    build_case(case, dtype, target, shared)
        return path

    return find


@pytest.fixture(scope="session")
def trial_for(bundle_for, target):
    """A fresh trial on a case's module."""
    load = functools.lru_cache(maxsize=4)(lambda path: runtime.load(path, target.partition("-")[0]))

    def start(case, dtype, seed=0):
        module = load(bundle_for(case, dtype))
        assert module.selection.target == target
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
