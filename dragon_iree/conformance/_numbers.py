"""Cases about the mathematics: exact values, decays, edges of tiles, the ReLU and masks."""

import math

import numpy as np

from dragon_iree import reference
from dragon_iree._core.dtypes import F32
from dragon_iree._core.pattern import BlockPattern
from dragon_iree.conformance._case import GENERAL, Case
from dragon_iree.conformance._trial import Sizes, Trial, clear_of_gate, forward_only


def diagonal(trial: Trial) -> None:
    ones = trial.rounded(np.ones((1, 1, 3, 1)))
    context, _ = trial.module.recurrent_attention(ones, ones)
    trial.close("a token never sees itself", np.asarray(context).ravel(), [0, 1, 2])


def incoming_state(trial: Trial) -> None:
    ones = trial.rounded(np.ones((1, 1, 2, 1)))
    context, rho = trial.module.recurrent_attention(ones, ones, np.full((1, 1, 1, 1), 10, F32))
    trial.close("context", np.asarray(context).ravel(), [10, 11])
    trial.close("rho", np.asarray(rho).ravel(), [12])


def final_state_gradient(trial: Trial) -> None:
    ones, state = trial.rounded(np.ones((1, 1, 2, 1))), np.ones((1, 1, 1, 1), F32)
    gradients = trial.module.recurrent_attention_backward(
        ones, ones, np.zeros_like(ones), 10 * state, np.array([0.5], F32), grad_rho=state
    )
    trial.close("gradient of rho", np.asarray(gradients.rho).ravel(), [0.25])


def extreme_decay(trial: Trial) -> None:
    for decays in ((0, 1e-30, math.exp(-20)), (math.exp(-5), 1, -0.7), (1.01, -1, 0.5)):
        for time in (200, trial.chunk + 1):
            inputs = trial.recurrent_inputs(time=time) | {"decay": np.array(decays, F32)}
            trial.recurrent(f"decay {decays}, T={time}", inputs)


def growth(trial: Trial) -> None:
    """g^T is finite, but g to the power of a whole chunk or tile is not."""
    decay = np.array((2, -3, 1.5) if trial.dtype == "f16" else (1000, -500, 2), F32)
    trial.recurrent("T=5", trial.recurrent_inputs(time=5) | {"decay": decay})


def decay_precision(trial: Trial) -> None:
    inputs = trial.recurrent_inputs(time=200) | {"decay": np.full(3, 0.999, F32)}
    trial.recurrent("decay 0.999", inputs)
    silent = forward_only(inputs) | {"query": np.zeros_like(inputs["query"])}
    _, rho = trial.module.recurrent_attention(**silent)
    trial.close("rho decays in f32", rho, inputs["rho"] * float(inputs["decay"][0]) ** 200, 2e-6)


def _both(trial: Trial, batch: int, time: int, x_heads: int = 1) -> None:
    label = f"B={batch}, T={time}, {x_heads} input heads"
    trial.recurrent(label, trial.recurrent_inputs(batch, time, x_heads))
    trial.lowrank(label, trial.lowrank_inputs(batch, time, x_heads))


def ragged_time(trial: Trial) -> None:
    """Along T, every tile and chunk is a power of two of at least 16."""
    edges = [1 << bit for bit in range(4, trial.chunk.bit_length())]
    for time in (1, 2, *(edge + offset for edge in edges for offset in (-1, 0, 1)), 3 * trial.chunk + 5):
        _both(trial, 2, time)


def ragged_width(trial: Trial) -> None:
    for time in (1, 65, trial.chunk + 3):
        _both(trial, 2, time)


def many_tiles(trial: Trial) -> None:
    """Widths that span several whole tiles and a partial one, with masks that kill some of them."""
    for batch, time in ((2, 1), (1, 130), (1, trial.chunk + 70)):
        _both(trial, batch, time)
    for block, kept in ((256, [1]), (256, [0, 2]), (64, [1, 2, 5, 8]), (8, [])):
        mask = BlockPattern.from_blocks(block, kept)
        trial.lowrank(f"blocks {kept} of {block}", trial.lowrank_inputs(2, 130) | {"mask": mask})


