"""What becomes of each of JAX's primitives. One that is not here is refused.

`tests/primitives.py` has a case for each that is, and the tests compare it with `jax.jit`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

from dragon_iree.compiler.frontend.calls import CALL_TARGET
from dragon_iree.compiler.frontend.jax_primitives import (
    control_flow,
    elementary,
    elementwise,
    indexing,
    kernels,
    random,
    reductions,
    scatter,
    sorting,
    windows,
)
from dragon_iree.compiler.frontend.jax_primitives.elementwise import by_parts, in_f32
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Refusal, Rule, is_fixed

# These only call a jaxpr, which takes their place.
CALLS = {
    "jit",
    "closed_call",
    "eval_jaxpr",
    "remat2",
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vmap_call",
    "composite",
}
# IREE computes these as XLA does.
MOVES = {
    "broadcast_in_dim", "concatenate", "copy", "reshape", "select_n", "slice", "split", "squeeze", "stack",
    "tile", "transpose", "unstack", "empty", "empty2",
}  # fmt: skip
ARITHMETIC = {
    "add", "add_any", "sub", "mul", "neg", "square", "integer_pow", "eq", "ne",
    "complex", "conj", "real", "imag",
}  # fmt: skip
REAL = {
    "max", "min", "clamp", "sign", "floor", "ceil", "round", "sqrt", "rsqrt", "nextafter",
    "lt", "le", "gt", "ge", "and", "or", "xor", "not", "clz", "population_count",
    "shift_left", "shift_right_arithmetic", "shift_right_logical", "bitcast_convert_type",
    "random_seed", "random_wrap", "random_unwrap", "random_clone", "platform_index",
}  # fmt: skip
# JAX or StableHLO writes these out in simpler ones.
SPECIAL = {"erfc", "erf_inv", "lgamma", "digamma", "bessel_i0e", "bessel_i1e", "zeta", "polygamma"}
# JAX writes these out as loops, which IREE compiles only for fixed sizes.
INCOMPLETE = {"igamma", "igammac", "igamma_grad_a", "regularized_incomplete_beta"}
# These mean something only to JAX's transformations, or on several devices.
IDENTITIES = {"stop_gradient", "name", "stage", "optimization_barrier", "device_put", "sharding_constraint"}
ELEMENTARY = (
    "log1p", "expm1", "logistic", "tanh", "sinh", "cosh", "asinh", "acosh", "atanh",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "cbrt", "erf", "is_finite",
)  # fmt: skip


def _identity(equation: Equation, *operands: Any) -> Any:
    return operands if equation.traced.primitive.multiple_results else operands[0]


def _iterated(equation: Equation, *operands: Any) -> Any:
    if not is_fixed(*equation.results[0].shape):
        raise Refusal("it is a loop, which IREE compiles only for fixed sizes; declare numbers for B and T")
    return equation.unchanged(*operands)


def _incomplete(equation: Equation, *operands: Any) -> Any:
    if not kernels.fuses_reductions():
        raise Refusal("its loop ends early in IREE's shaders; build for the CPU or CUDA")
    return _iterated(equation, *operands)


def _fft(equation: Equation, x: Any) -> Any:
    *outer, length = equation["fft_lengths"]
    if equation["fft_type"] != lax.FftType.RFFT or outer or not is_fixed(*x.shape) or length & length - 1:
        raise Refusal(
            "IREE has only rfft, over a power of two and with fixed sizes; multiply by the DFT's matrix"
        )
    return equation.unchanged(x)


def _foreign(equation: Equation, *operands: Any) -> Any:
    if equation["target_name"] != CALL_TARGET:
        raise Refusal(f"{equation['target_name']} is code outside the module; write it in JAX")
    return equation.unchanged(*operands)


FIRST, TWO, UPDATED = slice(1), slice(2), slice(0, 3, 2)
# These take complex numbers too.
COMPLEX: dict[str, Rule] = {
    **dict.fromkeys(MOVES | ARITHMETIC, Equation.unchanged),
    **dict.fromkeys(IDENTITIES, _identity),
    "div": in_f32(elementary.divide),
    "abs": elementwise.absolute,
    "exp": elementwise.exponential,
    "log": elementwise.logarithm,
    "convert_element_type": elementwise.convert,
    "reduce_sum": by_parts(reductions.reduction("add"), FIRST),
    "cumsum": by_parts(reductions.cumulative("add"), FIRST),
    "dot_general": reductions.dot,
    "rev": lambda equation, x: indexing.reverse(x, equation["dimensions"]),
    "pad": indexing.pad,
    "gather": indexing.gather,
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "scatter": by_parts(scatter.replace, UPDATED),
    "scatter-add": by_parts(scatter.combining("add"), UPDATED),
    "fft": _fft,
    "cond": control_flow.cond,
    "while": control_flow.while_loop,
    "scan": control_flow.scan,
}
RULES: dict[str, Rule] = {
    **COMPLEX,
    **dict.fromkeys(REAL, Equation.unchanged),
    **dict.fromkeys(SPECIAL, elementwise.unchanged_in_f32),
    **dict.fromkeys(INCOMPLETE, _incomplete),
    "random_gamma": _iterated,
    **{name: in_f32(getattr(elementary, name)) for name in ELEMENTARY},
    "pow": in_f32(elementary.power),
    "rem": elementwise.remainder,
    "exp2": in_f32(lambda x: elementary.power(jnp.float32(2), x)),
    "log2": in_f32(lambda x: elementary.log(x) / math.log(2)),
    "one_minus_square": in_f32(lambda x: (1 - x) * (1 + x)),
    "reduce_precision": elementwise.reduce_precision,
    "mulhi": elementwise.high_product,
    "iota": elementwise.iota,
    "dim_as_value": elementwise.size,
    "reduce_prod": reductions.reduction("mul"),
    **{f"reduce_{name}": reductions.reduction(name) for name in ("max", "min", "and", "or", "xor")},
    "reduce": reductions.custom_reduction,
    "argmax": reductions.arg_reduction("max"),
    "argmin": reductions.arg_reduction("min"),
    "cumprod": reductions.cumulative("mul"),
    "cummax": reductions.cumulative("max"),
    "cummin": reductions.cumulative("min"),
    "cumlogsumexp": reductions.cumulative_logsumexp,
    **{f"scatter-{name}": scatter.combining(name) for name in ("mul", "max", "min")},
    "scatter-sub": scatter.subtract,
    "sort": sorting.sort,
    "top_k": sorting.top_k,
    **{f"{name}_to": sorting.in_total_order(getattr(lax, name)) for name in ("lt", "le")},
    "reduce_window_sum": windows.pooling("add"),
    "reduce_window_max": windows.pooling("max"),
    "reduce_window_min": windows.pooling("min"),
    "select_and_scatter_add": windows.pooling_backward,
    "conv_general_dilated": windows.convolution,
    "threefry2x32": random.threefry,
    "iota_2x32_shape": random.counters,
    "random_bits": random.bits,
    "random_split": random.split,
    "random_fold_in": random.fold_in,
    "ffi_call": _foreign,
}
INDEXING = {"rev", "gather", "dynamic_slice", "dynamic_update_slice"}
WAYS_ROUND = {
    "approx_top_k": "use lax.top_k",
    "reduce_window": "pool with lax.add, lax.max or lax.min, from their identity",
    "ragged_dot_general": "multiply each group by itself, with a mask",
    "shard_map": "compile the function of one device",
    **dict.fromkeys(("rng_bit_generator", "rng_uniform"), "use jax.random"),
    **dict.fromkeys(
        ("debug_callback", "debug_print", "pure_callback", "io_callback"),
        "a module cannot call Python, so return the value as a result",
    ),
}
ANY_WAY_ROUND = "write it with other operations, or compute it outside and pass it in"


def rule_for(traced: JaxprEqn) -> Rule:
    name = traced.primitive.name
    arrays: list[Any] = [each.aval for each in (*traced.invars, *traced.outvars)]
    if name not in RULES:
        raise Refusal(f"IREE has no code for it that we can trust; {WAYS_ROUND.get(name, ANY_WAY_ROUND)}")
    if name not in COMPLEX and any(jnp.issubdtype(each.dtype, jnp.complexfloating) for each in arrays):
        raise Refusal("it is compiled only for real numbers; compute with the real and imaginary parts")
    if name in INDEXING and jnp.issubdtype(arrays[0].dtype, jax.dtypes.prng_key):
        return random.by_words(RULES[name])
    if name not in ("ffi_call", "cond", "while", "scan") and any(0 in each.shape for each in arrays):
        return _with_empty
    return RULES[name]


def _with_empty(equation: Equation, *operands: Any) -> Any:
    """The kernels need an element to read."""
    name = equation.traced.primitive.name
    if name.startswith("scatter") or name == "dynamic_update_slice":
        return operands[0]
    if name == "concatenate" and 0 not in equation.results[0].shape:
        operands = tuple(each for each in operands if 0 not in each.shape)
    return (RULES[name] if name == "pad" else Equation.unchanged)(equation, *operands)
