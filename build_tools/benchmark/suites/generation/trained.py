"""The 25M model, trained where the benchmark runs. Its bundles are built beforehand, with weights of zero."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from build_tools.benchmark.suites.model import cases
from build_tools.benchmark.suites.model.cases import Case
from dragon_iree import _checkpoints, bundle
from dragon_iree.models import _weights

SIZES = {"heads": cases.HEADS, "embd": cases.EMBD, "latent": cases.LATENT}
RECIPE = {"steps": 300, "save-every": 300, "batch": 32, "time": 512, "context": 512, "device": "cuda"}
LAYER = "layer"


def stand_in(case: Case, folder: Path) -> Case:
    """Writes a checkpoint of zeros, and builds the kernels that will train the real one."""
    from dragon_iree import compiler

    options = {"dtype": "bf16", "target": "cuda-sm90", "entries": "=layer_backward_scores"}
    compiler.build(folder / LAYER, **SIZES, **options, modules_only=True)  # type: ignore[arg-type]
    zeros = {name: np.zeros_like(each) for name, each in cases.tensors("25M").items()}
    safetensors.numpy.save_file(zeros, folder / case.model)
    return case._replace(model=str(folder / case.model))


def _swap_weights(path: Path, saved: _checkpoints.Checkpoint) -> None:
    """At the 25M sizes every weight ends on a whole word, so a file holds each as it is."""
    manifest = (opened := bundle.read(path)).manifest
    assert manifest.weights
    given = saved.tensors, saved.config, manifest.metadata["layout"]["element"]
    leaves = jax.tree.leaves_with_path(_weights.packed(*given) | _weights.vocabulary(*given, manifest.dtype))
    arrays = {".".join(key.key for key in path): np.array(each, order="C") for path, each in leaves}
    assert arrays.keys() == dict(safetensors.deserialize(opened.content(manifest.weights))).keys()
    files = {each.name: opened.content(each) for each in manifest.files}
    files[name := manifest.weights.name] = safetensors.numpy.save(arrays)
    bundle.write(path, replace(manifest, weights=bundle.File.holding(name, files[name])), files)


def train(case: Case, folder: Path, text: Path | None) -> Case:
    """Unless `folder` has the checkpoint already. Then it gives each bundle those weights."""
    if not (checkpoint := folder / case.model).exists():
        if not (text and text.is_file()):
            raise SystemExit("generation-gpu: needs --text, a file to train on")
        flags = SIZES | RECIPE | {"bundle": folder / LAYER, "output": checkpoint}
        command = [sys.executable, "-m", "dragon_iree", "train", str(text)]
        subprocess.run([*command, *(f"--{key}={value}" for key, value in flags.items())], check=True)
    saved = _checkpoints.read(checkpoint)
    for each in case.contenders:
        if "bundle" in each.variant:
            _swap_weights(folder / each.folder, saved)
    return case._replace(model=str(checkpoint))
