"""What is particular to Vulkan: the portable module's limits, the device's, and 16-bit types without them."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dragon_iree import DragonError, compiler, models, runtime
from dragon_iree import bundle as bundles
from dragon_iree._core.dtypes import DTYPES
from dragon_iree._platform import vulkan
from dragon_iree.compiler import _artifacts, _targets
from dragon_iree.compiler.entries import built_in
from dragon_iree.compiler.lowering import kernel_sets
from dragon_iree.conformance._cases import CASES
from dragon_iree.conformance._trial import Sizes, Trial, forward_only
from dragon_iree.kernels.mlir.tiling import Tile, Tiling
from dragon_iree.models import _tail
from dragon_iree.runtime.backends.selection import select
from tests.commands import FORMAT_1, ROOT, succeed
from tests.setups import Setup
from tests.shaders import complaints, shaders_in
from tests.small_model import V, build_small, error, loop

MEMORY_MODEL, CAPABILITY, EXECUTION_MODE, DECORATE = 14, 17, 16, 71
LOAD, STORE, ACCESS_CHAIN, EXTRACT = 61, 62, 65, 81
LOCAL_SIZE, BINDING, BUILT_IN, COHERENT = 17, 33, 11, 23
# Shader, and Matrix, which it implies.
BASIC_CAPABILITIES = {1, 0}
WORKGROUP_ID, LOCAL_INVOCATION_ID = 26, 27


@pytest.fixture
def setup():
    return Setup("vulkan-portable", "tiled")


def shaders(vmfb):
    """Each SPIR-V module in it, as (opcode, operands)."""
    for words in map(np.ndarray.tolist, shaders_in(vmfb)):
        assert words[1] >= 0x10400, "the entry point lists its buffers, which takes SPIR-V 1.4"
        at, found = 5, []
        while at < len(words):
            found.append((words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]))
            at += words[at] >> 16
        yield found


@pytest.mark.parametrize(("case", "dtype"), [("options", "f32"), ("ragged_width_101x37", "f16")])
def test_the_portable_module_stays_within_what_vulkan_guarantees(bundle_for, case, dtype):
    """IREE itself refuses a kernel with more shared memory than the target has."""
    opened = bundles.read(bundle_for(CASES[case], dtype))
    (target,) = opened.manifest.targets
    assert target.needs == {"invocations": 128, "shared_bytes": 16384, "buffers": 4}
    found = list(shaders(opened.content(target.file)))
    assert len(found) >= len({name for names in target.dispatches.values() for name in names})
    for shader in found:
        decorations = [operands[1:] for opcode, operands in shader if opcode == DECORATE]
        (size,) = (each[2:] for opcode, each in shader if opcode == EXECUTION_MODE and each[1] == LOCAL_SIZE)
        assert {operands[0] for opcode, operands in shader if opcode == CAPABILITY} == BASIC_CAPABILITIES
        assert np.prod(size) <= 128
        assert max(each[1] for each in decorations if each[0] == BINDING) < 4
        assert {each[1] for each in decorations if each[0] == BUILT_IN} <= {WORKGROUP_ID, LOCAL_INVOCATION_ID}


@pytest.mark.parametrize(
    ("setup", "dtype"),
    [
        (Setup("vulkan-portable", "tiled"), "f16"),
        (Setup("vulkan-desktop", "tiled"), "bf16"),
        (Setup("cpu", "tiled"), "bf16"),
    ],
    ids=str,
)
def test_every_16_bit_number_is_read_exactly_and_rounded_to_even(trial_for, setup, dtype):
    projection = replace(CASES["options"], name="projection", entries=("=relu_lowrank",))
    module, kind = trial_for(projection, dtype).module, DTYPES[dtype]
    numbers = np.arange(2**16, dtype=np.uint16).view(kind).astype(np.float32)
    # A GPU may flush what is subnormal in f32.
    numbers = numbers[np.isfinite(numbers) & ((numbers == 0) | (np.abs(numbers) > 1e-30))]
    x, weight = np.zeros((4, 1, len(numbers) // 4 + 1, 8), np.float32), np.zeros((3, 8, 16), np.float32)
    x[..., 0].flat[: len(numbers)], weight[0, 0], weight[1, 0] = numbers, 1, -1
    mask = np.float32(
        [1, -1, 1.5, 0.5, 0.75, 3, 1 + 2**-11, 1 + 2**-8, 1e-3, -1e-3, 0.1, 7, 1.25, 2, 0.3, 0.999]
    )
    with np.errstate(over="ignore"):
        expected = (np.maximum(x[..., :1] * weight[:, :1], 0) * mask).astype(kind).astype(np.float32)
    np.testing.assert_array_equal(
        np.asarray(module.relu_lowrank(x, weight, mask=mask)).astype(np.float32), expected
    )


def test_a_tensor_past_the_binding_limit_is_refused(trial, monkeypatch):
    module, device = trial.module, trial.module._engine.device
    monkeypatch.setattr(device, "backend", replace(device.backend, binding_bytes=7 * 3 * 50 * 16 * 4))
    trial.lowrank("at the limit", trial.lowrank_inputs(7, 50), needs=("bias",))
    module.reset_profile()
    with pytest.raises(DragonError, match=r"B=7 and T=51 take a tensor of 68,544 bytes.* is 67,200; split"):
        module.relu_lowrank(**forward_only(trial.lowrank_inputs(7, 51)))
    assert (module.profile(), trial.misses) == ({}, [])


def test_the_module_itself_keeps_to_the_least_binding_limit_until_it_is_told_of_more(bundle, monkeypatch):
    device = runtime.load(bundle, "vulkan")._engine.device
    # Now the runtime neither checks the limit nor tells the module, like a C caller who forgot.
    monkeypatch.setattr(device, "backend", replace(device.backend, binding_bytes=None))
    module, weight = runtime.load(bundle, "vulkan"), np.ones((3, 8, 16))
    with pytest.raises(DragonError, match="relu_lowrank_binding_size: past the limit"):
        module.relu_lowrank(np.ones((700, 1, 1000, 8), np.float32), weight)
    module._engine.executable._call("set_binding_limit", 3 * 50 * 16 * 4)
    assert (np.asarray(module.relu_lowrank(np.ones((1, 1, 50, 8)), weight)) == 8).all()
    with pytest.raises(DragonError, match="past the limit"):
        module.relu_lowrank(np.ones((1, 1, 51, 8)), weight)


@pytest.mark.slow
def test_a_software_device_is_right_up_to_its_limit_and_refuses_more(trial):
    limit = trial.module._engine.device.backend.longest_axis
    if limit is None:
        pytest.skip("the first Vulkan device is not a software one")
    trial.recurrent("", trial.recurrent_inputs(1, limit) | {"decay": np.float32([0.99, 0.9, 0.5])})
    trial.lowrank("", trial.lowrank_inputs(1, limit))
    assert trial.misses == []
    with pytest.raises(DragonError, match=f"T: got {limit + 1}, and the limit on vulkan:. is {limit}"):
        trial.module.recurrent_attention(**forward_only(trial.recurrent_inputs(1, limit + 1)))


@pytest.mark.parametrize("setup", [Setup("vulkan-desktop", "codegen")], ids=str)
def test_a_buffer_that_a_shader_reads_and_writes_is_coherent(bundle):
    """NVIDIA's driver gives wrong sums otherwise."""
    opened, count = bundles.read(bundle), 0
    for shader in shaders(opened.content(opened.manifest.targets[0].file)):
        bases = {each[1]: each[2] for opcode, each in shader if opcode == ACCESS_CHAIN}
        read = {bases.get(each[2]) for opcode, each in shader if opcode == LOAD}
        written = {bases.get(each[0]) for opcode, each in shader if opcode == STORE}
        buffers, coherent = (
            {each[0] for opcode, each in shader if opcode == DECORATE and each[1] == kind}
            for kind in (BINDING, COHERENT)
        )
        assert coherent == buffers & read & written
        count += len(coherent)
    assert count


