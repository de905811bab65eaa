"""A bundle's files: what is refused on reading, and what writing never loses."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from dragon_iree import DragonError, runtime
from dragon_iree import bundle as bundles
from dragon_iree.bundle import _writing
from dragon_iree.conformance._verify import verify
from dragon_iree.runtime.calls import executable
from tests.commands import FORMAT_1, contents, python


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FORMAT_1, tmp_path / "bundle"))


def refusal(folder, cause, remedy):
    with pytest.raises(DragonError, match=f"{cause}.*; .*{remedy}") as caught:
        runtime.load(folder)
    assert "\n" not in str(caught.value)


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def each_target(**fields):
    return lambda manifest: [target.update(fields) for target in manifest["targets"]]


def rewrite(folder, destination=None):
    opened = bundles.read(folder)
    files = {file.name: opened.content(file) for file in opened.manifest.files}
    return bundles.write(destination or folder, opened.manifest, files)


def test_a_bundle_of_format_1_loads_and_is_right():
    assert json.loads((FORMAT_1 / "manifest.json").read_text())["format"] == 1
    assert verify(FORMAT_1).passed


def test_format_1_needs_no_optional_field_and_ignores_an_unknown_one(folder):
    def change(manifest):
        manifest["later"] = manifest.pop("checks")
        for target in manifest["targets"]:
            del target["scratch"], target["only_compiled"]

    edit(folder, change)
    assert verify(folder, "cpu").passed


@pytest.mark.parametrize(
    "damage", [lambda code: code[:-1], lambda code: code[:99] + bytes([code[99] ^ 1]) + code[100:]]
)
def test_a_module_that_is_cut_short_or_altered_is_refused(folder, damage):
    for module in folder.glob("*.vmfb"):
        module.write_bytes(damage(module.read_bytes()))
    refusal(folder, "is cut short or altered", "build the bundle again")


def test_verify_refuses_any_damaged_file(folder):
    for file in bundles.read(folder).manifest.files:
        (folder / file.name).rename(folder / "aside")
        with pytest.raises(DragonError, match=f"{file.name}: No such file"):
            verify(folder)
        (folder / "aside").rename(folder / file.name)


def test_a_link_out_of_the_bundle_is_refused(folder):
    for module in folder.glob("*.vmfb"):
        module.unlink()
        module.symlink_to(FORMAT_1 / module.name)
    refusal(folder, "leads outside the bundle", "copy the file itself")


@pytest.mark.parametrize(
    ("change", "cause", "remedy"),
    [
        (lambda manifest: manifest.update(format=3), "format 3, and this release reads up to 2", "upgrade"),
        (lambda manifest: manifest.pop("entries"), "missing required field `entries`", "again"),
        (lambda manifest: manifest.update(heads="2"), "heads", "again"),
        (lambda manifest: manifest.update(latent=0), "latent", "again"),
        (lambda manifest: manifest.update(dtype="i8"), "dtype", "again"),
        (lambda manifest: manifest.update(targets=[]), "targets", "again"),
        (lambda manifest: manifest["entries"][0]["inputs"][0].update(shape=["C"]), "shape", "again"),
        *(
            (lambda manifest, field=field: manifest.update(field), "does not fit the sizes", "again")
            for field in ({"heads": 4}, {"embd": 8}, {"latent": 4}, {"dtype": "f16"})
        ),
        (lambda manifest: manifest["entries"][0]["inputs"].reverse(), "does not start with x", "again"),
        (each_target(chunk=-1), "chunk", "again"),
        (each_target(dispatches={}), "has no entry point", "again"),
        (each_target(needs={}), "cannot read the needs", "again"),
        *(
            (each_target(file={"name": name, "sha256": ""}), "outside the bundle", "again")
            for name in ("../other.vmfb", "/other.vmfb", "a/../../b", "..\\b", "C:b", "", "a\0")
        ),
        (
            lambda manifest: manifest.update(iree_version="3.99.0"),
            f"built by IREE 3.99.0, and this IREE runtime is {executable.VERSION}",
            "iree-base-runtime to 3.99",
        ),
    ],
)
def test_a_bad_manifest_is_refused(folder, change, cause, remedy):
    edit(folder, change)
    refusal(folder, cause, remedy)


def test_an_op_of_a_later_release_is_not_run_and_the_rest_is(folder):
    edit(folder, lambda manifest: manifest["entries"][0].update(op="later"))
    report = verify(folder, "cpu")
    assert report.passed
    assert "no reference for later" in report.table()


def test_a_module_that_iree_cannot_read_is_refused(folder):
    (folder / "junk").write_bytes(junk := b"junk" * 99)
    edit(folder, each_target(file=vars(bundles.File.holding("junk", junk))))
    refusal(folder, "cannot load this module of IREE 3.14.0", "build the bundle again")


@pytest.mark.parametrize("text", [b"", b"[]", b"3", b'{"format": 1', b"\xff\xfe", b'{"a":' * 10**5], ids=len)
def test_what_is_no_manifest_is_refused(tmp_path, text):
    (tmp_path / "manifest.json").write_bytes(text)
    refusal(tmp_path, "cannot be read as a manifest", "again")


@pytest.mark.parametrize("path", ["no/such/folder", __file__, None, "a\0"])
def test_what_is_no_bundle_is_refused(path):
    with pytest.raises(DragonError, match="folder"):
        runtime.load(path)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_writing_replaces_an_earlier_bundle_and_leaves_nothing_beside_it(folder, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(_writing, "_exchange", lambda one, other: False)
    next(folder.glob("*.vmfb")).write_bytes(b"earlier")
    rewrite(FORMAT_1, folder)
    assert bundles.read(folder).manifest == bundles.read(FORMAT_1).manifest
    assert contents(folder) | {"manifest.json": b""} == contents(FORMAT_1) | {"manifest.json": b""}
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", ["other/notes.txt", "other/manifest.json", "bundle/checks/notes.txt"])
def test_writing_never_removes_other_files(folder, tmp_path, name):
    (tmp_path / "other").mkdir()
    (tmp_path / name).write_text("{}")
    destination, _, within = name.partition("/")
    with pytest.raises(DragonError, match=f"holds (a )?{within}.*; .*name another"):
        rewrite(folder, tmp_path / destination)
    assert (tmp_path / name).read_text() == "{}"


def test_the_working_folder_is_not_replaced(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(DragonError, match="is the working folder"):
        rewrite(folder, ".")


def test_a_full_disk_leaves_the_earlier_bundle(folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DragonError, match="No space left on device; make room"):
        rewrite(folder)
    assert (contents(folder), list(folder.parent.iterdir())) == (contents(FORMAT_1), [folder])


@pytest.mark.parametrize(
    ("dies_in", "is_new"), [("os.fsync", False), ("_writing._exchange", False), ("shutil.rmtree", True)]
)
def test_a_killed_build_leaves_one_whole_bundle(folder, dies_in, is_new):
    program = f"""
import dataclasses, os, shutil, signal
from dragon_iree.bundle import _writing, read
old = read({str(folder)!r})
new = dataclasses.replace(old.manifest, checks=())
{dies_in} = lambda *arguments, **options: os.kill(os.getpid(), signal.SIGKILL)
_writing.write(old.path, new, {{file.name: old.content(file) for file in new.files}})
"""
    assert python("-c", program).returncode == -signal.SIGKILL
    assert (bundles.read(folder).manifest.checks == ()) == is_new
    assert verify(folder, "cpu").passed
    rewrite(FORMAT_1, folder)
