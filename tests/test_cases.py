"""The conformance cases, on the compiled modules of `--target`."""

import pytest

from dragon_iree.conformance._cases import CASES


def pytest_generate_tests(metafunc):
    """Without --all-cases, the bundles with other sizes than the usual take the dtypes in turn."""
    turns, pairs = {}, []
    for case in CASES.values():
        dtypes = case.dtypes
        if case.entries is not None and not metafunc.config.getoption("--all-cases"):
            turn = turns.setdefault(case.sizes, len(turns))
            dtypes = [dtypes[turn % len(dtypes)]]
        pairs += [pytest.param(case, dtype, id=f"{case.name}-{dtype}") for dtype in dtypes]
    metafunc.parametrize(("case", "dtype"), pairs)


def test_case(case, dtype, trial_for, target):
    if case.scope == "gpu" and target == "cpu":
        pytest.skip("needs a GPU with 60 GB of memory")
    trial = trial_for(case, dtype)
    case.run(trial)
    assert trial.verdicts
    assert trial.misses == []