@pytest.mark.parametrize("setup", [Setup("vulkan-desktop", "codegen")], ids=str)
def test_no_two_invocations_of_a_shader_do_the_same_work(bundle_for):
    """At these sizes IREE makes such a shader. It is right on lavapipe, and races on a GPU."""
    opened = bundles.read(bundle_for(CASES["burn_dragon_lowrank_gradients"], "f32"))
    for shader in shaders(opened.content(opened.manifest.targets[0].file)):
        (size,) = (each[2:] for opcode, each in shader if opcode == EXECUTION_MODE and each[1] == LOCAL_SIZE)
        ids = {
            each[0] for code, each in shader if (code, *each[1:]) == (DECORATE, BUILT_IN, LOCAL_INVOCATION_ID)
        }
        loaded = {each[1] for opcode, each in shader if opcode == LOAD and each[2] in ids}
        asked = {each[3] for opcode, each in shader if opcode == EXTRACT and each[2] in loaded}
        assert asked >= {axis for axis, count in enumerate(size) if count > 1}


@pytest.mark.slow
def test_the_cooperative_engine_on_the_matrices_that_this_device_has(tmp_path, needs_vulkan, request):
    needs_vulkan()
    adapter = next((each for each in vulkan.adapters() if each.matrix_sides), None)
    if adapter is None and (prefix := request.config.getoption("--vulkan-tools")):
        # A process keeps the drivers that it started with.
        environment = os.environ | {"VK_ICD_FILENAMES": str(next(prefix.glob("share/vulkan/icd.d/lvp*")))}
        command = "-m", "pytest", "--slow", f"--basetemp={tmp_path}", request.node.nodeid
        assert "1 passed" in succeed(sys.executable, *command, cwd=ROOT, env=environment)
        return
    if adapter is None:
        pytest.skip("no Vulkan device has cooperative matrices; lavapipe has them in Mesa 26")
    side, sizes = adapter.matrix_sides[0], Sizes(2, 37, 72)
    tile = Tile(4 * side, 4 * side, 2 * side, 2, 2, fragment=side, subgroup=adapter.subgroups[0], buffers=2)
    # As those for a model's few tokens, this one is deeper than it is wide.
    deep = replace(tile, m=2 * side, n=2 * side, k=4 * side, rows=2, across=1)
    tiles = {"default": tile, "project": deep, "input_gradient": deep}
    tiling = replace(Tiling.load("cooperative"), chunk=8 * side, tiles=tiles)
    needs = {"invocations": 256, "shared_bytes": 32768, "buffers": 16}
    spec = _targets._vulkan_target(
        "vulkan", {}, **needs, cooperative={"side": side, "subgroup": tile.subgroup}
    )
    for case in (CASES["ragged_width_101x37"], CASES["fused_ragged"]):
        programs, kernels = (
            built_in.select(*sizes, "f16", case.entries),
            kernel_sets.in_mlir("tensor-core", tiling, sizes.embd),
        )
        _artifacts.write_module(tmp_path / "out", (*sizes, "f16"), programs, spec, kernels)
        trial = Trial(runtime.load(tmp_path / "out", "vulkan"), sizes, "f16", tiling.chunk)
        case.run(trial)
        assert trial.misses == []


