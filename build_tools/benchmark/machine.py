"""What the machine is, what it can do at best, and what runs on its GPU."""

import collections
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from build_tools.benchmark.timing import Turn
from dragon_iree import runtime
from dragon_iree.conformance._timing import median_ms

SIDE, REPEATS, SECONDS = 8192, 10, 0.15


def cpu() -> Turn:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name, cores = model[1] if model else platform.machine(), len(os.sched_getaffinity(0))
    return lambda: {"device": f"{cores} cores of an {name} ({runtime.devices()['cpu']})"}


def gpu() -> Turn:
    source = torch.randn(4 * SIDE, SIDE, device="cuda")
    target, matrix = torch.empty_like(source), source[:SIDE].bfloat16()
    out = matrix @ matrix

    def each_ms(kernel: Callable[[], Any]) -> float:
        def call() -> None:
            for _ in range(REPEATS):
                kernel()
            torch.cuda.synchronize()

        return median_ms(call, SECONDS) / REPEATS

    return lambda: {
        "device": f"an {torch.cuda.get_device_name()}",
        "copy_tb_per_s": 2 * source.nbytes / each_ms(lambda: target.copy_(source)) / 1e9,
        "matmul_tflop_per_s": 2 * SIDE**3 / each_ms(lambda: torch.matmul(matrix, matrix, out=out)) / 1e9,
    }


def kernels(call: Callable[[], Any], repeats: int = 10) -> dict[str, float]:
    """Each kernel's microseconds in one call."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            call()
    totals = collections.defaultdict[str, float](float)
    for each in profile.key_averages():
        # A C++ template's arguments would fill the results.
        totals[each.key.partition("<")[0]] += each.device_time_total / repeats
    return {name: round(total, 1) for name, total in totals.items() if total}
