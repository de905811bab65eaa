import importlib.util
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from dragon_iree import BDHConfig, DragonError
from dragon_iree._tokenizers import finding
from dragon_iree._trainer import corpus, display
from dragon_iree._trainer.recipe import Recipe
from dragon_iree.cli import _model


def _in(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel)


SIZES, STEPS, MACHINE = "The model's sizes", "The steps", "The machine"


def _check_files(texts: list[Path], output: Path, resumed: Path, plot: Path | None, resume: bool) -> None:
    """Nothing but an earlier checkpoint, or an earlier plot, is overwritten."""
    for text in texts:
        if not text.is_file():
            raise DragonError(f"{text}: is no file; name the files of the text")
    for file in (each for each in (output, resumed, plot) if each and each.exists()):
        if not file.is_file():
            raise DragonError(f"{file}: is not a plain file; name a file")
        with file.open("rb") as opened:
            is_other = file != plot and (head := opened.read(9)) and head[5:] != b"\0\0\0{"
        if any(map(file.samefile, texts)):
            raise DragonError(f"{file}: is part of the text, and would be overwritten; name another file")
        if is_other:
            raise DragonError(f"{file}: is no checkpoint, and would be overwritten; name another file")
    if plot and (plot.suffix not in display.PLOTS or plot.absolute() == output.absolute()):
        raise DragonError(
            f"--plot: got {plot}, needs a file of its own that ends in {', '.join(display.PLOTS)}"
        )
    if resume and output.exists() and not resumed.exists():
        raise DragonError(f"--resume: {resumed} is missing, and starting again would overwrite {output}")
    for file in filter(None, (output, plot)):
        file.parent.mkdir(parents=True, exist_ok=True)


def train(
    texts: Annotated[list[Path], typer.Argument(metavar="TEXT...", help="Each file is a document.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The checkpoint.")] = Path(
        "out/trained.safetensors"
    ),
    tokenizer: Annotated[
        str, typer.Option(help="bytes, characters, a file, or a Hugging Face name.")
    ] = "bytes",
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from OUTPUT.resume, if it is there.")
    ] = False,
    save_every: Annotated[
        int, typer.Option(min=1, help="The steps between checkpoints, and validations.")
    ] = 100,
    plot: Annotated[Path | None, typer.Option(help="The picture of the curves. Default: OUTPUT.svg.")] = None,
    layers: Annotated[int, _in(SIZES, "They all share their weights.")] = 6,
    heads: Annotated[int, _in(SIZES, "H.")] = 4,
    embd: Annotated[int, _in(SIZES, "D, the embedding size.")] = 128,
    latent: Annotated[int, _in(SIZES, "N, the neurons of one head.")] = 2048,
    context: Annotated[int, _in(SIZES, "The tokens that a row reads before it starts afresh.")] = 512,
    dropout: Annotated[float, _model.flag("The rate on a * y. Default: 0.1.")] = 0.1,
    rope: _model.Rope = None,
    rope_theta: _model.RopeTheta = None,
    decay: _model.Decay = None,
    threshold: _model.Threshold = None,
    blocks: _model.Blocks = None,
    norm: _model.Norm = None,
    norm_eps: _model.NormEps = None,
    learned_norm: Annotated[
        bool, _model.flag("Whether the norm has a gain and a bias. Default: not.")
    ] = False,
    tied_head: _model.TiedHead = None,
    steps: Annotated[int, _in(STEPS, "How many in all, also with --resume.")] = 1000,
    batch: Annotated[int, _in(STEPS, "The rows of one pass, on each process.")] = 8,
    accumulate: Annotated[int, _in(STEPS, "The passes of one step, each with rows of its own.")] = 1,
    time: Annotated[int, _in(STEPS, "The tokens that a row reads in one step.")] = 256,
    rate: Annotated[float, _in(STEPS, "AdamW's highest learning rate.")] = 1e-3,
    warmup: Annotated[
        int | None, _in(STEPS, "The steps up to it. Default: a tenth, and at most 100.")
    ] = None,
    final_rate: Annotated[float, _in(STEPS, "The share of it that is left at the end.")] = 0.1,
    weight_decay: Annotated[float, _in(STEPS, "AdamW's, for the matrices.")] = 0.1,
    clip: Annotated[float, _in(STEPS, "The most that the gradient's norm may be. 0 is no limit.")] = 1.0,
    validation: Annotated[float, _in(STEPS, "The share of the tokens, at the end, that is held out.")] = 0.05,
    seed: Annotated[int, _in(STEPS, "For the weights, the passages and dropout.")] = 0,
    device: Annotated[str | None, _in(MACHINE, "cpu or cuda. Default: cuda if it is there.")] = None,
    bundle: Annotated[
        list[Path] | None, _in(MACHINE, "Prebuilt ops. The rest are built on first use.")
    ] = None,
    compiled: Annotated[bool, _in(MACHINE, "Use torch.compile.", "--compile")] = False,
    recompute: Annotated[bool, _in(MACHINE, "Take far less memory, and more time.", "--recompute")] = False,
) -> None:
    """Train a model on text files with PyTorch, and save a checkpoint for `build`."""
    if not importlib.util.find_spec("torch"):
        raise DragonError("train: needs PyTorch; install the extra `torch`, as in pip install '.[torch]'")
    if importlib.util.find_spec("matplotlib"):
        plot = plot or Path(f"{output}.svg")
    elif plot:
        raise DragonError("--plot: needs matplotlib; pip install it")
    else:
        print("dragon-iree: the curves are not plotted, as that needs matplotlib", file=sys.stderr)
    warmup = min(max(steps, 0) // 10, 100) if warmup is None else warmup
    recipe = Recipe(
        steps,
        batch,
        accumulate,
        time,
        context,
        rate,
        warmup,
        final_rate,
        weight_decay,
        clip,
        validation,
        seed,
    )
    options = dict(  # noqa: C408
        rope=rope, rope_theta=rope_theta, decay=decay, threshold=threshold, blocks=blocks, norm=norm,
        norm_eps=norm_eps, learned_norm=learned_norm, tied_head=tied_head,
    )  # fmt: skip
    config = BDHConfig(layers, heads, embd, latent, 1, max(context, 2), dropout, **_model.parsed(options))
    _check_files(texts, output, resumed := Path(f"{output}.resume"), plot, resume)
    chosen = corpus.characters(texts) if tokenizer == "characters" else finding.named(tokenizer)
    config = replace(config, vocabulary=chosen.size)

    from dragon_iree._trainer import run

    files = output, resumed, plot, save_every, resume
    raise typer.Exit(
        run.train(run.Run(texts, chosen, config, recipe, *files, device, bundle or [], compiled, recompute))
    )
