"""A table of functions that between them use each of JAX's primitives that we compile, on edge values.

Each is built twice: with the sizes of its inputs, and with those that its letters name left free.
"""

from typing import NamedTuple

import jax
import jax.ad_checkpoint
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.scipy import special

RANDOM = np.random.default_rng(0)
LEAST, MOST = -(2**31), 2**31 - 1


class Case(NamedTuple):
    """`inputs` pairs each array with a letter for each of its first axes: B, T, or a dot for a fixed one."""

    function: object
    inputs: tuple
    rtol: float = 1e-5
    # In proportion to a result's largest finite element. It is for sums whose terms cancel.
    atol: float = 0
    # Where it builds. The tests of refusals cover the rest.
    free: bool = True
    vulkan: bool = True

    def declared(self, free):
        def kind(array, letters):
            sizes = [
                each if free and each != "." else size
                for size, each in zip(array.shape, letters.ljust(9, "."), strict=False)
            ]
            return f"{'i32' if array.dtype.kind == 'i' else 'f32'}[{','.join(map(str, sizes))}]"

        return {f"x{place}": kind(*each) for place, each in enumerate(self.inputs)}

    def arrays(self):
        return {f"x{place}": array for place, (array, _) in enumerate(self.inputs)}

    def smallest(self):
        """With B and T at 1, where a slice such as x[:, 1:] is empty."""

        def cut(array, letters):
            return array[tuple(slice(None) if each == "." else slice(1) for each in letters)], letters

        return self._replace(inputs=tuple(cut(*each) for each in self.inputs))

    def returning_32_bits(self, *arrays):
        def widen(x):
            if jnp.iscomplexobj(x):
                return x.real, x.imag
            return x.astype(jnp.float32 if jnp.issubdtype(x.dtype, jnp.floating) else jnp.int32)

        return jax.tree.map(widen, self.function(*arrays))


def case(function, *inputs, **options):
    typed = [(np.asarray(each), letters) for each, letters in zip(inputs[::2], inputs[1::2], strict=True)]
    narrowed = [
        (each.astype(np.int32 if each.dtype.kind == "i" else np.float32), letters) for each, letters in typed
    ]
    return Case(function, tuple(narrowed), **options)


def each_of(names, library=lax):
    return lambda *arrays: {name: getattr(library, name)(*arrays) for name in names.split()}


def with_gradient(function):
    """And the gradient of its first input, for a cotangent that varies."""

    def both(x, *others):
        y, back = jax.vjp(lambda x: function(x, *others), x)
        return y, back(jax.tree.map(lambda y: (lax.iota(jnp.int32, y.size) % 7 - 2.0).reshape(y.shape), y))

    return both


def normal(*shape):
    return RANDOM.standard_normal(shape)


def whole(low, high, *shape):
    return RANDOM.integers(low, high, shape)


def pairs(values):
    first, second = np.meshgrid(values, values)
    return first.ravel(), "T", second.ravel(), "T"


def unsigned(x):
    return x.astype(jnp.uint32)


SIZES = [
    0,
    1e-30,
    1e-7,
    1e-3,
    0.3,
    0.49999997,
    0.5,
    0.9,
    0.9999,
    1,
    1.0001,
    1.5,
    2,
    2.5,
    3,
    np.pi,
    10,
    30.5,
    80,
    100,
]
SIZES += [1e4, 1e6, 2**23 + 1, 2**31, 3e9, 1e10, 1e20, 3e38, np.inf]
FLOATS = np.array([*SIZES, *np.negative(np.float64(SIZES)), np.nan])
SPREAD = np.concatenate([FLOATS, normal(300) * 3, normal(300) * 10 ** RANDOM.uniform(-12, 36, 300)])
INTEGERS = np.array([0, 1, -1, 2, -2, 3, 7, -7, 31, 32, 33, 255, 256, 2**24 + 1, 2**30, MOST, LEAST])
WILD = np.array([[4, 2, 3, -1, -4, -5, 2], [2**30, 0, 0, MOST, LEAST, 1, 0]])
TIES = np.stack([whole(-3, 4, 61), FLOATS[whole(0, len(FLOATS), 61)], np.full(61, -np.inf)])
TIES[1, [7, 40]] = np.nan
GAMMAS = [1e-6, 0.3, 0.5, 1.2, 3, 50, 1e6, 1e30, np.inf, np.nan, -0.3, -1, -2.7, -30.5, -1000.25]
TOKENS = normal(3, 70, 5)
# Past lavapipe's 65,535 rounds of a loop, and past two stages of a reduction.
LONG = 1 + normal(3, 29000, 40) / 4


