"""The options and the progress display that commands share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

BundlePath = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `build` wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML there.")]
Device = Annotated[str, typer.Option(help="auto, cpu, vulkan, cuda, or one like cuda:1.")]
Threads = Annotated[int | None, typer.Option(help="The CPU's threads. Default: one for each core.")]
Devices = Annotated[str, typer.Option(help="cpu, vulkan, cuda, or one like cuda:1. auto is all of them.")]


@contextlib.contextmanager
def progress(*, log: bool = False) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal. Elsewhere, `log` gives each stage a line."""
    console = Console(stderr=True)
    with console.status("starting") as status:
        yield (
            (lambda stage: print(stage, file=sys.stderr))
            if log and not console.is_terminal
            else status.update
        )
