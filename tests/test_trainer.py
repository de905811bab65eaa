"""`dragon-iree train`, and a model with every option that it has trained."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.numpy import load_file

import dragon_iree.jax
from dragon_iree import BDHConfig, BlockPattern, DragonError, _checkpoints, cli, models, reference
from dragon_iree._tokenizers.kinds import Bytes, parse
from dragon_iree._trainer import corpus
from dragon_iree._trainer.loop import Loop
from dragon_iree._trainer.recipe import Recipe
from dragon_iree.conformance._cases import CASES
from dragon_iree.torch import BDH, use
from tests import texts
from tests.commands import ROOT, python, succeed
from tests.commands import dragon_iree as command
from tests.setups import Setup
from tests.small_model import built, error

SMALL = ["--layers=2", "--heads=3", "--embd=8", "--latent=16", "--time=8", "--context=24", "--device=cpu"]
OPTIONS = [
    *("--rope-theta=999", "--decay=1,0.9,0.5", "--threshold=0.01,-0.02", "--blocks=4:0,1,3"),
    *("--norm=rms", "--norm-eps=0.001", "--learned-norm", "--tied-head"),
]
EVERY = BDHConfig(
    2, 3, 8, 16, 263, 24, 0.1, True, 999, (1, 0.9, 0.5), (0.01, -0.02),
    BlockPattern.from_blocks(4, [0, 1, 3]), "rms", 0.001, True, True,
)  # fmt: skip


@pytest.fixture
def setup():
    """Training is on the CPU, whichever device a bundle is for."""
    return Setup("cpu", "tiled")


@pytest.fixture
def arguments(bundle_for, tmp_path):
    """Those for two documents."""
    for name, text in (("a.txt", "dragon, " * 40), ("b.txt", texts.TEXT * 3)):
        (tmp_path / name).write_text(text, "utf-8")
    bundles = [f"--bundle={bundle_for(CASES[case], 'f32')}" for case in ("layer", "layer_every_option")]
    return [tmp_path / "a.txt", tmp_path / "b.txt", *SMALL, *bundles, "-o", tmp_path / "model"]


@pytest.fixture
def train(monkeypatch, capsys):
    """Runs the command in this process. It gives the exit status or the refusal, and the lines of JSON."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dragon-iree", "train", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.fixture
def every(arguments, train, shared, tmp_path):
    """A checkpoint with every option, from packed documents and a BPE tokenizer."""
    with FileLock(shared / "every.lock"):
        if not (path := shared / "every.safetensors").exists():
            (tmp_path / "bpe.json").write_bytes(texts.byte_level())
            more = "--steps=40", "--rate=0.03", f"--tokenizer={tmp_path / 'bpe.json'}", "-o", path
            status, lines = train(*arguments, *OPTIONS, *more)
            assert (status, lines[-1]["loss"] < lines[1]["loss"] - 1) == (0, True)
    return path


def test_a_model_with_every_option_is_the_float64_model_in_pytorch_and_jax(every, bundle_for):
    net, tensors = BDH.load(every).eval(), load_file(every)
    assert (net.config, net.tokenizer, "lm_head" in tensors) == (EVERY, parse(texts.byte_level()), False)
    assert min(np.ptp(tensors[name]) for name in ("norm.gamma", "norm.beta")) > 0.01
    tokens = np.array([net.tokenizer.encode(texts.TEXT)[:70]])
    expected, (config, params) = reference.logits(EVERY, tensors, tokens), dragon_iree.jax.load(every)
    assert error(jax.jit(dragon_iree.jax.apply, static_argnums=0)(config, params, tokens)[0], expected) < 1e-4
    for case in ("options", "fused_options"):
        use(bundle_for(CASES[case], "f32"))
    for net.fused in (True, False):
        assert error(net(torch.from_numpy(tokens))[0].detach(), expected) < 1e-4
    a, ay = (each.detach() for each in net.activations(torch.from_numpy(tokens)))
    assert max(map(error, (a[:, 0], ay[:, 0]), neurons(tensors, tokens)[:2])) < 1e-4


