"""The CUDA modules, which are built and assembled without a GPU."""

import ast
import json
import os
import re
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from uv import find_uv_bin

from dragon_iree import DragonError, bundle, compiler, models
from dragon_iree.bundle._entry_points import PACKED
from dragon_iree.compiler import _artifacts
from dragon_iree.compiler._requirements import TRITONS
from dragon_iree.conformance._case import GENERAL
from dragon_iree.conformance._layer import WITH_EVERY
from dragon_iree.kernels.triton.ptx import spilled_bytes
from tests import kernel_lists
from tests.commands import succeed

TRAIN = {"heads": 4, "embd": 256, "latent": 8192}
TIMED = (4, 128, 2048), (4, 204, 3264), (6, 384, 4096), (8, 512, 4096)
RAGGED = {"heads": 3, "embd": 37, "latent": 101}
WITHOUT_MATMUL = {
    *(
        "decayed_values",
        "split_bf16",
        "pad",
        "step",
        "history",
        "sum_partials",
        "decay_gradient",
        "layer_norm",
        "layer_norm_backward",
        "residual_norm",
    ),
}
FUSED = "=relu_lowrank_gated", "=relu_lowrank_gated_backward", "=relu_lowrank_rotated"
LAYER = "=layer_keeping", "=layer_backward_keeping"


@pytest.fixture
def shaders_are_valid():
    """The lists trace Vulkan's kernels too, but compile no shader."""


def kernels_in(built):
    """The name and the PTX of each kernel that Triton made. IREE's own come in one piece."""
    (target,) = built.manifest.targets
    assert (target.kernels, target.in_place) == ("tensor-core", True)
    vmfb = built.content(target.file)
    assert b"site-packages" not in vmfb
    found = [(re.findall(rb"\.entry (\w+)", ptx), ptx) for ptx in re.findall(rb"\.version \d[^\0]+", vmfb)]
    named = {name for names in target.dispatches.values() for name in names}
    return [(names[0].decode(), ptx) for names, ptx in found if names[0].decode() in named]


def spilling(built, architecture):
    kernels = kernels_in(built)
    assert kernels
    for name, ptx in kernels:
        assert (b"mma" in ptx) == (name not in WITHOUT_MATMUL), name
    return {name for name, ptx in kernels if spilled_bytes(ptx, architecture)}


def build(folder, architecture, dtype, sizes, entries, **options):
    options |= {"target": f"cuda-{architecture}", "entries": entries, "modules_only": True}
    return compiler.build(folder / "out", **sizes, dtype=dtype, **options)


@pytest.mark.slow
@pytest.mark.parametrize("group", kernel_lists.GROUPS)
def test_each_entry_point_runs_the_kernels_that_are_listed(group):
    found = kernel_lists.text(group)
    listed = kernel_lists.FILE.read_text()
    assert found == listed[listed.index(found.partition("\n")[0]) :][: len(found)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "dtype"), [("sm90", "bf16"), ("sm90", "f32"), ("sm80", "f16"), ("sm80", "f32")]
)
def test_the_ops_and_the_layer_assemble_and_no_tuned_tile_spills(tmp_path, monkeypatch, architecture, dtype):
    monkeypatch.setattr("dragon_iree.kernels.triton.ptx.lighter", lambda launch: [])
    built = build(tmp_path, architecture, dtype, TRAIN, [*GENERAL, *FUSED, *LAYER], cache=False)
    assert spilling(built, architecture) == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "dtype", "shape", "entries"),
    [
        *((architecture, "bf16", shape, LAYER) for architecture in ("sm90", "sm80") for shape in TIMED),
        # Their rows are not aligned.
        ("sm90", "bf16", (3, 450, 3002), LAYER),
        ("sm90", "bf16", (4, 256, 5002), ["=layer_backward_latents"]),
        ("sm90", "bf16", (4, 250, 4002), ["=recurrent_attention_backward"]),
        ("sm90", "f32", (4, 204, 3264), FUSED),
        ("sm80", "bf16", (3, 448, 3002), LAYER),
        ("sm80", "bf16", (4, 204, 3266), FUSED),
        ("sm80", "f32", (4, 204, 3264), FUSED),
    ],
    ids=str,
)
def test_no_kernel_spills_at_other_widths(tmp_path, architecture, dtype, shape, entries):
    built = build(tmp_path, architecture, dtype, dict(zip(TRAIN, shape, strict=True)), entries)
    assert spilling(built, architecture) == set()


@pytest.mark.slow
def test_packed_rows_and_every_option_assemble_and_no_kernel_spills(tmp_path):
    entries = [*WITH_EVERY[:2], "=layer_backward_keeping_reset", *(f"={name}" for name in PACKED)]
    assert spilling(build(tmp_path, "sm90", "bf16", TRAIN, entries), "sm90") == set()


