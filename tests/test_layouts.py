"""Checkpoints as public BDH projects lay them out. Each test writes small files of that layout."""

import argparse
import contextlib
import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from dragon_iree import BDHConfig, BlockPattern, DragonError, _checkpoints
from dragon_iree._core.config import as_json, tensor_shapes
from dragon_iree._core.rope import usual_freqs
from dragon_iree._tokenizers.kinds import Bytes, Characters, parse
from tests import burn_files, texts

PLAIN = BDHConfig(3, 2, 4, 6)
SIZES = {"n_layer": 3, "n_embd": 4, "n_head": 2, "dropout": 0.0, "mlp_internal_dim_multiplier": 3}
FREQS = {"attn.freqs": usual_freqs(np.arange(6)).astype(np.float32).reshape(1, 1, 1, 6)}
BURN = replace(PLAIN, vocabulary=6, context=64, rope=False, decay="alibi", learned_norm=True)
TABLE = {"chars": [*"\0\1\2\3ab"], "pad": 0, "bos": 1, "eos": 2, "unk": 3}


def weights(config=PLAIN, prefix=""):
    """Every dtype holds them exactly."""
    random = np.random.default_rng(0)
    return {
        prefix + name: random.integers(-64, 64, shape).astype(np.float32) / 8
        for name, shape in tensor_shapes(config).items()
    }


def state_dict(config=PLAIN, prefix=""):
    arrays = weights(config, prefix) | {prefix + name: each for name, each in FREQS.items()}
    return {name: torch.from_numpy(each) for name, each in arrays.items()}


@pytest.fixture
def write(tmp_path):
    """Writes a file in the format that its name has, and returns its path."""

    def written(name, content):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        if isinstance(content, bytes):
            file.write_bytes(content)
        elif file.suffix == ".json":
            file.write_text(json.dumps(content))
        elif file.suffix == ".npz":
            np.savez(file, **content)
        else:
            (save_file if file.suffix == ".safetensors" else torch.save)(content, file)
        return file

    return written


@pytest.fixture
def loads(caplog):
    def check(path, config=PLAIN, text=Bytes(), warning=None, **options):  # noqa: B008
        caplog.clear()
        saved = _checkpoints.read(path, **options)
        assert (saved.config, saved.tokenizer) == (config, text)
        np.testing.assert_equal(
            {name: saved.tensors[name] for name in saved.tensors.keys() - FREQS}, weights(config)
        )
        assert warning in caplog.text if warning else not caplog.text
        return saved

    return check


@pytest.mark.parametrize("prefix", ["", "_orig_mod.", "module.backbone.", "net.bdh."])
@pytest.mark.parametrize("nest", [None, "model", "model_state_dict", "model_state", "anything"])
def test_any_nest_and_prefix(write, loads, nest, prefix):
    tensors = state_dict(prefix=prefix)
    moments = {"state": {0: {"exp_avg": torch.ones(3)}}, "mu": dict(tensors)}
    saved = {nest: tensors, "optimizer": moments, "state": [torch.ones(2, 2)], "step": 5} if nest else tensors
    loads(write("a.pth", saved), layers=3)


def test_of_two_models_the_one_under_a_usual_name_is_taken(write, loads):
    other = {name: each * 2 for name, each in state_dict().items()}
    loads(write("a.pt", {"ema": other, "model": state_dict()}), layers=3)
    with pytest.raises(DragonError, match=r"holds both student\.encoder_v and teacher\.encoder_v"):
        _checkpoints.read(write("a.pt", {"student": state_dict(), "teacher": other}))


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize("name", ["config", "cfg"])
def test_a_config_in_the_file(write, loads, name, as_object):
    fields = SIZES | {"vocab_size": 256, "per_layer_weights": False, "k_sparse_ratio": 0.0, "model": "bdh"}
    fields |= {"alibi_slope": 0.25, "no_bptt": True, "block_size": 32, "attn_window": None}
    saved = {"model_state": state_dict(), name: argparse.Namespace(**fields) if as_object else fields}
    found = loads(write("a.pt", saved), replace(PLAIN, context=32, decay=math.exp(-0.25)))
    assert f"decay: {math.exp(-0.25)} ({name}.alibi_slope in a.pt)" in list(found.summary())


