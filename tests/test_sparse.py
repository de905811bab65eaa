"""The decode step skips what is zero and keeps decay in a scale, and neither changes a result."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from dragon_iree import DragonError, models, ops
from dragon_iree.conformance._verify import verify
from tests.small_model import (
    ODD_DECAY,
    PATTERN,
    SMALL,
    THRESHOLDS,
    H,
    V,
    build_small,
    error,
    int8_options,
    loop,
    rounded,
)

TOKENS = np.random.default_rng(1).integers(V, size=(2, 50))


@pytest.mark.each_device(slow_on_vulkan=True)
def test_int8_weights_and_every_kind_of_decay_by_any_mix_of_prefill_and_decode(int8, setup, tmp_path):
    model, expected = models.load(int8, setup.device), loop(TOKENS, tensors=rounded(SMALL), decay=ODD_DECAY)
    assert model.module.manifest.metadata["layout"] == {"order": "H,N,D", "element": "int8", "block": 7}
    stream = model.stream(2)
    logits = [stream.feed(piece) for piece in np.split(TOKENS[:, :45], [*range(1, 10), *range(14, 45)], 1)]
    assert error(np.concatenate(logits, 1), expected[:, :45]) < 1e-4
    # 40 tokens were decoded, and the first head folded its scale in at the 21st.
    assert np.allclose(np.asarray(stream._state["scale"]) / [0.25**19, 1, (-1.0625) ** 40], 1)
    stream.save(tmp_path / "state")
    for each in (stream.fork(), model.restore(tmp_path / "state"), stream):
        logits = [each.feed(piece) for piece in np.split(TOKENS[:, 45:], [1], 1)]
        assert error(np.concatenate(logits, 1), expected[:, 45:]) < 1e-4


@pytest.mark.each_device(slow_on_vulkan=True)
def test_a_state_in_bf16_is_half_the_size_and_near_the_float64_model(setup, needs_vulkan, tmp_path):
    if setup.device == "vulkan":
        needs_vulkan()
    embd, random = 7 if setup.device == "cpu" else 8, np.random.default_rng(2)
    tensors = {
        name: random.standard_normal([embd if size == 7 else size for size in small.shape], np.float32) / 2
        for name, small in SMALL.items()
    }
    save_file(tensors, tmp_path / "checkpoint")
    options = {
        "layers": 2,
        "decay": ODD_DECAY,
        "threshold": THRESHOLDS,
        "modules_only": True,
        **setup._asdict(),
    }
    models.build(tmp_path / "model", tmp_path / "checkpoint", state="bf16", **options)
    model, expected = models.load(tmp_path / "model", setup.device), loop(TOKENS, 0, tensors, ODD_DECAY, None)
    stream = model.stream(2)
    logits = [stream.feed(piece) for piece in np.split(TOKENS[:, :45], [1, 2, 18, 40, 42], 1)]
    assert {np.asarray(each).nbytes for each in stream._rhos.values()} == {2 * 2 * H * 10 * embd}
    stream.save(tmp_path / "state")
    for each in (stream.fork(), model.restore(tmp_path / "state")):
        assert 1e-4 < error(np.concatenate([*logits, each.feed(TOKENS[:, 45:])], 1), expected) < 1e-2
    stream.reset([1])
    assert error(stream.feed(TOKENS[:, :9])[1], expected[1, :9]) < 1e-4
    if embd == 7:
        with pytest.raises(DragonError, match="on a GPU, bf16 needs a D that is a multiple of 4"):
            models.build(
                tmp_path / "no",
                tmp_path / "checkpoint",
                state="bf16",
                **options | {"target": "vulkan-desktop"},
            )


@pytest.mark.slow
@pytest.mark.each_device
def test_an_int8_model_passes_verify(setup, needs_vulkan, tmp_path):
    if setup.device == "vulkan":
        needs_vulkan()
    path = build_small(tmp_path / "model", setup.target, *int8_options(setup))
    # A GPU's chunk is so long that prefill's vector past its edge is also the large one.
    count = 13 if setup.device == "cpu" else 12
    assert verify(path, setup.device).summary == f"{count} passed, 0 failed, 0 not run"


@pytest.mark.each_device(slow_on_vulkan=True)
def test_a_step_in_place_leaves_the_rows_of_a_zero_query_unread(int8, setup):
    """Such a row holds NaN here. The head with no decay takes the dense step, so its rows hold none."""
    model = models.load(int8, setup.device)
    rhos = {name: np.array(rho) for name, rho in model.stream(2)._rhos.items()}
    for rho in rhos.values():
        rho[:, ::2, PATTERN.mask(rho.shape[2]) == 0] = np.nan
    stream = models.Stream(model.module, rhos, 0)
    logits = np.concatenate([stream.feed(token) for token in np.split(TOKENS[:, :4], 4, 1)], 1)
    assert error(logits, loop(TOKENS[:, :4], tensors=rounded(SMALL), decay=ODD_DECAY)) < 1e-4


def test_a_step_whose_latents_end_within_a_second_span_and_whose_rows_pass_the_registers(setup, tmp_path):
    embd, latent, random = 270, 1098, np.random.default_rng(2)
    sizes = {7: embd, 10: latent, H * 10: H * latent}
    tensors = {
        name: random.standard_normal([sizes.get(size, size) for size in small.shape], np.float32) / 16
        for name, small in SMALL.items()
    }
    save_file(tensors, tmp_path / "checkpoint")
    options = {
        "layers": 2,
        "decay": ODD_DECAY,
        "threshold": THRESHOLDS,
        "modules_only": True,
        **setup._asdict(),
    }
    models.build(tmp_path / "model", tmp_path / "checkpoint", **options)
    stream = models.load(tmp_path / "model", setup.device).stream(2)
    # The sixteen tokens go into the tail.
    logits = np.concatenate(
        [stream.feed(each) for each in np.split(TOKENS[:, :23], [*range(1, 7), 22], 1)], 1
    )
    assert error(logits, loop(TOKENS[:, :23], tensors=tensors, decay=ODD_DECAY, pattern=None)) < 1e-4


def test_int8_rows_are_stored_as_bytes_and_a_row_of_zeros_stays_one(int8):
    stored = load_file(int8 / "weights.safetensors")
    assert {stored[f"{name}.rows"].dtype.name for name in ("encoder", "encoder_v", "decoder")} == {"int8"}
    zeros = models.pack(SMALL | {"decoder": 0 * SMALL["decoder"]}, weights="int8")["decoder"]
    assert not any(array.any() for array in zeros.values())


def test_bad_weights_and_arguments_are_refused_by_name():
    for options, message in (
        ({"weights": "int4"}, "weights: got 'int4'"),
        ({"tensors": SMALL | {"attn.freqs": np.arange(10.0)}}, "attn.freqs: differs within a pair"),
        ({"tensors": None}, "tensors: got NoneType"),
    ):
        with pytest.raises(DragonError, match=message):
            models.pack(**{"tensors": SMALL} | options)
    weights = models.pack(SMALL)
    good = {"x": np.ones((1, 1, 1, 7)), "rhos": [np.ones((1, H, 10, 7))], "weights": weights, "position": [0]}
    assert ops.bdh_layers(**good)[0].shape == (1, 1, 1, 7)
    for change, message in (
        ({"x": np.ones((2, 1, 1, 7))}, "x: got"),
        ({"rhos": []}, "rhos: needs"),
        ({"rhos": [np.ones((1, H, 12, 7))]}, "mask: got"),
        ({"position": [0.5]}, "position: got"),
        ({"scale": np.ones(H)}, "scale: got"),
        ({"weights": SMALL}, "weights: needs"),
        ({"dtype": "f16"}, "dtype: got f16"),
        ({"state": "f16"}, "state: got 'f16', needs f32 or bf16"),
    ):
        with pytest.raises(DragonError, match=message):
            ops.bdh_layers(**good | change)
