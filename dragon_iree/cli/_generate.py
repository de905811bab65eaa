import codecs
import os
import sys
import time
from typing import Annotated

import typer

from dragon_iree import DragonError, models
from dragon_iree.cli._common import BundlePath, Device, Threads


def _write(text: str) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def generate(
    path: BundlePath,
    prompt: Annotated[
        str | None, typer.Option(help="The text to go on from. Default: standard input.")
    ] = None,
    max_tokens: Annotated[int, typer.Option(help="How many tokens to generate.")] = 256,
    temperature: Annotated[float, typer.Option(help="0 takes the likeliest token each time.")] = 1.0,
    top_k: Annotated[int | None, typer.Option(help="Sample among only so many of the likeliest.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Or among the likeliest that have this share.")] = None,
    min_p: Annotated[
        float | None, typer.Option(help="Or among those this share as likely as the best.")
    ] = None,
    stop: Annotated[list[str] | None, typer.Option(help="A text that ends it, and is left out.")] = None,
    seed: Annotated[int | None, typer.Option(help="Gives the same text each time.")] = None,
    window: Annotated[
        bool, typer.Option("--window", help="At the end of the model's context, go on from its latest half.")
    ] = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Print the prompt and the text that a model's bundle writes after it."""
    if sys.stdout is None:
        raise DragonError("cannot write the output: standard output is closed")
    model = models.load(path, device, threads=threads)
    if prompt is None and (sys.stdin is None or sys.stdin.isatty()):
        raise DragonError("prompt: is missing; pass --prompt, or pipe the text in")
    start = sys.stdin.buffer.read() if prompt is None else os.fsencode(prompt)
    pieces = model.generate(
        start,
        max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        min_p=min_p,
        stop=stop,
        seed=seed,
        window=window,
    )
    _write(codecs.getincrementaldecoder("utf-8")("replace").decode(start, max_tokens == 0))
    times = [time.perf_counter()]
    for piece in pieces:
        _write(piece)
        times.append(time.perf_counter())
    if count := len(times) - 1:
        rate = f", then {(count - 1) / (times[-1] - times[1]):.1f} tokens per second" if count > 1 else ""
        where = model.module.selection.device
        print(f"\nthe prompt took {times[1] - times[0]:.3f} s{rate} on {where}", file=sys.stderr)
