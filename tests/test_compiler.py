"""What a build refuses, and what it writes."""

import importlib.metadata
import re
import sys
from dataclasses import replace

import jax
import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir

from dragon_iree import DragonError, compiler
from dragon_iree import bundle as bundles
from dragon_iree.compiler import _targets
from dragon_iree.compiler.entries import built_in
from dragon_iree.compiler.lowering import kernel_sets, pipeline
from dragon_iree.conformance._cases import CASES
from dragon_iree.kernels.mlir import tiling as tiled
from dragon_iree.kernels.registry import TRITON, Dispatcher
from dragon_iree.kernels.triton import projection, spills
from dragon_iree.kernels.triton.launch import Launcher
from dragon_iree.kernels.triton.ptx import spilled_bytes
from dragon_iree.kernels.triton.tiling import Tile, Tiling
from dragon_iree.ops._primitive import Lowering, lowering
from dragon_iree.runtime.calls.executable import Slot
from tests.setups import Setup
from tests.test_cuda_builds import TRAIN

SIZES = {"heads": 2, "embd": 8, "latent": 16}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": 0}, "heads: got 0"),
        ({"embd": 2.5}, "embd: got 2.5"),
        ({"latent": 2**21}, "each may be at most"),
        ({"dtype": "int8"}, "dtype: got 'int8'"),
        ({"target": "cpu,tpu"}, "target: got 'tpu', needs some of"),
        ({"target": []}, "target: got none"),
        ({"target": 3}, "target: got 3"),
        ({"entries": "relu"}, "entries: got 'relu'"),
        (
            {"target": "cpu", "kernels": "tensor-core"},
            "kernels: got 'tensor-core', and cpu has tiled, codegen",
        ),
        ({"kernels": "fast"}, "kernels: got 'fast', needs one of auto"),
        ({"target": "vulkan", "kernels": "tensor-core"}, "and vulkan has tiled, codegen in f32"),
        ({"target": "vulkan", "kernels": "codegen", "dtype": "bf16"}, "has tensor-core, tiled in bf16"),
        ({"target": "vulkan-cooperative"}, "vulkan-cooperative has none in f32"),
    ],
)
def test_build_refuses_and_writes_nothing(tmp_path, changes, message):
    with pytest.raises(DragonError, match=message):
        compiler.build(tmp_path / "out", **SIZES | changes)
    assert not list(tmp_path.iterdir())


def test_cuda_without_triton_takes_the_tiled_kernels_and_says_so(tmp_path, monkeypatch, caplog):
    version = importlib.metadata.version
    with monkeypatch.context() as patch:
        patch.setattr(
            importlib.metadata, "version", lambda name: "3.5.1" if name == "triton" else version(name)
        )
        with pytest.raises(DragonError, match=r"need Triton .*3\.9"):
            compiler.build(tmp_path, **SIZES, target="cuda", kernels="tensor-core")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(DragonError, match=r"install 'dragon-iree\[cuda\]'"):
        compiler.build(tmp_path, **SIZES, target="cuda", kernels="tensor-core")
    built = compiler.build(
        tmp_path / "out",
        **TRAIN,
        dtype="f16",
        target="cuda-sm80",
        entries="=recurrent_attention",
        modules_only=True,
    )
    (target,) = built.manifest.targets
    assert target.kernels == "tiled"
    assert "using the slower tiled kernels, as tensor-core ones need Triton" in caplog.text
    (ptx,) = re.findall(rb"\.version \d[^\0]+", built.content(target.file))
    spilled_bytes(ptx, "sm80")


@pytest.mark.parametrize(
    ("target", "dtype", "only_compiled"),
    [
        ("cpu-avx2", "bf16", False),
        ("cpu-avx512", "bf16", False),
        ("vulkan-cooperative", "f16", False),
        ("cpu-riscv64", "f32", True),
        ("hip-gfx942", "f16", True),
        ("hip-gfx1100", "f32", True),
        ("metal", "bf16", True),
    ],
)
def test_targets_that_may_not_run_here_build(tmp_path, target, dtype, only_compiled):
    built = compiler.build(
        tmp_path, **TRAIN, dtype=dtype, target=target, entries="=recurrent_attention", modules_only=True
    )
    (module,) = built.manifest.targets
    assert (module.name, module.only_compiled) == (target, only_compiled)
    assert module.dispatches["recurrent_attention"][-3:] == ["chunk_states", "chunk_scores", "chunk_output"]