def arithmetic(x, y):
    return each_of("add sub mul max min lt le gt ge eq ne nextafter")(x, y) | {
        "clamp": lax.clamp(x, y, x + 1),
        "select": lax.select_n((x > 0) + (y > 0).astype(int), x, y, -y),
    }


def integers(x, y):
    both = each_of(
        "add sub mul div rem max min lt ge eq bitwise_and bitwise_or bitwise_xor shift_left "
        "shift_right_arithmetic shift_right_logical mulhi"
    )
    one = each_of("neg sign bitwise_not clz population_count")
    return [both(x, y), both(unsigned(x), unsigned(y)), one(x), one(unsigned(x)), abs(x), x // y, x % y, x**3]


def conversions(x, i):
    return [
        [x.astype(dtype) for dtype in (jnp.int32, jnp.uint32, bool)],
        [i.astype(jnp.float32), unsigned(i).astype(jnp.float32), i.astype(bool)],
        [
            lax.bitcast_convert_type(x, jnp.int32),
            lax.reduce_precision(x, 5, 10),
            lax.reduce_precision(x, 8, 7),
        ],
    ]


def narrow(x, i):
    halves = [x.astype(dtype) for dtype in (jnp.float16, jnp.bfloat16)]
    small = [i.astype(dtype) for dtype in (jnp.int8, jnp.uint8, jnp.int16, jnp.uint16)]
    return [
        [(each, -each, each[::-1], jnp.sort(each), each.argmin()) for each in halves],
        [(each * each, each // (each - 1), each.max(), each.cumsum(), each @ each) for each in small],
        [x.astype(each.dtype) for each in small],
    ]


def narrow_sums(x):
    halves = [x.astype(dtype) for dtype in (jnp.float16, jnp.bfloat16)]
    return [(each.mean(), jnp.tanh(each), jnp.sin(each), each**2.5, each.T @ each) for each in halves]


def complex_numbers(x, i):
    z = lax.complex(x, x[::-1])
    return [
        (z * z.conj() + 1) / (z - 9j), abs(z), jnp.exp(z + 1e4j), jnp.log(z), z.sum(1), z.cumsum(1),
        z[:, i[0]], jnp.einsum("btd,btd->bd", z, z), z.at[:, i[0]].add(z),
    ]  # fmt: skip


def moves(x):
    return [
        x.reshape(-1, 5).T.reshape(5, *x.shape[:2]), x[::-1, ::-1, ::-2], x[:, -1], jnp.roll(x, 3, 1),
        jnp.concatenate([x[:, :1] * 0, x[:, :-1]], 1), jnp.concatenate([x, x], 2), jnp.stack([x, -x], 1),
        jnp.split(x, [2], 2), jnp.unstack(x, axis=2), jnp.tile(x, 2), jnp.repeat(x, 2, 2), x[:, ::2].sum(1),
        jnp.pad(x, ((0, 0), (2, 0), (1, 1)), constant_values=7)[:, :-2], jnp.copy(x),
        lax.pad(x, -1.0, ((0, 0, 0), (-2, 2, 0), (1, -1, 2))), lax.pad(x, 9.0, ((1, 1, 1),) * 3).sum((0, 1)),
        jnp.tril(x @ x.mT), jnp.arange(x.shape[1], dtype=float), x.size * jnp.ones(()),
        jnp.concatenate([x[..., :0], x], 2), x[..., :0].sum(2),
    ]  # fmt: skip


def gathers(x, i):
    return [
        [x.at[:, :, i[0]].get(mode=mode).sum(2) for mode in ("clip", "fill")],
        [x.at[i[:, :1], i, i % 4].get(mode="fill", fill_value=-1), x[0].at[unsigned(i)].get(mode="clip")],
        [jnp.take_along_axis(x, i[..., None], 2, mode="clip"), jnp.take(i > 0, i), jnp.take(unsigned(i), i)],
    ]


def slices(x, i):
    def at(start):
        update = jnp.full((1, 1, 2), start, x.dtype)
        return (
            lax.dynamic_slice_in_dim(x, start, 2, 2),
            lax.dynamic_index_in_dim(x, start, 1),
            lax.dynamic_update_slice(x, update, (start, start, start)),
        )

    return [at(i[0, 1]), at(i[0, 4]), at(i[1, 3]), at(i[1, 4]), jax.vmap(lambda start: at(start)[1])(i[1])]


def scatters(x, i):
    rows, table = jnp.arange(x.shape[0])[:, None], x[:, 0]
    return [
        [
            getattr(table.at[rows, i], name)(x[..., 0])
            for name in ("add", "subtract", "multiply", "min", "max")
        ],
        [table.at[rows, i].set(x[..., 1], mode=mode) for mode in ("drop", "clip")],
    ]


def scatters_of_windows(x, i):
    window = lax.ScatterDimensionNumbers((1,), (), (0,))
    return [
        x.at[:, 1:, ::2].set(-1.0), x.at[:, -1].add(5.0), x.at[:, :, 1:3].multiply(2.0),
        jnp.zeros((4, 4)).at[i].add(x), jnp.zeros(4, bool).at[i].set(True), jnp.bincount(i.ravel(), length=4),
        lax.scatter_add(jnp.zeros(6), i[0, :, None], x[0, :, :3], window),
    ]  # fmt: skip


def reductions(x):
    extremes = each_of("max min argmax argmin", jnp)
    return [extremes(x, 1), extremes(x), (x > 0).any(1), (x > -9).all(0), (x > 0).sum(1), (x > 0).argmax(1)]


def integer_reductions(i):
    bits = [function(i, (0, 1)) for function in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)]
    return [bits, i.sum(1), (i | 1).prod(1), i.min(0), unsigned(i).max(1), i.argmax(1), i.cumsum(1), i @ i.T]


def long_sums(x):
    return [
        (x**2).mean(), x.sum(1), x.var((0, 1)), x.max((1, 2)), x.argmin(1), x.reshape(-1).argmax(),
        jnp.einsum("btd,btd->", x, x), jnp.einsum("btd,bte->de", x[..., :3], x[..., 3:5]),
        jnp.einsum("btd,bt->bd", x, x[..., 0]),
    ]  # fmt: skip


def sorts(x):
    places = lax.broadcasted_iota(jnp.int32, x.shape, 1)
    return [
        jnp.sort(x), jnp.argsort(x, 0), jnp.argsort(x, descending=True),
        lax.sort((places % 3, x, unsigned(places) - 5), num_keys=2), jnp.sort(unsigned(places) - 5),
    ]  # fmt: skip


def windows(x, kernel):
    def conv(x, kernel, stride=1, padding="SAME", **options):
        return lax.conv_general_dilated(
            x, kernel, (stride,), padding, dimension_numbers=("NWC", "WIO", "NWC"), **options
        )

    return [
        with_gradient(conv)(x, kernel),
        with_gradient(lambda kernel: conv(x, kernel, padding=[(2, 0)], feature_group_count=5))(kernel[:, :1]),
        conv(x, kernel, 2, [(3, 4)], lhs_dilation=(2,), rhs_dilation=(3,)).sum(1),
    ]


def pools(x):
    def pool(start, combine, stride=1):
        return lambda x: lax.reduce_window(
            x, start, combine, (1, 3, 2), (1, 1, stride), ((0, 0), (1, 1), (0, 1))
        )

    return [
        with_gradient(each)(x)
        for each in (pool(0.0, lax.add), pool(-np.inf, lax.max, 2), pool(np.inf, lax.min))
    ]


def draws(x, seed):
    key = jax.random.fold_in(jax.random.key(seed), 5)
    first, second = jax.random.split(jax.random.clone(key))
    rows = jax.random.split(second, x.shape[0])
    return [
        with_gradient(lambda x: jnp.where(jax.random.bernoulli(first, 0.9, x.shape), x / 0.9, 0))(x),
        jax.random.bits(jax.random.PRNGKey(seed), x.shape), jax.random.uniform(key, x.shape),
        jax.random.randint(key, x.shape, -5, 1000), jax.random.categorical(key, x),
        jax.vmap(lambda key: jax.random.uniform(key, (2,)))(rows), jax.random.key_data(rows[::-1][seed % 2]),
    ]  # fmt: skip


def loops(x):
    def recur(carry, row):
        return carry / 2 + row.sum(0), ()

    return [
        lax.fori_loop(0, 30, lambda k, x: jnp.cos(x * k) / 99 + x.mean(1, keepdims=True), x),
        lax.while_loop(lambda x: x.sum() < 1e5, lambda x: abs(x) * 3, x),
        jax.vmap(lambda row: lax.while_loop(lambda x: x < 50, lambda x: x * 2 + 9, row))(x[:, 0, 0]),
        [lax.cond(sign * x[0, 0, 0] > 0, lambda x: x.cumsum(1), jnp.exp, x) for sign in (1, -1)],
        lax.switch(x.shape[1], [jnp.negative, jnp.abs, jnp.tanh], x),
        [lax.scan(recur, x[0, 0], x.swapaxes(0, 1), reverse=way)[0] for way in (False, True)],
    ]


def after_a_loop(x, i):
    """What the loop starts from lies among other arrays, which the gradient reads later."""
    y = x * jnp.take_along_axis(x, i[..., None], 2)
    looped = lax.fori_loop(
        0, i[0, 0] + 1, lambda _, y: y / 2 + jnp.tanh(y @ jnp.ones((5, 5))), lax.stop_gradient(y)
    )
    return (lax.cond(i[0, 0] < 9, jnp.sin, jnp.square, looped + y) ** 2).mean()


def stacked_loops(x):
    def recur(x):
        return lax.scan(lambda carry, row: (jnp.tanh(carry + row), carry), x[:, 0], x.swapaxes(0, 1))[1]

    flags = lax.scan(lambda carry, row: (carry, row > 0), 0, x)[1]
    return with_gradient(recur)(x), flags, jnp.searchsorted(jnp.sort(x[0, 0]), x)


def transformations(x):
    doubled = jax.custom_batching.sequential_vmap(lambda x: 2 * x)
    named = jax.ad_checkpoint.checkpoint_name(jax.device_put(x), "x")
    halved = jax.custom_vjp(lambda x: x / 2)
    halved.defvjp(lambda x: (x / 2, None), lambda _, grad: (grad,))
    return [
        halved(lax.with_sharding_constraint(x, jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0]))),
        with_gradient(jax.checkpoint(lambda x: jax.nn.relu(x) * x + lax.stop_gradient(x)))(x),
        doubled(lax.optimization_barrier(named)),
        lax.composite(jnp.sin, "tests.sin")(x),
        lax.platform_dependent(x, cuda=jnp.cos, default=jnp.sin),
    ]


