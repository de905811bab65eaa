"""The layer in JAX, in each way of running it, beside its float64 twin."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dragon_iree import BDHConfig, BlockPattern, DragonError, models, ops, reference
from dragon_iree._core.config import constants
from dragon_iree._core.operands import Dropout, Rope
from dragon_iree.ops.layer import passes
from dragon_iree.ops.projection.dropout import kept

SIZES = H, D, N = 3, 7, 10
B, T, POSITION = 2, 9, np.int32([0, 1000])
OPTIONS = {
    "default": {},
    "no rope": {"rope": False, "decay": "alibi"},
    "all": {
        "decay": (0.9, -0.5, 1),
        "threshold": (0.125, -0.25),
        "pattern": BlockPattern.from_blocks(4, [0, 2]),
        "norm_eps": 0.1,
    },
    "rms": {"norm": "rms"},
}
RANDOM = np.random.default_rng(0)
SHAPES = {
    "encoder": SIZES,
    "encoder_v": SIZES,
    "decoder": (H * N, D),
    "embed.weight": (5, D),
    "lm_head": (D, 5),
}
TENSORS = {name: RANDOM.standard_normal(shape, np.float32) / 2 for name, shape in SHAPES.items()}
X, GRAD, RHO = (RANDOM.standard_normal(shape, np.float32) for shape in ((B, 1, T, D),) * 2 + ((B, H, N, D),))


def assert_right(found, expected):
    for name, each in found.items():
        assert reference.judge(each, expected[name], head_axis=None).passed, name


@pytest.mark.parametrize("options", [*OPTIONS.values(), {"rope_theta": 100}], ids=[*OPTIONS, "theta"])
def test_training_gives_the_twins_results_and_gradients(options):
    config = BDHConfig(1, *SIZES, **options)
    arrays = constants(config) | TENSORS | {"decoder": TENSORS["decoder"].reshape(H, N, D).mT}
    weights = passes.weights_of(jax.tree.map(jnp.asarray, arrays), jnp.float32)
    dropout = Dropout(jnp.int32([3, 4]), jnp.float32(0.25))
    given = X, X, weights, Rope(POSITION, **arrays["rope"]) if config.rope else None, RHO

    @jax.jit
    def both():
        x, rho, _, saved = passes.forward(*given, dropout=dropout)
        ways = saved, saved._replace(a=None, query=None)
        return {"x": x, "rho": rho}, [passes.backward(*given, each, dropout, GRAD, ("rho",)) for each in ways]

    (results, ways), spared = both(), np.asarray(kept((B, H, T, N), dropout)) / 0.75
    assert_right(results, reference.layer(config, TENSORS, X, RHO, POSITION, kept=spared))
    expected = reference.layer_backward(config, TENSORS, X, GRAD, RHO, POSITION, kept=spared)
    for gradients in ways:
        assert_right(gradients | {"decoder": gradients["decoder"].mT.reshape(-1, D)}, expected)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_the_twins_gradients_are_its_slopes(options):
    config, inputs = BDHConfig(1, *SIZES, **options), TENSORS | {"x": X, "rho": RHO}
    for name, gradient in reference.layer_backward(config, inputs, X, GRAD, RHO, POSITION).items():
        way = np.random.default_rng(1).standard_normal(gradient.shape)
        ends = [inputs | {name: inputs[name] + step * way} for step in (1e-7, -1e-7)]
        high, low = (reference.layer(config, each, each["x"], each["rho"], POSITION)["x"] for each in ends)
        assert ((high - low) * GRAD).sum() / 2e-7 == pytest.approx((gradient * way).sum(), rel=1e-5)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_prefill_and_then_decode_give_the_twins_logits(options):
    tokens, weights = np.random.default_rng(1).integers(5, size=(B, T)), models.pack(TENSORS, **options)
    rhos, scale, found = [np.zeros_like(RHO)] * 2, np.ones((B, H), np.float32), []
    for start, end in ((0, T - 2), (T - 2, T - 1), (T - 1, T)):
        embedded = TENSORS["embed.weight"][tokens[:, None, start:end]]
        x, rhos, scale = jax.jit(ops.bdh_layers)(embedded, rhos, weights, POSITION + start, scale)
        found.append(x[:, 0] @ TENSORS["lm_head"])
    expected = reference.logits(BDHConfig(2, *SIZES, 5, **options), TENSORS, tokens, POSITION)
    assert_right({"logits": np.concatenate(found, 1)}, {"logits": expected})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": 0}, "layers: got 0"),
        ({"latent": 5}, "rope needs an even N"),
        ({"context": 1}, "context: got 1"),
        ({"dropout": 1.5}, "dropout: got 1.5"),
        ({"rope_theta": 0}, "rope_theta: got 0"),
        ({"decay": (1, 1)}, "needs one finite number or 3"),
        ({"decay": "slow"}, "decay: got 'slow'"),
        ({"threshold": np.nan}, "threshold: got nan"),
        ({"norm": "batch"}, "needs layer or rms"),
        ({"norm_eps": 0}, "norm_eps: got 0"),
        ({"tied_head": "no"}, "needs True or False"),
        ({"pattern": [0]}, "needs a BlockPattern"),
    ],
)
def test_a_bad_config_is_refused(changes, message):
    with pytest.raises(DragonError, match=message):
        BDHConfig(**{"layers": 1, "heads": H, "embd": D, "latent": N} | changes)


def test_configs_that_say_the_same_are_equal():
    assert len({BDHConfig(1, *SIZES, decay=each) for each in ([1, 0.5, 0], np.float32([1, 0.5, 0]))}) == 1
