"""Elementary functions in f32, from arithmetic, `exp` and `sqrt`.

IREE's own lose their digits for large or small arguments, and Vulkan promises few digits for any.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import kernels

LN2, TINY = math.log(2), 2.0**-126
INFINITE, SIGN = 0x7F800000, -(2**31)
# The bits of 1 / (2 pi), in words, from 32 places before its point.
TURNS = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA)


def bits_of(x: Array) -> Array:
    return lax.bitcast_convert_type(x, jnp.int32)


def _from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _size(x: Array) -> Array:
    """The bits of |x|. A shader compiler may assume that no float is NaN or infinite, but not so of these."""
    return bits_of(x) & ~SIGN


def is_nan(x: Array) -> Array:
    return _size(x) > INFINITE


def is_finite(x: Array) -> Array:
    return _size(x) < INFINITE


def _signed(y: Array, like: Array) -> Array:
    return _from_bits(_size(y) | bits_of(like) & SIGN)


def _nan_where(condition: Array, y: Array) -> Array:
    return _from_bits(jnp.where(condition, INFINITE | 1 << 22, bits_of(y)))


def divide(x: Array, y: Array) -> Array:
    """A shader need not divide by more than 2^126, and NVIDIA's then give 0."""
    shrink = jnp.where(jnp.abs(y) > 2.0**100, np.float32(0.25), 1)
    return (x * shrink) / (y * shrink)