def options(trial: Trial) -> None:
    """Each entry point, on one token, within a chunk, and across chunks."""
    for x_heads in (1, trial.sizes.heads):
        for time in (1, 20, 2 * trial.chunk + 3):
            inputs, label = trial.recurrent_inputs(1, time, x_heads), f"T={time}, {x_heads} input heads"
            for absent, needs, final_state in (
                ((), None, True),
                (("grad_rho",), None, False),
                (("grad_rho",), ("query", "value"), True),
                (("rho", "grad_rho"), ("value",), False),
                (("rho", "decay"), None, True),
            ):
                given = {name: array for name, array in inputs.items() if name not in absent}
                trial.recurrent(f"{label}, without {absent}, needs {needs}", given, needs, final_state)
        inputs = trial.lowrank_inputs(x_heads=x_heads)
        for needs in (None, ("x",), ("weight",), ("bias",), ("x", "weight")):
            trial.lowrank(f"{x_heads} input heads, needs {needs}", inputs, needs)


def cancelling(trial: Trial) -> None:
    """The two rows' terms of the bias gradient nearly cancel, so their rounding would show."""
    inputs = trial.lowrank_inputs(time=1)
    inputs["mask"] = np.full(trial.sizes.latent, 0.7, np.float32)
    inputs["x"][1], inputs["grad"][1] = inputs["x"][0], -0.95 * inputs["grad"][0].astype(np.float32)
    found = trial.module.relu_lowrank_backward(**inputs).bias
    trial.judge("gradient of bias", found, reference.relu_lowrank_backward(**inputs)["bias"], head_axis=0)


def argument_shapes(trial: Trial) -> None:
    heads, _, latent = trial.sizes
    inputs = trial.lowrank_inputs()
    inputs |= {
        "weight": inputs["weight"][None],
        "mask": np.arange(latent, dtype=F32).reshape(1, 1, 1, -1) % 2,
    }
    for bias in (None, trial.normal(heads, 1, latent), trial.normal(1, 1, latent)):
        trial.lowrank(f"bias {getattr(bias, 'shape', None)}", clear_of_gate(inputs | {"bias": bias}))


def history(trial: Trial) -> None:
    for time, x_heads in ((1, 1), (37, 1), (5, trial.sizes.heads)):
        inputs = forward_only(trial.recurrent_inputs(2, time, x_heads))
        for given in (inputs, inputs | {"rho": None}):
            context, _, states = trial.module.recurrent_attention(**given, history=True)
            trial.judge(f"T={time}: context", context, reference.recurrent_attention(**given)[0])
            trial.close(f"T={time}: history", states, reference.recurrent_history(**given), 2e-5)


def split(trial: Trial) -> None:
    inputs = forward_only(trial.recurrent_inputs(time=130))
    query, value, rho, decay = inputs.values()
    pieces = []
    for tokens in (slice(0, 1), slice(1, 65), slice(65, 130)):
        context, rho = trial.module.recurrent_attention(query[:, :, tokens], value[:, :, tokens], rho, decay)
        pieces.append(np.asarray(context))
    expected_context, expected_rho = reference.recurrent_attention(**inputs)
    trial.judge("context", np.concatenate(pieces, axis=2), expected_context)
    trial.judge("rho", rho, expected_rho)


def empty(trial: Trial) -> None:
    for batch, time in ((2, 0), (0, 65), (0, 0), (0, 1)):
        _both(trial, batch, time)
        inputs = forward_only(trial.recurrent_inputs(batch, time))
        _, rho, states = trial.module.recurrent_attention(**inputs, history=True)
        trial.close("rho comes back as it went in", rho, inputs["rho"])
        trial.close("history", states, reference.recurrent_history(**inputs))


def wide_grid(trial: Trial) -> None:
    _both(trial, 16385, 1)


def f32_is_f32(trial: Trial) -> None:
    """TF32 keeps 10 bits, and a split into two bf16 halves keeps 16."""
    heads, embd, latent = trial.sizes
    for bit in (12, 20):
        scale, identity = (
            1 + 2.0**-bit,
            np.broadcast_to(np.eye(embd, latent, dtype=F32), (heads, embd, latent)),
        )
        x = scale * np.eye(embd, dtype=F32)[None, None]
        trial.close(f"y keeps bit {bit}", trial.module.relu_lowrank(x, identity), scale * identity[None])
        rho = scale * identity.mT[None]
        context, _ = trial.module.recurrent_attention(identity[None], np.zeros_like(x), rho)
        trial.close(f"context keeps bit {bit}", context, np.broadcast_to(x, (1, heads, embd, embd)))


