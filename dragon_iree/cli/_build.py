import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from dragon_iree import DragonError, _checkpoints
from dragon_iree.cli import _model
from dragon_iree.cli._common import progress
from dragon_iree.models._build import compile_model


def _for(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False)


OPS, MODEL = "For the two ops", "For a whole model"


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class Subject(NamedTuple):
    """What is compiled: a checkpoint's model, or else the ops. `options` are their builder's."""

    saved: _checkpoints.Checkpoint | None
    options: dict[str, Any]


def subject(
    heads: Annotated[int | None, _for(OPS, "H, the number of heads.")] = None,
    embd: Annotated[int | None, _for(OPS, "D, the embedding size.")] = None,
    latent: Annotated[int | None, _for(OPS, "N, the latent size of one head.")] = None,
    entries: Annotated[
        str | None, _for(OPS, "Such as relu_lowrank, or all for training. Default: both ops, both ways.")
    ] = None,
    checkpoint: Annotated[
        Path | None, _for(MODEL, "A .safetensors, .npz, .pt, .bin or .bpk file, or a folder with one.")
    ] = None,
    tokenizer: Annotated[
        str | None, _for(MODEL, "bytes, a file, or a Hugging Face name. Default: the checkpoint's.")
    ] = None,
    layers: Annotated[int | None, _for(MODEL, "Needed unless a saved config has it.")] = None,
    context: Annotated[int | None, _for(MODEL, "How many tokens it was trained on.")] = None,
    weights: Annotated[str | None, _for(MODEL, "f32, bf16 or int8. Default: as --dtype.")] = None,
    state: Annotated[str | None, _for(MODEL, "f32, or bf16 for streams of half the size.")] = None,
    rope: _model.Rope = None,
    rope_theta: _model.RopeTheta = None,
    decay: _model.Decay = None,
    threshold: _model.Threshold = None,
    blocks: _model.Blocks = None,
    norm: _model.Norm = None,
    norm_eps: _model.NormEps = None,
    tied_head: _model.TiedHead = None,
    dtype: Annotated[str, typer.Option(help="f32, f16 or bf16.")] = "f32",
    cache: Annotated[bool, typer.Option(help="Reuse, and keep, the parts of earlier builds.")] = True,
) -> Subject:
    ops = _given(heads=heads, embd=embd, latent=latent, entries=entries)
    model = _given(
        layers=layers, context=context, weights=weights, rope=rope, rope_theta=rope_theta, decay=decay,
        threshold=threshold, blocks=blocks, norm=norm, norm_eps=norm_eps, tied_head=tied_head,
        tokenizer=tokenizer, state=state,
    )  # fmt: skip
    if checkpoint and ops:
        raise DragonError(f"--{next(iter(ops))}: does not go with --checkpoint, whose tensors give the sizes")
    if not checkpoint and model:
        raise DragonError(
            f"--{next(iter(model)).replace('_', '-')}: is about a model, so it needs --checkpoint"
        )
    if not checkpoint and (missing := [name for name in ("heads", "embd", "latent") if name not in ops]):
        raise DragonError(f"--{missing[0]}: is missing; pass --heads, --embd and --latent, or --checkpoint")
    if not checkpoint:
        return Subject(None, ops | {"dtype": dtype, "cache": cache})
    stored = {name: model.pop(name) for name in ("weights", "state") if name in model}
    saved = _checkpoints.read(checkpoint, **_model.parsed(model))
    print(*saved.summary(), sep="\n", flush=True)
    return Subject(saved, stored | {"dtype": dtype, "cache": cache})


def with_subject(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the flags of `subject` in place of its first argument. Typer has no groups of flags."""
    shared, own = inspect.signature(subject), inspect.signature(command)

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        from dragon_iree import compiler  # noqa: F401  In the slim install, this says what is missing.

        command(subject(**{name: flags.pop(name) for name in shared.parameters}), **flags)

    parameters = [*list(own.parameters.values())[1:], *shared.parameters.values()]
    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


@with_subject
def build(
    what: Subject,
    output: Annotated[Path, typer.Option("-o", "--output", help="The bundle's folder.")],
    target: Annotated[
        str | None,
        typer.Option(help="Some of cpu, vulkan, cuda, or one like cpu-avx2. Default: what runs here."),
    ] = None,
    kernels: Annotated[str, typer.Option(help="auto, tensor-core, tiled or codegen.")] = "auto",
    modules_only: Annotated[
        bool, typer.Option("--modules-only", help="Leave out the StableHLO and the checks.")
    ] = False,
    keep_ir: Annotated[bool, typer.Option("--keep-ir", help="Save each stage in OUTPUT.ir.")] = False,
) -> None:
    """Compile the two ops, or the model in a checkpoint, into a bundle. Needs no GPU."""
    from dragon_iree import compiler

    with progress(log=True) as show:
        options = what.options | _given(
            target=target, kernels=kernels, modules_only=modules_only, keep_ir=keep_ir, progress=show
        )
        built = (
            compile_model(output, what.saved, **options) if what.saved else compiler.build(output, **options)
        )
    print(f"{built.path}: " + ", ".join(f"{each.name} ({each.kernels})" for each in built.manifest.targets))
