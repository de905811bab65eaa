"""The kinds of tokenizer. Each is kept as the bytes of one file, from which `parse` makes it again."""

import codecs
import functools
import importlib
import json
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dragon_iree._core.errors import DragonError, Unsupported

BYTES = 256
UNKNOWN = "\ufffd"
# The names that Hugging Face's tokenizers give the token that ends a document.
ENDS = "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]"
# A byte that prints is its own letter, and the others take those from U+0100 on.
_UNPRINTED = [*range(33), *range(127, 161), 173]
LETTERS = {chr(BYTES + _UNPRINTED.index(byte) if byte in _UNPRINTED else byte): byte for byte in range(BYTES)}
# Takes the next id and whether it is the last, and gives the text that it completes.
Step = Callable[[int, bool], str]


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unsupported(f"tokenizer: needs the package {name}; install the extra `tokenizers`") from None


def _spelled(name: str) -> bytes:
    """The bytes that a token's name spells: as <0xE2>, or with a letter for each, as GPT-2's do."""
    if found := re.fullmatch(r"<0x([0-9A-Fa-f]{2})>", name):
        return bytes.fromhex(found[1])
    if set(name) <= LETTERS.keys():
        return bytes(LETTERS[each] for each in name)
    return name.replace("\u2581", " ").encode()


