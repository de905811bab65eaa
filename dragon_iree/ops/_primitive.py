"""What a primitive is: a plain JAX definition that a target may replace with its kernels."""

import functools
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp

P = ParamSpec("P")
R = TypeVar("R")

# Tokens in a chunk under XLA. N is far larger than D, so long chunks are cheap beside the state.
XLA_CHUNK = 512


@dataclass(frozen=True, eq=False)
class Lowering:
    """How primitives are traced for one target.

    `kernels` is called with a primitive's plain definition and then its arguments, in that one's place.
    """

    chunk: int
    kernels: Callable[..., Any] | None = None
    # The chunk of a call that saves its scores and no states, where that is another.
    scores_chunk: int | None = None


# Part of jit's cache key, so a function traced for one target is never reused for another.
lowering = jax.make_user_context(default_value=None)
# While `dragon_iree.jax` calls an op, what stands for its `core`.
replacement = ContextVar[Callable[..., Any] | None]("replacement", default=None)


def primitive(plain: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(plain)
    def traced(*args: P.args, **kwargs: P.kwargs) -> R:
        kernels = lowering.value and lowering.value.kernels
        return kernels(plain, *args, **kwargs) if kernels else plain(*args, **kwargs)

    return traced


def as_one(function: Callable[P, R], static: int) -> Callable[P, R]:
    """`function` as one XLA computation, unless kernels replace its primitives.

    Outside `jit`, JAX would compile each of its many small ops by itself, for each new shape.
    """
    whole = jax.jit(function, static_argnums=static)

    @functools.wraps(function)
    def either(*args: P.args, **kwargs: P.kwargs) -> R:
        return (function if lowering.value and lowering.value.kernels else whole)(*args, **kwargs)

    return either


def _varying(array: Any) -> frozenset[Any]:
    kind = jax.typeof(array)
    return frozenset(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)


def like(array: Any, *others: Any) -> Any:
    """Within `shard_map`, `array` as one that may differ between devices wherever any of the others may."""
    more = frozenset().union(*map(_varying, others)) - _varying(array)
    return jax.lax.pcast(array, tuple(more), to="varying") if more else array


def alike(function: Callable[..., R]) -> Callable[..., R]:
    """Passes a function with a VJP of its own only such arrays. JAX then sums a shared one's gradients."""

    def call(*arguments: Any) -> R:
        arrays = [each for each in jax.tree.leaves(arguments) if isinstance(each, jax.Array)]
        return function(
            *jax.tree.map(
                lambda each: like(each, *arrays) if isinstance(each, jax.Array) else each, arguments
            )
        )

    return call


def core(own: Callable[..., R]) -> Callable[..., R]:
    """What an op calls once it has checked its arguments."""
    return alike(replacement.get() or own)


def chunk_size(time: Any, saved: Collection[str] = ()) -> int:
    """`saved` names what the call passes from its forward pass to its backward one."""
    if own := lowering.value:
        return own.scores_chunk if own.scores_chunk and set(saved) == {"scores"} else own.chunk
    return min(XLA_CHUNK, time) if isinstance(time, int) else XLA_CHUNK


def accumulation_dtype(dtype: Any) -> Any:
    """The type that sums are kept in: f32, or f64 for f64 inputs."""
    return jnp.promote_types(dtype, jnp.float32)


def _einsum(equation: str, left: jax.Array, right: jax.Array) -> jax.Array:
    """At any lower precision XLA would round f32 operands to TF32."""
    return jnp.einsum(
        equation,
        left,
        right,
        precision=jax.lax.Precision.HIGHEST,
        preferred_element_type=accumulation_dtype(left.dtype),
    )


@functools.partial(jax.jit, static_argnums=0)
def _einsum_on_xla(equation: str, left: jax.Array, right: jax.Array) -> jax.Array:
    """XLA's CPU back end fuses a matmul with its neighbours where a reduction follows, and that fused code
    reads out of bounds if an operand is a broadcast, such as a state of zeros. It fuses nothing across a
    conditional. For some shapes it also has no matmul of 16-bit operands with f32 sums.
    """
    direct, sums = functools.partial(_einsum, equation), accumulation_dtype(left.dtype)

    def unfused(left: jax.Array, right: jax.Array) -> jax.Array:
        opaque = jax.lax.optimization_barrier(jnp.bool_(True))
        return jax.lax.cond(opaque, direct, direct, left.astype(sums), right.astype(sums))

    return jax.lax.platform_dependent(left, right, cpu=unfused, default=direct)


def contract(equation: str, left: jax.Array, right: jax.Array) -> jax.Array:
    """An einsum that sums in the accumulation dtype."""
    return (_einsum if lowering.value and lowering.value.kernels else _einsum_on_xla)(equation, left, right)


def each_head(x: jax.Array, heads: int) -> jax.Array:
    """[B,1,T,D] or [B,H,T,D] as [B,H,T,D]."""
    return jnp.broadcast_to(x, (x.shape[0], heads, *x.shape[2:]))


def fold_heads(gradient: jax.Array, heads: int) -> jax.Array:
    """The gradient of `each_head` for an x that came with `heads` heads."""
    return gradient if gradient.shape[1] == heads else gradient.sum(1, keepdims=True)
