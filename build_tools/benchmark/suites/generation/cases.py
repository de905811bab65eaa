"""The calls that are timed, and the bundles that make them."""

from pathlib import Path
from typing import NamedTuple

from build_tools.benchmark.suites.generation import trained
from build_tools.benchmark.suites.model import cases
from build_tools.benchmark.suites.model.cases import CUDA, Case, Contender, ours


class Row(NamedTuple):
    name: str
    # "generate", "fork", "feed" or "serve".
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
ON_A_GPU = [
    Row("`feed` of 4,096", "feed", 1, 4096),
    Row("`serve`, a token for 64 clients", "serve", 64, 7, 500),
]
TRAINED = "trained.safetensors"


def _beside_the_peer(model: str) -> Case:
    pair = [ours(model, "cuda-sm90", dtype="bf16"), Contender(f"PyTorch, {model}", {})]
    return Case(model, model, "bf16", 4096, 1, pair)


# A case's `time` and `calls` are those of the tokens that its rows take theirs from.
SUITES = {
    "generation-cpu": [Case("3M", "3M", "f32", 2048, 1, [
        ours("f32", "cpu"),
        ours("int8, bf16 state", "cpu", weights="int8", state="bf16"),
    ])],
    "generation-gpu": [Case("25M", TRAINED, "bf16", 4096, 1, [
        CUDA,
        ours("CUDA, bf16 state", "cuda-sm90", dtype="bf16", state="bf16"),
        ours("Vulkan", "vulkan-cooperative", dtype="bf16"),
        Contender("PyTorch, CUDA graphs", {}),
    ])],
    "generation-sizes": list(map(_beside_the_peer, ("3M", "odd", "D512"))),
}  # fmt: skip


def rows_of(suite: str) -> list[Row]:
    return ROWS + ON_A_GPU * (suite == "generation-gpu")


def enters(contender: Contender, row: Row) -> bool:
    return "bundle" in contender.variant or row.call != "serve"


def build(suite: str, folder: Path) -> None:
    built = [trained.stand_in(case, folder) if case.model == TRAINED else case for case in SUITES[suite]]
    cases.build_each(built, folder)
    (folder / TRAINED).unlink(missing_ok=True)
