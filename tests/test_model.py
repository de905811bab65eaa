"""The whole model: the example against pathwaycom/bdh's own results, and other sizes against a loop."""

import contextlib
import copy
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from dragon_iree import DragonError, bundle, cli, models
from dragon_iree.conformance._verify import verify
from dragon_iree.models._sampling import Sampler
from tests.commands import FORMAT_1, ROOT, dragon_iree, run_the_python_in
from tests.setups import Setup
from tests.shaders import complaints
from tests.small_model import DECAY, PATTERN, RANDOM, SMALL, THRESHOLDS, V, error, loop
from tests.test_without_python import check_all

EXPECTED = np.load(ROOT / "tests" / "data" / "bdh-3m.expected.npz")


@pytest.mark.parametrize("setup", [Setup("vulkan-portable", "tiled")], ids=str)
def test_the_examples_shaders_are_valid(example, spirv_val):
    assert complaints(example, spirv_val()) == []


@pytest.mark.each_device(slow_on_vulkan=True)
def test_the_example_gives_the_reference_models_logits_by_any_mix_of_prefill_and_decode(
    example, setup, briefly
):
    model, tokens, expected = models.load(example, setup.device), EXPECTED["tokens"][:-1], EXPECTED["logits"]
    for cuts in [[1, 2, 307, 308, 309]] if briefly else ([], range(1, 12), [1, 2, 70, 71, 72]):
        stream, end = model.stream(), 310 if not cuts else cuts[-1] + 2
        logits = np.concatenate([stream.feed(piece) for piece in np.split(tokens[:end], cuts)])
        assert max(map(error, logits, expected)) < 1e-4
    assert set(model.module.profile()) == {"prefill", "decode"}


def generate(path, *arguments, **options):
    command = [sys.executable, "-m", "tests.lavapipe", "generate", path, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, cwd=ROOT, **options)


@pytest.mark.each_device(slow_on_vulkan=True)
def test_generate_prints_the_reference_models_greedy_text(example, setup):
    done = generate(
        example, "--prompt", "ROMEO:\n", "--max-tokens", 120, "--temperature", 0, "--device", setup.device
    )
    assert (done.returncode, done.stdout) == (0, EXPECTED["greedy"].tobytes())
    assert b"tokens per second" in done.stderr


def test_generate_reads_standard_input_and_writes_only_utf_8(example):
    options = "--max-tokens", 40, "--temperature", 50, "--seed", 1
    first, second = (
        generate(example, *options, input=b"\xc3\xa9\xff\xe2", env=os.environ | {"LC_ALL": "C"}) for _ in "12"
    )
    assert first.stdout == second.stdout
    assert first.stdout.decode().startswith("é\ufffd")
    for arguments, message in (
        (["--prompt", ""], b"prompt: needs"),
        (["--prompt", "a", "--temperature", "nan"], b"temperature: got nan"),
        (["--prompt", "a", "--top-k", 0], b"top_k: got 0"),
    ):
        done = generate(example, *arguments)
        assert (done.returncode, done.stdout, done.stderr.count(b"\n"), message in done.stderr) == (
            1,
            b"",
            1,
            True,
        )


def test_int8_and_a_bf16_state_cost_the_example_under_half_a_percent_of_its_loss(tmp_path):
    checkpoint, tokens = ROOT / "examples" / "bdh-3m.safetensors", EXPECTED["tokens"]
    options = {"layers": 6, "weights": "int8", "state": "bf16", "target": "cpu", "modules_only": True}
    stream = models.load(models.build(tmp_path, checkpoint, **options).path).stream()
    numbers = sum(each.size for each in load_file(checkpoint).values())
    assert (tmp_path / "weights.safetensors").stat().st_size < 1.04 * numbers
    # A token at a time, so that the state is rounded most often.
    logits = np.concatenate([stream.feed([token]) for token in tokens[:-1]])
    loss = (np.logaddexp.reduce(logits, 1) - logits[np.arange(len(logits)), tokens[1:]]).mean()
    assert loss == pytest.approx(EXPECTED["loss"], rel=0.005)


def test_the_python_in_the_docs_runs(example, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "model").symlink_to(example)
    run_the_python_in("docs/model.md", tmp_path)


def test_other_sizes_and_options_in_batches_and_far_along(small):
    model, tokens = models.load(small), RANDOM.integers(V, size=(3, 200))
    stream = model.stream(3)
    logits = np.concatenate([stream.feed(piece) for piece in np.split(tokens, [1, 1, 190, 191], 1)], 1)
    assert (error(logits, loop(tokens)) < 1e-4, stream.position) == (True, 200)
    for start in (10**6, 2**31 - 999):
        far = models.Stream(model.module, model.stream(3)._rhos, start)
        logits = np.concatenate([far.feed(piece) for piece in np.split(tokens[:, :30], [28, 29], 1)], 1)
        assert error(logits, loop(tokens[:, :30], start)) < 1e-4
    assert verify(small).summary == "13 passed, 0 failed, 0 not run"
    check_all(small, "cpu")


