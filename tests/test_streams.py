"""Streams whose rows go their own ways, and what is built on them: sampling, batches and scores."""

import dataclasses
import json
import math

import numpy as np
import pytest

from dragon_iree import DragonError, models
from dragon_iree.bundle import Fallback
from dragon_iree.models import _tail
from dragon_iree.models._continuation import _Stops
from dragon_iree.models._sampling import Sampler
from tests.commands import FORMAT_1, ROOT, dragon_iree
from tests.small_model import V, error, loop

LETTERS = "abcdefghijk"
EXPECTED = np.load(ROOT / "tests" / "data" / "bdh-3m.expected.npz")


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, -1, keepdims=True)


@pytest.mark.each_device(slow_on_vulkan=True)
@pytest.mark.parametrize("least", [2, 8])
def test_any_mix_of_ragged_feeds_forks_resets_and_files_is_the_float64_model(
    small, setup, tmp_path, monkeypatch, least
):
    """From `least` tokens on, a feed goes into the tail."""
    monkeypatch.setitem(_tail.LEAST_TOKENS, setup.device, (1, least))
    model, random = models.load(small, setup.device), np.random.default_rng(0)
    # Each stream, with the tokens that each of its rows has had.
    streams = [(model.stream(3), [[], [], []])]
    for turn in range(120):
        stream, rows = streams[random.integers(len(streams))]
        some = random.permutation(len(rows))[: random.integers(1, len(rows) + 1)].tolist()
        action = random.choice(
            ["feed", "step", "last", "fork", "reset", "replace", "file"], p=[0.3, 0.2, *[0.1] * 5]
        )
        if action in ("feed", "step", "last"):
            counts = (
                [1] * len(rows) if action == "step" else random.choice([action == "last", 1, 2, 9], len(rows))
            )
            new = [random.integers(V, size=count).tolist() for count in counts]
            for row, more, logits in zip(rows, new, stream.feed(new, last=action == "last"), strict=True):
                row += more
                expected = loop(np.array([row]))[0, len(row) - len(more) :] if more else np.zeros((0, V))
                assert error(logits, expected[-1] if action == "last" else expected) < 1e-4, turn
        elif action == "fork":
            some += some[:1]
            streams = [*streams[-2:], (stream.fork(some), [list(rows[each]) for each in some])]
        elif action == "reset":
            stream.reset(some if turn % 2 else np.isin(range(len(rows)), some))
            rows[:] = [[] if number in some else row for number, row in enumerate(rows)]
        elif action == "replace":
            other, theirs = streams[0]
            stream.replace(some, other.fork([0] * len(some)))
            rows[:] = [list(theirs[0]) if number in some else row for number, row in enumerate(rows)]
        else:
            stream.save(tmp_path / "state")
            streams = [*streams[-2:], (model.restore(tmp_path / "state"), [list(row) for row in rows])]
        assert stream.positions.tolist() == list(map(len, rows))


def test_nothing_of_a_state_passes_through_the_host(small, caplog):
    model = models.load(small, "cpu")
    (stream := model.stream(2)).reset([1])
    stream.replace([0], stream.fork([1]))
    assert model.module.profile() == {}
    assert stream.feed([[1] * 600, [2] * 600], last=True).shape == (2, V)
    stream.feed([[1], [2]])
    assert (set(model.module.profile()), caplog.text.count("past the 8 tokens")) == (
        {"prefill_last", "decode"},
        1,
    )
    for wrong, message in (
        (lambda: stream.feed([[1], [1, 2], []]), "got 3 rows"),
        (lambda: stream.feed([[1], []], last=True), "has an empty row"),
        (lambda: stream.feed([[1], [2, V]]), f"got {V}"),
        (lambda: stream.reset([2]), "rows: needs a list of rows from 0 to 1"),
        (lambda: stream.fork([]), "rows: is empty"),
        (lambda: stream.replace([0, 0], stream), "2 different rows"),
        (lambda: stream.replace([0], models.load(small, "cpu").stream()), "same loaded model"),
        (lambda: model.generate_tokens([1], stream=stream), "a stream of one row"),
    ):
        with pytest.raises(DragonError, match=message):
            wrong()
    assert stream.positions.tolist() == [601, 601]


def test_an_older_bundle_has_ragged_rows_too_and_a_saved_stream_of_format_2_opens():
    """The file is never made again. Its rows have had the tokens 1 to 5, and 1 and 2."""
    folder = FORMAT_1.with_name("format-2")
    stream = models.load(folder / "model").restore(folder / "ragged.safetensors")
    expected = loop(np.arange(1, 8)[None])[0]
    assert error(stream.feed([[6, 7], [3]], last=True), expected[[6, 2]]) < 1e-4


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2, 3]), ({"top_p": 0.75}, [1, 3]), ({"top_p": 0.85}, [0, 1, 3]), ({"top_p": 0}, [1]),
        ({"min_p": 0.5}, [1, 3]), ({"top_k": 3, "top_p": 0.83}, [1, 3]),
        ({"top_p": 1, "min_p": 0.2}, [0, 1, 3]),
    ],
    ids=str,
)  # fmt: skip
def test_each_way_to_sample_keeps_the_right_tokens_at_their_odds(options, kept):
    odds, sampler = np.array([0.15, 0.5, 0.05, 0.3]), Sampler(seed=0, **options)
    counts = np.bincount([sampler(np.log(odds)) for _ in range(3000)], minlength=4)
    assert np.flatnonzero(counts).tolist() == kept
    np.testing.assert_allclose(counts[kept] / 3000, odds[kept] / odds[kept].sum(), atol=0.03)