def neurons(tensors, tokens):
    """Each layer's a, a * y and rho, in float64."""
    embedded = tensors["embed.weight"].astype(np.float64)[tokens][:, None]
    x = embedded / np.sqrt((embedded**2).mean(-1, keepdims=True) + EVERY.norm_eps)
    layers = [{"x": x * tensors["norm.gamma"] + tensors["norm.beta"]}]
    for _ in range(EVERY.layers):
        layers.append(reference.layer(EVERY, tensors, layers[-1]["x"]))
    return [np.stack([each[name][0] for each in layers[1:]]) for name in ("a", "ay", "rho")]


@pytest.mark.parametrize("target", ["cpu", pytest.param("vulkan-portable", marks=pytest.mark.slow)])
def test_its_bundle_needs_no_flag_and_is_the_float64_model(
    every, shared, needs_vulkan, request, target, tmp_path
):
    if chosen := request.config.getoption("--on"):
        target = chosen.target
    if (device := target.partition("-")[0]) == "vulkan":
        needs_vulkan()
    path = built(shared / f"every-{target}", "--checkpoint", every, "--target", target, "--modules-only")
    model, tensors = models.load(path, device), load_file(every)
    tokens, stream = np.array([model.tokenizer.encode(texts.TEXT)[:70]]), model.stream()
    logits = np.concatenate([stream.feed(piece) for piece in np.split(tokens, [67, 68, 69], 1)], 1)
    assert (model.config, error(logits, reference.logits(EVERY, tensors, tokens)) < 1e-4) == (EVERY, True)

    a, ay, rho = neurons(tensors, tokens)
    assert max(map(error, model.activations(tokens[0]), (a, ay))) < 1e-4
    strengths = (rho[1, 2] @ tensors["encoder_v"][2])[[5, 0, 13]][:, [1, 15]]
    assert error(stream.synapses(1, 2, [5, 0, 13], [1, 15]), strengths[None]) < 1e-4
    for wrong, message in (((2, 0, [0], [0]), "layer: got 2"), ((0, 0, [0], [16]), "targets: needs")):
        with pytest.raises(DragonError, match=message):
            stream.synapses(*wrong)

    with pytest.raises(DragonError, match="got bytes, which are not this model's ids"):
        stream.feed(b"the")
    ids = model.tokenizer.encode("竜は the")
    for _ in range(12):
        ids.append(reference.logits(EVERY, tensors, np.array([ids]))[0, -1].argmax())
    done = command(
        "generate", path, "--prompt", "竜は the", "--max-tokens=12", "--temperature=0", "--device", device
    )
    assert done.stdout == model.tokenizer.decode(ids)
    if device == "cpu":
        succeed(
            sys.executable,
            ROOT / "examples" / "neurons.py",
            path,
            "--text",
            "the $a^$ on",
            "-o",
            tmp_path / "a.svg",
        )
        assert all(each in (tmp_path / "a.svg").read_text() for each in ("$a^$", "a * y in layer 1"))


def test_a_window_is_kept_and_never_passed(every, shared, tmp_path, arguments):
    saved = _checkpoints.read(every)
    _checkpoints.save(tmp_path / "windowed", saved.config, saved.tensors, saved.tokenizer, window=6)
    models.build(tmp_path / "out", tmp_path / "windowed", target="cpu", modules_only=True)
    model, net = models.load(tmp_path / "out"), BDH.load(tmp_path / "windowed")
    (stream := model.stream()).feed([1] * 6)
    # With these odds and this seed, the end token does not come.
    flat = {"temperature": 1e9, "seed": 0}
    assert len(list(model.generate_tokens([1, 2], 5, **flat))) == 5
    assert len(list(model.generate_tokens([1] * 9, 20, window=True, **flat))) == 20
    for past in (
        lambda: stream.feed([1]),
        lambda: model.generate_tokens([1, 2], 6),
        lambda: net(torch.ones(1, 7).long()),
    ):
        with pytest.raises(DragonError, match=r"got 7 in all.*window of 6"):
            past()


