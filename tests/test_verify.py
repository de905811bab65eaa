"""`verify` and `conformance` pass what is right, catch what is wrong, and say what they did not run."""

import json
import os
import shutil
from xml.etree import ElementTree

import jinja2
import numpy as np
import pytest

from dragon_iree import bundle as bundles
from dragon_iree import compiler, reference, runtime
from dragon_iree.compiler.lowering import templates
from dragon_iree.conformance import _plan, _running
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._problems import Recurrent
from dragon_iree.conformance._report import FAILED, NOT_RUN, PASSED
from dragon_iree.conformance._trial import Sizes, Trial
from dragon_iree.conformance._verify import verify
from tests.commands import FORMAT_1, dragon_iree
from tests.test_without_python import check_all


def build_with_a_fault(path, monkeypatch, kernel, right, wrong, **options):
    name = f"tiled/{kernel}.mlir"
    source = (templates.folder() / name).read_text()
    assert source.count(right) == 1
    loaders = [jinja2.DictLoader({name: source.replace(right, wrong)}), templates._environment().loader]
    faulty = templates._environment().overlay(loader=jinja2.ChoiceLoader(loaders), cache_size=99)
    monkeypatch.setattr(templates, "_environment", lambda: faulty)
    compiler.build(path, target="cpu", modules_only=True, cache=False, **options)


@pytest.mark.each_device
def test_every_entry_point_of_a_right_bundle_passes(bundle_for, setup, dtype):
    path = bundle_for(CASES["options"], dtype)
    report = verify(path, setup.device)
    assert report.passed, report.table()
    ran = {outcome.case.partition(",")[0] for outcome in report.having(PASSED)}
    assert ran == {entry.name for entry in bundles.read(path).manifest.entries}


def test_a_backward_that_recomputes_is_checked_with_the_scores_of_its_forward(tmp_path):
    entries = "=layer_backward_recompute_scores"
    built = compiler.build(tmp_path, heads=2, embd=16, latent=64, target="cpu", entries=entries)
    assert [each.name for each in built.manifest.entries] == ["layer_scores", entries[1:]]
    assert verify(tmp_path).summary == "4 passed, 0 failed, 0 not run"
    check_all(tmp_path, "cpu")


def test_a_bundle_with_entry_points_for_training_carries_their_checks(tmp_path):
    entries = "=relu_lowrank,=relu_lowrank_rotated,=relu_lowrank_gated_backward"
    compiler.build(tmp_path, heads=2, embd=3, latent=4, dtype="bf16", target="cpu", entries=entries)
    assert verify(tmp_path).summary == "6 passed, 0 failed, 0 not run"
    check_all(tmp_path, "cpu")
    assert (
        np.asarray(runtime.load(tmp_path).relu_lowrank(np.ones((1, 1, 1, 3)), np.ones((2, 3, 4)))) == 3
    ).all()


def test_a_few_columns_give_what_the_reference_gives_for_all(trial):
    """The loops themselves, on the inputs that the device gets."""
    wide = Trial(None, Sizes(3, 23, 16), "bf16", 0)
    for entry in (entry for entry in trial.module.manifest.entries if "recurrent" in entry.op):
        problem = Recurrent(wide, 2, 9, entry.inputs[1].shape[1], np.float32([0.9, -0.7, 0]))
        inputs = {tensor.name: problem.inputs[tensor.name] for tensor in entry.inputs}
        whole = getattr(reference, entry.op)(**inputs)
        if entry.op == "recurrent_attention":
            whole = {"context": whole[0], "rho": whole[1], "history": reference.recurrent_history(**inputs)}
        for tensor in entry.results:
            np.testing.assert_allclose(
                problem.expected(entry, tensor.name).values, whole[tensor.name], atol=1e-12
            )