def _series(z: Array, coefficients: Sequence[float]) -> Array:
    total = jnp.full_like(z, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * z + coefficient
    return total


def _log_of_ratio(s: Array) -> Array:
    """log((1 + s) / (1 - s)), for |s| up to 0.18."""
    return s * _series(s * s, [2 / (2 * k + 1) for k in range(5)])


def log(x: Array) -> Array:
    root_half = int(np.float32(0.5**0.5).view(np.int32))
    above = bits_of(x) - root_half
    fraction = _from_bits((above & 2**23 - 1) + root_half)
    y = (above >> 23).astype(x.dtype) * LN2 + _log_of_ratio((fraction - 1) / (fraction + 1))
    y = _nan_where(bits_of(x) < 0, jnp.where(is_finite(x), y, x))
    return jnp.where(_size(x) < 2**23, -np.inf, y)


def log1p(x: Array) -> Array:
    return jnp.where(jnp.abs(x) < 0.25, x * _log1p_over(x), log(1 + x))


def _log1p_over(x: Array) -> Array:
    s = x / (2 + x)
    return _series(s * s, [2 / (2 * k + 1) for k in range(5)]) / (2 + x)


def exp(x: Array) -> Array:
    return _nan_where(is_nan(x), jnp.where(x > 88.7228, np.inf, jnp.where(x < -87.3365, 0, lax.exp(x))))


def expm1(x: Array) -> Array:
    near = x * _series(x, [1 / math.factorial(k) for k in range(1, 10)])
    return jnp.where(jnp.abs(x) < 0.5, near, exp(x) - 1)


def logistic(x: Array) -> Array:
    small = exp(-jnp.abs(x))
    return jnp.where(x < 0, small, 1) / (1 + small)


def tanh(x: Array) -> Array:
    below = expm1(-2 * jnp.abs(x))
    return _signed(below / (below + 2), x)


def cosh(x: Array) -> Array:
    return exp(x - LN2) + exp(-x - LN2)


def sinh(x: Array) -> Array:
    above = expm1(jnp.abs(x))
    return _signed(jnp.where(jnp.abs(x) < 10, (above + above / (above + 1)) / 2, cosh(x)), x)


def asinh(x: Array) -> Array:
    size = jnp.abs(x)
    near = log1p(size + size * size / (1 + lax.sqrt(1 + size * size)))
    return _signed(jnp.where(size < 1e4, near, log(size) + LN2), x)


def acosh(x: Array) -> Array:
    near = log1p(x - 1 + lax.sqrt((x - 1) * (x + 1)))
    return _nan_where(x < 1, jnp.where(x < 1e4, near, log(x) + LN2))


def atanh(x: Array) -> Array:
    return (log1p(x) - log1p(-x)) / 2


def atan2(y: Array, x: Array) -> Array:
    y, x = jnp.broadcast_arrays(y, x)
    steep = _size(y) > _size(x)
    low, high = (_from_bits(pick(_size(y), _size(x))) for pick in (jnp.minimum, jnp.maximum))
    ratio = jnp.where(high < TINY, 0, jnp.where(is_finite(low), divide(low, high), 1))
    far = ratio > math.tan(math.pi / 8)
    s = jnp.where(far, (ratio - 1) / (ratio + 1), ratio)
    angle = s * _series(s * s, [(-1) ** k / (2 * k + 1) for k in range(9)]) + jnp.where(far, math.pi / 4, 0)
    angle = jnp.where(steep, math.pi / 2 - angle, angle)
    return _nan_where(is_nan(high), _signed(jnp.where(bits_of(x) < 0, math.pi - angle, angle), y))


def atan(x: Array) -> Array:
    return atan2(x, jnp.ones_like(x))


def asin(x: Array) -> Array:
    return _nan_where(jnp.abs(x) > 1, atan2(x, lax.sqrt((1 - x) * (1 + x))))


def acos(x: Array) -> Array:
    return _nan_where(jnp.abs(x) > 1, atan2(lax.sqrt((1 - x) * (1 + x)), x))


def high_product(a: Array, b: Array) -> Array:
    """The upper word of the product of two u32."""
    (a1, a0), (b1, b0) = ((each >> 16, each & 0xFFFF) for each in (a, b))
    one = a1 * b0 + (a0 * b0 >> 16)
    return a1 * b1 + (one >> 16) + (a0 * b1 + (one & 0xFFFF) >> 16)


def _significand(x: Array) -> Array:
    return bits_of(x) & 2**23 - 1 | 2**23


def _quadrant(x: Array) -> tuple[Array, Array, Array]:
    """q, sin(r) and cos(r), where |x| = q pi / 2 + r. The fraction of a turn is a product of integers."""
    start = ((_size(x) >> 23) - (150 - 32)).astype(jnp.uint32)
    word, shift = start >> 5, start & 31

    def turns(offset: int) -> Array:
        found = jnp.full_like(word, TURNS[offset])
        for each in range(1, 5):
            found = jnp.where(word == each, np.uint32(TURNS[offset + each]), found)
        return found

    words, whole = list(map(turns, range(4))), _significand(x).astype(jnp.uint32)
    first, second, third = (words[k] << shift | words[k + 1] >> 1 >> 31 - shift for k in range(3))
    low = whole * second + high_product(whole, third)
    high = whole * first + high_product(whole, second) + (low < whole * second).astype(jnp.uint32)
    quarters = (high + 2**29) >> 30
    rest = (high - (quarters << 30)).astype(jnp.int32).astype(x.dtype) + low.astype(x.dtype) * 2.0**-32
    small = jnp.abs(x) < 0.75
    r = _nan_where(~is_finite(x), jnp.where(small, jnp.abs(x), rest * (2 * math.pi * 2.0**-32)))
    sine, cosine = (
        _series(r * r, [(-1) ** k / math.factorial(2 * k + odd) for k in range(6)]) for odd in (1, 0)
    )
    return jnp.where(small, 0, quarters.astype(jnp.int32)), r * sine, cosine


def _in_quadrant(quarters: Array, sine: Array, cosine: Array) -> Array:
    y = jnp.where(quarters & 1 == 1, cosine, sine)
    return jnp.where(quarters & 2 == 2, -y, y)


def sin(x: Array) -> Array:
    return _from_bits(bits_of(_in_quadrant(*_quadrant(x))) ^ bits_of(x) & SIGN)


def cos(x: Array) -> Array:
    quarters, sine, cosine = _quadrant(x)
    return _in_quadrant(quarters + 1, sine, cosine)


def tan(x: Array) -> Array:
    return sin(x) / cos(x)


def cbrt(x: Array) -> Array:
    root = exp(log(jnp.abs(x)) / 3)
    better = root + (jnp.abs(x) / (root * root) - root) / 3
    return _signed(jnp.where(is_finite(x) & (root > 0), better, root), x)


def power(x: Array, y: Array) -> Array:
    """The whole part of a moderate exponent is taken by multiplying, so that 3^4 is exactly 81."""
    x, y = jnp.broadcast_arrays(x, y)
    size, reach = jnp.abs(x), jnp.abs(y)
    whole = jnp.where(reach < 128, reach, 0).astype(jnp.int32)
    square, product = size, jnp.ones_like(x)
    for bit in range(7):
        square, product = square * square, jnp.where(whole >> bit & 1 == 1, product * square, product)
    rest = reach - whole.astype(x.dtype)
    product *= jnp.where((rest == 0) | (size == 1), 1, exp(rest * log(size)))
    result = jnp.where(y < 0, 1 / product, product)
    is_whole = jnp.floor(y) == y
    is_odd = is_whole & (jnp.where(reach < 2**24, reach, 0).astype(jnp.int32) & 1 == 1)
    result = jnp.where(is_odd, _signed(result, x), result)
    undefined = (x < 0) & is_finite(x) & ~is_whole | is_nan(x) | is_nan(y)
    return jnp.where((_size(y) == 0) | (bits_of(x) == 0x3F800000), 1, _nan_where(undefined, result))


def remainder(x: Array, y: Array) -> Array:
    """C's fmod, which is exact. A GPU takes x - y trunc(x / y)."""
    x, y = jnp.broadcast_arrays(x, y)
    scale = _size(y) >> 23
    parts = _significand(x), jnp.maximum((_size(x) >> 23) - scale, 0), _significand(y)
    whole = kernels.shifted_remainder(*(each.reshape(-1) for each in parts)).reshape(x.shape)
    bits = bits_of(whole.astype(x.dtype)) + ((scale - 150) << 23)
    rest = _signed(_from_bits(jnp.where((whole == 0) | (bits < 2**23), 0, bits)), x)
    return _nan_where(~is_finite(x) | is_nan(y) | (scale == 0), jnp.where(_size(x) < _size(y), x, rest))


def erf(x: Array) -> Array:
    terms = [(-1) ** k * 2 / math.sqrt(math.pi) / math.factorial(k) / (2 * k + 1) for k in range(11)]
    return jnp.where(jnp.abs(x) < 1, x * _series(x * x, terms), _signed(1 - jax.lax.erfc(jnp.abs(x)), x))
