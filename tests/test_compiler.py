"""What a build refuses, what it writes, and the CUDA modules, which are built and assembled without a GPU."""

import importlib.util
import re
import subprocess
from dataclasses import replace

import jax
import pytest
import triton
from jax.extend.mlir import ir
from jax.interpreters import mlir

from dragon_iree import DragonError, compiler
from dragon_iree import bundle as bundles
from dragon_iree.compiler import _entries, _kernels, _module
from dragon_iree.conformance._case import GENERAL
from dragon_iree.kernels.cuda.primitives import Primitives
from dragon_iree.kernels.cuda.tiling import Tile, Tiling
from dragon_iree.ops._primitive import Lowering, lowering
from dragon_iree.runtime._executable import Slot

SIZES = {"heads": 2, "embd": 8, "latent": 16}
TRAIN = {"heads": 4, "embd": 256, "latent": 8192}
ELEMENTWISE = {"weigh", "split", "step", "history", "add_parts", "add_terms"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": 0}, "heads: got 0"),
        ({"embd": 2.5}, "embd: got 2.5"),
        ({"latent": 2**21}, "each may be at most"),
        ({"dtype": "int8"}, "dtype: got 'int8'"),
        ({"target": "cpu,vulkan"}, "target: got 'vulkan', needs some of"),
        ({"target": []}, "target: got none"),
        ({"target": 3}, "target: got 3"),
        ({"entries": "relu"}, "entries: got 'relu'"),
        ({"target": "cpu", "kernels": "tensor-core"}, "kernels: got 'tensor-core', and cpu has codegen"),
        ({"target": "cuda", "kernels": "tiled"}, "kernels: got 'tiled'"),
    ],
)
def test_build_refuses_and_writes_nothing(tmp_path, changes, message):
    with pytest.raises(DragonError, match=message):
        compiler.build(tmp_path / "out", **SIZES | changes)
    assert not list(tmp_path.iterdir())


def test_cuda_without_triton_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(DragonError, match=r"install 'dragon-iree\[cuda\]'"):
        compiler.build(tmp_path, **SIZES, target="cuda")


def test_an_op_name_picks_all_of_its_entry_points():
    names = [program.entry.name for program in _entries.select(2, 8, 16, "f32", ["relu_lowrank"])]
    assert names == ["relu_lowrank", "relu_lowrank_per_head"]


def test_the_portable_stablehlo_is_plain_and_whole(bundle):
    opened = bundles.read(bundle)
    text = opened.content(opened.manifest.stablehlo).decode()
    with mlir.make_ir_context():
        functions = {function.sym_name.value for function in ir.Module.parse(text).body.operations}
    assert functions == {entry.name for entry in opened.manifest.entries}
    assert set(re.findall(r"custom_call @([\w.]+)", text)) == {"shape_assertion"}


def test_a_tile_past_the_shared_memory_limit_is_refused():
    shipped = Tiling.load("sm80", "bf16")
    kernels = _kernels.tensor_core(
        "sm80", replace(shipped, tiles=shipped.tiles | {"project_back": Tile(128, 128, 128, 8, 4)})
    )
    with pytest.raises(DragonError, match="sm80 allows 101376"):
        _module.splice(_entries.select(1, 256, 256, "bf16", ["=relu_lowrank_backward_x"]), kernels, 1)


@pytest.mark.parametrize(
    ("architecture", "dtype", "sizes", "entries"),
    [
        ("sm90", "bf16", TRAIN, None),
        ("sm90", "f32", TRAIN, GENERAL),
        ("sm80", "f16", TRAIN, GENERAL),
        ("sm80", "f32", {"heads": 3, "embd": 37, "latent": 101}, GENERAL),
    ],
    ids=["sm90-bf16", "sm90-f32", "sm80-f16", "sm80-f32-ragged"],
)
def test_cuda_modules_build_and_their_ptx_assembles(tmp_path, architecture, dtype, sizes, entries):
    built = compiler.build(
        tmp_path / "out", **sizes, dtype=dtype, target=f"cuda-{architecture}", entries=entries
    )
    (target,) = built.manifest.targets
    assert (target.kernels, target.in_place) == ("tensor-core", True)
    assert target.dispatches["recurrent_attention_step"][0] == "step"

    # Every kernel in the module is one of ours: IREE generated none.
    vmfb = built.content(target.file)
    kernels = [
        (re.search(rb"\.entry (\w+)", ptx)[1].decode(), ptx)
        for ptx in re.findall(rb"\.version \d[^\0]+", vmfb)
    ]
    assert {name for name, _ in kernels} == {name for names in target.dispatches.values() for name in names}
    assert b"site-packages" not in vmfb

    # The sm_80 code also has to assemble for the RTX cards.
    gpu = {"sm90": "sm_90a", "sm80": "sm_89"}[architecture]
    for name, ptx in kernels:
        assert (b"mma" in ptx) == (name not in ELEMENTWISE), name
        (tmp_path / "kernel.ptx").write_bytes(ptx)
        command = [triton.knobs.nvidia.ptxas.path, "-O1", f"-arch={gpu}", "kernel.ptx", "-o", "kernel.cubin"]
        subprocess.run(command, check=True, cwd=tmp_path)


def test_backward_scratch_at_the_train_shape_is_under_a_gibibyte():
    """Adds up every array that a kernel writes and the entry point does not return."""
    written = []

    def emit(launch):
        results = {name: jax.ShapeDtypeStruct(*result) for name, result in launch.results.items()}
        written.extend(results.values())
        return results

    def nbytes(arrays):
        return sum(array.size * array.dtype.itemsize for array in arrays)

    (program,) = _entries.select(*TRAIN.values(), "bf16", ["=recurrent_attention_backward"])
    slots = [Slot.of(tensor, 8, 512) for tensor in program.entry.inputs]
    tiling = Tiling.load("sm90", "bf16")
    with lowering(Lowering(tiling.chunk, Primitives(tiling, emit))):
        results = program.function(
            **{slot.name: jax.ShapeDtypeStruct(slot.shape, slot.dtype) for slot in slots}
        )
    assert 2**28 < nbytes(written) - nbytes(results.values()) < 2**30