@pytest.mark.parametrize(
    ("kernel", "right", "added", "entries", "caught"),
    [
        ("kernels/chunk_output", "if entered + first > 0", " and chunk < 1", "=recurrent_attention", 1),
        ("kernels/project", "height = min(T - t, {{ tile.m }})", " if share > 1 else 0", "relu_lowrank", 2),
    ],
    ids=["wrong past the first chunk", "one entry point writes nothing"],
)
def test_verify_catches_a_wrong_kernel(tmp_path, monkeypatch, kernel, right, added, entries, caught):
    sizes = {"heads": 2, "embd": 20, "latent": 24, "dtype": "bf16"}
    build_with_a_fault(tmp_path / "out", monkeypatch, kernel, right, right + added, entries=entries, **sizes)
    done = dragon_iree("verify", tmp_path / "out", "--junit", tmp_path / "new" / "junit.xml")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "do not use cpu on cpu" in done.stderr
    assert (done.stdout.count("FAILED"), done.stdout.count(" ok\n")) == (caught, caught)
    suite = ElementTree.parse(tmp_path / "new" / "junit.xml").find("testsuite")
    assert len(suite.findall("testcase/failure")) == int(suite.get("failures")) == caught


def test_verify_lists_the_targets_that_it_could_not_run():
    report = json.loads(dragon_iree("verify", FORMAT_1, "--device", "cpu", "--json").stdout)
    statuses = {row["target"]: row["status"] for row in report["rows"]}
    assert (report["passed"], sorted(statuses.values())) == (True, [NOT_RUN, NOT_RUN, PASSED])
    assert all(0 < row["error"] < row["limit"] for row in report["rows"] if row["status"] == PASSED)
    assert (
        "not run: vulkan-portable (tiled), every entry point: device cpu was"
        in verify(FORMAT_1, "cpu").table()
    )


def test_verify_fails_where_it_could_run_nothing(tmp_path):
    manifest = json.loads((shutil.copytree(FORMAT_1, tmp_path / "out") / "manifest.json").read_text())
    manifest["targets"] = [target for target in manifest["targets"] if target["device"] == "vulkan"]
    (tmp_path / "out" / "manifest.json").write_text(json.dumps(manifest))
    done = dragon_iree("verify", tmp_path / "out", env=os.environ | {"VK_ICD_FILENAMES": "none"})
    assert (done.returncode, "nothing is checked" in done.stderr) == (1, True)
    assert "no vulkan device or driver" in done.stdout


def test_conformance_in_two_halves_and_in_one(tmp_path, monkeypatch):
    case = CASES["burn_dragon_lowrank_shared"]
    options = "--kernels", "tiled", "--cases", case.name
    built = dragon_iree(
        "conformance", "build", tmp_path / "built", "--target", "cpu,metal", *options, "--jobs", 2
    )
    assert built.returncode == 0, built.stderr
    folder = (tmp_path / "built").rename(tmp_path / "moved")
    rows = json.loads(dragon_iree("conformance", "run", folder, "--json").stdout)["rows"]
    assert [(row["target"], row["status"]) for row in rows] == [("metal", NOT_RUN), ("cpu", PASSED)]
    assert "1 passed, 0 failed, 0 not run" in dragon_iree("conformance", "--target", "cpu", *options).stdout

    path, fault = folder / _plan.read(folder)[1].bundle, ("activation", "addf %sum", "subf %sum")
    build_with_a_fault(path, monkeypatch, *fault, entries=case.entries, **case.sizes._asdict())
    assert dragon_iree("conformance", "run", folder).returncode == 1
    shutil.rmtree(path)
    assert len(_running.run_plan(folder, "cpu", 1, print).having(FAILED)) == 1


class _Exit:
    def __reduce__(self):
        return os._exit, (9,)


def test_a_process_that_dies_fails_only_its_own_cases(bundle, shared, monkeypatch):
    monkeypatch.setattr(_plan, "read", lambda folder: [_plan.Run("cpu", "tiled", "f32", "gate")])
    monkeypatch.setattr(_running, "_run_bundle", _Exit())
    (outcome,) = _running.run_plan(shared, "cpu", 1, print).outcomes
    assert (outcome.status, outcome.detail) == (FAILED, "the process that ran it died")


def test_the_plan_has_every_case_and_its_pairwise_part_has_every_pair():
    runs = _plan.every_run(compiler.choices("cpu,vulkan,cuda"))
    assert {run.case for run in runs} == set(CASES)
    fewer = _plan.pairwise(runs)
    assert _plan.pairs(fewer) == _plan.pairs(runs)
    assert len(_plan.by_bundle(fewer)) < 0.7 * len(_plan.by_bundle(runs))