@pytest.mark.parametrize(
    ("sizes", "entries"),
    [((2, 64, 128), "relu_lowrank"), pytest.param((2, 37, 72), "all", marks=pytest.mark.slow)],
)
def test_the_cooperative_shaders_keep_to_vulkans_memory_model(tmp_path, spirv_val, sizes, entries):
    options = dict(zip(("heads", "embd", "latent"), sizes, strict=True), entries=entries, modules_only=True)
    built = compiler.build(tmp_path, dtype="f16", target="vulkan-cooperative", **options)
    assert complaints(tmp_path, spirv_val()) == []
    model, barrier, variable, workgroup, shared = 3, 224, 59, 4, 0x20
    modules = shaders(built.content(built.manifest.targets[0].file))
    modules = [each for each in modules if (MEMORY_MODEL, [0, model]) in each]
    assert modules
    for shader in modules:
        constants = {each[1]: each[2] for opcode, each in shader if opcode == 43}
        # AcquireRelease, WorkgroupMemory, MakeAvailable and MakeVisible
        assert {constants[each[2]] for opcode, each in shader if opcode == barrier} == {0x6108}
        arrays = {each[1] for opcode, each in shader if opcode == variable and each[2] == workgroup}
        pointers = {each[1] for opcode, each in shader if opcode == ACCESS_CHAIN and each[2] in arrays}
        accesses = [each for opcode, each in shader if opcode in (LOAD, STORE) and pointers & set(each[:3])]
        assert {each[-1] for each in accesses} == {shared}


