"""The calls that are timed, and the bundles that make them."""

from pathlib import Path
from typing import NamedTuple

from build_tools.benchmark.suites.model import cases
from build_tools.benchmark.suites.model.cases import CUDA, Case, ours


class Row(NamedTuple):
    name: str
    # "generate", "fork" or "feed".
    call: str
    rows: int
    # The tokens that a call reads, and those that it samples.
    read: int
    sampled: int = 0


ROWS = [
    Row("`generate`, 500 tokens", "generate", 1, 7, 500),
    Row("the first token after 100", "generate", 1, 100, 1),
    Row("`fork`", "fork", 1, 1),
    *(Row(f"`feed` of {time}", "feed", 1, time) for time in (2, 16, 512)),
    *(Row(f"a step of {rows} rows", "feed", rows, 1) for rows in (8, 64)),
]
# A case's `time` and `calls` are those of the tokens that its rows take theirs from.
SUITES = {
    "generation-cpu": Case("3M", "3M", "f32", 2048, 1, [
        ours("f32", "cpu"),
        ours("int8, bf16 state", "cpu", weights="int8", state="bf16"),
    ]),
    "generation-gpu": Case("25M", "25M", "bf16", 2048, 1, [
        CUDA,
        ours("CUDA, bf16 state", "cuda-sm90", dtype="bf16", state="bf16"),
        ours("Vulkan", "vulkan-desktop", weights="bf16"),
    ]),
}  # fmt: skip


def build(suite: str, folder: Path) -> None:
    cases.build_each([SUITES[suite]], folder)
