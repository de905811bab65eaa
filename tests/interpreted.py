"""Runs the Triton kernels in Triton's interpreter, and prints what missed.

usage: TRITON_INTERPRET=1 python -m tests.interpreted SCENARIO DTYPE ARCHITECTURE D N [D OF THE TILES]
"""

import itertools
import sys
from dataclasses import replace
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from dragon_iree import BlockPattern, models, reference
from dragon_iree._core import residuals
from dragon_iree._core.dtypes import DTYPES
from dragon_iree._core.operands import Dropout, Relu, Tail
from dragon_iree.bundle import _examples
from dragon_iree.compiler.entries import built_in
from dragon_iree.compiler.test_vectors import built_in as test_vectors
from dragon_iree.conformance import _functions, _fused, _layer, _packed
from dragon_iree.conformance._trial import Sizes, Trial, forward_only
from dragon_iree.kernels.registry import KERNELS, TRITON, Dispatcher
from dragon_iree.kernels.triton.launch import Launcher
from dragon_iree.kernels.triton.tiling import Tiling
from dragon_iree.ops._primitive import Lowering, lowering
from dragon_iree.ops.attention import recurrent_attention as attention
from dragon_iree.ops.attention.tail import read_state
from dragon_iree.ops.layer import arguments, passes
from dragon_iree.ops.projection.dropout import kept
from dragon_iree.ops.projection.primitives import project, project_rope
from tests.interpreter import LATEST, interpret, prepare
from tests.jax_module import JaxModule

FUSED = *_fused.GENERAL, "=relu_lowrank_rotated_per_head"


class TritonAlone(Dispatcher):
    """Where an MLIR kernel would serve, the JAX definition runs."""

    def __call__(self, plain, *arguments, **options):
        if any(each.primitive == plain.__name__ and each.language == TRITON for each in KERNELS):
            return super().__call__(plain, *arguments, **options)
        return plain(*arguments, **options)


def module_of(tiling, emit):
    return JaxModule(Lowering(tiling.chunk, TritonAlone(TRITON, {TRITON: Launcher(tiling, emit)})))


