"""The flags for a model's options, which `build` and `train` share. None stands for one that is not given."""

from typing import Annotated, Any

import typer

from dragon_iree import BlockPattern, DragonError


def flag(text: str) -> Any:
    return typer.Option(
        help=text, rich_help_panel="The model's options, over any saved ones", show_default=False
    )


Rope = Annotated[bool | None, flag("Whether the query is rotated. Default: it is.")]
RopeTheta = Annotated[float | None, flag("The base of rope's frequencies. Default: 65536.")]
Decay = Annotated[str | None, flag("One number, one for each head, or alibi. Default: 1.")]
Threshold = Annotated[str | None, flag("One number, or one for each projection. Default: 0.")]
Blocks = Annotated[str | None, flag("The latents to keep, such as 128:0,2,3. Default: all.")]
Norm = Annotated[str | None, flag("layer or rms. Default: layer.")]
NormEps = Annotated[float | None, flag("The norm's epsilon. Default: 1e-5.")]
TiedHead = Annotated[bool | None, flag("Whether the head is the embedding. Default: it is not.")]


def _pattern(text: str) -> BlockPattern:
    size, colon, blocks = text.partition(":")
    try:
        return BlockPattern.from_blocks(int(size if colon else ""), [int(each) for each in blocks.split(",")])
    except ValueError:
        raise DragonError(
            f"blocks: got {text!r}, needs a size and the blocks to keep, such as 128:0,2,3"
        ) from None


def _numbers(text: str) -> Any:
    """A word stays as it is, for `BDHConfig` to take or refuse."""
    try:
        return [float(each) for each in text.split(",")] if "," in text else float(text)
    except ValueError:
        return text


def parsed(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as `BDHConfig` takes them."""
    given = {name: value for name, value in flags.items() if value is not None}
    given |= {name: _numbers(given[name]) for name in ("decay", "threshold") if name in given}
    if "blocks" in given:
        given["pattern"] = _pattern(given.pop("blocks"))
    return given
