"""A user's own JAX functions, compiled with our kernels in them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dragon_iree import DragonError, compiler, ops, runtime
from dragon_iree.bundle._examples import Example
from dragon_iree.compiler.frontend.jax_primitives import table
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation
from dragon_iree.conformance._verify import verify
from tests.test_without_python import check_all

RANDOM = np.random.default_rng(0)
WEIGHTS = {"up": RANDOM.standard_normal((2, 6, 10)) / 3, "down": RANDOM.standard_normal((2, 10, 6)) / 3}
STATE = {"x": "f32[B,1,T,6]", "rho": "f32[B,2,10,6]"}


def layer(weights, x, rho):
    a = ops.relu_lowrank(x, weights["up"])
    context, final = ops.recurrent_attention(a, x, rho, jnp.array([0.9, 0.5]))
    return {"out": ops.merge_heads(a, weights["down"]) + context.sum(1, keepdims=True), "rho": final}


def loss(weights, x, rho):
    return jnp.tanh(layer(weights, x, rho)["out"] / 9).mean()


def plain(weights, x, rho, ids):
    """What IREE cannot lower by itself with symbolic sizes. Its rho is read after the result is made."""
    matrix = jnp.asarray(weights["up"][0])
    return {
        "product": x @ matrix,
        "last": x[:, 0, -1],
        "strided": x[..., 1::2],
        "rows": matrix.at[ids].get(mode="clip"),
        "picked": jnp.take_along_axis(x[:, 0], ids[..., None] % 6, axis=2),
        "rho": rho[:, ::-1] + rho.sum(2, keepdims=True),
        "count": ids + 1,
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    functions = {
        "layer": compiler.Function(layer, STATE),
        "gradients": compiler.Function(jax.value_and_grad(loss), STATE),
        "plain": compiler.Function(plain, STATE | {"ids": "i32[B,T]"}, {"ids": [3, 0, 99, -2, 5]}),
    }
    folder = tmp_path_factory.mktemp("functions")
    return compiler.build_functions(
        folder, functions, weights=WEIGHTS, target="cpu", metadata={"by": "a test"}
    )


def test_a_gpu_kernel_whose_inputs_are_all_constants(tmp_path, needs_vulkan):
    """Without a decay, the table of its powers has no other input."""
    needs_vulkan()
    attend = compiler.Function(lambda x: ops.recurrent_attention(x, x)[0], {"x": "f32[B,1,T,4]"})
    compiler.build_functions(tmp_path, {"attend": attend}, target="vulkan-portable")
    assert verify(tmp_path).summary == "3 passed, 0 failed, 0 not run"


def test_functions_and_gradients_compile_with_our_kernels_and_match_jax(built):
    (target,), module = built.manifest.targets, runtime.load(built.path)
    assert set(target.dispatches["gradients"]) >= {"project", "chunk_states", "weight_gradient"}
    assert (target.aliases["layer"], target.aliases["plain"]) == (["rho"], [])
    assert module.manifest.metadata == {"by": "a test"}
    assert verify(built.path).summary == "9 passed, 0 failed, 0 not run"
    check_all(built.path, "cpu")

    x, rho = (
        np.float32(RANDOM.standard_normal((3, 1, 70, 6))),
        np.float32(RANDOM.standard_normal((3, 2, 10, 6))),
    )
    value, gradients = jax.value_and_grad(loss)(WEIGHTS, x, rho)
    results = module.call("gradients", {"x": x, "rho": rho})
    for name, expected in {"0": value, "1.up": gradients["up"], "1.down": gradients["down"]}.items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-4, atol=1e-6)

    for name, function, more in (("layer", layer, {}), ("plain", plain, {"ids": np.ones((3, 70), int)})):
        placed = module.to_device(rho)
        assert module.call(name, {"x": x, "rho": placed, **more}, inplace="rho")["rho"] is placed
        np.testing.assert_allclose(placed, function(WEIGHTS, x, rho, *more.values())["rho"], atol=1e-5)

    for name, function, more in (("layer", layer, {}), ("plain", plain, {"ids": np.ones((3, 70), int)})):
        placed, state = module.to_device(rho), rho
        bound = module.bind(name, {"x": x, "rho": placed, **more}, inplace="rho")
        for each in (x, x[::-1], np.float64(x)):
            results, expected = (
                bound({"x": each, **more}),
                function(WEIGHTS, np.float32(each), state, *more.values()),
            )
            state = expected.pop("rho")
            assert results.keys() == expected.keys()
            for key, result in (results | {"rho": placed}).items():
                np.testing.assert_allclose(result, (expected | {"rho": state})[key], rtol=1e-4, atol=1e-4)
        for wrong, message in (({"x": x[:2], **more}, "x: got shape"), ({}, "needs a dict of x")):
            with pytest.raises(DragonError, match=message):
                bound(wrong)

    given = {"x": x, "rho": rho}
    for name, inputs, inplace, message in (
        ("other", given, (), "name: got 'other', needs one of layer"),
        ("layer", {"x": x}, (), "needs a dict of x, rho"),
        ("layer", given | {"rho": rho[:2]}, (), r"rho: got shape \[2,2,10,6\], needs \[3,2,10,6\]"),
        ("layer", given | {"x": x[:, :, :0]}, (), "x: is empty"),
        ("layer", given, "rho", "rho: inplace needs an f32 array on cpu"),
        ("layer", given, "x", "inplace: got 'x'"),
        ("plain", given | {"ids": np.ones((3, 70))}, (), "ids: got dtype float64"),
        ("plain", given | {"ids": np.full((3, 70), 2**31)}, (), "fit in 32 bits"),
    ):
        with pytest.raises(DragonError, match=message):
            module.call(name, inputs, inplace=inplace)
    with pytest.raises(DragonError, match="holds compiled functions"):
        module.relu_lowrank(x, WEIGHTS["up"])


def test_merge_heads_and_its_gradients_are_an_einsums():
    def einsum(y, weight):
        return jnp.einsum("bhtn,hnd->btd", y, weight, precision="highest")[:, None]

    y, grad = (
        np.float32(RANDOM.standard_normal((3, 2, 5, 10))),
        np.float32(RANDOM.standard_normal((3, 1, 5, 6))),
    )
    (ours, back), (theirs, their_back) = (
        jax.vjp(each, y, WEIGHTS["down"]) for each in (ops.merge_heads, einsum)
    )
    for result, expected in zip((ours, *back(grad)), (theirs, *their_back(grad)), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-5)
    with pytest.raises(DragonError, match=r"y: got shape \[3,2,5,9\], needs \[3,2,5,10\]"):
        ops.merge_heads(y[..., :9], WEIGHTS["down"])


def project(x):
    return ops.relu_lowrank(x, jnp.ones((1, 6, 6)))


@pytest.mark.parametrize(
    ("function", "declared", "options", "message"),
    [
        (jnp.sin, "f64[B]", {}, "got 'f64.B.' for x, needs a type such as"),
        (jnp.sin, "f32[C]", {}, "needs a type such as"),
        (lambda x: x > 0, "f32[B]", {}, "result has dtype bool"),
        (lambda x: jnp.tile(x, 2), "f32[B]", {}, "each size must be B, T or a positive number"),
        (lambda x: {"a b": x}, "f32[B]", {}, "got the name 'a b'"),
        (lambda x: None, "f32[B]", {}, "no results"),
        (lambda x: x / 0, "f32[2]", {}, "not finite on the test inputs"),
        (jnp.sin, "f32[B]", {"metadata": {"a": np.ones(2)}}, "metadata: needs"),
        (jnp.sin, "bf16[B]", {"target": "vulkan"}, "no bf16 code"),
        (lambda x: project(project(x).astype("bfloat16")), "f32[B,1,T,6]", {}, "in bf16 and f32"),
        (lambda x: jax.lax.fori_loop(0, 3, lambda _, x: project(x), x), "f32[1,1,2,6]", {}, "within scan"),
    ],
)
def test_what_cannot_be_compiled_is_refused(tmp_path, function, declared, options, message):
    with pytest.raises(DragonError, match=message):
        compiler.build_functions(
            tmp_path / "out",
            {"f": compiler.Function(function, {"x": declared})},
            **{"target": "cpu"} | options,
        )
    assert not list(tmp_path.iterdir())


def vectors_of(built, name):
    files = [
        file for file in built.manifest.checks if re.fullmatch(rf"checks/{name}-\d.safetensors", file.name)
    ]
    return [Example.from_bytes(built.content(file)) for file in files]


@pytest.fixture(scope="module")
def probing(tmp_path_factory):
    rows, ids = np.float32(RANDOM.standard_normal((300, 7))), {"ids": "i32[B,T]"}
    functions = {
        "mean": compiler.Function(lambda x: (x**2).mean(), {"x": "f32[B,4,T,256]"}),
        "taken": compiler.Function(lambda ids: jnp.take(rows, ids, 0), ids),
        "marked": compiler.Function(
            lambda ids: jnp.zeros((3, 4)).at[ids % 3, ids].set(1.0, mode="drop"), ids
        ),
        "rounds": compiler.Function(
            lambda n: jax.lax.fori_loop(0, n, lambda _, x: x + 1, np.float32(0)), {"n": "i32[]"}
        ),
        "cosine": compiler.Function(lambda x: jnp.cos(x * 1e6), {"x": "f32[T]"}),
        "dropout": compiler.Function(
            lambda x: x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape), {"x": "f32[B,T]"}
        ),
    }
    return compiler.build_functions(tmp_path_factory.mktemp("probing"), functions, target="cpu")


def test_test_vectors_have_integers_over_their_real_range_and_a_large_size(probing):
    assert verify(probing.path).summary == "16 passed, 0 failed, 0 not run"
    taken, marked, rounds = (
        next(iter(vectors_of(probing, name)[0].patterns.values())) for name in ("taken", "marked", "rounds")
    )
    # Past its table, `take` gives NaN.
    assert (taken.min(), taken.max(), len(set(taken)) > 290) == (0, 299, True)
    assert marked.min() < -(2**29) < 2**29 < marked.max()
    assert {-1, 0, 1, 2, 3, 4} <= set(marked)
    assert rounds.max() == 15
    large = vectors_of(probing, "mean")[-1]
    assert 2**23 < large.batch * 4 * large.time * 256 <= 2**24


@pytest.mark.parametrize(
    ("primitive", "function", "declared"),
    [
        ("reduce_sum", lambda x: (x**2).mean(), "f32[B,4,T,256]"),
        ("cos", lambda x: jnp.cos(x * 1e6), "f32[T]"),
        ("convert_element_type", lambda x: (x.astype(float) * 9).astype(int), "i32[T]"),
    ],
)
def test_verify_catches_irees_own_lowering(tmp_path, monkeypatch, primitive, function, declared):
    monkeypatch.setitem(table.RULES, primitive, Equation.unchanged)
    compiler.build_functions(tmp_path, {"f": compiler.Function(function, {"x": declared})}, target="cpu")
    assert not verify(tmp_path).passed