def small(tiling, embd):
    """The tuned tiles and options at an eighth of the size, so that a few dozen tokens cross every edge."""

    def shrink(name, tile):
        m, n = (max(size // 8, 16) for size in (tile.m, tile.n))
        k = 32 if tile.k > 128 or name in ("step", "project_rope_gate_backward") else 16
        # Only at a larger D is a weight held in several pieces.
        k = tile.k if embd > 64 and tile.k >= 128 else k
        n = 32 if name.startswith("project_rope") or tile.parts > 1 else n
        programs = min(tile.programs, 40 if name == "read_state" else 5)
        precision = "planes" if tile.precision == "planes" else "ieee"
        return replace(tile, m=m, n=n, k=k, parts=min(tile.parts, 2), programs=programs, precision=precision)

    return Tiling(32, {name: shrink(name, tile) for name, tile in tiling.tiles.items()})


def recurrent(trial):
    inputs = trial.recurrent_inputs(1, 2 * trial.chunk + 5) | {"decay": np.array([0.97, -0.7], np.float32)}
    trial.recurrent("every gradient", inputs)
    inputs = trial.recurrent_inputs(2, trial.chunk + 1, x_heads=2) | {
        "decay": np.array([0, 1.01], np.float32)
    }
    trial.recurrent("no state", inputs | {"rho": None, "grad_rho": None}, ("query", "value", "decay"), False)


def split(trial):
    """Each launch of a split sum in each of its roles, with the heads folded and not."""
    from dragon_iree.kernels import triton as launches

    for splits, x_heads in itertools.product((1, 3), (1, 2)):
        launches.attention.splits_for = launches.projection.splits_for = lambda *sizes, count=splits: count
        trial.recurrent(f"{splits} spans", trial.recurrent_inputs(1, 19, x_heads), ("query", "value"))
        trial.lowrank(f"{splits} spans", trial.lowrank_inputs(1, 19, x_heads=x_heads))
    launches.projection.splits_for, mask = lambda *sizes: 1, BlockPattern.from_blocks(16, [0, 2, 3])
    # The heads are summed in one program where its tiles fill a wave of five.
    for tiles, splits in ((2, 2), (5, 1)):
        trial.lowrank(f"{tiles} tiles", trial.lowrank_inputs(tiles, 3) | {"mask": mask})
        trial.holds(
            f"{tiles} tiles have {splits} parts", LATEST["input_gradient"].scalars["splits"] == splits
        )


def tokens(trial):
    for x_heads in (1, 2):
        inputs = forward_only(trial.recurrent_inputs(2, 1, x_heads))
        results = zip(
            trial.module.recurrent_attention(**inputs), reference.recurrent_attention(**inputs), strict=True
        )
        for result, expected in results:
            trial.judge("step", result, expected)
    inputs = forward_only(trial.recurrent_inputs(1, 3))
    _, _, states = trial.module.recurrent_attention(**inputs, history=True)
    trial.close("history", states, reference.recurrent_history(**inputs), 2e-5)


def lowrank(trial):
    from dragon_iree.kernels.triton.bodies import projection

    projection.HELD_MASK = tl.constexpr(32)
    trial.lowrank("one stream", trial.lowrank_inputs(2, 17))
    for blocks in ([0, 2], [1], []):
        mask = BlockPattern.from_blocks(16, blocks)
        trial.lowrank(f"blocks {blocks}", trial.lowrank_inputs(1, 5, x_heads=2) | {"mask": mask})


def with_entries(trial, names):
    programs = {each.entry.name: each for each in built_in.select(*trial.sizes, trial.dtype, names)}

    def call(name, inputs):
        with lowering(trial.module.how):
            results = programs[name].function(**inputs)
        return {key: each for key, each in results.items() if each is not None}

    trial.module.call = call
    trial.module.manifest = SimpleNamespace(entries=[each.entry for each in programs.values()])


def layer(trial):
    residuals.CHUNK = trial.chunk
    ways = "_keeping", "_scores", "_latents", "_recompute_scores"
    with_entries(trial, [f"=layer_backward{each}" for each in ways])
    _layer.check(trial, "_scores", 19, 0)
    _layer.check(trial, "_latents", 17, 0.25)
    _layer.check(trial, "_keeping", trial.chunk + 3, 0.25)
    trial.holds("the backward pass is fused", "project_rope_gate_backward" in LATEST)


def lighter(trial):
    """The layer again, with each kernel as it is where its tile would spill the most."""
    from dragon_iree.kernels.triton import spills

    def lightest(launch):
        *_, last = launch, *spills.lighter(launch)
        for step in filter(launch.constants.get, " ".join(spills.STEPS.get(launch.body.fn, ())).split()):
            trial.holds(f"{launch.name} has a shorter {step}", last.constants[step] < launch.constants[step])
        return interpret(last)

    tiles = {name: replace(tile, m=32, n=32, k=32) for name, tile in trial.tiling.tiles.items()}
    trial.module = module_of(replace(trial.tiling, tiles=tiles), lightest)
    layer(trial)


def options(trial):
    residuals.CHUNK = trial.chunk
    with_entries(trial, [f"=layer{each}{_layer.EVERY}" for each in ("", "_backward_rho")])
    _layer.check(trial, "", trial.chunk + 3, 0.25, _layer.EVERY)


def vectors(trial):
    """The kernels pass what `verify` would ask of them on first use."""
    residuals.CHUNK, name = trial.chunk, "layer_backward_latents_options_reset"
    with_entries(trial, [f"={name}"])
    forward, backward = built_in.select(*trial.sizes, trial.dtype, [f"={name}"])
    request = SimpleNamespace(**trial.sizes._asdict(), dtype=trial.dtype)
    files = test_vectors.files(backward, request, False)
    example = _examples.Example.from_bytes(files[_examples.file_name(backward.entry, 0)])

    def probe(entry, inputs, inplace=()):
        return trial.module.call(entry.name, {each.name: inputs[each.name] for each in entry.inputs})

    trial.verdicts += _functions._judge(probe, backward.entry, forward.entry, example)
    trial.holds(
        "no huge number hides an error", max(abs(each).max() for each in example.samples.values()) < 1e4
    )


def packed(trial):
    time = 2 * trial.chunk + 3
    reset = np.array(
        [np.isin(np.arange(time), row) for row in ([5, trial.chunk + 1], [trial.chunk, time - 1])]
    )
    inputs = trial.recurrent_inputs(2, time) | {"decay": np.array([0.97, -0.7], np.float32), "reset": reset}
    trial.recurrent("both", inputs | {"lengths": np.array([time, trial.chunk + 9])})
    _packed.history(trial, lengths=np.array([2, 6]), reset=np.arange(12).reshape(2, 6) % 4 == 0)


def fused(trial):
    with_entries(trial, FUSED)
    latents = np.arange(trial.sizes.latent)
    _fused.check(trial, 17, np.where(latents < 32, latents >= 16, np.resize([1, 0.5, 0, -2], len(latents))))
    trial.holds("rope is fused in 16 bits", ("rope_input_gradient" in LATEST) == (trial.dtype != "f32"))


def dropout(trial):
    """The kernel drops the very places that JAX's definition does."""
    heads, embd, latent = trial.sizes
    shapes = (2, 1, 21, embd), (heads, embd, latent), (2, heads, 21, latent)
    x, weight, gate = (trial.rounded(np.ones(shape)) for shape in shapes)
    relu = Relu(np.zeros((heads, latent), np.float32), np.zeros((), np.float32), np.ones(latent, np.float32))
    for seed, rate in (([2**31 - 9, -5], 0.25), ([0, 0], 0.9), ([7, 1], 0), ([7, 1], 1)):
        chance = Dropout(jnp.int32(seed), jnp.float32(rate))
        with lowering(trial.module.how):
            found = np.asarray(project(x, weight, relu, gate, chance)) != 0
        trial.holds(f"rate {rate}", (found == kept(found.shape, chance)).all())
        trial.holds(f"drops about {rate}", abs(1 - found.mean() - rate) < 0.03)


def skipping(trial):
    """A dead tile's weights are never read into a product, so NaN there reaches no result."""
    inputs = trial.lowrank_inputs(1, 5) | {"mask": BlockPattern.from_blocks(32, [1])}
    expected = reference.relu_lowrank_backward(**inputs)
    products, dot = [], interpreter.interpreter_builder.create_dot
    interpreter.interpreter_builder.create_dot = lambda *arguments: products.append(1) or dot(*arguments)
    inputs["weight"][..., :32] = np.nan
    trial.judge("gradient of x", trial.module.relu_lowrank_backward(**inputs).x, expected["x"])
    trial.holds("live tiles are multiplied", products)
    products.clear()
    trial.module.relu_lowrank_backward(**inputs | {"mask": BlockPattern.from_blocks(32, [])})
    trial.holds("with no live tile nothing is multiplied", not products)


def stages(trial):
    """A layer's fused stages against their plain definitions in f32, with a prefill's tiles and a step's."""
    from dragon_iree.kernels import triton as launches

    (heads, embd, latent), random = trial.sizes, np.random.default_rng(0)
    shapes = {
        "encoder": (heads, embd, latent),
        "encoder_v": (heads, embd, latent),
        "decoder": (heads * latent, embd),
    }
    shapes |= {"embed.weight": (1, embd), "lm_head": (embd, 1)}
    tensors = {name: random.standard_normal(shape) / 4 for name, shape in shapes.items()}
    learned = {name: 1 + random.standard_normal(embd) / 4 for name in ("norm.gamma", "norm.beta")}
    x, c = (random.standard_normal((2, count, 19, embd)).astype(np.float16) for count in (1, heads))
    exact, position = x.astype(np.float32), np.array([3, 2**31 - 99], np.int32)
    for (stored, rope), is_step in itertools.product((("int8", True), ("f32", False)), (False, True)):
        launches.projection.is_step = launches.layer.is_step = lambda *arrays, few=is_step: few
        weights = models.pack(
            tensors if rope else tensors | learned,
            norm="layer" if rope else "rms",
            weights=stored,
            rope=rope,
            threshold=0.25,
            pattern=BlockPattern.from_blocks(3, range(1, 99, 2)),
        )
        for name in passes.MATRICES if stored == "f32" else ():
            weights[name]["rows"] = weights[name]["rows"].astype(np.float16)
        rhos = [np.zeros((2, heads, latent, embd), np.float32)]
        _, _, layer, angles, *_ = arguments.checked(exact, rhos, weights, position, None, None)
        with lowering(trial.module.how):
            a, query = project_rope(x, layer.encoder, layer.relu, angles)
            results = a, query, *passes.layer_output(c, a, exact, layer)
        expected = (
            *project_rope(exact, layer.encoder, layer.relu, angles),
            *passes.layer_output(c.astype(np.float32), a.astype(np.float32), exact, layer),
        )
        trial.holds("both stages are fused", not trial.module.how.kernels.fallbacks)
        for name, result, plain in zip(("a", "query", "x", "rounded x"), results, expected, strict=True):
            trial.close(f"{name}, {stored}, {is_step=}", result, np.asarray(plain, np.float64), 2e-3)
    rho = random.standard_normal(rhos[0].shape).astype(DTYPES["bf16"])
    with lowering(trial.module.how):
        context, final = attention.forward(query, x, rho, layer.decay, True)
    trial.holds("a state in bf16 stays so", final.dtype == rho.dtype)
    expected = reference.recurrent_attention(*(np.asarray(each, np.float64) for each in (query, x, rho)))
    trial.judge("context from a state in bf16", context, expected[0])
    trial.verdicts.append(("a state in bf16", reference.judge(final, expected[1], "bf16")))


def tails(trial):
    """`read_state` against its definition. NaN fills the tail past `filled`, which nothing may read."""
    (heads, embd, latent), filled = trial.sizes, np.int32([0, 5, 32])
    g, scale = np.float32([0.9, -1.01]), trial.normal(3, heads)
    for time, state, own in ((1, "f32", None), (3, "bf16", scale), (35, "f32", scale)):
        query, value, *earlier = (
            trial.rounded(trial.normal(*shape))
            for rows, count in ((1, 3 * time), (3, 32))
            for shape in ((rows, heads, count, latent), (rows, 1, count, embd))
        )
        query[..., ::3], rho = 0, trial.normal(3, heads, latent, embd).astype(DTYPES[state])
        for each in earlier:
            each[0], each[1, :, 5:] = np.nan, np.nan
        exact = [each.astype(np.float32) for each in (query, value, *earlier)]
        expected = read_state(*exact[:2], rho, Tail(*exact[2:], filled), g, own)
        if time == 1:
            rho[:, :, ::3] = np.nan
        with lowering(trial.module.how):
            found = read_state(query, value, rho, Tail(*earlier, filled), g, own)
        trial.judge(f"T={time}", found, np.asarray(expected, np.float64))


def main(scenario, dtype, architecture, embd, latent, tiles_for=None):
    prepare()
    tiling = small(Tiling.load(architecture, dtype, int(tiles_for or embd)), int(embd))
    trial = Trial(module_of(tiling, interpret), Sizes(2, int(embd), int(latent)), dtype, tiling.chunk)
    trial.tiling = tiling
    scenarios = (
        recurrent,
        split,
        tokens,
        lowrank,
        fused,
        layer,
        lighter,
        options,
        vectors,
        packed,
        dropout,
        skipping,
        stages,
        tails,
    )
    {run.__name__: run for run in scenarios}[scenario](trial)
    print(*trial.misses, f"{len(trial.verdicts)} checks", sep="\n")
    return 1 if trial.misses or not trial.verdicts else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
