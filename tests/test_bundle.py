"""A bundle's files: what is refused on reading, and what writing never loses."""

import json
import shutil
from pathlib import Path

import pytest

from dragon_iree import DragonError, runtime
from dragon_iree import bundle as bundles


@pytest.fixture
def folder(bundle, tmp_path):
    return Path(shutil.copytree(bundle, tmp_path / "bundle"))


def rewrite(folder, destination=None):
    opened = bundles.read(folder)
    files = {
        file.name: opened.content(file)
        for file in (opened.manifest.stablehlo, opened.manifest.targets[0].file)
    }
    return bundles.write(destination or folder, opened.manifest, files)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_module_without_its_last_byte_is_refused(folder):
    (module,) = folder.glob("*.vmfb")
    module.write_bytes(module.read_bytes()[:-1])
    with pytest.raises(DragonError, match="SHA-256"):
        runtime.load(folder)
    module.unlink()
    with pytest.raises(DragonError, match="No such file"):
        runtime.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=2), "format 2, and this release reads format 1"),
        (lambda manifest: manifest.pop("entries"), "has no 'entries'"),
        (lambda manifest: manifest["targets"][0]["file"].update(name="../other.vmfb"), "outside the bundle"),
    ],
)
def test_a_bad_manifest_is_refused(folder, change, message):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DragonError, match=message):
        runtime.load(folder)


@pytest.mark.parametrize("text", [b"", b"[]", b"3", b'{"format": 1', b"\xff\xfe"])
def test_what_is_no_manifest_is_refused(tmp_path, text):
    (tmp_path / "manifest.json").write_bytes(text)
    with pytest.raises(DragonError, match="cannot be read as a manifest"):
        runtime.load(tmp_path)


@pytest.mark.parametrize("path", ["no/such/folder", __file__, None])
def test_what_is_no_bundle_is_refused(path):
    with pytest.raises(DragonError, match="folder"):
        runtime.load(path)


def test_writing_replaces_an_earlier_bundle_and_leaves_nothing_beside_it(folder):
    before = contents(folder)
    rewrite(folder)
    assert contents(folder) == before
    assert list(folder.parent.iterdir()) == [folder]


def test_writing_never_removes_other_files(folder, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    for destination in (other, folder):
        (destination / "notes.txt").write_text("mine")
        with pytest.raises(DragonError, match=r"holds notes\.txt"):
            rewrite(folder, destination)
        assert (destination / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_earlier_bundle(folder, monkeypatch):
    def full(self, content):
        raise OSError(28, "No space left on device")

    before = contents(folder)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(DragonError, match="No space left"):
        rewrite(folder)
    assert contents(folder) == before
