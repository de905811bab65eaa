"""The models, the tokens, and who runs each case."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from build_tools.benchmark.results import ROOT
from dragon_iree import models

LAYERS, EXAMPLE = 6, ROOT / "examples" / "bdh-3m.safetensors"
# The 25M model's H, D and N.
HEADS, EMBD, LATENT = 4, 256, 8192
# The same of each model whose weights are random.
RANDOM = {"25M": (HEADS, EMBD, LATENT), "odd": (4, 204, 3264), "D512": (8, 512, 4096)}
# In those x W is standard normal. A quarter pass the first threshold, and a fifth the second, which is the
# sparsity of the trained model.
THRESHOLDS = 0.674, 0.842
# Below this every latent is active, so the same kernels skip nothing.
DENSE = (-100.0, -100.0)
# The release whose int8 bundles have an f32 state, embedding and head.
EARLIER = "1540789"


class Contender(NamedTuple):
    """A name's figure is its fastest variant's. Ours have `bundle`, the options of `models.build`."""

    name: str
    variant: dict[str, Any]

    @property
    def folder(self) -> str:
        return "-".join(self.name.replace(",", "").split())


class Case(NamedTuple):
    name: str
    # "3M", one of RANDOM, or the path of a checkpoint.
    model: str
    dtype: str
    # The tokens in one call, and the calls in one turn.
    time: int
    calls: int
    contenders: list[Contender]

    @property
    def thresholds(self) -> tuple[float, float]:
        return THRESHOLDS if self.model in RANDOM else (0.0, 0.0)


def tensors(model: str) -> dict[str, np.ndarray]:
    """Random weights repeat a pattern of prime length, so that their bundles compress well."""
    if model not in RANDOM:
        saved = safetensors.numpy.load_file(EXAMPLE if model == "3M" else model)
        return {name: tensor.astype(np.float32) for name, tensor in saved.items()}
    random, (heads, embd, latent) = np.random.default_rng(0), RANDOM[model]

    def draw(*shape: int) -> np.ndarray:
        return np.resize(embd**-0.5 * random.standard_normal(131071, np.float32), shape)

    encoders = {name: draw(heads, latent, embd).swapaxes(1, 2).copy() for name in ("encoder", "encoder_v")}
    rest = {"decoder": (heads * latent, embd), "embed.weight": (256, embd), "lm_head": (embd, 256)}
    return encoders | {name: draw(*shape) for name, shape in rest.items()}


def tokens(case: Case) -> np.ndarray:
    """[calls, 1, time]. A trained model reads Shakespeare."""
    if case.model not in RANDOM:
        text = np.load(ROOT / "tests" / "data" / "bdh-3m.expected.npz")["tokens"]
    else:
        text = np.random.default_rng(1).integers(256, size=case.calls * case.time)
    return np.resize(text.astype(np.int32), (case.calls, 1, case.time))


def ours(name: str, target: str, **options: Any) -> Contender:
    return Contender(f"dragon_iree, {name}", {"bundle": {"target": target, **options}})


# How a peer reads and updates rho for one token; `formula.py` has them.
FORMS = "product", "sum", "late write"
CUDA = ours("CUDA", "cuda-sm90", dtype="bf16")
SUITES = {
    "model-cpu": [
        Case("decode, 3M, f32", "3M", "f32", 1, 300, [
            ours("f32", "cpu"),
            ours("int8", "cpu", weights="int8"),
            ours("int8, bf16 state", "cpu", weights="int8", state="bf16"),
            Contender(
                f"dragon_iree, int8, built by {EARLIER}",
                {"bundle": {"target": "cpu", "weights": "int8"}, "commit": EARLIER},
            ),
            ours("nothing to skip", "cpu", threshold=DENSE),
            Contender("PyTorch", {"form": "product"}),
            *(Contender(name, {"form": form}) for name in ("torch.compile", "jax.jit") for form in FORMS),
        ]),
        Case("feed of 2, 3M, f32", "3M", "f32", 2, 150, [
            ours("f32", "cpu"), ours("int8, bf16 state", "cpu", weights="int8", state="bf16")
        ]),
    ],
    "model-gpu": [
        Case("decode, 25M, bf16", "25M", "bf16", 1, 3000, [
            CUDA,
            ours("CUDA int8", "cuda-sm90", dtype="bf16", weights="int8"),
            ours("Vulkan", "vulkan-desktop", weights="bf16"),
            Contender("PyTorch, CUDA graph", {"form": "product"}),
            *(
                Contender("torch.compile, CUDA graph", {"form": form, "tuned": tuned})
                for form in FORMS[1:] for tuned in (False, True)
            ),
        ]),
        Case("prefill of 4,096, 25M, bf16", "25M", "bf16", 4096, 20, [
            CUDA,
            *(
                Contender("torch.compile", {"chunk": chunk, "tuned": tuned})
                for chunk in (512, 1024) for tuned in (False, True)
            ),
        ]),
    ],
}  # fmt: skip
# The example model's loss, in f32, in int8, and with a bf16 state too.
SUITES["model-loss"] = [case._replace(contenders=case.contenders[:3]) for case in SUITES["model-cpu"][:1]]


def build(suite: str, folder: Path) -> None:
    build_each(SUITES[suite], folder)


def _build_at(commit: str, scratch: str, *paths: Path, **options: Any) -> None:
    """With the source that this repository had then."""
    source = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "x"], cwd=scratch, check=True, input=source)
    given = [str(each.absolute()) for each in paths]
    code = f"from dragon_iree import models; models.build(*{given}, **{options})"
    subprocess.run([sys.executable, "-c", code], cwd=scratch, check=True)


def build_each(cases: list[Case], folder: Path) -> None:
    bundles = {
        each.folder: (case, each.variant["bundle"], each.variant.get("commit"))
        for case in cases
        for each in case.contenders
        if "bundle" in each.variant
    }
    for name, (case, options, commit) in bundles.items():
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            safetensors.numpy.save_file(tensors(case.model), checkpoint := Path(scratch, "model"))
            options = {"layers": LAYERS, "threshold": case.thresholds, "modules_only": True} | options
            if commit:
                _build_at(commit, scratch, folder / name, checkpoint, **options)
            else:
                models.build(folder / name, checkpoint, **options)