@pytest.mark.slow
def test_a_model_with_every_option_binds_no_more_buffers_than_iree_loads(tmp_path, monkeypatch):
    checkpoint = kernel_lists.write_checkpoint(tmp_path / "checkpoint", 2, 8, 16)
    learned = dict.fromkeys(("norm.gamma", "norm.beta"), np.ones(8, np.float32))
    save_file(load_file(checkpoint) | learned, checkpoint)
    options = {"layers": 1, "dtype": "bf16", "weights": "int8", "decay": "alibi", "norm": "rms"}
    built = models.build(tmp_path / "out", checkpoint, **options, target="cuda-sm90", modules_only=True)
    commands = json.loads(built.content(built.manifest.targets[0].schedule))["entries"]["decode"]["commands"]
    assert max(len(each.get("buffers", ())) for each in commands) == _artifacts.CUDA_BUFFERS
    monkeypatch.setattr(_artifacts, "CUDA_BUFFERS", 2)
    with pytest.raises(DragonError, match=r"a kernel takes \d+ buffers"):
        compiler.build(tmp_path / "ops", **RAGGED, target="cuda-sm90", entries="=relu_lowrank", cache=False)


@pytest.mark.slow
def test_ragged_sizes_assemble_and_have_no_code_of_irees(tmp_path):
    built = build(tmp_path, "sm80", "f32", RAGGED, GENERAL)
    assert spilling(built, "sm80") == set()
    assert len(kernels_in(built)) == built.content(built.manifest.targets[0].file).count(b".entry ")


@pytest.mark.parametrize(
    ("architecture", "weights"), [("sm90", "int8"), pytest.param("sm80", "bf16", marks=pytest.mark.slow)]
)
def test_the_model_assembles(tmp_path, architecture, weights):
    checkpoint = kernel_lists.write_checkpoint(tmp_path / "checkpoint", *TRAIN.values())
    state = "bf16" if weights == "int8" else "f32"
    options = {"target": f"cuda-{architecture}", "dtype": "bf16", "weights": weights, "modules_only": True}
    built = models.build(tmp_path / "out", checkpoint, layers=2, decay="alibi", state=state, **options)
    assert spilling(built, architecture) == set()
    assert built.manifest.targets[0].aliases["decode_tail"] == [
        "queries.0",
        "queries.1",
        "values.0",
        "values.1",
    ]
    for ptx in re.findall(rb"\.version \d[^\0]+", built.content(built.manifest.targets[0].file)):
        if b".entry attend" in ptx or b".entry sample" in ptx:
            spilled_bytes(ptx, "sm80")


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "kernels"), [("f16", "tensor-core"), ("f32", "tiled")])
def test_a_layer_assembles_for_the_t4_and_fits_its_shared_memory(tmp_path, dtype, kernels):
    built = build(tmp_path, "sm75", dtype, TRAIN, ["=layer", "=layer_backward"])
    (target,) = built.manifest.targets
    assert target.kernels == kernels
    sizes = [each["shared_bytes"] for each in json.loads(built.content(target.schedule))["kernels"]]
    assert 0 < max(sizes) <= 64 * 1024
    for ptx in (every := re.findall(rb"\.version \d[^\0]+", built.content(target.file))):
        spilled_bytes(ptx, "sm75")
    assert any(b"wmma.mma" in ptx for ptx in every) == (dtype == "f16")


def test_kernels_that_compile_side_by_side_are_parsed_in_turn(tmp_path, monkeypatch):
    parse, inside, counts = ast.parse, [], []

    def watched(*arguments, **options):
        inside.append(None)
        # This lets another thread in, as a garbage collection can.
        time.sleep(0.02)
        counts.append(len(inside))
        inside.pop()
        return parse(*arguments, **options)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(ast, "parse", watched)
    options = {"target": "cuda-sm90", "entries": "=relu_lowrank", "modules_only": True, "cache": False}
    built = compiler.build(tmp_path / "out", heads=2, embd=4, latent=6, **options)
    assert {name for name, _ in kernels_in(built)} == {"project", "split_bf16"}
    assert set(counts) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("version", TRITONS[:-1])
def test_each_triton_that_pytorch_brings_builds_the_fast_kernels(tmp_path, version):
    """The other tests have the newest."""
    site = tmp_path / "site"
    options = "--python", sys.executable, "--no-deps", "--target", site
    succeed(find_uv_bin(), "pip", "install", *options, f"triton=={version}.*")
    environment = os.environ | {"PYTHONPATH": str(site)}
    found = succeed(sys.executable, "-c", "import triton; print(triton.__version__)", env=environment)
    assert found.startswith(version)
    entries = "=layer_backward_keeping,=relu_lowrank_rotated_backward_x,=recurrent_attention_step"
    flags = [f"--{name}={value}" for name, value in (TRAIN | {"entries": entries}).items()]
    flags += "--target=cuda-sm90", "--dtype=bf16", "--modules-only", "--no-cache", f"--output={tmp_path}/out"
    succeed(sys.executable, "-m", "dragon_iree", "build", *flags, env=environment)
    assert "rope_input_gradient" in dict(kernels_in(bundle.read(tmp_path / "out")))