def test_a_tokenizer_in_the_file(write, loads):
    saved = {"model": state_dict(), "config": SIZES, "block_size": 16, "arch": "bdh"}
    loads(write("a.pt", saved | {"tokenizer": {"type": "bytes"}}), replace(PLAIN, context=16))
    config, proto = replace(PLAIN, context=16, vocabulary=280), texts.sentence_piece()
    for model in (torch.tensor(list(proto), dtype=torch.uint8), proto):
        saved |= {"model": state_dict(config), "tokenizer": {"type": "sentencepiece", "model": model}}
        loads(write("a.pt", saved), config, parse(proto))
    # A tokenizer that is named and absent is not bytes, whatever the vocabulary.
    saved |= {"model": state_dict(), "tokenizer": {"type": "tiktoken", "name": "gpt2"}}
    loads(write("a.pt", saved), replace(PLAIN, context=16), None)


def test_a_tokenizer_beside_the_file(write, loads):
    config, bpe = replace(PLAIN, vocabulary=263), parse(texts.byte_level())
    path = write("a.pt", {"model": state_dict(config, "_orig_mod."), "config": SIZES})
    loads(path, config, None)
    write("vocab.json", TABLE)
    loads(path, config, None, "vocab.json: has 6 tokens, and the model has 263")
    write("vocab.json", TABLE).unlink()
    write("bpe8k.json", bpe.content)
    loads(path, config, bpe)
    loads(path, config, Bytes(), tokenizer="bytes")


def test_an_export_with_its_config_and_its_tokenizers_folder(write, loads):
    config, pieces = replace(PLAIN, vocabulary=parse(texts.word_piece()).size), texts.word_piece()
    fields = SIZES | {
        "tokenizer_type": "wordpiece",
        "tokenizer_path": "/elsewhere/tokenizer",
        "eos_token_id": 2,
    }
    write("tokenizer/tokenizer.json", pieces)
    write("tokenizer/tokenizer_config.json", {"tokenizer_type": "wordpiece"})
    saved = {
        "model_state_dict": state_dict(config),
        "config": fields,
        "train_args": {"block_size": 8, "odd": 1},
    }
    loads(write("checkpoint-1.pt", saved), replace(config, context=8), parse(pieces))
    for encoding in ("utf-8-sig", "utf-16"):
        write("config.json", json.dumps(fields).encode(encoding))
        loads(write("model.pt", state_dict(config)), config, parse(pieces))


def test_an_attention_window_is_the_context(write, loads):
    saved = {"model_state": state_dict(), "config": SIZES | {"attn_window": 9, "latent_token_id": None}}
    assert loads(write("a.pt", saved), replace(PLAIN, context=9)).window == 9
    assert loads(write("a.pt", saved | {"block_size": 4}), replace(PLAIN, context=4)).window == 9
    config = replace(PLAIN, context=9, vocabulary=257)
    saved = {"model_state": state_dict(config), "config": saved["config"] | {"latent_token_id": 256}}
    loads(write("a.pt", saved), config, Bytes(0, 1), "latent_token_id in a.pt: training masked")


