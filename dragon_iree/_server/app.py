"""The routes."""

import asyncio
import collections
import contextlib
import functools
import hmac
import socket
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from dragon_iree import DragonError
from dragon_iree._core.errors import Unsupported
from dragon_iree._server import replies, requests
from dragon_iree._server.chat import Template
from dragon_iree._server.replies import Body, Choice
from dragon_iree._server.worker import Event, Full, Job, Worker
from dragon_iree._tokenizers.kinds import ENDS
from dragon_iree.models._tokens import one_row

MOST_BYTES = 2**20
USUAL_CONTEXT, USUAL_TOKENS = 8192, 16


class _TooLong(DragonError):
    pass


class _Failed(DragonError):
    pass


def _refusal(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        code = "invalid_api_key" if error.status_code == 401 else None
        return JSONResponse(replies.error(error.detail, code=code), error.status_code)
    if isinstance(error, Full):
        return JSONResponse(
            replies.error(str(error), "rate_limit_error", "queue_full"), 429, {"Retry-After": "1"}
        )
    if isinstance(error, _Failed | Unsupported):
        return JSONResponse(replies.error(str(error), "server_error"), 500)
    code = "context_length_exceeded" if isinstance(error, _TooLong) else None
    return JSONResponse(replies.error(str(error), code=code), 400)


async def _body(request: Request) -> bytes:
    content, too_large = (
        bytearray(),
        HTTPException(413, f"the body is past the limit of {MOST_BYTES:,} bytes"),
    )
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    async for part in request.stream():
        content += part
        if len(content) > MOST_BYTES:
            raise too_large
    return bytes(content)


class _News:
    """Wakes the exchanges that have new events, all in one turn of the loop."""

    def __init__(self) -> None:
        self.waiting = list[tuple[asyncio.AbstractEventLoop, asyncio.Event]]()

    def __call__(self) -> None:
        """On the worker's thread, which alone touches `waiting`."""
        waiting, self.waiting = self.waiting, []

        def wake() -> None:
            for _, flag in waiting:
                flag.set()

        if waiting:
            # The loop is closed once the server has stopped.
            with contextlib.suppress(RuntimeError):
                waiting[0][0].call_soon_threadsafe(wake)


class _Exchange:
    """A request's jobs. However it ends, their rows are freed."""

    def __init__(self, worker: Worker, news: _News, request: Request) -> None:
        self._worker, self._request, self._loop = worker, request, asyncio.get_running_loop()
        self._events, self._has_news = collections.deque[tuple[int, Event]](), asyncio.Event()
        self._news, self._has_left = news, False
        self.jobs, self.choices = list[Job](), list[Choice]()

    def send(self, index: int, event: Event) -> None:
        self._events.append((index, event))
        # With an earlier event still there, this one will be taken too.
        if len(self._events) == 1:
            self._news.waiting.append((self._loop, self._has_news))

    def start(self) -> None:
        self._worker.submit(self.jobs)
        self._watcher = asyncio.ensure_future(self._watch())

    async def _watch(self) -> None:
        """After the body, the only message is that the client has left, or that the reply is whole."""
        try:
            await self._request.receive()
        finally:
            self._worker.cancel(self.jobs)
            self._has_left = True
            self._has_news.set()

    async def events(self) -> AsyncIterator[list[tuple[int, Event]]]:
        """All that have come since the last time, so that a busy server makes fewer and longer writes."""
        left = len(self.jobs)
        while left:
            await self._has_news.wait()
            self._has_news.clear()
            if self._has_left:
                raise ClientDisconnect
            found = []
            while self._events:
                found.append(self._events.popleft())
            left -= sum(bool(event.finish) for _, event in found)
            yield [(index, event) for index, event in found if not event.error]
            if failed := next((event.error for _, event in found if event.error), None):
                raise _Failed(str(failed))


class Api:
    def __init__(
        self, worker: Worker, name: str, template: Template | None, context: int | None, key: str | None
    ) -> None:
        model = self._model = worker.model
        assert model.tokenizer
        self._worker, self._name, self._template, self._key = worker, name, template, key
        self._news = worker.notify = _News()
        self._tokenizer, self._created = model.tokenizer, int(time.time())
        self._context = min(context or model.context or USUAL_CONTEXT, model._window or sys.maxsize)
        # The last three are vLLM's, through which lm-evaluation-harness can use any model's tokenizer.
        handlers = {
            "GET /v1/models": self._models, "POST /v1/completions": self._completions,
            "POST /v1/chat/completions": self._chat, "GET /tokenizer_info": self._tokenizer_info,
            "POST /tokenize": self._tokenize, "POST /detokenize": self._detokenize,
        }  # fmt: skip
        routes = [
            Route(key.split()[1], self._guarded(each), methods=key.split()[:1])
            for key, each in handlers.items()
        ]
        self.app = Starlette(
            routes=routes, exception_handlers={HTTPException: _refusal, DragonError: _refusal}
        )

    def _guarded(
        self, handler: Callable[[Request], Awaitable[Any]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            given = request.headers.get("authorization", "").encode("latin-1")
            if self._key and not hmac.compare_digest(given, f"Bearer {self._key}".encode()):
                raise HTTPException(401, "the API key is missing or wrong")
            try:
                reply = await handler(request)
            except ClientDisconnect:
                return Response(status_code=499)
            return reply if isinstance(reply, Response) else JSONResponse(reply)

        return guarded

    async def _models(self, request: Request) -> Body:
        own = {"id": self._name, "object": "model", "created": self._created, "owned_by": "dragon-iree"}
        return {"object": "list", "data": [own | {"max_model_len": self._context}]}

    async def _tokenizer_info(self, request: Request) -> Body:
        for name in (*ENDS, "\0"):
            with contextlib.suppress(DragonError):
                if len(self._tokenizer.encode(name)) == 1:
                    return {"eos_token": name}
        return {"eos_token": None}

    async def _tokenize(self, request: Request) -> Body:
        text = requests.parse(await _body(request), requests.Text).prompt
        return {"tokens": await run_in_threadpool(self._tokenizer.encode, text)}

    async def _detokenize(self, request: Request) -> Body:
        return {
            "prompt": self._tokenizer.decode(requests.parse(await _body(request), requests.Tokens).tokens)
        }

    def _add(
        self,
        exchange: _Exchange,
        asked: requests.Request,
        prompts: list[Any],
        count: int | None,
        **options: Any,
    ) -> None:
        """Makes a job for each choice of each prompt. A `count` of None is as many tokens as fit."""
        echoes, likeliest = options.get("echoes", False), options["likeliest"]
        if (rows := len(prompts) * (asked.n or 1)) > self._worker.most_jobs:
            raise DragonError(f"n: the prompts take {rows} rows, and the limit is {self._worker.most_jobs}")
        for prompt in prompts:
            ids = self._tokenizer.encode(prompt) if isinstance(prompt, str) else prompt
            ids = one_row("prompt", ids, self._model.module, least=1).tolist()
            # The last token that is sampled is never read.
            if (room := self._context - len(ids) + 1) < max(count or 1, 1):
                raise _TooLong(
                    f"the prompt has {len(ids)} tokens and asks for {count or 1} more, "
                    f"and the context is {self._context}"
                )
            text = prompt if isinstance(prompt, str) else self._tokenizer.decode(ids)
            for choice in range(asked.n or 1):
                continuation = self._model._continuation(
                    ids, room if count is None else count, **asked.sampling(choice)
                )
                send = functools.partial(exchange.send, index := len(exchange.jobs))
                exchange.jobs.append(
                    job := Job(continuation, send, likeliest, echoes and likeliest is not None)
                )
                exchange.choices.append(Choice(index, job, self._tokenizer, text, echoes=echoes))

    async def _completions(self, request: Request) -> Any:
        asked, exchange = (
            requests.parse(await _body(request), requests.Completion),
            _Exchange(self._worker, self._news, request),
        )
        count = USUAL_TOKENS if asked.max_tokens is None else asked.max_tokens
        options = {"likeliest": asked.logprobs, "echoes": bool(asked.echo)}
        await run_in_threadpool(self._add, exchange, asked, asked.prompts(), count, **options)
        return await self._reply(exchange, asked, "text", "text_completion")

    async def _chat(self, request: Request) -> Any:
        asked, exchange = (
            requests.parse(await _body(request), requests.Chat),
            _Exchange(self._worker, self._news, request),
        )
        if self._template is None:
            raise DragonError(
                "this model has no chat template; use /v1/completions, or serve it with --chat-template"
            )
        prompt = await run_in_threadpool(self._template.render, [each.plain() for each in asked.messages])
        count = asked.max_tokens if asked.max_completion_tokens is None else asked.max_completion_tokens
        likeliest = (asked.top_logprobs or 0) if asked.logprobs else None
        await run_in_threadpool(self._add, exchange, asked, [prompt], count, likeliest=likeliest)
        form, kind = ("delta", "chat.completion.chunk") if asked.stream else ("message", "chat.completion")
        return await self._reply(exchange, asked, form, kind)

    async def _reply(self, exchange: _Exchange, asked: requests.Request, form: str, kind: str) -> Any:
        name = f"{'cmpl' if form == 'text' else 'chatcmpl'}-{uuid.uuid4().hex}"
        head = {"id": name, "object": kind, "created": int(time.time()), "model": self._name}
        usage = functools.partial(replies.usage, exchange.jobs, asked.n or 1)

        async def chunks() -> AsyncIterator[bytes]:
            def line(body: Body) -> bytes:
                return b"data: " + msgspec.json.encode(body) + b"\n\n"

            try:
                async for found in exchange.events():
                    yield b"".join(
                        line(head | {"choices": [exchange.choices[index].body([event], form)]})
                        for index, event in found
                        if event != Event()
                    )
                if asked.stream_options and asked.stream_options.include_usage:
                    yield line(head | {"choices": [], "usage": usage()})
                yield b"data: [DONE]\n\n"
            except _Failed as error:
                yield line(replies.error(str(error), "server_error"))
            except ClientDisconnect:
                return

        exchange.start()
        if asked.stream:
            return StreamingResponse(chunks(), media_type="text/event-stream")
        events: list[list[Event]] = [[] for _ in exchange.jobs]
        async for found in exchange.events():
            for index, event in found:
                events[index].append(event)
        choices = await run_in_threadpool(
            lambda: [each.body(own, form) for each, own in zip(exchange.choices, events, strict=True)]
        )
        return head | {"choices": choices, "usage": usage()}


def run(api: Api, host: str, port: int) -> None:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise DragonError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Its connections inherit this. Without it, a reply's second write waits for the first one's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    print(f"serving on http://{address}:{listener.getsockname()[1]}/v1", flush=True)
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(api.app, log_level="warning", timeout_graceful_shutdown=5)).run(
            [listener]
        )
