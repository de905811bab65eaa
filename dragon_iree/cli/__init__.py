"""The `dragon-iree` command. Only what builds imports JAX and the compiler."""

import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from dragon_iree import DragonError, __version__
from dragon_iree.cli import (
    _bench,
    _build,
    _conformance,
    _export,
    _generate,
    _inspect,
    _score,
    _serve,
    _train,
    _verify,
)

app = typer.Typer(
    help="Train the BDH model, and build, check and run ahead-of-time bundles of it and its two hot ops.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    _train.train,
    _build.build,
    _export.export,
    _verify.verify,
    _generate.generate,
    _score.score,
    _serve.serve,
    _inspect.inspect,
    _inspect.devices,
    _bench.bench,
):
    app.command()(command)
app.add_typer(_conformance.app, name="conformance")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dragon-iree {__version__}, IREE {metadata.version('iree-base-runtime')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _run() -> int | None:
    try:
        return app(standalone_mode=False)
    finally:
        if sys.stdout:
            sys.stdout.flush()


def main() -> None:
    """A refusal is one line on stderr, and a non-zero exit."""
    try:
        sys.exit(_run())
    except DragonError as error:
        sys.exit(f"dragon-iree: {error}")
    except MemoryError:
        sys.exit("dragon-iree: the host has no memory left; use smaller sizes")
    except OSError as error:
        if error.filename:
            sys.exit(f"dragon-iree: {error.filename}: {error.strerror}")
        # Python would try once more, as it exits, to write what is left.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        is_quiet = isinstance(error, BrokenPipeError)
        sys.exit(1 if is_quiet else f"dragon-iree: cannot write the output: {error.strerror or error}")
    except Exception as error:
        # Typer's usage errors have no public class.
        if not hasattr(error, "format_message"):
            raise
        print(f"dragon-iree: {error.format_message()} See --help.", file=sys.stderr)
        sys.exit(2)
