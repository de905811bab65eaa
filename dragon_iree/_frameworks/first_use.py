"""Builds an entry point that no bundle has, and checks it on its device."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

from rich.console import Console

from dragon_iree import DragonError, bundle
from dragon_iree._core.errors import Unsupported
from dragon_iree._platform import cuda
from dragon_iree.bundle._entry_points import Sizes

# The devices on which a driver compiles the kernels once more, which no test of ours can cover.
CHECKED = ("cuda",)


def _command(*arguments: object) -> "subprocess.CompletedProcess[str]":
    """In a process of its own, as JAX would claim most of a GPU's memory."""
    return subprocess.run(
        [sys.executable, "-m", "dragon_iree", *map(str, arguments)],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )


def _cause(done: "subprocess.CompletedProcess[str]") -> str:
    return done.stderr.strip().rpartition("\n")[2].removeprefix("dragon-iree: ")


def _verified(name: str, folder: Path, device: str) -> dict[str, bytes]:
    done = _command("verify", folder, "--device", device, "--json")
    rows = json.loads(done.stdout)["rows"] if done.stdout.strip() else []
    if done.returncode and rows and all(row["status"] == "not run" for row in rows):
        raise Unsupported(rows[0]["detail"])
    if done.returncode:
        raise DragonError(f"{name}: was built, and fails its check on {device}: {_cause(done)}")
    return {"rows": done.stdout.encode()}


def build(name: str, sizes: Sizes, device: str, folder: Path) -> bundle.Bundle:
    (kind, _, index), log = device.partition(":"), logging.getLogger("dragon_iree")
    gpu = cuda.gpus()[int(index)] if kind == "cuda" else None
    target, kernels = (gpu.target, "auto" if gpu.runs_triton else "tiled") if gpu else ("cpu", "auto")
    log.info("building %s for %s", name, target)
    options = {
        **sizes._asdict(),
        "target": target,
        "kernels": kernels,
        "entries": f"={name}",
        "output": folder,
    }
    flags = [f"--{key}={value}" for key, value in options.items()] + ["--modules-only"] * (
        kind not in CHECKED
    )
    with Console(stderr=True).status(f"dragon_iree: building {name} for {target}") as status:
        if (done := _command("build", *flags)).returncode:
            raise DragonError(
                f"{name}: no bundle given to `use` has it for {target} and {sizes}, and it cannot be built: "
                + _cause(done)
            )
        (module,) = (built := bundle.read(folder)).manifest.targets
        if kind in CHECKED:
            from dragon_iree.compiler import _cache

            status.update(f"dragon_iree: checking {name} on {device}")
            try:
                _cache.cached(("verified", module.file.sha256, gpu), lambda: _verified(name, folder, device))
            except Unsupported as error:
                # Only a check that passed is remembered, so the next process tries again.
                log.warning("%s: is not checked on %s: %s", name, device, error)
    if gpu and module.kernels != "tensor-core":
        remedy = "install the Triton of 'dragon-iree[cuda]', or pass a bundle to `use`"
        if kernels == "tiled":
            remedy = "update NVIDIA's driver"
        elif target not in cuda.TRITON_DRIVER:
            remedy = "this GPU's tensor cores take only f16"
        log.warning("%s: has the slower tiled kernels; %s", name, remedy)
    return built
