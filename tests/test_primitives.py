"""Compiled functions compute what `jax.jit` computes, or are refused."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxprs_in_params

from dragon_iree import DragonError, runtime
from tests import primitives
from tests.primitive_cases import GROUPS


@pytest.mark.each_device(slow_on_vulkan=True)
@pytest.mark.parametrize(
    ("group", "free"),
    [
        pytest.param(
            group,
            free,
            id=f"{group}-{'free' if free else 'fixed'}",
            marks=[] if free and group in ("elementwise", "indexing") else pytest.mark.slow,
        )
        for group in GROUPS
        for free in (True, False)
    ],
)
def test_each_primitive_gives_what_jax_gives(setup, group, free, request, tmp_path, needs_vulkan):
    if setup.device == "vulkan":
        needs_vulkan()
    cases, prebuilt = primitives.cases_of(group, setup.device, free), request.config.getoption("--bundles")
    path = (prebuilt or tmp_path) / primitives.folder_of(group, setup.target, free)
    if not prebuilt:
        primitives.build(path, cases, setup.target, free)
    module = runtime.load(path, setup.device)
    found = {name: primitives.misses(module, name, each) for name, each in cases.items()}
    if free:
        found |= {
            f"{name}, smallest": primitives.misses(module, name, each.smallest())
            for name, each in cases.items()
        }
    assert {name: misses for name, misses in found.items() if misses} == {}


@pytest.mark.slow
def test_a_function_with_loops_does_not_lose_a_vulkan_device(tmp_path, needs_vulkan):
    """Without a wait after each allocation, lavapipe loses it within about twenty calls."""
    needs_vulkan()
    case = GROUPS["programs"]["stacked_loops"]
    primitives.build(tmp_path / "out", {"loops": case}, "vulkan-portable", False)
    module = runtime.load(tmp_path / "out", "vulkan")
    assert primitives.misses(module, "loops", case) == []
    results = (module.call("loops", case.arrays()) for _ in range(300))
    assert len({tuple(np.asarray(each).tobytes() for each in found.values()) for found in results}) == 1


def test_the_table_has_a_case_for_each_primitive_that_is_compiled():
    from dragon_iree.compiler.frontend.jax_primitives import table

    def names(jaxpr):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            for inner in jaxprs_in_params(equation.params):
                yield from names(inner)

    cases = [each for group in GROUPS.values() for each in group.values()]
    used = {
        name
        for each in cases
        for name in names(jax.make_jaxpr(each.returning_32_bits)(*each.arrays().values()).jaxpr)
    }
    # These arise from free sizes, within other rules, or from our own ops.
    used |= {"dim_as_value", "threefry2x32", "iota_2x32_shape", "ffi_call"}
    # JAX 0.10 and 0.11 each have only some of these.
    either = {"closed_call", "eval_jaxpr", "empty", "empty2", "log2", "one_minus_square", "stage"}
    assert (table.RULES.keys() | table.CALLS) - used - either == set()


def build(path, function, declared, target="cpu"):
    from dragon_iree import compiler

    function = compiler.Function(function, {"x": declared})
    return compiler.build_functions(path, {"f": function}, target=target, modules_only=True)


@jax.jit
def jitted_helper(x):
    return lax.approx_max_k(x, 2)[0]


def drawn_with_rbg(x):
    return x + jax.random.normal(jax.random.key(0, impl="rbg"))


REFUSED = [
    ("cholesky", "pass it in", lambda x: 2 * jnp.linalg.cholesky(x), "f32[4,4]", "cpu"),
    ("approx_top_k", "use lax.top_k", jitted_helper, "f32[B,8]", "cpu"),
    ("debug_print", "as a result", lambda x: jax.debug.print("{}", x) or x, "f32[B]", "cpu"),
    ("scatter", r"set\(f\(x", lambda x: x.at[1].apply(jnp.sin), "f32[4]", "cpu"),
    ("igamma", "numbers for B and T", lambda x: lax.igamma(x, x), "f32[T]", "cpu"),
    ("igammac", "the CPU or CUDA", lambda x: lax.igammac(x, x), "f32[3]", "vulkan"),
    ("fft", "the DFT's matrix", lambda x: abs(jnp.fft.fft(x)), "f32[6]", "cpu"),
    ("tanh", "real and imaginary", lambda x: jnp.tanh(x + 1j).real, "f32[T]", "cpu"),
    ("reduce", "a fixed length", lambda x: lax.reduce(x, 0.0, jnp.hypot, (0,)), "f32[T]", "cpu"),
    ("random_bits", "impl='threefry2x32'", drawn_with_rbg, "f32[2]", "cpu"),
    ("convert_element_type", "no f16 code", lambda x: jnp.float32(jnp.float16(x)), "f32[T]", "vulkan"),
    ("fft", "another way.*repeat.sh", lambda x: abs(jnp.fft.rfft(x)), "f32[8]", "vulkan-portable"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "way_round", "function", "declared", "target"), REFUSED)
def test_a_refusal_names_the_primitive_the_line_and_a_way_round(
    tmp_path, name, way_round, function, declared, target
):
    code = getattr(function, "__wrapped__", function).__code__
    line = max(line for _, _, line in code.co_lines() if line)
    with pytest.raises(
        DragonError, match=f"JAX's {name} at {re.escape(__file__)}:{line}: .*{way_round}"
    ) as raised:
        build(tmp_path / "out", function, declared, target)
    assert "\n" not in str(raised.value)


def test_a_primitive_whose_result_is_unused_is_not_refused(tmp_path):
    build(tmp_path, lambda x: jax.jit(lambda x: (x + 1, jnp.linalg.cholesky(x)))(x)[0], "f32[2,2]")
    assert (np.asarray(runtime.load(tmp_path).call("f", {"x": np.eye(2)})["result"]) == np.eye(2) + 1).all()


def test_the_mean_of_134_million_squares(tmp_path):
    build(tmp_path, lambda x: (x**2).mean(), "f32[B,4,T,256]")
    x = np.random.default_rng(0).standard_normal((32, 4, 4096, 256), np.float32)
    result = np.asarray(runtime.load(tmp_path).call("f", {"x": x})["result"])
    assert result == pytest.approx(np.square(x).mean(dtype=np.float64), rel=1e-6)


def test_a_count_past_32_bits_is_an_error_and_does_not_wrap_around(tmp_path):
    build(tmp_path, lambda x: x / (x.shape[0] * 2**20), "f32[T]")
    module = runtime.load(tmp_path)
    assert np.asarray(module.call("f", {"x": np.ones(1024)})["result"])[0] == 2.0**-30
    with pytest.raises(DragonError, match=r"counts more than 2\^31 - 1 elements"):
        module.call("f", {"x": np.ones(2048)})


@pytest.mark.parametrize(
    ("function", "declared", "undo"),
    [
        (lambda x: x - x.mean(1, keepdims=True), "f32[3,70,5]", "reduce_sum"),
        (lambda x: jnp.stack([x + 1, x * 2, -x], 1).reshape(-1).sum(), "f32[T]", "stablehlo.concatenate"),
    ],
)
def test_a_shader_that_iree_would_get_wrong_is_refused(tmp_path, monkeypatch, function, declared, undo):
    """The first races on a GPU, and not on lavapipe."""
    from dragon_iree.compiler.frontend.jax_primitives import equation, table
    from dragon_iree.compiler.iree_workarounds import dynamic_shapes

    build(tmp_path, function, declared, "vulkan-desktop")
    monkeypatch.setitem(table.RULES, undo, equation.Equation.unchanged)
    monkeypatch.delitem(dynamic_shapes.LOWERINGS, undo, raising=False)
    with pytest.raises(DragonError, match="would write a wrong shader"):
        build(tmp_path, function, declared, "vulkan-desktop")


@pytest.mark.parametrize(("function", "guarded"), [(lambda x: (x[1:] * 2).sum(), True), (jnp.sum, False)])
def test_cuda_skips_a_dispatch_that_can_be_empty(tmp_path, function, guarded):
    from dragon_iree import compiler

    functions = {"f": compiler.Function(function, {"x": "f32[T]"})}
    compiler.build_functions(tmp_path / "f", functions, target="cuda-sm80", kernels="tiled", keep_ir=True)
    (vm,) = (tmp_path / "f.ir").glob("*/phases/*.vm.mlir")
    _, *parts = vm.read_text().split("vm.call.variadic @hal.command_buffer.dispatch")
    # The last sum has a grid of one, whatever T is.
    free = [before for before, call in itertools.pairwise(parts) if "%c1, %c1, %c1" not in call.split("[")[0]]
    assert {"vm.cond_br" in each for each in free} == {guarded}