def test_mlx(write, loads):
    arrays = {name.replace(".", "_"): each for name, each in (weights() | FREQS).items()}
    arrays |= {"step": np.array([5]), "loss": np.array([1.5]), "lm_gate": np.ones((4, 1))}
    assert "attn.freqs" in loads(write("a.npz", arrays), layers=3).tensors
    with pytest.raises(DragonError, match=r"attn\.freqs: differs within a pair.*is implemented$"):
        _checkpoints.read(write("a.npz", arrays | {"attn_freqs": np.arange(6.0)}), layers=3)


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("tied", [None, False])
def test_a_hugging_face_folder(write, loads, tied, shards):
    config = replace(PLAIN, context=512, tied_head=tied is None)
    arrays = weights(config, "backbone.")
    if tied is False:
        arrays["lm_head.weight"] = arrays.pop("backbone.lm_head").T.copy()
    fields = {"model_type": "bdh", "num_hidden_layers": 3, "hidden_size": 4, "num_attention_heads": 2}
    fields |= {"max_position_embeddings": 512, "sliding_window": 8, "architectures": ["BDHForCausalLM"]}
    folder = write("config.json", fields | ({} if tied is None else {"tie_word_embeddings": tied})).parent
    if shards == 1:
        write("model.safetensors", arrays)
    else:
        places = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(arrays)}
        for file in set(places.values()):
            write(file, {name: each for name, each in arrays.items() if places[name] == file})
        write("model.safetensors.index.json", {"weight_map": places})
    loads(folder, config, None)
    write("tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer"})
    assert loads(folder, config, Bytes(3, eos=1)).chat == {}
    write("tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer", "eos_token": {"content": "</s>"}})
    write("chat_template.jinja", b"{{ eos_token }}")
    assert _checkpoints.read(folder).chat == {"chat_template": "{{ eos_token }}", "eos_token": "</s>"}


def burn_record(config=BURN, *between):
    own = weights(config)
    norm = [own["norm.gamma"], own["norm.beta"], *np.ones((2, 1), np.float32)] if config.learned_norm else []
    matrices = [own[name].astype(np.float16) for name in ("encoder", "encoder_v", "decoder")]
    head = weights(replace(config, tied_head=False))["lm_head"]
    return burn_files.record(
        bytes(20),
        own["embed.weight"],
        bytes(3),
        *norm,
        bytes(20),
        *between,
        *matrices,
        bytes(9),
        b"\1",
        head,
        bytes(15),
    )


def test_burns_first_layout(write, loads):
    config = replace(BURN, learned_norm=False)
    path = write("model.bin", burn_record(config))
    with pytest.raises(DragonError, match="pass --layers"):
        _checkpoints.read(path)
    write("config.json", {"run_name": "a", "block_size": 64, "overrides": SIZES | {"block_size": None}})
    write("vocab.json", TABLE)
    loads(path, config, parse(json.dumps(TABLE).encode()))


@pytest.mark.parametrize("between", [(), (np.ones((2, 6), np.float32),)], ids=["DragonModel", "BDH"])
def test_a_run_of_burn_dragon(write, loads, between):
    path = write("checkpoint/model-1.bin", burn_record(BURN, *between))
    write("config.json", {"block_size": 64, "overrides": {"n_layer": None}})
    loads(path, replace(BURN, layers=6), None)
    model = SIZES | {"rotary_embedding": "rope", "normalization": {"kind": "rms_norm", "eps": 1e-6}}
    model |= {"sequence_kernel": {"memory_system": "linear_attention"}, "summary_memory": {"enabled": False}}
    model |= {"language_head": {"type": "standard_token_classification"}, "relu_threshold": 9}
    targets = {"kind": "explicit_thresholds", "x_threshold": 0.5, "y_threshold": 0.25}
    model |= {"initialization": {"kind": "any", "firing_targets": targets}}
    dataset = {"tokenizer": {"type": "char"}}
    write("training_config.json", {"model": model, "training": {"block_size": 32}, "dataset": dataset})
    write("tokenizer.json", TABLE)
    config = replace(BURN, context=32, rope=True, decay=1.0, norm="rms", norm_eps=1e-6, threshold=(0.5, 0.25))
    loads(path, config, parse(json.dumps(TABLE).encode()))


