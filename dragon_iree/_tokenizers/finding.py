"""Finds a model's tokenizer: one that the user names, or one in or beside its checkpoint."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dragon_iree._core.errors import DragonError, Unsupported
from dragon_iree._platform.paths import as_path, read_file
from dragon_iree._tokenizers.kinds import BYTES, Bytes, Characters, Tokenizer, library, parse

FILES = "tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json"
# It is the tokenizer only where that has no vocabulary, as ByT5's.
SETTINGS = "tokenizer_config.json"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
MOST_BYTES = 2**26
Found = tuple[Tokenizer, str]


def _from_file(path: Path) -> Tokenizer:
    content = read_file(path, MOST_BYTES)
    try:
        if path.suffix == ".txt":
            # Text mode, as the scripts that make such a table read it.
            return Characters(sorted(set(path.read_text("utf-8-sig"))))
        tokenizer = parse(content)
        with contextlib.suppress(Unsupported):
            _ = tokenizer.size
        return tokenizer
    except (ValueError, DragonError) as error:
        raise DragonError(f"{path}: cannot be read as a tokenizer: {error}") from None


def _in_folder(folder: Path) -> Iterator[Path]:
    for place in (folder, folder / "tokenizer"):
        yield from (place / name for name in FILES if (place / name).is_file())
        with contextlib.suppress(DragonError):
            if isinstance(_from_file(place / SETTINGS), Bytes):
                yield place / SETTINGS


def _from_hub(name: str) -> Tokenizer:
    hub, causes = library("huggingface_hub"), []
    for file in (*FILES[:3], SETTINGS):
        try:
            path = hub.hf_hub_download(name, file)
        except Exception as error:
            # Its errors are of many classes, and some are those of its HTTP client.
            causes.append(str(error).partition("\n")[0][:120])
            if type(error).__name__ in ("EntryNotFoundError", "RemoteEntryNotFoundError"):
                continue
            break
        return _from_file(Path(path))
    raise DragonError(f"tokenizer: {name} is no file here, and the Hugging Face hub gave none: {causes[0]}")


def _misfit(tokenizer: Tokenizer, vocabulary: int, spare: float) -> str:
    """Why it is not that of a model, which may have `spare` more ids."""
    if isinstance(tokenizer, Bytes):
        return ""
    try:
        fits = 0 <= vocabulary - tokenizer.size <= spare
    except Unsupported as error:
        logging.getLogger("dragon_iree").warning("%s. Its size is not checked", error)
        return ""
    return "" if fits else f"has {tokenizer.size} tokens, and the model has {vocabulary}"


def named(name: Any, vocabulary: int | None = None) -> Tokenizer:
    """`name` is "bytes", a file, a folder, a model on the Hugging Face hub, or a tokenizer."""
    if isinstance(name, Tokenizer):
        tokenizer = name
    elif name == "bytes":
        tokenizer = Bytes()
    elif os.path.isdir(path := as_path(name)):  # noqa: PTH112
        if (file := next(_in_folder(path), None)) is None:
            raise DragonError(f"{path}: holds none of {', '.join(FILES)}; name the tokenizer's file")
        tokenizer = _from_file(file)
    else:
        is_file = os.path.exists(path) or path.suffix in (".json", ".model", ".txt")  # noqa: PTH110
        tokenizer = _from_file(path) if is_file or not HUB_NAME.fullmatch(str(name)) else _from_hub(str(name))
    # A text gives a table only if it is the very one that the model was trained on.
    if vocabulary and (misfit := _misfit(tokenizer, vocabulary, 0 if str(name).endswith(".txt") else np.inf)):
        raise DragonError(f"tokenizer: {name} {misfit}; name the one that it was trained with")
    return tokenizer


def _described(hint: Any) -> Tokenizer | None:
    """The tokenizer that a checkpoint's own entry for it holds."""
    match hint:
        case Tokenizer():
            return hint
        case "byte" | "bytes":
            return Bytes()
        case {"type": "byte" | "bytes"}:
            return Bytes(0, 3, 257) if hint.get("add_special_tokens") is True else Bytes()
        case {"model": bytes() | np.ndarray() as proto}:
            try:
                return parse(bytes(proto))
            except ValueError as error:
                raise DragonError(f"tokenizer: the checkpoint's own cannot be read: {error}") from None
    return None


def beside(folders: list[Path], hint: Any, hinted_path: Any, vocabulary: int) -> Found | None:
    """The tokenizer of a checkpoint in the first of the `folders`, and where it was found.

    `hint` is what the checkpoint says of it, or None. One that cannot be the model's is passed over aloud.
    """
    log, spare = logging.getLogger("dragon_iree"), max(63, vocabulary // 50)
    if own := _described(hint):
        if misfit := _misfit(own, vocabulary, np.inf):
            raise DragonError(f"tokenizer: the checkpoint's own {misfit}; pass --tokenizer")
        return own, "the checkpoint"
    # A saved path is one of another machine, so only its last part counts.
    last = re.split(r"[\\/]", hinted_path.rstrip("\\/"))[-1] if isinstance(hinted_path, str) else ""
    hinted = [folders[0] / last] if last.strip(".") and last.isprintable() and len(last) < 64 else []
    files = [each for each in hinted if each.is_file()]
    files += [file for folder in (*hinted, *folders) for file in _in_folder(folder)]
    for file in dict.fromkeys(files):
        try:
            if not (misfit := _misfit(tokenizer := _from_file(file), vocabulary, spare)):
                return tokenizer, file.name
            log.warning("%s: %s, so it is not used", file, misfit)
        except DragonError as error:
            log.warning("%s", error)
            # It may well be this model's, so bytes would be a guess.
            hint = hint or file
    may_be_bytes = hint is None or (isinstance(hint, str) and "byte" in hint.lower())
    if vocabulary == BYTES and may_be_bytes and not (folders[0] / SETTINGS).exists():
        return Bytes(), "the default for 256 tokens"
    others = []
    for file in sorted({*folders[0].glob("*.json"), *folders[0].glob("*.model")} - set(files)):
        with contextlib.suppress(DragonError):
            if not isinstance(other := _from_file(file), Bytes) and other.size == vocabulary:
                others.append((other, file.name))
    return others[0] if len(others) == 1 else None