def test_a_stream_is_forked_saved_and_restored(small, example, tmp_path):
    model, tokens = models.load(small), RANDOM.integers(V, size=20)
    stream = model.stream()
    stream.feed(tokens[:8])
    stream.feed(tokens[8:9])
    stream.save(tmp_path / "state")
    twin, copies = stream.fork(), (copy.copy(stream), *copy.deepcopy([stream]))
    for wrong in ([V], [-1], [0.5], "text", [[1], [2]]):
        with pytest.raises(DragonError, match="tokens: got"):
            stream.feed(wrong)
    for each in (stream, twin, *copies, models.load(small).restore(tmp_path / "state")):
        assert error(each.feed(tokens[9:]), loop(tokens[None])[0, 9:]) < 1e-4
    with pytest.raises(DragonError, match="a state of another model"):
        models.load(example).restore(tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:-1])
    for path in (tmp_path / "state", tmp_path / "absent", small / "weights.safetensors"):
        with pytest.raises(DragonError, match="cannot be read as a state"):
            model.restore(path)


def test_a_model_of_format_2_and_its_saved_state_open():
    """They are never made again. The model is the small one, and the state has had the tokens 1 to 5."""
    folder = FORMAT_1.with_name("format-2")
    assert verify(folder / "model").passed
    config = models.load(folder / "model").config
    assert (config.threshold, config.pattern.mask(10).tolist()) == (THRESHOLDS, PATTERN.mask(10).tolist())
    assert config.decay == pytest.approx(DECAY)
    stream = models.load(folder / "model").restore(folder / "state.safetensors")
    logits = np.concatenate([stream.feed([6]), stream.feed([7, 8])])
    assert error(logits, loop(np.arange(1, 9)[None])[0, 5:]) < 1e-4