def test_the_example_learns_and_its_checkpoint_generates(arguments, tmp_path):
    more = "--steps=60", "--rate=0.03", "--dropout=0.02", "--tokenizer=characters"
    on_a_terminal = os.environ | {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "1"}
    done = python(ROOT / "examples" / "train.py", arguments[0], *arguments[2:], *more, env=on_a_terminal)
    assert (done.returncode, "100%" in done.stdout, "validation loss" in done.stdout) == (0, True, True)
    assert "validation" in (tmp_path / "model.svg").read_text()
    done = command(*done.stderr.split()[1:], "--target", "cpu", "--modules-only", cwd=tmp_path)
    assert {"context: 24 (model)", "tokenizer: characters (the checkpoint)"} <= set(done.stdout.splitlines())
    assert (
        "".join(models.load(tmp_path / "out" / "model").generate("dr", 14, temperature=0)) == "agon, dragon, "
    )


@pytest.fixture
def hang_up():
    """Sets what a hang-up does, which a process inherits. At first that is the usual."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, before)


@pytest.mark.usefixtures("hang_up")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda each: each.name)
def test_a_run_that_a_signal_stops_goes_on_to_the_same_bytes(arguments, train, tmp_path, monkeypatch, number):
    def advance(self):
        if self.step == 4:
            os.kill(os.getpid(), number)
        return real(self)

    given, real = [*arguments, "--steps=11", "--save-every=3", "--accumulate=2", "--resume"], Loop.advance
    _, whole = train(*given, "-o", tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "advance", advance)
        status, first = train(*given)
    assert (status, first[-1]["step"], BDH.load(tmp_path / "model").layers) == (128 + number, 5, 2)
    for other, message in (("--rate=0.5", "another rate (0.001, and not 0.5)"), ("--steps=4", "has taken 5")):
        assert message in train(*given, other)[0]
    assert "another text" in train(*given[1:])[0]
    status, second = train(*given)
    assert (status, [each.get("loss") for each in first + second]) == (
        0,
        [each.get("loss") for each in whole],
    )
    assert (tmp_path / "model").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_hang_up_does_not_stop_a_run_under_nohup(arguments, train, monkeypatch, hang_up):
    real = Loop.advance
    monkeypatch.setattr(Loop, "advance", lambda self: os.kill(os.getpid(), signal.SIGHUP) or real(self))
    hang_up(signal.SIG_IGN)
    status, lines = train(*arguments, "--steps=3")
    assert (status, lines[-1]["step"]) == (0, 3)


def test_a_run_whose_reader_leaves_is_saved(arguments, train):
    given = [sys.executable, "-m", "dragon_iree", "train", *map(str, arguments), "--steps=99999"]
    with subprocess.Popen(given, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.stdout.close()
        step = int(re.search(r"saved step (\d+); go on with --resume\n\Z", process.stderr.read())[1])
    status, lines = train(*arguments, "--resume", f"--steps={step + 1}")
    assert (process.returncode, status, [each["step"] for each in lines]) == (1, 0, [step + 1])


@pytest.mark.parametrize("rate", [1e6, 1e30])
def test_a_run_that_diverges_fails_and_overwrites_nothing(arguments, train, tmp_path, rate):
    assert train(*arguments, "--steps=2")[0] == 0
    before = [(tmp_path / name).read_bytes() for name in ("model", "model.resume")]
    for more in (["--steps=1"], ["--steps=1", "--validation=0"], ["--steps=9"]):
        assert "training diverged" in train(*arguments, f"--rate={rate}", *more)[0]
    assert before == [(tmp_path / name).read_bytes() for name in ("model", "model.resume")]


def test_refusals_lose_nothing(arguments, train, tmp_path):
    text, notes = tmp_path / "a.txt", tmp_path / "notes"
    notes.write_text("mine")
    (tmp_path / "link.svg").symlink_to(text)
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9")
    _checkpoints.save(tmp_path / "good", EVERY, {"a": np.ones(1)})
    for more, message in (
        (["-o", text], "would be overwritten"),
        (["-o", notes], "would be overwritten"),
        (["--plot", tmp_path / "link.svg"], "would be overwritten"),
        (["-o", tmp_path], "not a plain file"),
        (["-o", tmp_path / "good", "--resume"], "good.resume is missing"),
        ([tmp_path / "absent"], "absent: is no file"),
        ([tmp_path / "latin.txt", "--tokenizer=characters"], "latin.txt: is not UTF-8"),
        (["--context=9999"], "needs more than the context"),
        (["--context=7"], "--context: got 7"),
        (["--rate=nan"], "--rate: got nan"),
        (["--norm=batch"], "norm: got 'batch'"),
    ):
        assert message in train(*arguments, *more)[0]
    assert (text.read_text(), notes.read_text()) == ("dragon, " * 40, "mine")


@pytest.mark.slow
def test_two_processes_and_two_passes_take_the_steps_of_one(arguments, train, tmp_path):
    """A real signal stops the two, which then go on."""
    given = [*arguments, "--dropout=0", "--save-every=2", "--warmup=0", "--final-rate=1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher += [
        "--nproc-per-node=2",
        "-m",
        "dragon_iree",
        "train",
        *map(str, given),
        "--batch=2",
        "--resume",
    ]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(
        [*launcher, "--steps=9999"], stdout=subprocess.PIPE, text=True, env=loopback
    ) as ranks:
        lines = [ranks.stdout.readline() for _ in range(2)]
        ranks.terminate()
        lines += ranks.stdout
    steps = f"--steps={len(lines) + 2}"
    lines += succeed(*launcher, steps, env=loopback).splitlines()
    for more in (["--batch=4"], ["--batch=2", "--accumulate=2"]):
        _, alone = train(*given, *more, steps, "-o", tmp_path / "alone")
        for found, expected in zip(map(json.loads, lines[1:]), alone[1:], strict=True):
            for name in ("step", "loss", "gradient_norm"):
                assert found[name] == pytest.approx(expected[name], rel=1e-4)
        ours, theirs = (load_file(tmp_path / name) for name in ("model", "alone"))
        assert max(error(ours[name], theirs[name]) for name in theirs) < 1e-4


def test_the_rate_warms_up_and_decays():
    recipe = Recipe(11, 1, 1, 1, 1, 2.0, 4, 0.1, 0, 0, 0, 0)
    assert [recipe.rate_at(step) for step in (0, 3, 4, 7, 10)] == pytest.approx([0.5, 2, 2, 1.1, 0.2])
    places = [replace(recipe, time=4, context=12).place(step, 1, 13) for step in range(4)]
    assert places == [(4, False), (8, False), (0, True), (4, False)]


def test_documents_are_packed_and_a_corpus_stays_on_disk(tmp_path):
    files = [tmp_path / name for name in "abc"]
    for file, content in zip(files, (f"\ufeffthe{texts.END}on\r\n".encode(), b"", b"the"), strict=True):
        file.write_bytes(content)
    bpe = parse(texts.byte_level())
    packed = corpus.Corpus(files, bpe, tmp_path / "tokens")
    tokens, reset = packed.read(0, packed.size)
    assert tokens.tolist() == bpe.encode(texts.END.join(["the", "on\n", "", "the", ""]))
    assert np.flatnonzero(reset).tolist() == [0, 2, 5, 6]

    os.truncate(files[0], 2**37)
    mapped = corpus.Corpus(files, Bytes(), tmp_path / "unused")
    assert [each.tolist() for each in mapped.read(2**37 - 1, 3)] == [[0, *b"th"], [False, True, False]]
    assert len(mapped.fingerprint()) == 64
    files[0].unlink()
