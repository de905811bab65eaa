"""Rules for `jax.random`. JAX's own lowering of Threefry has a loop, and counts in 64 bits."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import threefry_prng_impl

from dragon_iree.compiler.frontend.jax_primitives import kernels
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Refusal, Rule

THREEFRY = "threefry2x32"
# The constants of Threefry-2x32 (Salmon and others, 2011).
ROTATIONS, PARITY = (13, 15, 26, 6, 17, 29, 16, 24), np.uint32(0x1BD11BDA)


def threefry(equation: Equation, key0: Array, key1: Array, a: Array, b: Array) -> list[Array]:
    keys = key0, key1, key0 ^ key1 ^ PARITY
    a, b = a + key0, b + key1
    for done in range(1, 21):
        a, bits = a + b, ROTATIONS[(done - 1) % 8]
        b = (b << bits | b >> 32 - bits) ^ a
        if done % 4 == 0:
            a, b = a + keys[done // 4 % 3], b + keys[(done // 4 + 1) % 3] + done // 4
    return [a, b]


def counters(equation: Equation) -> list[Array]:
    """The upper and lower words of each element's number."""
    shape = equation["shape"]
    first = jnp.minimum(kernels.size(math.prod(shape)), 0)  # It fails where the upper word would be needed.
    low = (first + lax.iota(jnp.int32, math.prod(shape))).reshape(shape).astype(jnp.uint32)
    return [jnp.zeros_like(low), low]


def _for_each_key(equation: Equation, function: Callable[..., Array], keys: Array, *more: Array) -> Array:
    if (name := jax.random.key_impl(keys)) != THREEFRY:
        raise Refusal(f"its key is of the kind {name}; make it with impl='{THREEFRY}'")
    shape: Any = jnp.broadcast_shapes(keys.shape, *(each.shape for each in more))
    for _ in shape:
        function = jax.vmap(function)
    words = jnp.broadcast_to(jax.random.key_data(keys), (*shape, 2))
    return equation.rewritten(function, words, *(jnp.broadcast_to(each, shape) for each in more))


def bits(equation: Equation, keys: Array) -> Array:
    return _for_each_key(
        equation,
        lambda key: threefry_prng_impl.random_bits(key, equation["bit_width"], equation["shape"]),
        keys,
    )


_as_keys = functools.partial(jax.random.wrap_key_data, impl=THREEFRY)


def by_words(rule: Rule) -> Rule:
    """For arrays of keys, a rule that only moves elements."""

    def on_keys(equation: Equation, *operands: Array) -> Array:
        def word(x: Array, place: int) -> Array:
            return (
                x
                if x.dtype != operands[0].dtype
                else lax.index_in_dim(jax.random.key_data(x), place, -1, False)
            )

        words = [rule(equation, *(word(x, place) for x in operands)) for place in range(2)]
        return _as_keys(jnp.stack(words, -1))

    return on_keys


def split(equation: Equation, keys: Array) -> Array:
    return _as_keys(
        _for_each_key(equation, lambda key: threefry_prng_impl.split(key, equation["shape"]), keys)
    )


def fold_in(equation: Equation, keys: Array, numbers: Array) -> Array:
    return _as_keys(_for_each_key(equation, threefry_prng_impl.fold_in, keys, numbers))