class Tokenizer(ABC):
    """It adds no special tokens to a text, and they are left out of the text that it decodes."""

    kind: str

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and other.content == self.content

    def __hash__(self) -> int:
        return hash(self.content)

    def __reduce__(self) -> Any:
        return parse, (self.content,)

    def __str__(self) -> str:
        return self.kind

    @property
    @abstractmethod
    def size(self) -> int:
        """One more than its largest id."""

    @property
    @abstractmethod
    def end(self) -> int | None:
        """The id that ends a document, if it has one."""

    @abstractmethod
    def _encode(self, text: str) -> list[int]: ...

    @abstractmethod
    def _decode(self, ids: list[int]) -> str: ...

    def encode(self, text: str | bytes) -> list[int]:
        if not isinstance(text, str | bytes):
            raise DragonError(f"text: got {type(text).__name__}, needs text or bytes")
        return self._encode_bytes(text.encode(errors="surrogatepass") if isinstance(text, str) else text)

    def _encode_bytes(self, text: bytes) -> list[int]:
        try:
            return self._encode(text.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise DragonError(f"text: is not UTF-8 at byte {error.start}; save it as that") from None

    def decode(self, ids: Iterable[int]) -> str:
        """An id that the tokenizer lacks, as a padded vocabulary has, gives no text."""
        try:
            numbers = list(map(operator.index, ids))
        except TypeError:
            raise DragonError(f"ids: got {type(ids).__name__}, needs one row of integers") from None
        return self._decode([each for each in numbers if 0 <= each < self.size])

    def _raw(self, token: int) -> bytes:
        """The bytes of a token that is no whole character."""
        return UNKNOWN.encode()

    def pieces(self) -> list[bytes]:
        """The UTF-8 that each id adds within a text, for a runner that lacks the tokenizer's library."""
        # At the start of a text a token may lose its space, so each follows a plain one.
        before = next(([each] for each in range(self.size) if self._decode([each]).isalnum()), [])
        start = len(self._decode(before))
        texts = (self._decode([*before, each])[start:] for each in range(self.size))
        return [self._raw(token) if UNKNOWN in text else text.encode() for token, text in enumerate(texts)]

    def stream(self, prompt: Sequence[int]) -> Step:
        """Decodes the ids that follow `prompt` as they come. A character is held back until it is whole."""
        # A token's text depends on those before it, so a few stay. `edges` are where characters end.
        ids, edges, shown = list(prompt), [0], len(self.decode(prompt))

        def step(token: int, is_last: bool) -> str:
            nonlocal ids, edges, shown
            ids.append(token)
            text = self.decode(ids)
            whole = text if is_last else text.rstrip(UNKNOWN)
            piece, shown = whole[shown:], max(shown, len(whole))
            if whole == text:
                edges.append(len(ids))
                if len(edges) > 8 and (kept := self.decode(ids[edges[-4] :])).strip() and text.endswith(kept):
                    ids, edges, shown = ids[edges[-4] :], [0], len(kept)
            return piece

        return step


class Bytes(Tokenizer):
    """A byte's id is itself plus `offset`. `specials` more ids follow them."""

    kind = "bytes"

    def __init__(self, offset: int = 0, specials: int = 0, eos: int | None = None) -> None:
        if not all(type(each) is int and each >= 0 for each in (offset, specials, eos or 0)):
            raise ValueError("its offset, specials and eos need to be whole numbers")
        super().__init__(json.dumps({"offset": offset, "specials": specials, "eos": eos}).encode())
        self.offset, self._specials, self._end = offset, specials, eos

    def __str__(self) -> str:
        return (
            "bytes" + f" + {self.offset}" * bool(self.offset) + ", with special tokens" * bool(self._specials)
        )

    @property
    def size(self) -> int:
        return self.offset + BYTES + self._specials

    @property
    def end(self) -> int | None:
        return self._end

    def _encode(self, text: str) -> list[int]:
        return self.encode(text)

    def _encode_bytes(self, text: bytes) -> list[int]:
        return [byte + self.offset for byte in text]

    def _bytes(self, ids: Iterable[int]) -> bytes:
        return bytes(each - self.offset for each in ids if 0 <= each - self.offset < BYTES)

    def _decode(self, ids: list[int]) -> str:
        return self._bytes(ids).decode(errors="replace")

    def _raw(self, token: int) -> bytes:
        return self._bytes([token])

    def stream(self, prompt: Sequence[int]) -> Step:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # The prompt may end within a character.
        decoder.decode(self._bytes(prompt))
        return lambda token, is_last: decoder.decode(self._bytes([token]), is_last)


class Characters(Tokenizer):
    """A table in which a character's place is its id. `special` has any of "pad", "bos", "eos" and "unk"."""

    kind = "characters"

    def __init__(self, chars: Sequence[str], special: dict[str, int] | None = None) -> None:
        special = self.special = special or {}
        if not (chars and all(type(each) is int and 0 <= each < len(chars) for each in special.values())):
            raise ValueError("it needs characters, and special ids that are among them")
        plain = {place: each for place, each in enumerate(chars) if place not in special.values()}
        if not all(isinstance(each, str) and len(each) == 1 and each.encode() for each in plain.values()):
            raise ValueError("its tokens are not single characters")
        super().__init__(json.dumps({"chars": list(chars), **special}).encode())
        self._ids = {each: place for place, each in plain.items()}
        self._texts = [
            plain.get(place, UNKNOWN * (place == special.get("unk"))) for place in range(len(chars))
        ]

    @property
    def size(self) -> int:
        return len(self._texts)

    @property
    def end(self) -> int | None:
        return self.special.get("eos")

    def _encode(self, text: str) -> list[int]:
        if "unk" not in self.special and (lacking := set(text) - self._ids.keys()):
            raise DragonError(f"text: has {min(lacking)!r}, which is not among the model's characters")
        return [self._ids[each] if each in self._ids else self.special["unk"] for each in text]

    def _decode(self, ids: list[int]) -> str:
        return "".join(self._texts[each] for each in ids)

    def stream(self, prompt: Sequence[int]) -> Step:
        return lambda token, is_last: self.decode([token])


class HuggingFace(Tokenizer):
    kind = "Hugging Face"

    @functools.cached_property
    def _own(self) -> Any:
        tokenizers, fields = library("tokenizers"), json.loads(self.content)
        try:
            # A file may ask for either, and a prompt or a corpus must get neither.
            own = tokenizers.Tokenizer.from_str(json.dumps(fields | {"padding": None, "truncation": None}))
            # From 1.0 on, only a compiled one encodes.
            return own.compile() if hasattr(own, "compile") else own
        except Exception as error:
            raise DragonError(f"tokenizer: the package tokenizers cannot read it: {error}") from None

    @functools.cached_property
    def size(self) -> int:
        return max(self._own.get_vocab().values(), default=-1) + 1

    @property
    def end(self) -> int | None:
        return next((each for each in map(self._own.token_to_id, ENDS) if each is not None), None)

    def _encode(self, text: str) -> list[int]:
        own = self._own
        try:
            return list(own.encode(text, add_special_tokens=False).ids)
        except Exception as error:
            raise DragonError(f"text: the tokenizer cannot encode it: {error}") from None

    def _decode(self, ids: list[int]) -> str:
        return self._own.decode(ids)

    def _raw(self, token: int) -> bytes:
        return _spelled(self._own.id_to_token(token))


class SentencePiece(Tokenizer):
    kind = "SentencePiece"

    @functools.cached_property
    def _own(self) -> Any:
        try:
            return library("sentencepiece").SentencePieceProcessor(model_proto=self.content)
        except (RuntimeError, ValueError, OSError):
            raise DragonError("tokenizer: is neither JSON nor a whole SentencePiece model") from None

    @functools.cached_property
    def size(self) -> int:
        return self._own.get_piece_size()

    @property
    def end(self) -> int | None:
        named = self._own.piece_to_id(ENDS[0])
        found = self._own.eos_id() if self._own.is_unknown(named) else named
        return None if found < 0 else found

    def _encode(self, text: str) -> list[int]:
        return self._own.encode(text)

    def _decode(self, ids: list[int]) -> str:
        return self._own.decode(ids) if ids else ""

    def _raw(self, token: int) -> bytes:
        return _spelled(self._own.id_to_piece(token))


def parse(content: bytes) -> Tokenizer:
    """Raises ValueError where it is no tokenizer's file."""
    # A SentencePiece model starts with its first piece: a field of some length, which starts with a field.
    if content[:3:2] == b"\n\n" and content[1:2] not in b" \t\r\n{[":
        return SentencePiece(content)
    try:
        fields = json.loads(content)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        if content[:3:2] == b"\n\n":
            return SentencePiece(content)
        raise
    match fields:
        case {"model": {"vocab": _}}:
            return HuggingFace(content)
        case {"chars": list(chars) | str(chars)}:
            named = ("pad", "bos", "eos", "unk")
            return Characters(chars, {name: fields[name] for name in named if fields.get(name) is not None})
        case {"offset": offset} if fields.keys() <= {"offset", "specials", "eos"}:
            return Bytes(offset, fields.get("specials", 0), fields.get("eos"))
        case {"tokenizer_class": "ByT5Tokenizer"}:
            return Bytes(3, eos=1)
        case list():
            return Characters(fields)
        case dict() if all(type(each) is int for each in fields.values()):
            if sorted(fields.values()) == list(range(len(fields))):
                return Characters(sorted(fields, key=fields.__getitem__))
    raise ValueError("it is neither Hugging Face's tokenizer.json nor a table of characters")