def cross_entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def own_reduction(x):
    def larger(one, other):
        return jax.tree.map(lambda a, b: jnp.where(one[0] > other[0], a, b), one, other)

    return lax.reduce((x, -x), (-np.inf, 0.0), larger, (2,))


# Each group is one bundle.
GROUPS = {
    "elementwise": {
        "arithmetic": case(arithmetic, *pairs(FLOATS)),
        "quotients": case(each_of("div rem atan2"), *pairs(FLOATS)),
        "rounding": case(
            lambda x: [each_of("neg abs sign floor ceil round is_finite")(x), jnp.round(x)],
            SPREAD,
            "T",
            rtol=0,
        ),
        "roots": case(lambda x: [each_of("sqrt rsqrt cbrt square")(x), x**3, x**-2], SPREAD, "T"),
        "exponentials": case(each_of("exp exp2 expm1 log log1p logistic"), SPREAD, "T", rtol=2e-5),
        "hyperbolic": case(each_of("tanh sinh cosh asinh acosh atanh"), SPREAD, "T", rtol=2e-5),
        "circular": case(each_of("sin cos tan asin acos atan"), SPREAD, "T"),
        "cosine": case(with_gradient(lambda x: jnp.cos(x * 1e6)), normal(100), "T"),
        "powers": case(lax.pow, *pairs(FLOATS), rtol=3e-5),
        "exact_powers": case(lambda x: x[:, None] ** jnp.arange(6.0), [3, -2, 10, 0, 0.5], "T", rtol=0),
        "small_powers": case(
            lambda x: [with_gradient(lambda x: x**4.0)(x), x[:, None] ** jnp.arange(3)], [0.9, 0, -0.5], "T"
        ),
        "integers": case(integers, *pairs(INTEGERS)),
        "conversions": case(conversions, FLOATS, "T", INTEGERS, "B", rtol=0),
    },
    "special": {
        "errors": case(each_of("erf erfc erf_inv"), SPREAD, "T", rtol=3e-5),
        "bessel": case(each_of("bessel_i0e bessel_i1e"), SPREAD, "T"),
        "gammas": case(each_of("lgamma digamma"), GAMMAS, "T", rtol=1e-4),
        "zetas": case(
            lambda x: (special.zeta(x + 1, x), special.polygamma(2, x)), [0.1, 1, 2.5, 9], "T", rtol=1e-4
        ),
        "incomplete": case(
            lambda a, x: [with_gradient(lax.igamma)(a, x), lax.igammac(a, x), lax.betainc(a, a + 1, x / 21)],
            *pairs([0.1, 1, 2.5, 20]),
            rtol=1e-4,
            atol=1e-6,
            free=False,
            vulkan=False,
        ),
        "activations": case(
            with_gradient(each_of("gelu silu softplus elu softmax log_softmax standardize", jax.nn)),
            TOKENS * 9,
            "BT",
            atol=1e-6,
        ),
        "narrow": case(narrow, FLOATS, "T", INTEGERS, "B", rtol=0, vulkan=False),
        "narrow_sums": case(narrow_sums, LONG[0, :5000, :3], "T", rtol=2**-7, vulkan=False),
        "complex": case(complex_numbers, TOKENS, "BT", whole(0, 70, 3, 70), "BT", atol=1e-5),
        "fft": case(jnp.fft.rfft, normal(3, 64), "B", atol=1e-5, free=False, vulkan=False),
    },
    "indexing": {
        "moves": case(moves, TOKENS, "BT", atol=1e-6),
        "gathers": case(gathers, normal(2, 7, 4), "BT", WILD, "BT", atol=1e-6),
        "slices": case(slices, normal(2, 7, 4), "BT", WILD, "", rtol=0),
        "scatters": case(scatters, normal(2, 7, 4), "BT", WILD, "BT"),
        "scatters_of_windows": case(scatters_of_windows, normal(2, 7, 4), "BT", WILD, "BT"),
        "dropped": case(
            lambda i: [jnp.zeros((3, 4)).at[jnp.arange(3), row].set(1.0, mode="drop") for row in i],
            [[4, 2, 3], [2**30, 0, -5]],
            "",
        ),
        "repeated": case(
            lambda i, x: jnp.zeros((2, 4)).at[jnp.zeros_like(i), i].add(x), [0, 1, 3], "T", [1.0, 2, 4], "T"
        ),
        "embedding": case(
            with_gradient(lambda table, ids: table[ids]),
            normal(50, 2),
            "",
            np.where(LONG[..., 0] > 0.7, 7, whole(-60, 60, 3, 29000)),
            "BT",
            atol=1e-6,
        ),
        "cross_entropy": case(
            jax.value_and_grad(cross_entropy),
            normal(3, 70, 1100) * 5,
            "BT",
            whole(0, 1100, 3, 70),
            "BT",
            atol=1e-6,
        ),
    },
    "reductions": {
        "extremes": case(reductions, TIES, "BT"),
        "integer_reductions": case(integer_reductions, whole(LEAST, MOST, 3, 2500), "BT"),
        "sums": case(with_gradient(lambda x: [x.sum(1), x.mean((0, 2))]), TOKENS, "BT", atol=1e-6),
        "products": case(lambda x: [(1 + x / 9).prod(axis) for axis in (1, 2)], TOKENS, "BT"),
        "long_sums": case(long_sums, LONG, "BT", rtol=2e-5),
        "normalized": case(
            with_gradient(
                lambda x: [jax.nn.standardize(x, 1), jax.nn.softmax(x), x * (x @ x[0, 0])[..., None]]
            ),
            normal(3, 70, 200),
            "BT",
            atol=1e-5,
        ),
        "ones": case(jnp.mean, np.ones((8, 512, 256)), "BT"),
        "own_reduction": case(own_reduction, TOKENS, "BT"),
        "running_sums": case(
            with_gradient(lambda x: [x.cumsum(1), x.cumsum(2), lax.cumsum(x, 0, reverse=True)]),
            TOKENS,
            "BT",
            atol=1e-6,
        ),
        "running": case(lambda x: each_of("cumprod cummax cummin cumlogsumexp")(1 + x / 9, 1), TOKENS, "BT"),
        "running_extremes": case(lambda x: each_of("cummax cummin cumsum")(x, 1), TIES[::2], "BT"),
        "long_running": case(lambda x: x.reshape(-1).cumsum().reshape(x.shape), LONG, "BT"),
    },
    "sorting": {
        "sorts": case(sorts, TIES, "BT", rtol=0),
        "top": case(lambda x: lax.top_k(x, 9), TIES, "B", rtol=0),
        "top_gradient": case(with_gradient(lambda x: lax.top_k(x, 2)[0]), TOKENS, "BT", rtol=0),
        "long_sort": case(lambda x: jnp.argsort(x.reshape(-1)).reshape(x.shape), LONG[..., 0].round(2), "BT"),
        "search": case(
            lambda x: [
                jnp.searchsorted(jnp.sort(x[1]), x, side, method="compare_all") for side in ("left", "right")
            ],
            TIES,
            "B",
        ),
        "windows": case(windows, TOKENS, "BT", normal(3, 5, 5), "", atol=1e-6),
        "pools": case(pools, TOKENS.round(), "BT"),
    },
    "programs": {
        "draws": case(draws, TOKENS, "BT", -12345, ""),
        # In a tail, erf_inv magnifies the rounding of 1 - x^2, which a GPU may fuse away.
        "normal": case(
            lambda x: jax.random.normal(jax.random.key(1), x.shape) + x * 0,
            TOKENS,
            "BT",
            rtol=1e-4,
            atol=1e-6,
        ),
        "gamma": case(
            lambda x: jax.random.gamma(jax.random.key(1), x), [0.5, 1, 9], "T", rtol=1e-4, free=False
        ),
        "loops": case(loops, TOKENS, "BT", atol=1e-5),
        "after_a_loop": case(
            jax.value_and_grad(after_a_loop), TOKENS, "BT", whole(0, 5, 3, 70), "BT", atol=1e-5
        ),
        "stacked_loops": case(stacked_loops, TOKENS[:, :9], "BT", atol=1e-6),
        "transformations": case(transformations, TOKENS, "BT"),
    },
}