def isolation(trial: Trial) -> None:
    def rows(label: str, result: object, expected: np.ndarray) -> None:
        values = np.asarray(result).astype(np.float64)
        trial.judge(f"{label}: the clean rows", values[::2], expected[::2])
        trial.holds(f"{label}: the NaN shows", np.isnan(values[1][np.isnan(expected[1])]).all())
        trial.holds(f"{label}: the reference has a NaN", np.isnan(expected[1]).any())

    for name in ("query", "value", "rho"):
        inputs = trial.recurrent_inputs(batch=3)
        inputs[name][1, 0, 3, 2] = np.nan
        forward = forward_only(inputs)
        results = zip(
            trial.module.recurrent_attention(**forward), reference.recurrent_attention(**forward), strict=True
        )
        for label, (result, expected) in zip(("context", "final rho"), results, strict=True):
            rows(f"NaN in {name}, {label}", result, expected)
        dquery = trial.module.recurrent_attention_backward(**inputs).query
        rows(f"NaN in {name}, gradient", dquery, reference.recurrent_attention_backward(**inputs)["query"])
    forward = forward_only(trial.lowrank_inputs(batch=3))
    forward["x"][1, 0, 3, 2] = np.nan
    rows("NaN in x", trial.module.relu_lowrank(**forward), reference.relu_lowrank(**forward))


def gate(trial: Trial) -> None:
    """Small whole numbers make every sum exact, and put some pre-activations exactly on the threshold."""
    inputs = {
        name: trial.random.integers(-1, 2, array.shape).astype(array.dtype)
        for name, array in trial.lowrank_inputs().items()
        if name != "threshold"
    }
    level = inputs["x"].astype(F32) @ inputs["weight"].astype(F32) + inputs["bias"][:, None]
    trial.holds(
        "some lie on the threshold, and some on each side", set(np.sign(level - 1).flat) == {-1, 0, 1}
    )
    y = trial.module.relu_lowrank(**forward_only(inputs), threshold=1.0)
    trial.close("y", y, reference.relu_lowrank(**forward_only(inputs), threshold=1.0))
    gradients = trial.module.relu_lowrank_backward(**inputs, threshold=1.0)
    for name, expected in reference.relu_lowrank_backward(**inputs, threshold=1.0).items():
        trial.close(f"gradient of {name}", getattr(gradients, name), expected)


def mask(trial: Trial) -> None:
    latent, inputs = trial.sizes.latent, trial.lowrank_inputs()
    for label, given in {
        "zeros": np.zeros(latent, F32),
        "ones": np.ones(latent, F32),
        "halves": np.full(latent, 0.5, F32),
        "mixed": np.resize(np.array([0, 1, 0.5, -2], F32), latent),
        "dense": BlockPattern.dense(4),
        "no blocks": BlockPattern.from_blocks(4, []),
        "a partial last block": BlockPattern.from_blocks(5, [0, 3, 3, 9]),
    }.items():
        trial.lowrank(label, inputs | {"mask": given})
    poisoned = np.full_like(inputs["x"], np.nan)
    y = trial.module.relu_lowrank(poisoned, inputs["weight"], mask=BlockPattern.from_blocks(5, [0]))
    trial.holds("where the mask is 0 the output is exactly 0", (np.asarray(y)[..., 5:] == 0).all())


def sparsity(trial: Trial) -> None:
    """From every latent active to none, as a kernel may skip zeros. Then more tokens than one sum takes."""
    for threshold in (-100.0, 0.0, 16.0, 100.0):
        inputs = clear_of_gate(trial.lowrank_inputs(2, 131) | {"threshold": threshold})
        trial.lowrank(f"threshold {threshold}", inputs)
    for batch, time in ((1, 4100), (43, 99)):
        trial.lowrank(f"B={batch}, T={time}", trial.lowrank_inputs(batch, time))


UNIT = Sizes(1, 1, 1)
CASES = [
    *(Case(run.__name__, run, UNIT, GENERAL) for run in (diagonal, incoming_state, final_state_gradient)),
    *(
        Case(run.__name__, run)
        for run in (extreme_decay, growth, decay_precision, ragged_time, options, argument_shapes, history)
    ),
    *(Case(run.__name__, run) for run in (split, empty, isolation, gate, mask, cancelling)),
    *(
        Case(f"ragged_width_{latent}x{embd}", ragged_width, Sizes(3, embd, latent), GENERAL)
        for latent, embd in ((1, 1), (192, 7), (101, 37), (16, 24), (12, 10))
    ),
    Case("many_tiles", many_tiles, Sizes(2, 264, 520), GENERAL),
    Case("sparsity", sparsity, Sizes(2, 83, 1030), GENERAL[:2], scope="runtime"),
    Case("wide_grid", wide_grid, Sizes(4, 4, 4), GENERAL),
    Case("f32_is_f32", f32_is_f32, dtypes=("f32",)),
]
