"""One prompt as it goes on: its tokens, their text, and when it ends. Its owner supplies each token."""

import collections
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from dragon_iree import DragonError, runtime
from dragon_iree._core.shapes import whole_number
from dragon_iree._tokenizers.kinds import Tokenizer
from dragon_iree.models._sampling import NO_TOKEN, NOT_FINITE, Sampler
from dragon_iree.models._tokens import one_row, require_within

NO_TOKENIZER = "this model has no tokenizer; build it with --tokenizer, or call generate_tokens from Python"


class Piece(NamedTuple):
    # None where an end token came, which is no part of the result.
    token: int | None
    text: str


class _Stops:
    """Holds back text that may be the start of a stop string."""

    def __init__(self, strings: list[str]) -> None:
        self._strings, self._held, self.found = strings, "", False

    def passed(self, text: str, is_last: bool) -> str:
        if not self._strings:
            return text
        text = self._held + text
        if places := [place for each in self._strings if (place := text.find(each)) >= 0]:
            self.found = True
            return text[: min(places)]
        starts = (
            place
            for place in range(max(len(text) - max(map(len, self._strings)), 0), len(text))
            if any(each.startswith(text[place:]) for each in self._strings)
        )
        cut = len(text) if is_last else next(starts, len(text))
        self._held = text[cut:]
        return text[:cut]


class Continuation:
    """`finish` is None until it ends, and then "stop" or "length". `waiting` is what to feed next.

    `stop` has strings and ids, to which the model's end token is added. Without `with_text` or a stop string
    the tokenizer is not used, so its library need not be there.
    """

    def __init__(
        self,
        module: runtime.Module,
        tokenizer: Tokenizer | None,
        prompt: Any,
        max_tokens: int,
        *,
        stop: Any = (),
        window: bool = False,
        position: int = 0,
        with_text: bool = True,
        **sampling: Any,
    ) -> None:
        about, self.sampler = module.manifest.metadata, Sampler(**sampling)
        self.waiting: list[int] = one_row("prompt", prompt, module, least=1).tolist()
        self._left = whole_number("max_tokens", max_tokens, least=0)
        self._count, self.finish = 0, None if self._left else "length"
        context = min(about.get("context") or math.inf, about.get("window") or math.inf)
        if window and context == math.inf:
            raise DragonError("window: the bundle does not record its context; build it with --context")
        if self._left and not window:
            require_within(about.get("window"), position + len(self.waiting) + self._left - 1)
        self._context = context if window else math.inf
        self._latest = collections.deque(self.waiting, int(context) // 2 if window else 1)

        stops = (
            list(stop)
            if isinstance(stop, Iterable) and not isinstance(stop, str)
            else [stop] * (stop is not None)
        )
        strings = [each for each in stops if isinstance(each, str)]
        if "" in strings or (strings and tokenizer is None):
            raise DragonError("stop: has an empty string" if tokenizer else f"stop: {NO_TOKENIZER}")
        self._ends = {whole_number("stop", each, least=0) for each in stops if not isinstance(each, str)}
        self._ends.add(about.get("end", -1))
        tokenizer = tokenizer if with_text or strings else None
        self._stops, self._step = _Stops(strings), tokenizer.stream(self.waiting) if tokenizer else None
        self._nothing = tokenizer.size if tokenizer else 0

    def starts_again(self, position: int) -> bool:
        """Whether its row must be reset first. `waiting` is then the latest half of the context."""
        if position + len(self.waiting) <= self._context:
            return False
        self.waiting = list(self._latest)
        return True

    def worth_sampling(self, position: int) -> int:
        """How many tokens to sample unseen. If it stops among them, at most half of all were in vain."""
        return int(min(self._left, max(self._count, 1), self._context - position))

    def advance(self, token: int) -> Piece:
        """Takes what its `sampler` picked after `waiting`."""
        if token == NO_TOKEN:
            raise DragonError(NOT_FINITE)
        self._count, self._left = self._count + 1, self._left - 1
        self.waiting, has_ended = [token], token in self._ends
        self._latest.append(token)
        is_last, text = has_ended or not self._left, ""
        if self._step:
            # An id past the tokenizer's has no text, and brings out what was held back.
            text = self._stops.passed(self._step(self._nothing if has_ended else token, is_last), is_last)
        self.finish = "stop" if has_ended or self._stops.found else "length" if is_last else None
        return Piece(None if has_ended else token, text)

    def advance_by(self, tokens: Iterable[int]) -> list[Piece]:
        """Takes as many as it can before it ends."""
        return [self.advance(token) for token in tokens if not self.finish]
