import json
from typing import Annotated

import typer

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._shapes import whole_number
from dragon_iree.cli._common import BundlePath, Json


def _memory(
    manifest: bundle.Manifest, entry: bundle.Entry, batch: int, time: int
) -> dict[str, dict[str, int]]:
    return {
        "inputs": {tensor.name: tensor.bytes_at(batch, time) for tensor in entry.inputs},
        "results": {tensor.name: tensor.bytes_at(batch, time) for tensor in entry.results},
        "scratch": {
            target.name: target.scratch_bytes(entry.name, batch, time) for target in manifest.targets
        },
    }


def inspect(
    path: BundlePath,
    as_json: Json = False,
    batch: Annotated[int | None, typer.Option(help="Show the bytes that each call needs at this B.")] = None,
    time: Annotated[
        int | None, typer.Option(help="The same for T. Where only one is given, the other is 1.")
    ] = None,
) -> None:
    """Show a bundle's sizes, targets and entry points, and the memory that they need."""
    manifest, memory = bundle.read(path).manifest, {}
    if (batch, time) != (None, None):
        batch = whole_number("batch", 1 if batch is None else batch, least=1)
        time = whole_number("time", 1 if time is None else time, least=1)
        if batch * manifest.heads * time > bundle.MOST_ROWS:
            raise DragonError(f"B * H * T: the limit is {bundle.MOST_ROWS}; use a smaller --batch or --time")
        memory = {entry.name: _memory(manifest, entry, batch, time) for entry in manifest.entries}
    if as_json:
        print(json.dumps(json.loads(manifest.to_json()) | ({"memory": memory} if memory else {}), indent=1))
        return
    sizes = f"H={manifest.heads} D={manifest.embd} N={manifest.latent}"
    print(f"{sizes} {manifest.dtype}, IREE {manifest.iree_version}")
    for target in manifest.targets:
        needs = json.dumps(target.needs) + ("; only compiled, never run" if target.only_compiled else "")
        print(f"target {target.name}: {target.kernels} kernels, chunks of {target.chunk}, needs {needs}")
    for entry in manifest.entries:
        buffers = [f"{tensor.name}_storage: buffer" for tensor in entry.results]
        arguments = ", ".join([*map(str, entry.inputs), *buffers, "scratch: buffer"])
        print(f"{entry.name}({arguments}) -> ({', '.join(map(str, entry.results))})")
        for part, each in memory.get(entry.name, {}).items():
            print(f"    bytes of {part}: {'; '.join(f'{name} {size:,}' for name, size in each.items())}")


def devices() -> None:
    """List the devices here, the preferred one first."""
    for name, description in runtime.devices().items():
        print(f"{name}: {description}")
