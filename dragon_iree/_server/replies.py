"""The bodies of OpenAI's replies, from the events of each choice."""

from collections.abc import Sequence
from typing import Any

from dragon_iree._server.worker import Event, Job, Odds
from dragon_iree._tokenizers.kinds import Bytes, Tokenizer

Body = dict[str, Any]


def error(message: str, kind: str = "invalid_request_error", code: str | None = None) -> Body:
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def usage(jobs: Sequence[Job], choices: int) -> Body:
    """A prompt counts once, however many `choices` it has."""
    prompts, cached = (
        sum(getattr(job, name) for job in jobs[::choices]) for name in ("prompt_tokens", "cached")
    )
    sampled = sum(len(job.ids) - job.prompt_tokens for job in jobs)
    counts = {"prompt_tokens": prompts, "completion_tokens": sampled, "total_tokens": prompts + sampled}
    return counts | {"prompt_tokens_details": {"cached_tokens": cached}}


class Choice:
    """One row of a reply. With `echoes`, its text starts with the `prompt`."""

    def __init__(self, index: int, job: Job, tokenizer: Tokenizer, prompt: str, *, echoes: bool) -> None:
        self._index, self._tokenizer, self._has_odds = index, tokenizer, job.likeliest is not None
        self._echo, self._is_first = prompt * echoes, True
        self._before, self._offset = ([], 0) if echoes else (job.ids[-1:], len(prompt))

    def _bytes(self, token: int) -> bytes:
        """Its text after the token before, since many tokenizers drop a text's first space."""
        if isinstance(self._tokenizer, Bytes):
            return self._tokenizer._bytes([token])
        before = self._tokenizer.decode(self._before)
        both = self._tokenizer.decode([*self._before, token])
        return (both[len(before) :] if both.startswith(before) else self._tokenizer.decode([token])).encode()

    def _entry(self, token: int, odds: float | None) -> Body:
        content = self._bytes(token)
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = "bytes:" + "".join(f"\\x{byte:02x}" for byte in content)
        return {"token": text, "logprob": odds, "bytes": list(content)}

    def _entries(self, odds: Sequence[Odds]) -> list[Body]:
        entries = []
        for token, own, likeliest in odds:
            entries.append(
                self._entry(token, own) | {"top_logprobs": [self._entry(*each) for each in likeliest]}
            )
            self._before = [token]
        return entries

    def _columns(self, entries: list[Body]) -> Body:
        """The older form, of /v1/completions. Its likeliest tokens include the one that came."""
        offsets = []
        for each in entries:
            offsets.append(self._offset)
            self._offset += sum(byte & 0xC0 != 0x80 for byte in each["bytes"])
        # Of tokens with the same text, the likeliest is written last.
        tops = [
            None
            if each["logprob"] is None
            else {top["token"]: top["logprob"] for top in (each, *each["top_logprobs"][::-1])}
            for each in entries
        ]
        tokens, odds = ([each[name] for each in entries] for name in ("token", "logprob"))
        return {"tokens": tokens, "token_logprobs": odds, "top_logprobs": tops, "text_offset": offsets}

    def body(self, events: Sequence[Event], form: str) -> Body:
        """`form` is "text" for a completion, and "message" or "delta" for a chat."""
        text, entries = (
            "".join(each.text for each in events),
            self._entries([o for each in events for o in each.odds]),
        )
        content: Any = ({"role": "assistant"} if self._is_first else {}) | {"content": text}
        odds = {"content": entries}
        if form == "text":
            content, odds = self._echo * self._is_first + text, self._columns(entries)
        self._is_first = False
        odds_or_none = odds if self._has_odds else None
        return {
            "index": self._index,
            form: content,
            "logprobs": odds_or_none,
            "finish_reason": events[-1].finish,
        }
