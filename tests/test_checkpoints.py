"""The forms in which people save the model. tests/data/checkpoints holds `TENSORS` as PyTorch saved them."""

import json
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from dragon_iree import BDHConfig, DragonError, _checkpoints, models
from dragon_iree._core import rope
from dragon_iree._platform import checksum
from tests.commands import ROOT
from tests.small_model import PATTERN, SMALL, THRESHOLDS, D, H, N, V

SHAPES = {
    "encoder": (2, 3, 4),
    "encoder_v": (2, 3, 4),
    "decoder": (8, 3),
    "embed.weight": (5, 3),
    "lm_head": (3, 5),
}
# Every dtype holds these exactly.
TENSORS = {
    name: np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 4 - number
    for number, (name, shape) in enumerate(SHAPES.items())
}
SAVED = ROOT / "tests" / "data" / "checkpoints"


def read_one(path):
    """With one layer, unless it says how many."""
    try:
        return _checkpoints.read(path)
    except DragonError as error:
        if "pass --layers" not in str(error):
            raise
    return _checkpoints.read(path, layers=1)


def holds_the_tensors(path):
    read = read_one(path)
    np.testing.assert_equal(read.tensors, TENSORS)
    return None if read.origins["layers"] == "given" else read.config.layers


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("prefix", ["", "_orig_mod.", "module._orig_mod.", "state_dict."])
def test_safetensors_and_npz(tmp_path, dtype, prefix):
    arrays = {
        prefix + name: each.astype(dtype) for name, each in (TENSORS | {"lm_gate": np.ones((3, 1))}).items()
    }
    save_file(arrays, tmp_path / "a.safetensors")
    np.savez(tmp_path / "a.npz", **arrays)
    assert holds_the_tensors(tmp_path / "a.safetensors") is holds_the_tensors(tmp_path / "a.npz") is None


@pytest.mark.parametrize(("name", "layers"), [("bare", None), ("nested", 3), ("config-object", 5)])
def test_pytorchs_own_files(name, layers):
    assert holds_the_tensors(SAVED / f"{name}.pt") == layers


def test_the_layer_count_comes_from_a_saved_config_and_is_never_guessed(tmp_path):
    path = tmp_path / "a.safetensors"
    save_file(TENSORS, path)
    with pytest.raises(DragonError, match="pass --layers"):
        models.build(tmp_path / "out", path)
    (tmp_path / "config.json").write_text(json.dumps({"n_layer": 7}))
    assert holds_the_tensors(path) == 7
    save_file(TENSORS, path, {"config": json.dumps({"n_layer": 4})})
    assert holds_the_tensors(path) == 4


def test_nothing_in_a_pickle_is_run(tmp_path):
    class Creates:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({"encoder": Creates()}))
    with pytest.raises(DragonError, match="encoder: needs to be a tensor"):
        read_one(tmp_path / "a.pt")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decoder": None}, "decoder: is missing"),
        ({"decoder": np.ones((3, 8))}, r"decoder: got shape \[3,8\], needs \[8,3\]"),
        ({"encoder": np.ones((8, 3))}, r"encoder: got shape \[8,3\], needs \[H,D,N\]"),
        ({"attn.freqs": np.ones(3)}, "attn.freqs: got shape"),
        ({"ln.weight": np.ones(3)}, "ln.weight: is no tensor of the BDH model"),
        ({"slots": np.ones(3, np.int64)}, "slots: is no tensor of the BDH model"),
        ({"lm_head": np.ones((3, 5), np.int8)}, "lm_head: needs to be a tensor of f32"),
        ({"lm_head": np.full((3, 5), np.nan)}, "lm_head: holds a NaN"),
        ({"module.encoder": np.ones((2, 3, 4))}, "holds encoder twice"),
    ],
)
def test_anything_else_is_refused_by_the_tensors_name(tmp_path, changes, message):
    save_file({name: each for name, each in (TENSORS | changes).items() if each is not None}, tmp_path / "a")
    with pytest.raises(DragonError, match=message):
        read_one(tmp_path / "a")


@pytest.mark.parametrize(
    "content", [None, b"", b"text", (SAVED / "bare.pt").read_bytes()[:-99]], ids=range(4)
)
def test_what_is_no_checkpoint_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "a").write_bytes(content)
    with pytest.raises(DragonError, match="; name a"):
        read_one(tmp_path / "a")


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "f16"},
        {"decay": [1, 1, 1]},
        {"decay": "fast"},
        {"threshold": np.nan},
        {"context": 1},
        {"layers": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_refused(tmp_path, options):
    with pytest.raises(DragonError, match=f"{next(iter(options))}: got"):
        models.build(tmp_path / "out", SAVED / "bare.pt", **{"layers": 1} | options)


def test_a_checkpoint_of_the_first_release_of_bdh_save_opens():
    """It is never made again. It holds the small model."""
    read = read_one(SAVED / "saved-1.safetensors")
    np.testing.assert_allclose(read.tensors.pop("attn.freqs").ravel(), rope.usual_freqs(np.arange(10)), 1e-7)
    np.testing.assert_equal((read.tensors, read.config.layers), (SMALL, 2))


def test_a_checkpoint_of_the_first_release_with_a_config_opens():
    """It is never made again. It holds the small model."""
    read = _checkpoints.read(SAVED / "saved-2.safetensors")
    np.testing.assert_equal(read.tensors, SMALL)
    assert read.config == BDHConfig(2, H, D, N, V, 8, decay="alibi", threshold=THRESHOLDS, pattern=PATTERN)
    assert (read.tokenizer.encode("jab"), read.window) == ([9, 0, 1], 9)


def test_a_damaged_checkpoint_of_ours_is_refused(tmp_path):
    checksum.save(path := tmp_path / "a.safetensors", TENSORS, {"n_layer": "2"})
    assert holds_the_tensors(path) == 2
    path.write_bytes(path.read_bytes()[:-3] + b"\1\2\3")
    with pytest.raises(DragonError, match="damaged or was edited"):
        read_one(path)


@pytest.mark.parametrize("stored", [None, np.float32], ids=["narrow", "widened"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_the_usual_frequencies_in_16_bits_are_taken_exactly(tmp_path, caplog, dtype, stored):
    tensors = load_file(ROOT / "examples" / "bdh-3m.safetensors")
    exact = tensors["attn.freqs"]
    save_file(tensors | {"attn.freqs": exact.astype(dtype).astype(stored or dtype)}, tmp_path / "a")
    np.testing.assert_allclose(
        _checkpoints.read(tmp_path / "a", layers=1).tensors["attn.freqs"], exact, rtol=3e-7
    )
    assert caplog.text.count("taking the exact ones") == 1

    other = (exact * 0.9).astype(dtype).astype(stored or dtype)
    save_file(tensors | {"attn.freqs": other}, tmp_path / "a")
    assert (read_one(tmp_path / "a").tensors["attn.freqs"] == other).all()
    assert ("is stored in 16 bits" in caplog.text) == (stored is None)
