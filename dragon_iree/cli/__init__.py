"""The `dragon-iree` command. Only what builds imports JAX and the compiler."""

import sys

import typer

from dragon_iree import DragonError
from dragon_iree.cli import _bench, _build, _conformance, _generate, _inspect, _verify

app = typer.Typer(
    help="Build, check and run ahead-of-time bundles of the BDH model and its two hot operations.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    _build.build,
    _verify.verify,
    _generate.generate,
    _inspect.inspect,
    _inspect.devices,
    _bench.bench,
):
    app.command()(command)
app.add_typer(_conformance.app, name="conformance")


def main() -> None:
    """A refusal is one line on stderr, and a non-zero exit."""
    try:
        sys.exit(app(standalone_mode=False))
    except DragonError as error:
        sys.exit(f"dragon-iree: {error}")
    except Exception as error:
        # Typer's usage errors have no public class.
        if not hasattr(error, "format_message"):
            raise
        print(f"dragon-iree: {error.format_message()} See --help.", file=sys.stderr)
        sys.exit(2)
