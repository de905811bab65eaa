"""Small tokenizers, in the files that their libraries read."""

import io
import json

TEXT = "the dragon sleeps on the gold. 竜は金の上で眠る。 Ünïcödé 🐉🐉 and the hatchling wakes, the end."
END = "<|endoftext|>"


def _file(model, added=(), **parts):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    tokens = [{"id": model["vocab"][each], "content": each, **flags} for each in added]
    empty = dict.fromkeys(
        ("truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder")
    )
    return json.dumps({"version": "1.0", "added_tokens": tokens, "model": model} | empty | parts).encode()


def _ids(tokens):
    return {token: number for number, token in enumerate(tokens)}


def byte_level():
    """A BPE as GPT-2's, of 263 tokens. It asks for a truncation, which must not happen."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = list(map(chr, [*printable, *range(256, 512 - len(printable))]))
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("o", "n"), ("Ġ", "ð"), ("ç", "«")]
    model = {"type": "BPE", "vocab": _ids([*alphabet, *map("".join, merges), END]), "merges": merges}
    part = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    truncation = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    return _file(model, [END], pre_tokenizer=part, decoder=part, truncation=truncation)


def byte_fallback():
    """A BPE as Llama's, whose decoder drops the first space of whatever it is given."""
    tokens = ["</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁thedragon", "▁t"]
    model = {"type": "BPE", "vocab": _ids(tokens), "merges": [("▁", "t")], "byte_fallback": True}
    steps = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]
    steps += [{"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    return _file(model, ["</s>"], pre_tokenizer=spaces, decoder={"type": "Sequence", "decoders": steps})


def word_piece():
    letters = sorted(set(TEXT) - {" "})
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"vocab": _ids(["[UNK]", "the", *letters, *(f"##{each}" for each in letters)])}
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    model["max_input_chars_per_word"] = 100
    return _file(model, ["[UNK]"], pre_tokenizer={"type": "WhitespaceSplit"}, decoder=decoder)


def sentence_piece():
    """Of 280 tokens. What is not ASCII falls back to bytes."""
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the dragon sleeps on the gold and the hatchling wakes"] * 9),
        model_writer=(proto := io.BytesIO()), vocab_size=280, model_type="bpe", byte_fallback=True,
        num_threads=1, minloglevel=2,
    )  # fmt: skip
    return proto.getvalue()
