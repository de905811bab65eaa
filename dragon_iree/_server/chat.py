"""Turns messages into a prompt, with a chat template as Hugging Face's tokenizers have them."""

import json
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dragon_iree import DragonError
from dragon_iree._platform.paths import read_file
from dragon_iree.models import Model
from dragon_iree.models._build import CHAT, attachment

MOST_CHARACTERS = 2**21


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class Template:
    """It runs in Jinja's sandbox, and a message's text is only ever its data."""

    def __init__(self, source: str, names: dict[str, str]) -> None:
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            self._template = sandbox.from_string(source, names | {"raise_exception": _refuse})
        except jinja2.TemplateSyntaxError as error:
            raise DragonError(f"chat template: line {error.lineno}: {error.message}") from None

    @classmethod
    def of(cls, model: Model, file: Path | None) -> "Template | None":
        saved = json.loads(attachment(model.module._bundle, CHAT) or "{}")
        source = saved.pop("chat_template", None)
        try:
            source = read_file(file).decode("utf-8-sig") if file else source
        except UnicodeDecodeError:
            raise DragonError(f"{file}: is not UTF-8; save it as that") from None
        return None if source is None else cls(source, saved)

    def render(self, messages: list[dict[str, Any]]) -> str:
        parts, size = [], 0
        try:
            for part in self._template.generate(messages=messages, add_generation_prompt=True):
                if (size := size + len(part)) > MOST_CHARACTERS:
                    _refuse(f"it gives more than {MOST_CHARACTERS:,} characters")
                parts.append(part)
        except Exception as error:
            # A template's expressions can raise anything.
            raise DragonError(f"messages: the chat template refuses them: {error}") from None
        return "".join(parts)
