import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from dragon_iree import DragonError, models
from dragon_iree.cli._common import BundlePath, Device, Threads


def serve(
    path: BundlePath,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    api_key: Annotated[
        str | None,
        typer.Option(envvar="DRAGON_IREE_API_KEY", help="What each request must have as its bearer."),
    ] = None,
    batch: Annotated[
        int | None, typer.Option(min=1, help="The most rows that run at once. Default: up to 64.")
    ] = None,
    queue: Annotated[int, typer.Option(min=0, help="The most rows that wait for those.")] = 256,
    cache_mib: Annotated[
        int, typer.Option(min=0, help="The memory for the states of recent prefixes.")
    ] = 1024,
    context: Annotated[
        int | None,
        typer.Option(min=2, help="The most tokens of one row. Default: the model's context, or 8192."),
    ] = None,
    chat_template: Annotated[
        Path | None, typer.Option(help="A Jinja file. Default: the checkpoint's.")
    ] = None,
    device: Device = "auto",
    threads: Threads = None,
    batch_invariant: Annotated[
        bool,
        typer.Option(
            "--batch-invariant", help="Keep other requests from changing even a row's rounding. It is slower."
        ),
    ] = False,
) -> None:
    """Serve a model's bundle through OpenAI's API."""
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "jinja2"))):
        raise DragonError("serve: needs the extra `serve`, as in pip install '.[serve]'")
    if api_key == "":
        raise DragonError("--api-key: is empty; give one, or leave it out")

    from dragon_iree._server import app, chat, worker

    model = models.load(path, device, threads=threads)
    if model.tokenizer is None:
        raise DragonError(f"{path}: has no tokenizer; build it with --tokenizer")
    template = chat.Template.of(model, chat_template)
    with worker.Worker(model, batch, queue, cache_mib * 2**20, invariant=batch_invariant) as running:
        app.run(app.Api(running, path.resolve().name, template, context, api_key), host, port)