@pytest.mark.parametrize("form", ["aligned", "older", "parts"])
def test_a_burnpack(write, loads, form):
    config = replace(BURN, vocabulary=259, tied_head=True)
    arrays = {name: each.astype(np.float16) for name, each in weights(config).items()}
    arrays |= {"norm.alpha": np.ones(1), "rwkv_time_decay": np.ones((2, 6)), "lm_head": np.ones((4, 259))}
    fields = {"model": SIZES | {"tie_input_output_embeddings": True}, "training": {"block_size": 64}}
    path = write("training_config.json", fields | {"dataset": {"tokenizer": {"type": "byte"}}}).with_name(
        "a.bpk"
    )
    if form == "parts":
        parts = [
            write(f"a.bpk.part-{n}.bpk", burn_files.pack(dict([*arrays.items()][n::2]))) for n in range(2)
        ]
        write("a.bpk.parts.json", {"parts": [{"path": each.name} for each in parts]})
    else:
        write("a.bpk", burn_files.pack(arrays, form == "aligned"))
    loads(path, config, Bytes(0, 3, 257))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("k_sparse_ratio", 0.1), ("rotary_embedding", "pope"), ("per_layer_weights", True), ("arch", "gpt"),
        ("model", "bdh-prime"), ("diff_attn", True), ("forget_mode", "data"), ("use_abs_pos", True),
        ("normalization", {"kind": "dyt"}), ("sequence_kernel", "mamba"), ("residual_connector", "mhc"),
        ("initialization", {"firing_targets": {"kind": "gaussian_estimate"}}),
        ("latent_reasoning", {"enabled": True}),
        ("latent_fanout_schedule", {"type": "geometric"}), ("rollout_fast_steps_per_slow_step", 2),
        ("language_head", {"type": "nca_factorized_patch"}), ("n_layer", "many"), ("attn_window", -1),
    ],
    ids=str,
)  # fmt: skip
def test_a_key_that_changes_the_mathematics_is_refused_by_name(write, key, value):
    with pytest.raises(DragonError, match=rf"config\.{key} is "):
        _checkpoints.read(write("a.pt", {"model": state_dict(), "config": SIZES | {key: value}}))
    write("config.json", SIZES | {key: value})
    with pytest.raises(DragonError, match=rf"config\.json: {key} is "):
        _checkpoints.read(write("a.safetensors", weights()))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("encoder.0", "of one layer"), ("layers.1.encoder_v", "of one layer"),
        ("decoder_x", "as in the paper"), ("Dx", "as in the paper"),
        ("pos.weight", "would differ"), ("time_step", "would differ"),
        ("norm.alpha", "would differ"),
    ],
)  # fmt: skip
def test_a_tensor_that_changes_the_mathematics_is_refused_by_name(write, name, reason):
    with pytest.raises(DragonError, match=f"bdh_state_dict.{name}: .*{reason}") as refusal:
        _checkpoints.read(write("a.pt", {"bdh_state_dict": state_dict() | {name: torch.ones(2)}}), layers=3)
    assert "remove" not in str(refusal.value)


def test_what_is_passed_over_is_said(write, loads):
    saved = {"model": state_dict(), "config": SIZES | {"lr": 0.1, "gating": "soft", "sinks": 4}}
    loads(write("a.pt", saved), warning="not known, and not used: config.gating, config.sinks")
    loads(write("a.pt", state_dict() | {"attn.scale": torch.tensor(2.0)}), warning="attn.scale", layers=3)
    write("config.json", {"n_layer": 9, "n_embd": 768})
    loads(
        write("a.pt", saved | {"config": SIZES}),
        warning="is 768, and the tensors have 4; so that file is not",
    )
    with pytest.raises(DragonError, match="pass --tied-head"):
        _checkpoints.read(write("a.npz", weights(replace(PLAIN, tied_head=True))), layers=3)