@pytest.mark.slow
def test_cooperative_matrices_of_bf16_are_valid_and_need_a_device_that_has_them(
    tmp_path, spirv_val, monkeypatch
):
    options = {"heads": 2, "embd": 8, "latent": 7, "entries": "=layer_backward_stateless_no_rope"}
    built = compiler.build(tmp_path, dtype="bf16", target="vulkan-cooperative", modules_only=True, **options)
    assert complaints(tmp_path, spirv_val()) == []
    modules, float_type = shaders(built.content(built.manifest.targets[0].file)), 22
    # The width, and then the encoding of bf16.
    assert {tuple(each[1:]) for module in modules for code, each in module if code == float_type} >= {(16, 0)}
    adapter = vulkan.Adapter("a GPU", "discrete", (1, 4), 1024, 49152, 64, 2**30, (32,), (16,))
    monkeypatch.setattr(vulkan, "adapters", lambda: [adapter])
    with pytest.raises(DragonError, match="reports no 16 x 16 bf16 cooperative matrices"):
        select(built.manifest, "vulkan")
    adapter = adapter._replace(bf16_sides=(16,))
    assert select(built.manifest, "vulkan")[1].target == "vulkan-cooperative"


@pytest.mark.slow
def test_a_model_takes_bf16_for_many_tokens(tmp_path, needs_vulkan, monkeypatch):
    needs_vulkan()
    monkeypatch.setitem(_tail.LEAST_TOKENS, "vulkan", (1, 2))
    path = build_small(tmp_path / "model", "vulkan-desktop", "--dtype=bf16", "--modules-only")
    stream, tokens = models.load(path, "vulkan").stream(2), np.random.default_rng(0).integers(V, size=(2, 45))
    logits = [stream.feed(piece) for piece in np.split(tokens, [20, 21, 25], 1)]
    assert error(np.concatenate(logits, 1), loop(tokens)) < 5e-2


def test_without_a_target_a_function_that_vulkan_cannot_take_is_built_for_the_rest(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(_targets, "runnable", lambda: ["vulkan-portable", "cpu"])
    functions = {"twice": compiler.Function(lambda x: x + x, {"x": "bf16[B,4]"})}
    built = compiler.build_functions(tmp_path / "out", functions, modules_only=True)
    assert [target.name for target in built.manifest.targets] == ["cpu"]
    assert "vulkan-portable: cannot compile" in caplog.text


def test_a_portability_driver_counts_as_it_does_for_iree(tmp_path, needs_vulkan):
    needs_vulkan()
    listed = os.environ.get("VK_ICD_FILENAMES") or next(Path("/usr/share/vulkan/icd.d").glob("lvp*"), None)
    if not listed:
        pytest.skip("needs lavapipe")
    driver = json.loads(Path(listed).read_text())
    driver["file_format_version"], driver["ICD"]["is_portability_driver"] = "1.0.1", True
    (tmp_path / "driver.json").write_text(json.dumps(driver))
    program = "import sys; from dragon_iree import runtime; print(runtime.load(sys.argv[1], 'vulkan'))"
    environment = os.environ | {"VK_ICD_FILENAMES": str(tmp_path / "driver.json")}
    assert "on vulkan:0" in succeed(sys.executable, "-c", program, FORMAT_1, env=environment)
