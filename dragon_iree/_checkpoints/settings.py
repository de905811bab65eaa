"""Gathers a model's settings from the configs in its checkpoint and beside it."""

import base64
import contextlib
import json
import logging
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dragon_iree._checkpoints import files, keys
from dragon_iree._core.config import FIELDS, from_json
from dragon_iree._core.errors import DragonError
from dragon_iree._platform.paths import read_file
from dragon_iree._tokenizers.kinds import parse

# Every key of the first kind of section is about the model. Of the second kind, only known keys are read.
OF_THE_MODEL = "config", "cfg", "model_config", "model_args", "hyper_parameters", "overrides", "model"
OF_THE_RUN = "train_args", "training", "dataset"
BESIDE = "training_config.json", "config.json"
BURN = {"rope": False, "decay": "alibi"}
BURN_LAYERS = 6


class Setting(NamedTuple):
    value: Any
    origin: str


Found = dict[str, Setting]


def _plain(value: Any) -> Any:
    """Safetensors' metadata holds a config as JSON, and an .npz holds it and each number in an array."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _sections(fields: dict[Any, Any], where: str, is_model: bool, depth: int = 0) -> Iterator[Any]:
    """Each config within `fields`: where it is, its own keys, and whether they are all about the model."""
    own = {key: _plain(each) for key, each in fields.items() if isinstance(key, str)}
    inner = {name: own.pop(name) for name in (*OF_THE_MODEL, *OF_THE_RUN) if isinstance(own.get(name), dict)}
    yield where, own, is_model and not inner.keys() & set(OF_THE_MODEL)
    for name, each in inner.items() if depth < 3 else ():
        holds_weights = any(isinstance(value, np.ndarray) and value.ndim > 1 for value in each.values())
        yield from _sections(each, f"{where}{name}.", name in OF_THE_MODEL and not holds_weights, depth + 1)


def _own(fields: Any, origin: str) -> Found:
    return {name: Setting(value, origin) for name, value in vars(from_json(fields)).items()}


def _read(file: Path, fields: dict[Any, Any], is_model: bool) -> tuple[Found, list[str]]:
    """The settings, and the keys of the model's config that we do not know."""
    found, unknown = Found(), []
    for where, section, is_strict in _sections(fields, "", is_model):
        if {"layers", "heads", "embd", "latent"} <= section.keys() <= set(FIELDS):
            found = _own(section, file.name) | found
            continue
        for key in (key for key in keys.KEYS if section.get(key) is not None):
            got = f"{file}: {where}{key} is {reprlib.repr(section[key])}"
            try:
                settings = keys.KEYS[key](section[key])
            except keys.Unimplemented as error:
                raise DragonError(
                    f"{got}, which changes the mathematics; we implement only {error}"
                ) from None
            except (TypeError, ValueError, AttributeError, OverflowError) as error:
                if is_strict:
                    raise DragonError(f"{got}: {error}") from None
                continue
            found = {
                name: Setting(each, f"{where}{key} in {file.name}") for name, each in settings.items()
            } | found
        if (
            where in ("overrides.", "model.")
            and file.suffix == ".json"
            and {"overrides", "dataset"} & fields.keys()
        ):
            found["is_burn"] = Setting(True, file.name)
        unknown += [
            where + key
            for key, value in section.items()
            if is_strict and value is not None and key not in keys.KEYS and not keys.HARMLESS.fullmatch(key)
        ]
    return found, unknown


def _ours(saved: files.Saved) -> Found:
    try:
        found = _own(json.loads(saved.tree[files.CONFIG]), saved.file.name)
        if files.TOKENIZER in saved.tree:
            found["tokenizer"] = Setting(
                parse(base64.b64decode(saved.tree[files.TOKENIZER])), saved.file.name
            )
        if files.WINDOW in saved.tree:
            found["window"] = Setting(int(saved.tree[files.WINDOW]), saved.file.name)
    except (TypeError, ValueError) as error:
        raise DragonError(f"{saved.file}: its metadata is damaged: {error}") from None
    return found


def folders(saved: files.Saved) -> list[Path]:
    """Where its other files may be. burn_dragon keeps them one folder above `checkpoint`."""
    folder = saved.file.absolute().parent
    return [folder, *[folder.parent] * (folder.name == "checkpoint")]


def chat(places: list[Path]) -> dict[str, str]:
    """A chat template in one of these folders, as Hugging Face saves it, with the special tokens' texts."""
    for folder in (each for place in places for each in (place, place / "tokenizer")):
        config, own = folder / "tokenizer_config.json", folder / "chat_template.jinja"
        try:
            fields = files.read_json(config) if config.is_file() else {}
            fields |= {"chat_template": read_file(own).decode("utf-8-sig")} if own.is_file() else {}
        except (DragonError, UnicodeDecodeError) as error:
            logging.getLogger("dragon_iree").warning(
                "%s: no chat template is taken from it: %s", folder, error
            )
            continue
        if isinstance(fields.get("chat_template"), str):
            names = ("chat_template", "bos_token", "eos_token", "pad_token", "unk_token")
            texts = {name: fields.get(name) for name in names}
            texts = {
                name: each.get("content") if isinstance(each, dict) else each for name, each in texts.items()
            }
            return {name: each for name, each in texts.items() if isinstance(each, str)}
    return {}


class Gathered(NamedTuple):
    # Each file's settings, and its unknown keys. The first one wins.
    configs: list[tuple[Path, Found, list[str]]]
    is_burn: bool

    def settle(self, sizes: dict[str, int]) -> Found:
        """The settings, once the tensors have given the `sizes` that a config must agree with."""
        found, log = Found(), logging.getLogger("dragon_iree")
        for number, (file, settings, unknown) in enumerate(self.configs):
            odd = [name for name, size in sizes.items() if name in settings and settings[name].value != size]
            is_another = number > 0 and bool(set(odd) - {"vocabulary"})
            for name in odd:
                (value, origin), rest = settings[name], "; so that file is not used" * is_another
                log.warning("%s: is %s, and the tensors have %s%s", origin, value, sizes[name], rest)
            if is_another:
                continue
            if unknown:
                log.warning("%s: has keys that are not known, and not used: %s", file, ", ".join(unknown))
            found = settings | found
        if "is_burn" in found:
            found.setdefault("layers", Setting(BURN_LAYERS, "burn_dragon's default"))
        if self.is_burn or "is_burn" in found:
            found = {name: Setting(value, "burn_dragon's default") for name, value in BURN.items()} | found
        return found


def gather(saved: files.Saved) -> Gathered:
    """Refuses a config that changes the mathematics. Nothing beside a checkpoint of ours is read."""
    if files.CONFIG in saved.tree:
        return Gathered([(saved.file, _ours(saved), [])], False)
    configs = [(saved.file, *_read(saved.file, saved.tree, False))]
    for file in (folder / name for folder in folders(saved) for name in BESIDE):
        if file.is_file():
            configs.append((file, *_read(file, files.read_json(file), True)))
    return Gathered(configs, saved.is_burn)