def test_ours_has_every_option_and_a_flag_wins_aloud(tmp_path, write, loads):
    options = {"decay": (0.5, 1.0), "threshold": 0.25, "pattern": BlockPattern.from_blocks(2, [2, 0])}
    options |= {"norm": "rms", "norm_eps": 0.1, "rope_theta": 99.0, "tied_head": True, "context": 7}
    config, table = replace(PLAIN, vocabulary=3, learned_norm=True, **options), Characters("ab\n")
    for name in "ab":
        _checkpoints.save(path := tmp_path / name, config, weights(config), table)
    assert path.read_bytes() == (tmp_path / "a").read_bytes()
    write("config.json", b"never read")
    loads(path, config, table)
    loads(path, config, table, **options)
    loads(path, replace(config, threshold=(0.25, 0.25)), table, threshold=(0.25, 0.25))
    loads(
        path, replace(config, decay=1.0), table, "decay: got 1.0, and the saved one is (0.5, 1.0)", decay=1.0
    )
    loads(path, replace(config, layers=9), table, "layers: got 9, and the saved one is 3", layers=9)
    loads(path, config, Bytes(), "tokenizer: got bytes", tokenizer="bytes")
    path.write_bytes(path.read_bytes().replace(b"0.25", b"0.75"))
    with pytest.raises(DragonError, match="damaged or was edited"):
        _checkpoints.read(path)
    write("config.json", as_json(config))
    loads(write("c.safetensors", weights(config)), config, None)


def test_each_bad_file_gets_its_true_cause(write, tmp_path):
    torch.save(state_dict(), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    whole = {
        name: write(name, weights() if "safe" in name else state_dict()).read_bytes()
        for name in ("a.pt", "a.safetensors")
    }
    whole |= {"a.bin": burn_record()[:-20], "a.bpk": burn_files.pack(weights())}
    for path, cause in (
        (tmp_path / "old.pt", "legacy format"),
        (
            write("pointer.pt", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
            "Git LFS pointer",
        ),
        *((write(name, content[:-30]), "cut short") for name, content in whole.items()),
        (write("object.pt", torch.nn.Linear(1, 1)), "save the model's state_dict"),
        (tmp_path, r"holds a\.bpk and a\.pt; name one"),
    ):
        with pytest.raises(DragonError, match=cause):
            _checkpoints.read(path, layers=3)
    write("config.json", b'{"n_layer": 3,}')
    with pytest.raises(DragonError, match=r"config\.json: does not parse as JSON: .* line 1"):
        _checkpoints.read(write("b.safetensors", weights()))


def test_safetensors_that_end_as_a_zip_does(write):
    end = np.frombuffer(b"PK\5\6".ljust(24, b"\0"), np.float32)
    arrays = weights()
    arrays["lm_head"].reshape(-1)[-6:] = end
    assert (
        _checkpoints.read(write("a.safetensors", arrays), layers=3).tensors["lm_head"] == arrays["lm_head"]
    ).all()


@pytest.mark.parametrize("name", ["a.bin", "a.bpk", "a.pt", "a.npz", "a.safetensors", "config.json"])
def test_a_fuzzed_file_loads_or_is_refused(write, name):
    arrays, random, refused = weights(BURN), np.random.default_rng(0), 0
    fields = {"overrides": SIZES | {"normalization": {"kind": "rms_norm", "eps": 1}, "relu_threshold": 0.5}}
    content = {"a.bin": burn_record(), "a.bpk": burn_files.pack(arrays), "config.json": fields}
    content["a.pt"] = {"model": state_dict(BURN), "config": SIZES}
    whole, path = write(name, content.get(name, arrays)).read_bytes(), write("b.npz", arrays)
    for _ in range(500):
        damaged = bytearray(whole)
        for place in random.integers(len(whole) - 2, size=random.integers(1, 4)):
            damaged[place : place + random.integers(3)] = random.choice([random.bytes(1), b"\xfd", b"9", b""])
        file = write(name, bytes(damaged))
        with contextlib.suppress(DragonError):
            _checkpoints.read(path if name == "config.json" else file, layers=3)
            refused -= 1
        refused += 1
    assert refused > 100
