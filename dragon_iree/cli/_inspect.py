import json
from typing import Annotated

import typer

from dragon_iree import DragonError, bundle, runtime
from dragon_iree._core.shapes import whole_number
from dragon_iree.cli._common import BundlePath, Json

C_CALLS = """
From C, each is named dragon_iree.<name>. docs/embedding.md has the details of this order:
  1. iree_runtime_instance_create, iree_runtime_instance_try_create_default_device
  2. iree_runtime_session_create_with_device, iree_runtime_session_append_bytecode_module_from_file
  3. call <name>_scratch_size(B: i64, T: i64) -> i64, and on Vulkan set_binding_limit(bytes: i64)
  4. iree_hal_buffer_view_allocate_buffer_copy for inputs, iree_hal_allocator_allocate_buffer for buffers
  5. iree_runtime_call_initialize_by_name, push the arguments in order, iree_runtime_call_invoke
  6. iree_hal_device_transfer_d2h from the results' buffers"""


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
    if manifest.weights:
        print(f"parameters: scope weights, in {manifest.weights.name}")
    if manifest.metadata:
        print(f"metadata: {json.dumps(manifest.metadata)}")
    for target in manifest.targets:
        needs = json.dumps(target.needs) + ("; only compiled, never run" if target.only_compiled else "")
        print(f"target {target.name}: {target.kernels} kernels, chunks of {target.chunk}, needs {needs}")
        for fallback in target.fallbacks:
            print(f"    fallback in {fallback.primitive}: {fallback.reason}")
    for entry in manifest.entries:
        buffers = [f"{tensor.name}_storage: buffer" for tensor in entry.results]
        arguments = ", ".join([*map(str, entry.inputs), *buffers, "scratch: buffer"])
        print(f"{entry.name}({arguments}) -> ({', '.join(map(str, entry.results))})")
        for part, each in memory.get(entry.name, {}).items():
            print(f"    bytes of {part}: {'; '.join(f'{name} {size:,}' for name, size in each.items())}")
    print(C_CALLS)


def devices() -> None:
    """List the devices here, the preferred one first."""
    for name, description in runtime.devices().items():
        print(f"{name}: {description}")
