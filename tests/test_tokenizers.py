"""Each kind of tokenizer, and how one is named."""

import contextlib
import json
import os
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uv import find_uv_bin

from dragon_iree import DragonError
from dragon_iree._tokenizers import finding
from dragon_iree._tokenizers.kinds import Bytes, Characters, parse
from tests import texts
from tests.commands import ROOT, succeed
from tests.texts import END, TEXT

FILES = {
    "bytes": lambda: Bytes().content,
    "offset": lambda: b'{"tokenizer_class": "ByT5Tokenizer"}',
    "characters": lambda: json.dumps(sorted(set(TEXT))).encode(),
    "byte_level": texts.byte_level,
    "byte_fallback": texts.byte_fallback,
    "word_piece": texts.word_piece,
    "sentence_piece": texts.sentence_piece,
}


def streamed(tokenizer, prompt, ids):
    step = tokenizer.stream(prompt)
    return [step(token, number == len(ids)) for number, token in enumerate(ids, 1)]


@pytest.mark.parametrize("kind", FILES)
def test_a_text_comes_back_whole_and_in_pieces(kind):
    tokenizer = parse(FILES[kind]())
    ids = tokenizer.encode(TEXT)
    assert tokenizer.decode(np.array([*ids, tokenizer.size])) == TEXT
    assert tokenizer.encode(TEXT.encode()) == ids == pickle.loads(pickle.dumps(tokenizer)).encode(TEXT)
    for count in range(1, len(ids)):
        before, pieces = tokenizer.decode(ids[:count]), streamed(tokenizer, ids[:count], ids[count:])
        # Where the prompt ends within a character, that character is the first to come.
        assert TEXT.endswith("".join(pieces))
        assert "\ufffd" in before or before + "".join(pieces) == TEXT
    assert sum(map(bool, streamed(tokenizer, ids[:1], ids[1:]))) > len(TEXT) / 2


@pytest.mark.parametrize("kind", FILES)
def test_the_pieces_for_an_export_spell_the_text(kind):
    tokenizer = parse(FILES[kind]())
    pieces, ids = tokenizer.pieces(), tokenizer.encode(TEXT)
    assert b"".join(pieces[each] for each in ids).decode().removeprefix(" ") == TEXT


@pytest.mark.parametrize("kind", ["offset", "byte_level", "word_piece", "sentence_piece"])
def test_any_ids_stream_as_they_decode(kind):
    tokenizer, random = parse(FILES[kind]()), np.random.default_rng(0)
    prompt = tokenizer.encode("the")
    for ids in random.integers(tokenizer.size + 2, size=(30, 60)).tolist():
        assert "the" + "".join(streamed(tokenizer, prompt, ids)) == tokenizer.decode(prompt + ids)


def test_ids_and_special_tokens():
    assert parse(FILES["offset"]()).encode("Aé") == [68, 0xC3 + 3, 0xA9 + 3]
    bpe = parse(texts.byte_level())
    assert (bpe.encode(f" the{END}"), bpe.end, bpe.decode([258, 262])) == ([258, 262], 262, " the")
    table = parse(
        json.dumps({"chars": "\0\1\2\3ab", "pad": 0, "bos": 1, "eos": 2, "unk": 3}).encode("utf-16")
    )
    assert (table.encode("b\1?a"), table.decode([1, 5, 3, 2]), table.end) == ([5, 3, 3, 4], "b\ufffd", 2)
    assert parse(b'{"b": 1, "a": 0}') == Characters("ab")
    with pytest.raises(DragonError, match="has 'c', which is not among"):
        Characters("ab").encode("abc")
    with pytest.raises(DragonError, match="is not UTF-8 at byte 1"):
        bpe.encode(b"a\xff")


@pytest.mark.slow
def test_the_oldest_tokenizers_that_we_take(tmp_path):
    oldest = "tokenizers==0.21.0"
    assert oldest.replace("==", ">=").removesuffix(".0") in (ROOT / "pyproject.toml").read_text()
    succeed(
        find_uv_bin(), "pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, oldest
    )
    program = """
import tokenizers
from tests import test_tokenizers as tests
for kind in ("byte_level", "byte_fallback", "word_piece"):
    tests.test_a_text_comes_back_whole_and_in_pieces(kind)
tests.test_ids_and_special_tokens()
print(tokenizers.__version__)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert succeed(sys.executable, "-c", program, cwd=ROOT, env=environment) == "0.21.0\n"


def test_naming_one(tmp_path, monkeypatch):
    import huggingface_hub

    def download(name, file):
        asked.append((name, file))
        if name != "someone/model":
            raise OSError("no such model\nand more")
        if file != "spiece.model":
            raise huggingface_hub.errors.EntryNotFoundError("no such file")
        return tmp_path / file

    asked = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    (tmp_path / "spiece.model").write_bytes(texts.sentence_piece())
    (tmp_path / "input.txt").write_bytes(b"\xef\xbb\xbfba\r\nb")
    (tmp_path / "pointer.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "cut.model").write_bytes(texts.sentence_piece()[:99])
    assert finding.named("someone/model") == finding.named(tmp_path) == parse(texts.sentence_piece())
    assert finding.named(tmp_path / "input.txt", 3) == Characters("\nab")
    for name, vocabulary, message in (
        ("someone/else", None, "is no file here, and the Hugging Face hub gave none: no such model$"),
        ("absent.json", None, "No such file"),
        (tmp_path / "pointer.json", None, "Git LFS pointer"),
        (tmp_path / "cut.model", None, "nor a whole SentencePiece model"),
        (tmp_path / "spiece.model", 279, "has 280 tokens, and the model has 279"),
        (tmp_path / "input.txt", 4, "has 3 tokens, and the model has 4"),
    ):
        with pytest.raises(DragonError, match=message):
            finding.named(name, vocabulary)
    assert [name for name, _ in asked] == ["someone/model"] * 3 + ["someone/else"]


def test_without_its_library_a_tokenizer_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(DragonError, match="install the extra `tokenizers`"):
        parse(texts.byte_level()).encode("a")


WORDS = st.sampled_from(["chars", "offset", "specials", "eos", "unk", "model", "vocab", "a", "\ud800"])
JSON = st.recursive(
    st.none() | st.integers(-1, 3) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(JSON)
def test_any_json_is_a_tokenizer_or_is_refused(tmp_path_factory, fields):
    (file := tmp_path_factory.getbasetemp() / "fuzzed.json").write_text(json.dumps(fields))
    with contextlib.suppress(DragonError):
        tokenizer = finding.named(file)
        assert isinstance(tokenizer.decode(tokenizer.encode("a")).encode(), bytes)
