"""The bodies of OpenAI's requests. A field that is not here is ignored, unless it would change the result."""

from typing import Annotated, Any

import msgspec

from dragon_iree import DragonError

MOST_LIKELIEST, MOST_STOPS, LONGEST_STOP = 20, 16, 256
Count = Annotated[int, msgspec.Meta(ge=0)]
Likeliest = Annotated[int, msgspec.Meta(ge=0, le=MOST_LIKELIEST)]
Stop = Annotated[str, msgspec.Meta(max_length=LONGEST_STOP)]
# With the values at which they do nothing.
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("presence_penalty", "frequency_penalty"), (0,)),
    **{"repetition_penalty": (1,), "best_of": (1,), "logit_bias": ({},), "suffix": ("",)},
    **{"tools": ([],), "functions": ([],), "response_format": ({"type": "text"},)},
}


class StreamOptions(msgspec.Struct):
    include_usage: bool = False


class Request(msgspec.Struct, kw_only=True):
    max_tokens: Count | None = None
    n: Annotated[int, msgspec.Meta(ge=1)] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], msgspec.Meta(max_length=MOST_STOPS)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    def sampling(self, choice: int) -> dict[str, Any]:
        """The options of `generate` for one of the `n` choices. Clients send a top_k below 1 for none."""
        return {
            "temperature": 1.0 if self.temperature is None else self.temperature,
            "top_k": self.top_k if self.top_k and self.top_k > 0 else None,
            "top_p": self.top_p,
            "min_p": self.min_p,
            "seed": None if self.seed is None else (self.seed + choice) % 2**64,
            "stop": self.stop,
        }


class Completion(Request, kw_only=True):
    prompt: str | list[str | int | list[int]]
    echo: bool | None = None
    logprobs: Likeliest | None = None

    def prompts(self) -> list[Any]:
        """Each is text, or ids."""
        is_one = isinstance(self.prompt, str) or all(isinstance(each, int) for each in self.prompt)
        return [self.prompt] if is_one else list(self.prompt)


class Part(msgspec.Struct):
    text: str


class Message(msgspec.Struct):
    role: str
    content: str | list[Part]

    def plain(self) -> dict[str, str]:
        text = self.content if isinstance(self.content, str) else "".join(each.text for each in self.content)
        return {"role": self.role, "content": text}


class Chat(Request, kw_only=True):
    messages: Annotated[list[Message], msgspec.Meta(min_length=1)]
    max_completion_tokens: Count | None = None
    logprobs: bool | None = None
    top_logprobs: Likeliest | None = None


class Text(msgspec.Struct):
    prompt: str


class Tokens(msgspec.Struct):
    tokens: list[int]


def parse(body: bytes, kind: Any) -> Any:
    try:
        fields = msgspec.json.decode(body, type=dict[str, Any])
        for name, neutral in UNSUPPORTED.items():
            if fields.get(name) not in (None, *neutral):
                raise DragonError(f"{name}: is not supported; leave it out")
        return msgspec.convert(fields, kind)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise DragonError(f"the body is no valid request: {error}") from None
