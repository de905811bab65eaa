"""The `dragon-iree` command. Only `build` imports JAX and the compiler."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from dragon_iree import DragonError, _benchmark, bundle, runtime
from dragon_iree._shapes import whole_number

app = typer.Typer(
    help="Build, inspect and time ahead-of-time bundles of BDH's two hot operations.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
BundlePath = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `build` wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def build(
    heads: Annotated[int, typer.Option(help="H, the number of heads.")],
    embd: Annotated[int, typer.Option(help="D, the embedding size.")],
    latent: Annotated[int, typer.Option(help="N, the latent size of one head.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The bundle's folder.")],
    dtype: Annotated[str, typer.Option(help="f32, f16 or bf16.")] = "f32",
    target: Annotated[
        str | None,
        typer.Option(help="Some of cpu, vulkan, cuda, or one like cpu-avx2. Default: what runs here."),
    ] = None,
    kernels: Annotated[str, typer.Option(help="auto, tensor-core, tiled or codegen.")] = "auto",
    entries: Annotated[
        str | None,
        typer.Option(help="The ops to build, such as relu_lowrank,recurrent_attention. Default: all."),
    ] = None,
) -> None:
    """Compile both ops into a bundle. Needs no GPU."""
    from dragon_iree import compiler

    with Console(stderr=True).status("starting") as status:
        built = compiler.build(
            output, heads=heads, embd=embd, latent=latent, dtype=dtype,
            target=target, kernels=kernels, entries=entries, progress=status.update,
        )  # fmt: skip
    print(f"{built.path}: " + ", ".join(f"{each.name} ({each.kernels})" for each in built.manifest.targets))


@app.command()
def inspect(path: BundlePath, as_json: Json = False) -> None:
    """Show a bundle's sizes, targets and entry points."""
    manifest = bundle.read(path).manifest
    if as_json:
        print(manifest.to_json(), end="")
        return
    sizes = f"H={manifest.heads} D={manifest.embd} N={manifest.latent}"
    print(f"{sizes} {manifest.dtype}, IREE {manifest.iree_version}")
    for target in manifest.targets:
        needs = json.dumps(target.needs)
        print(f"target {target.name}: {target.kernels} kernels, chunks of {target.chunk}, needs {needs}")
    for entry in manifest.entries:
        print(f"{entry.name}({', '.join(map(str, entry.inputs))}) -> ({', '.join(map(str, entry.results))})")


@app.command()
def devices() -> None:
    """List the devices here, the preferred one first."""
    for name, description in runtime.devices().items():
        print(f"{name}: {description}")


@app.command()
def bench(
    path: BundlePath,
    device: Annotated[str, typer.Option(help="auto, cpu, vulkan, cuda, or one like cuda:1.")] = "auto",
    threads: Annotated[
        int | None, typer.Option(help="The CPU's threads. Default: one for each core.")
    ] = None,
    batch: Annotated[int | None, typer.Option(help="B. Default: 8 on a GPU, 1 on a CPU.")] = None,
    time: Annotated[int, typer.Option(help="T.")] = 512,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to repeat each call.")] = 0.5,
    as_json: Json = False,
) -> None:
    """Time a bundle's calls on random data, and check their results."""
    module = runtime.load(path, device, threads=threads)
    on_cores = module.selection.device == "cpu" or module.selection.device_name.endswith("software")
    batch = (1 if on_cores else 8) if batch is None else batch
    batch, time = whole_number("batch", batch, least=1), whole_number("time", time, least=1)
    ops = {entry.op for entry in module.manifest.entries}
    plan = [
        (workload, *sizes)
        for workload, sizes in (
            (_benchmark.LOWRANK, (batch, time)),
            (_benchmark.LOWRANK_TRAINING, (batch, time)),
            (_benchmark.RECURRENT, (batch, time)),
            (_benchmark.RECURRENT_TRAINING, (batch, time)),
            (_benchmark.STEP, (1, 1)),
        )
        if ops >= {workload.op, f"{workload.op}_backward" if workload.gradients else workload.op}
    ]
    if not plan:
        raise DragonError(f"{path}: has no forward entry point to time; build it without --entries")
    with Console(stderr=True).status("measuring"):
        rows = [_benchmark.measure(module, *each, seconds) for each in plan]
    if as_json:
        print(json.dumps({"selection": asdict(module.selection), "rows": list(map(asdict, rows))}, indent=1))
    else:
        print(module.selection)
        print(f"{'call':<45}{'B':>4}{'T':>7}{'ms':>11}{'error':>10}{'limit':>10}")
        for row in rows:
            print(
                f"{row.label:<45}{row.batch:>4}{row.time:>7}{row.milliseconds:>11.3f}{row.error:>10.1e}{row.limit:>10.0e}"
            )
    if wrong := [row.label for row in rows if not row.error <= row.limit]:
        raise DragonError(f"results are outside their limit: {'; '.join(wrong)}")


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
