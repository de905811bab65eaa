"""The benchmark program's bookkeeping. Nothing here is timed."""

import functools
import importlib

import pytest

from build_tools.benchmark import results, timing
from build_tools.benchmark.__main__ import SUITES
from build_tools.benchmark.suites.training import report as training_report


@pytest.mark.parametrize("suite", sorted(SUITES))
def test_the_docs_show_what_was_measured(suite, tmp_path, monkeypatch):
    report = importlib.import_module(f"build_tools.benchmark.suites.{SUITES[suite].family}.report")
    (tmp_path / "docs").mkdir()
    monkeypatch.setattr(report, "ROOT", tmp_path, raising=False)
    pages = "".join(page.read_text() for page in results.PAGES)
    for name, text in report.sections(results.Results(results.FOLDER / f"{suite}.json")).items():
        assert f"<!-- {name} -->\n{text}\n<!-- end -->" in pages


def test_rounds_alternate_within_a_row_and_keep_the_worst_error(monkeypatch):
    def prepare(name):
        records = iter(
            {"milliseconds": ms, "error_share": error} for ms, error in ((5, 0.1), (1, 7), (2, 0.2))
        )
        return lambda: order.append(name) or next(records)

    monkeypatch.setattr(timing, "PAUSE_SECONDS", 0)
    order, rows = [], {"a": 1, "b": 1, "c": 2}
    jobs = [timing.Job({"row": row}, functools.partial(prepare, name)) for name, row in rows.items()]
    found = dict(timing.in_rounds(jobs, 3))
    assert "".join(order) == "abababccc"
    assert found[2] == {"milliseconds": 2, "error_share": 7, "turns": [5, 1, 2]}


def test_a_wrong_or_failed_variant_is_never_the_best(tmp_path):
    variants = [
        {"milliseconds": 1, "error_share": 2},
        {"failed": "died"},
        {"milliseconds": 3, "error_share": 1},
    ]
    results.save(tmp_path / "file", "cpu", [{"row": "r", "name": "n"} | each for each in variants])
    loaded = results.Results(tmp_path / "file")
    assert [loaded.best("n", "r", allowance)["milliseconds"] for allowance in (1, 3)] == [3, 1]
    with pytest.raises(SystemExit, match="missing, failed or was wrong"):
        loaded.right("other", "r")


@pytest.mark.parametrize("name", ["dragon_iree", "tuned PyTorch"])
@pytest.mark.parametrize("error", [3.1, float("nan")])
def test_training_is_not_reported_with_a_wrong_gradient_on_either_side(name, error):
    measured = results.Results(results.FOLDER / "training-h100.json")
    measured.right(name, "long")["error"] = error
    with pytest.raises(SystemExit, match=f"{name} was wrong in long"):
        training_report.sections(measured)
