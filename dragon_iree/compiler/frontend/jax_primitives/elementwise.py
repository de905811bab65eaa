"""Rules for elementwise primitives."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import elementary, kernels
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Rule, is_fixed


def is_float(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def in_f32(function: Callable[..., Array]) -> Rule:
    """`function` for floats of any width. For integers the primitive stays."""

    def rule(equation: Equation, *operands: Array) -> Array:
        if not is_float(operands[0]):
            return equation.unchanged(*operands)
        return function(*(each.astype(jnp.float32) for each in operands)).astype(equation.results[0].dtype)

    return rule


def unchanged_in_f32(equation: Equation, *operands: Array) -> Array:
    return in_f32(equation.unchanged)(equation, *operands)


def remainder(equation: Equation, x: Array, y: Array) -> Array:
    """IREE's SPIR-V gives the remainder of the least integer the wrong sign."""
    return in_f32(elementary.remainder)(equation, x, y) if is_float(x) else x - lax.div(x, y) * y


def convert(equation: Equation, x: Array) -> Array:
    """XLA takes a NaN to 0, and a float past an integer's range to its nearest end. IREE defines neither."""
    dtype = equation["new_dtype"]
    if not (is_float(x) and jnp.issubdtype(dtype, jnp.integer)):
        return equation.unchanged(x)
    x, ends = x.astype(jnp.float32), np.iinfo(dtype)
    low, high = x <= float(ends.min), x >= float(ends.max + 1)
    inside = equation.unchanged(jnp.where(low | high | elementary.is_nan(x), 0, x))
    return jnp.where(low, dtype.type(ends.min), jnp.where(high, dtype.type(ends.max), inside))


def reduce_precision(equation: Equation, x: Array) -> Array:
    """To the nearest, or the even one. What the exponent cannot hold becomes infinite, or zero."""
    wide, dropped = x.astype(jnp.float32), max(23 - equation["mantissa_bits"], 0)
    bits, reach = elementary.bits_of(wide), 2 ** (min(equation["exponent_bits"], 8) - 1) - 1
    if dropped:
        bits = (bits + (bits >> dropped & 1) + 2 ** (dropped - 1) - 1) >> dropped << dropped
    exponent, sign = (bits >> 23 & 255) - 127, bits & elementary.SIGN
    bits = jnp.where(exponent > reach, sign | elementary.INFINITE, jnp.where(exponent <= -reach, sign, bits))
    return jnp.where(elementary.is_nan(wide), x, lax.bitcast_convert_type(bits, jnp.float32).astype(x.dtype))


def iota(equation: Equation, *sizes: Any) -> Array:
    shape, axis = equation["shape"], equation["dimension"]
    if is_fixed(*shape):
        return equation.unchanged()
    return lax.broadcasted_iota(jnp.int32, shape, axis).astype(equation["dtype"])


def size(equation: Equation) -> Array:
    return kernels.size(equation["dim"])


def high_product(equation: Equation, a: Array, b: Array) -> Array:
    if a.dtype.itemsize < 4:
        wide = jnp.uint32 if a.dtype.kind == "u" else jnp.int32
        return (a.astype(wide) * b.astype(wide) >> 8 * a.dtype.itemsize).astype(a.dtype)
    high = elementary.high_product(a.astype(jnp.uint32), b.astype(jnp.uint32)).astype(a.dtype)
    return high - jnp.where(a < 0, b, 0) - jnp.where(b < 0, a, 0)


def by_parts(rule: Rule, arrays: slice) -> Rule:
    """For complex numbers, a rule that is linear in the operands that `arrays` picks."""

    def either(equation: Equation, *operands: Array) -> Array:
        if not jnp.iscomplexobj(operands[0]):
            return rule(equation, *operands)

        def of(part: Callable[[Array], Array]) -> Array:
            parts = list(operands)
            parts[arrays] = map(part, operands[arrays])
            return rule(equation, *parts)

        return lax.complex(of(jnp.real), of(jnp.imag))

    return either


def absolute(equation: Equation, x: Array) -> Array:
    if not jnp.iscomplexobj(x):
        return equation.unchanged(x)
    return equation.rewritten(jnp.hypot, x.real, x.imag)


def exponential(equation: Equation, x: Array) -> Array:
    if not jnp.iscomplexobj(x):
        return in_f32(elementary.exp)(equation, x)
    length = elementary.exp(x.real)
    return lax.complex(length * elementary.cos(x.imag), length * elementary.sin(x.imag))


def logarithm(equation: Equation, x: Array) -> Array:
    if not jnp.iscomplexobj(x):
        return in_f32(elementary.log)(equation, x)
    return lax.complex(elementary.log(absolute(equation, x)), elementary.atan2(x.imag, x.real))
