import json
from dataclasses import asdict
from typing import Annotated

import typer

from dragon_iree import DragonError, runtime
from dragon_iree._core.shapes import whole_number
from dragon_iree.cli._common import BundlePath, Device, Json, Threads, progress
from dragon_iree.conformance import _timing


def bench(
    path: BundlePath,
    device: Device = "auto",
    threads: Threads = None,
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
            (_timing.LOWRANK, (batch, time)),
            (_timing.LOWRANK_TRAINING, (batch, time)),
            (_timing.RECURRENT, (batch, time)),
            (_timing.RECURRENT_TRAINING, (batch, time)),
            (_timing.STEP, (1, 1)),
        )
        if ops >= {workload.op, f"{workload.op}_backward" if workload.gradients else workload.op}
    ]
    if module.manifest.only_functions:
        raise DragonError(f"{path}: holds functions, and `bench` times the two ops; `generate` times a model")
    if not plan:
        raise DragonError(f"{path}: has no forward entry point to time; build it without --entries")
    with progress() as show:
        show("measuring")
        rows = [_timing.measure(module, *each, seconds) for each in plan]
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
