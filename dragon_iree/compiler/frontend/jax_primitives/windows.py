"""Rules for convolutions and pooling. Each gathers its windows, and then reduces or multiplies them."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dragon_iree.compiler.frontend.jax_primitives import indexing, kernels, reductions, scatter
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Rule


def _windows(x: Array, fill: Any, counts: Sequence[Any], *layout: Sequence[Any]) -> Array:
    """x's last axes, each as two: its `counts` windows, and a window's elements.

    `layout` has, for each of those axes, the window's size, stride, padding and the two dilations.
    """
    rows = zip(range(x.ndim - len(counts), x.ndim), counts, *layout, strict=True)
    for axis, count, size, stride, (low, _), spacing, dilation in reversed(list(rows)):
        reach = (count - 1) * stride + (size - 1) * dilation + 1
        x = indexing.pad_axis(x, axis, low, reach, jnp.asarray(fill, x.dtype), spacing)
        window, element = (lax.broadcasted_iota(jnp.int32, (count, size), each) for each in (0, 1))
        x = kernels.take(x, window * stride + element * dilation, axis)
    return x


def _pooled(equation: Equation, x: Array, fill: Any, counts: Sequence[Any]) -> Array:
    """[the windows' counts..., a window's elements]"""
    ones, sizes = [1] * x.ndim, equation["window_dimensions"]
    windows = _windows(
        x, fill, counts, sizes, equation["window_strides"], equation["padding"],
        equation.get("base_dilation") or ones, equation.get("window_dilation") or ones,
    )  # fmt: skip
    order = [*range(0, windows.ndim, 2), *range(1, windows.ndim, 2)]
    return windows.transpose(order).reshape(*counts, math.prod(sizes))


def pooling(combine: str) -> Rule:
    def rule(equation: Equation, x: Array) -> Array:
        wide = reductions.widened(x)
        windows = _pooled(equation, wide, reductions.identity(combine, wide.dtype), equation.results[0].shape)
        return reductions.reduce(windows, combine, [x.ndim]).astype(x.dtype)

    return rule


def pooling_backward(equation: Equation, grad: Array, x: Array) -> Array:
    """Each window's gradient goes to its first greatest element, or least."""
    ranked = reductions.widened(x if equation["select_prim"] is lax.ge_p else -x)
    best = equation.rewritten(lambda each: each.argmax(-1), _pooled(equation, ranked, -np.inf, grad.shape))
    places = _pooled(equation, lax.iota(jnp.int32, x.size).reshape(x.shape), kernels.size(x.size), grad.shape)
    targets = kernels.take_in_rows(places.reshape(grad.size, -1), best.reshape(grad.size, 1))
    zeros, updates = jnp.zeros((1, x.size, 1), grad.dtype), grad.reshape(1, grad.size, 1)
    return scatter.scatter_rows(zeros, targets.reshape(1, grad.size), updates, "add").reshape(x.shape)


def convolution(equation: Equation, x: Array, kernel: Array) -> Array:
    (x_order, kernel_order, order), result = equation["dimension_numbers"], equation.results[0]
    x, kernel = x.transpose(x_order), kernel.transpose(kernel_order)
    (batch, features, *counts), by_batch = (
        [result.shape[axis] for axis in order],
        equation["batch_group_count"],
    )
    groups, (_, depth, *sizes) = equation["feature_group_count"] * by_batch, kernel.shape
    # Both as [groups, ...]: the group is the outer part of x's batch, or of its features.
    if by_batch > 1:
        x = x.reshape(groups, batch, depth, *x.shape[2:])
    else:
        x = x.reshape(batch, groups, depth, *x.shape[2:]).swapaxes(0, 1)
    kernel = kernel.reshape(groups, features // groups, depth, *sizes)
    names = "window_strides", "padding", "lhs_dilation", "rhs_dilation"
    windows = _windows(x, 0, counts, sizes, *(equation[name] for name in names))
    summed = (2, *range(4, windows.ndim, 2)), tuple(range(2, kernel.ndim))
    y = reductions.matmul(windows, kernel, (summed, ((0,), (0,))))
    y = jnp.moveaxis(y, (0, -1), (1, 2)).reshape(batch, features, *counts)
    return y.transpose(np.argsort(order)).astype(result.dtype)