def test_a_stream_that_was_interrupted_within_an_update_refuses_to_go_on(small, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    model = models.load(small)
    stream = model.stream()
    with monkeypatch.context() as patch:
        patch.setattr(model.module, "call", interrupted)
        with pytest.raises(KeyboardInterrupt):
            stream.feed([1, 2, 3, 4, 5])
    for use in (stream.fork, functools.partial(stream.feed, [1])):
        with pytest.raises(DragonError, match="was interrupted"):
            use()


def test_sampling_and_the_context(small, caplog):
    model = models.load(small)
    sample = functools.partial(model.generate_tokens, [1, 2, 3])

    text, start = [1, 2, 3], 0
    for _ in range(20):
        start = len(text) - 4 if len(text) - start > 8 else start
        text.append(loop(np.array([text[start:]]))[0, -1].argmax())
    assert list(sample(20, temperature=0, window=True)) == list(sample(20, top_k=1, window=True)) == text[3:]
    assert not caplog.text
    assert list(sample(20, temperature=0)) != text[3:]
    assert caplog.text.count("past the 8 tokens") == 1

    logits = loop(np.array([[1, 2, 3]]))[0, -1]
    odds = np.exp(logits / 2) * (logits >= np.sort(logits)[-3])
    counts = np.bincount(
        [next(sample(1, temperature=2, top_k=3, seed=seed)) for seed in range(400)], minlength=V
    )
    assert ((counts > 0) == (odds > 0)).all()
    assert np.abs(counts / 400 - odds / odds.sum()).max() < 0.08
    with pytest.raises(DragonError, match="call generate_tokens"):
        models.load(FORMAT_1.with_name("format-2") / "model").generate("text")
    with pytest.raises(DragonError, match="holds no model"):
        models.load(FORMAT_1)


def test_a_saved_stream_with_any_byte_changed_is_refused(small, tmp_path):
    model, path = models.load(small), tmp_path / "state"
    (stream := model.stream()).feed([1, 2, 3, 4, 5])
    stream.save(path)
    whole, expected = path.read_bytes(), stream.feed([4])
    opened = []
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with contextlib.suppress(DragonError):
            opened.append(model.restore(path))
    # Only the checksum's own name can change, which leaves a whole file without one.
    assert len(opened) <= len("dragon_iree_sha256")
    assert all((each.feed([4]) == expected).all() for each in opened)


def test_the_sizes_of_a_model_are_not_its_vocabulary(example):
    assert dragon_iree("inspect", example).stdout.startswith("H=4 D=128 N=2048 ")
    assert json.loads((example / "manifest.json").read_text())["embd"] == 128
    assert bundle.read(FORMAT_1.with_name("format-2") / "model").manifest.embd == 7


@pytest.mark.each_device(slow_on_vulkan=True)
@pytest.mark.parametrize(
    ("vocabulary", "embd"), [(50257, 7), pytest.param(262144, 136, marks=pytest.mark.slow)]
)
def test_a_large_vocabulary(setup, needs_vulkan, tmp_path, vocabulary, embd):
    """At the second size the embedding is more than lavapipe binds as one buffer, and so are the logits."""
    if setup.device == "vulkan":
        needs_vulkan()
    shapes = {
        name: tuple({V: vocabulary, 7: embd}.get(size, size) for size in each.shape)
        for name, each in SMALL.items()
    }
    tensors = {name: RANDOM.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    save_file(tensors, tmp_path / "checkpoint")
    options = {"threshold": THRESHOLDS, "pattern": PATTERN, "decay": "alibi", "modules_only": True}
    models.build(tmp_path / "model", tmp_path / "checkpoint", layers=2, target=setup.target, **options)
    model = models.load(tmp_path / "model", setup.device)
    stream, tokens = model.stream(), RANDOM.integers(vocabulary, size=140)
    tokens[[0, 1, -2, -1]] = 0, vocabulary - 1, 0, vocabulary - 1
    logits = np.concatenate([stream.feed(piece) for piece in np.split(tokens, [138, 139])])
    assert max(map(error, logits, loop(tokens[None], tensors=tensors)[0])) < 1e-4
    # Few enough for the tail, in so many rows that their logits are too large for it.
    logits = model.stream(9).feed(np.tile(tokens[:16], (9, 1)))
    assert error(logits[[0, -1]], loop(tokens[None, :16], tensors=tensors).repeat(2, 0)) < 1e-4
    way = {"temperature": 2, "top_k": 1000, "top_p": 0.9, "seed": 0}
    row = np.random.default_rng(0).standard_normal(vocabulary, np.float32)
    picked = stream._module.call("sample", {"logits": [[row]], "settings": [Sampler(**way).settings()]})
    assert np.asarray(picked["tokens"]).item() == Sampler(**way)(row)


def places_in(tree, path=()):
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    return [place for key, child in children for place in ((*path, key), *places_in(child, (*path, key)))]


def test_no_change_to_a_models_manifest_gives_a_traceback(small, tmp_path, monkeypatch, capsys):
    """Each name and number is changed in turn. A command may still work, but then as it did."""
    folder = shutil.copytree(small, tmp_path / "model")
    whole = json.loads((folder / "manifest.json").read_text())
    # `verify` runs hundreds of times here, so it gets only each function's first test vector.
    text = json.dumps(whole | {"checks": [each for each in whole["checks"] if "-0.safe" in each["name"]]})
    expected, harmless = models.load(folder).stream().feed([1, 2]), []
    for *path, key in places_in(json.loads(text)):
        if path[:1] in (["checks"], ["stablehlo"]):
            continue
        manifest = json.loads(text)
        holder = functools.reduce(lambda tree, key: tree[key], path, manifest)
        if isinstance(holder[key], str | int):
            holder[key] += "x" if isinstance(holder[key], str) else 1
        else:
            del holder[key]
        (folder / "manifest.json").write_text(json.dumps(manifest))
        with contextlib.suppress(DragonError):
            stream = models.load(folder).stream()
            assert (stream.feed([1, 2]) == expected).all()
            stream.feed([3])
            harmless.append([*path, key])
        for command in ("inspect", "--time", "2"), ("verify",):
            monkeypatch.setattr(sys, "argv", ["dragon-iree", command[0], str(folder), *command[1:]])
            with pytest.raises(SystemExit):
                cli.main()
    assert harmless
    assert not [place for place in harmless if place[0] == "entries"]


def test_logits_that_do_not_fit_in_memory_are_refused_and_the_stream_goes_on(example):
    stream = models.load(example).stream()
    with pytest.raises(DragonError, match=r"logits take 1,099,511,627,776 bytes.*feed fewer"):
        stream.feed(np.broadcast_to(np.int32(0), 2**30))
    assert error(stream.feed(EXPECTED["tokens"][:3]), EXPECTED["logits"][:3]) < 1e-4


def test_output_that_cannot_be_written_is_one_line(example):
    for arguments in (
        ["generate", example, "--prompt", "a"],
        ["inspect", example],
        ["devices"],
        ["--version"],
    ):
        with Path("/dev/full").open("w") as full:
            done = subprocess.run(
                [sys.executable, "-m", "dragon_iree", *arguments], stdout=full, stderr=subprocess.PIPE
            )
        assert (done.returncode, done.stderr) == (
            1,
            b"dragon-iree: cannot write the output: No space left on device\n",
        )
