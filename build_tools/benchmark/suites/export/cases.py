"""What is built, and which programs each row runs. All are for AVX2, so that they have the same kernels."""

import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from build_tools.benchmark.results import ROOT
from dragon_iree import export, models

MODELS: dict[str, dict[str, Any]] = {"f32": {}, "int8, bf16 state": {"weights": "int8", "state": "bf16"}}
PYTHON, C, WEB = "dragon-iree generate", "bdh", "run.mjs"


class Row(NamedTuple):
    # "decode" or "start".
    what: str
    model: str
    threads: int

    def __str__(self) -> str:
        return f"{self.what}, {self.model}, {self.threads}"

    @property
    def programs(self) -> tuple[str, ...]:
        return (PYTHON, C, WEB) if self.threads == 1 else (PYTHON, C)


ROWS = [
    Row(what, model, threads)
    for model in MODELS
    for what, threads in (("decode", 1), ("decode", 2), ("start", 1))
]


def folder_of(folder: Path, model: str, program: str) -> Path:
    return folder / f"{model.partition(',')[0]}-{program.split()[-1]}"


def build(suite: str, folder: Path) -> None:
    checkpoint = ROOT / "examples" / "bdh-3m.safetensors"
    for model, own in MODELS.items():
        options: dict[str, Any] = own | {"layers": 6, "context": 512, "modules_only": True}
        models.build(folder_of(folder, model, PYTHON), checkpoint, target="cpu-avx2", **options)
        export.model(folder_of(folder, model, WEB), checkpoint, target="web", **options)
        written = export.model(folder_of(folder, model, C), checkpoint, target="cpu-avx2", **options)
        subprocess.run(["make", "-s", "-C", written], check=True)