def test_a_group_builds_the_targets_that_have_the_dtype():
    def names(*arguments):
        return [target.name.removeprefix("vulkan-") for target in _targets.select(["vulkan"], *arguments)]

    assert names("f16") == names("bf16") == ["cooperative", "desktop", "portable"]
    assert names("f32") == names("f16", "tiled") == ["desktop", "portable"]
    for target in _targets.TARGETS.values():
        for kernels, choice in target.kernels.items():
            assert Setup(target.name, kernels).dtypes(CASES["options"]) == list(choice.dtypes)


@pytest.mark.parametrize("table", sorted(tiled.FOLDER.iterdir()), ids=lambda path: path.stem)
def test_tiles_divide_the_chunk(table):
    tiling = tiled.Tiling.load(table.stem)
    for name in ("chunk_scores", "chunk_scores_backward", "chunk_output", "value_gradient", "query_gradient"):
        tile = tiling.tile(name)
        assert tiling.chunk % tile.m == 0
        assert tile.m % tile.k == 0 or tiling.engine == "cpu"
    assert tiling.chunk % tiling.tile("chunk_states").k == 0


def test_an_op_name_picks_all_of_its_entry_points():
    names = [program.entry.name for program in built_in.select(2, 8, 16, "f32", ["relu_lowrank"])]
    assert names == ["relu_lowrank", "relu_lowrank_per_head"]
    usual, fused, layer, every = (
        [program.entry for program in built_in.select(2, 8, 16, "f32", names)]
        for names in (None, ["fused"], ["layer"], ["all"])
    )
    assert (usual + fused + layer, {entry.op for entry in usual}) == (every, set(bundles.OPS))


def test_the_portable_stablehlo_is_plain_and_whole(bundle):
    opened = bundles.read(bundle)
    text = opened.content(opened.manifest.stablehlo).decode()
    with mlir.make_ir_context():
        functions = {function.sym_name.value for function in ir.Module.parse(text).body.operations}
    assert functions == {entry.name for entry in opened.manifest.entries}
    assert set(re.findall(r"custom_call @([\w.]+)", text)) == {"shape_assertion"}


def test_a_tile_past_the_shared_memory_limit_is_refused():
    shipped = Tiling.load("sm80", "bf16", 256)
    kernels = kernel_sets.tensor_core(
        "sm80", replace(shipped, tiles=shipped.tiles | {"input_gradient": Tile(256, 256, 256, 8, 2)}), 256
    )
    with pytest.raises(DragonError, match="sm80 allows 101376"):
        pipeline.splice(built_in.select(1, 256, 256, "bf16", ["=relu_lowrank_backward_x"]), kernels, 1)


@pytest.mark.parametrize(("embd", "latent"), [(128, 74), (256, 74), (256, 72), (320, 74), (512, 72)])
def test_a_projection_that_spills_gives_up_its_weight_last_and_then_takes_long_steps(embd, latent):
    """With 16 tokens a step and W read again for each, it takes five times as long."""
    launches = []

    def emit(launch):
        launches.extend([launch, *spills.lighter(launch)])
        return launch.results

    shapes = (2, 1, 100, embd), (2, embd, latent)
    x, weight = (jax.ShapeDtypeStruct(each, "bfloat16") for each in shapes)
    projection.linear(Launcher(Tiling.load("sm90", "bf16", embd), emit), x, weight)
    *holding, last = launches
    assert all(each.constants["BK"] >= embd and each.constants["TMA"] for each in holding)
    assert (holding[-1].constants["BM"], holding[-1].tile.warps) == (16, 8)
    assert (last.constants["BM"], last.constants["BK"]) == (64, 64)


def test_backward_scratch_at_the_train_shape_is_under_a_gibibyte():
    """Adds up every array that a kernel writes and the entry point does not return."""
    written = []

    def emit(launch):
        results = {name: jax.ShapeDtypeStruct(*result) for name, result in launch.results.items()}
        written.extend(results.values())
        return results

    def nbytes(arrays):
        return sum(array.size * array.dtype.itemsize for array in arrays)

    (program,) = built_in.select(*TRAIN.values(), "bf16", ["=recurrent_attention_backward"])
    slots = [Slot.of(tensor, 8, 512) for tensor in program.entry.inputs]
    tiling = Tiling.load("sm90", "bf16", 256)
    with lowering(Lowering(tiling.chunk, Dispatcher(TRITON, {TRITON: Launcher(tiling, emit)}))):
        results = program.function(
            **{slot.name: jax.ShapeDtypeStruct(slot.shape, slot.dtype) for slot in slots}
        )
    assert 2**28 < nbytes(written) - nbytes(results.values()) < 2**30
