"""Rules for loops and choices. They stay, with their bodies rewritten."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import kernels, reductions
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation


def cond(equation: Equation, index: Array, *operands: Array) -> list[Array]:
    return lax.switch(
        index, [functools.partial(equation.run, each) for each in equation["branches"]], *operands
    )


def while_loop(equation: Equation, *operands: Array) -> list[Array]:
    """Under `vmap` each row has a condition of its own."""
    first, second = equation["cond_nconsts"], equation["cond_nconsts"] + equation["body_nconsts"]

    def goes_on(carry: list[Array]) -> Array:
        return equation.run(equation["cond_jaxpr"], *operands[:first], *carry)[0]

    def any_goes_on(carry: list[Array]) -> Array:
        rows = goes_on(carry)
        return reductions.reduce(rows, "or", range(rows.ndim))

    def step(carry: list[Array]) -> list[Array]:
        after = equation.run(equation["body_jaxpr"], *operands[first:second], *carry)
        if not equation["cond_jaxpr"].out_avals[0].ndim:
            return after
        rows = goes_on(carry)
        return [
            lax.select(lax.broadcast_in_dim(rows, new.shape, range(rows.ndim)), new, old)
            for new, old in zip(after, carry, strict=True)
        ]

    return lax.while_loop(any_goes_on, step, list(operands[second:]))


def _put(stack: Array, row: Array, place: Array) -> Array:
    if row.dtype in (jnp.float32, jnp.int32, jnp.uint32):
        return kernels.put(stack, row, place)
    # A GPU copies only whole words.
    return jnp.where(lax.broadcasted_iota(jnp.int32, stack.shape, 0) == place, row, stack)


def scan(equation: Equation, *operands: Array) -> list[Array]:
    body, length = equation["jaxpr"], equation["length"]

    def unstacked(outer: Any, inner: Any) -> int:
        return sum(whole.ndim == each.ndim for whole, each in zip(outer, inner, strict=True))

    carried, unsliced = unstacked(equation.results, body.out_avals), unstacked(operands, body.in_avals)
    constants, start = operands[: unsliced - carried], operands[unsliced - carried : unsliced]
    stacked = equation.results[carried:]

    def step(done: Array, state: tuple[list[Array], list[Array]]) -> tuple[list[Array], list[Array]]:
        place = jnp.asarray(length, jnp.int32) - 1 - done if equation["reverse"] else done
        slices = equation.rewritten(
            lambda place, *xs: [lax.dynamic_index_in_dim(x, place, keepdims=False) for x in xs],
            place,
            *operands[unsliced:],
        )
        results = equation.run(body, *constants, *state[0], *slices)
        pairs = zip(state[1], results[carried:], strict=True)
        return results[:carried], [_put(ys, y, place) for ys, y in pairs]

    state = list(start), [jnp.zeros(each.shape, each.dtype) for each in stacked]
    if length == 0:
        return [*state[0], *state[1]]
    _, (carry, outputs) = lax.while_loop(
        lambda both: both[0] < length, lambda both: (both[0] + 1, step(*both)), (jnp.int32(0), state)
    )
    return [*carry, *outputs]