def test_a_seed_gives_the_text_of_the_first_release(example):
    model = models.load(example)
    assert (
        "".join(model.generate("ROMEO:\n", 40, temperature=0.8, top_k=20, seed=0))
        == "O I too, that many land of your company,"
    )


def test_a_stop_string_is_held_back_until_it_is_known():
    stops = _Stops(["abc", "bd"])
    assert [stops.passed(each, False) for each in ("xa", "b", "a", "bd!")] == ["x", "", "ab", "a"]
    assert (stops.found, _Stops(["abc"]).passed("xab", True)) == (True, "xab")


def test_stops_and_going_on_from_a_stream(example, tmp_path):
    model, greedy = models.load(example), EXPECTED["greedy"].tobytes()[7:]
    text, word = greedy.decode(), greedy.decode().split()[3]

    def generated(prompt="ROMEO:\n", count=60, **options):
        return "".join(model.generate(prompt, count, temperature=0, **options))

    assert generated(stop=["never", f" {word}"]) == text[: text.index(f" {word}")]
    assert generated(stop=[ord(" ")]) == text.split()[0]
    assert bytes(model.generate_tokens(b"ROMEO:\n", temperature=0, stop=[32])) == greedy.split()[0]
    stream = model.stream()
    assert (generated("ROM", 0, stream=stream), generated("EO:\n", 20, stream=stream)) == ("", text[:20])
    stream.save(tmp_path / "state")
    assert generated(text[20], 20, stream=model.restore(tmp_path / "state")) == text[21:41]
    done = dragon_iree(
        "generate", example, "--prompt=ROMEO:\n", "--top-p=0", "--min-p=0.1", "--stop= ", "--stop=?"
    )
    assert done.stdout == "ROMEO:\n" + text.split()[0]
    for options in ({"top_p": 1.5}, {"min_p": "a"}, {"stop": [""]}, {"stop": [0.5]}):
        with pytest.raises(DragonError, match=f"{next(iter(options))}: "):
            generated(**options)


@pytest.mark.parametrize("window", [False, True])
def test_a_rows_text_does_not_depend_on_its_neighbours(small, window, monkeypatch):
    monkeypatch.setitem(_tail.LEAST_TOKENS, "cpu", (1, 3))
    model, prompts = models.load(small, "cpu"), ["abc", "k", "jihgfedcbaj", "abc", "ee", "bad", "c"]
    options = {"temperature": 2, "top_p": 0.95, "stop": ["ab", "cc", "ja"], "window": window}
    alone = ["".join(model.generate(each, 25, seed=seed, **options)) for seed, each in enumerate(prompts)]
    assert len(set(map(len, alone))) > 2
    for batch in (3, None):
        assert model.generate_batch(prompts, 25, seed=range(7), batch=batch, **options) == alone
    model.module.reset_profile()
    assert model.generate_batch(prompts, 25, seed=range(7), batch_invariant=True, **options) == alone
    assert "decode_tail" not in model.module.profile()
    assert (model.generate_batch([]), model.generate_batch(["a"], 0)) == ([], [""])


@pytest.mark.parametrize(
    ("built", "cause"),
    [
        ({"kernels": "codegen"}, "--kernels codegen"),
        ({"fallbacks": (Fallback("decode", "D=9000"),)}, "D=9000"),
    ],
)
def test_a_dense_step_is_refused_as_batch_invariant(small, monkeypatch, built, cause):
    model = models.load(small, "cpu")
    manifest = model.module.manifest
    targets = [dataclasses.replace(each, **built) for each in manifest.targets]
    monkeypatch.setattr(model.module, "manifest", dataclasses.replace(manifest, targets=targets))
    with pytest.raises(DragonError, match=f"batch_invariant: needs the sparse step, and .*{cause}"):
        model.generate_batch(["a"], batch_invariant=True)


def test_scores_are_those_of_windows_of_the_context(small, tmp_path):
    model, ids = models.load(small, "cpu"), np.random.default_rng(0).integers(V, size=29)
    windows = [ids[start : start + 9] for start in range(0, 28, 8)]
    expected = np.concatenate(
        [log_softmax(loop(each[None, :-1])[0])[range(len(each) - 1), each[1:]] for each in windows]
    )
    (tmp_path / "text").write_text(text := "".join(LETTERS[each] for each in ids))
    assert (error(model.score(ids), expected) < 1e-4, model.score(text).dtype) == (True, np.float32)
    assert (model.score(text) == model.score(ids)).all()
    assert model.score([1]).shape == model.score("").shape == (0,)
    loss = -expected.mean()
    assert json.loads(dragon_iree("score", small, tmp_path / "text", "--json").stdout) == pytest.approx(
        {"loss": loss, "perplexity": math.exp(loss), "bits_per_byte": loss / math.log(2), "tokens": 28},
        rel=1e-4,
    )


def test_the_example_scores_the_reference_models_loss(example):
    assert -models.load(example).score(EXPECTED["tokens"]).mean() == pytest.approx(EXPECTED["loss"], rel=1e-4)
