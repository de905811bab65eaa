"""The kernels that each entry point runs, and the fallbacks, for a few sizes. It compiles nothing.

usage: python -m tests.kernel_lists    writes kernel_lists.txt again, after a change that is meant to alter it
"""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from safetensors.numpy import save_file

from dragon_iree import compiler, models
from dragon_iree.bundle._entry_points import Sizes, picked
from dragon_iree.compiler import _artifacts
from dragon_iree.compiler.lowering import mlir_kernels
from dragon_iree.kernels.triton import ptx

FILE = Path(__file__).with_suffix(".txt")
# A target, a dtype and D. The first of each group lists every entry point, and the others those that differ.
GROUPS = {
    "Triton": ["cuda-sm90 bf16 256", "cuda-sm90 bf16 384", "cuda-sm90 f32 256", "cuda-sm80 bf16 256"],
    "MLIR": ["cpu-avx2 f32 128", "vulkan-desktop f32 2050", "vulkan-portable f32 128"],
}
HEADS, LATENT = 2, 512


def write_checkpoint(file, heads, embd, latent):
    shapes = dict.fromkeys(("encoder", "encoder_v"), (heads, embd, latent))
    shapes |= {"decoder": (heads * latent, embd), "embed.weight": (256, embd), "lm_head": (embd, 256)}
    save_file({name: np.ones(shape, np.float32) for name, shape in shapes.items()}, file)
    return file


def shared_input(embd, dtype):
    """All entry points but their `_per_head` twins, which launch the same kernels with other sizes."""
    every = picked(Sizes(HEADS, embd, LATENT, dtype), ["all"])
    return [f"={entry.name}" for _, entry in every if "_per_head" not in entry.name]


def traced(setup):
    """Each entry point's line, for the shared input and for a model of one layer."""
    target, dtype, embd = setup.split()
    options = {"target": target, "dtype": dtype, "modules_only": True, "cache": False}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(_artifacts, "compile_module", return_value=(b"", {}, 0, None)),
        mock.patch.multiple(mlir_kernels, _simplified=str, render=lambda *given, **named: ""),
        mock.patch.object(ptx, "_without_spills", lambda launch, _: ptx.Kernel(launch.name, "", 32, 0, 0, 2)),
    ):
        checkpoint = write_checkpoint(Path(folder, "checkpoint"), HEADS, int(embd), LATENT)
        sizes = {"heads": HEADS, "embd": int(embd), "latent": LATENT}
        built = [
            compiler.build(Path(folder, "ops"), **sizes, entries=shared_input(int(embd), dtype), **options),
            models.build(Path(folder, "model"), checkpoint, layers=1, **options),
        ]
    lines = []
    for (target,) in (each.manifest.targets for each in built):
        lines += [f"{entry}: {' '.join(kernels)}" for entry, kernels in target.dispatches.items()]
        lines += [f"fallback in {each.primitive}: {each.reason}" for each in target.fallbacks]
    return list(dict.fromkeys(lines))


def text(group):
    first, *others = map(traced, GROUPS[group])
    sections = [first, *([line for line in each if line not in first] for each in others)]
    return "".join(
        f"[{setup}]\n" + "".join(f"{line}\n" for line in lines) + "\n"
        for setup, lines in zip(GROUPS[group], sections, strict=True)
    )


if __name__ == "__main__":
    FILE.write_text("".join(map(text, GROUPS)))
