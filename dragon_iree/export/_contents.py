"""What both kinds of export are made of, out of a bundle: the object, the tables and weights.bin."""

import itertools
from typing import Any, NamedTuple

import msgspec
import numpy as np
import safetensors

from dragon_iree import bundle
from dragon_iree._tokenizers.kinds import Bytes, Characters, Tokenizer
from dragon_iree.bundle._schedule import Schedule
from dragon_iree.export import _checks, _tables
from dragon_iree.export._checks import padded


class Model(NamedTuple):
    # What both runners need to know. 0 stands for no length, and -1 for no id.
    facts: dict[str, int]
    # Each token's UTF-8.
    texts: list[bytes]

    @classmethod
    def of(cls, about: dict[str, Any], tokenizer: Tokenizer | None) -> "Model":
        facts = {name: about[name] or 0 for name in ("layers", "vocabulary", "context", "window")}
        facts |= {
            "end": about.get("end", -1),
            "has_text": tokenizer is not None,
            "first_byte": tokenizer.offset if isinstance(tokenizer, Bytes) else -1,
            "has_characters": isinstance(tokenizer, Characters),
            "unknown": tokenizer.special.get("unk", -1) if isinstance(tokenizer, Characters) else -1,
        }
        texts = tokenizer.pieces() if tokenizer else []
        return cls(facts, (texts + [b""] * facts["vocabulary"])[: facts["vocabulary"]])


class Contents:
    """It reads all that it needs at once, so the bundle need not last."""

    def __init__(self, opened: bundle.Bundle, model: Model | None) -> None:
        self.manifest, self.model, (self.target,) = opened.manifest, model, opened.manifest.targets
        assert self.target.schedule
        schedule = msgspec.json.decode(opened.content(self.target.schedule), type=Schedule)
        self.object, self.kernels = opened.content(self.target.file), [each.name for each in schedule.kernels]

        stored = (
            safetensors.deserialize(opened.content(opened.manifest.weights))
            if opened.manifest.weights
            else []
        )
        arrays = {name: each["data"] for name, each in stored} | schedule.constants
        parts = [padded(arrays[name]) for name in schedule.weights]
        *offsets, self.text_offset = itertools.accumulate(map(len, parts), initial=0)
        if model:
            starts = np.cumsum([4 * (len(model.texts) + 1), *map(len, model.texts)]).astype("<u4")
            parts.append(padded(starts.tobytes() + b"".join(model.texts)))
        self.weights = b"".join(parts)

        writer = _tables.Writer(offsets)
        self.entries = [
            writer.entry(
                each, schedule.entries[each.name], self.target.scratch[each.name], self._aliases(each)
            )
            for each in self.manifest.entries
        ]
        self.numbers, self.checks = list(writer.numbers), _checks.read(opened, self.entries)

    def _aliases(self, entry: bundle.Entry) -> list[str]:
        is_attention = entry.op == "recurrent_attention" and self.target.in_place
        return ["rho"] if is_attention else self.target.aliases.get(entry.name, [])
