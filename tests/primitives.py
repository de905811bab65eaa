"""Builds the table of primitives, and compares what its modules give with `jax.jit`.

`python -m tests.primitives FOLDER TARGET...` builds it for a machine that has no compiler.
"""

import sys
from pathlib import Path

import jax
import numpy as np

from tests.primitive_cases import GROUPS


def cases_of(group, device, free):
    return {
        name: each
        for name, each in GROUPS[group].items()
        if (each.free or not free) and (each.vulkan or device != "vulkan")
    }


def folder_of(group, target, free):
    return f"{target}-primitives/{group}-{'free' if free else 'fixed'}"


def build(path, cases, target, free):
    from dragon_iree import compiler

    functions = {
        name: compiler.Function(each.returning_32_bits, each.declared(free)) for name, each in cases.items()
    }
    compiler.build_functions(path, functions, target=target, kernels="tiled", modules_only=True)


def misses(module, name, case):
    """Each result that differs from `jax.jit`'s, and any input that the call has changed."""
    from dragon_iree.conformance._probe import Probe

    with jax.default_device(jax.devices("cpu")[0]):
        tree = jax.jit(case.returning_32_bits)(*case.arrays().values())
    placed = {
        key: module.to_device(each, "i32" if each.dtype.kind == "i" else "f32")
        for key, each in case.arrays().items()
    }
    results = Probe(module)(module._engine.entry(name), placed)
    found = [
        f"{key} was changed"
        for key, each in case.arrays().items()
        if each.tobytes() != np.asarray(placed[key]).tobytes()
    ]
    for path, leaf in jax.tree.leaves_with_path(tree):
        key = jax.tree_util.keystr(path, simple=True, separator=".") or "result"
        result, expected = np.asarray(results[key]), np.asarray(leaf)
        assert result.shape == expected.shape
        same = result == expected
        if expected.dtype.kind == "f":
            # What is below the least normal number may be flushed to zero.
            floor = max(case.atol * np.abs(expected[np.isfinite(expected)]).max(initial=0), 2.0**-126)
            same = np.isclose(result, expected, case.rtol, floor, equal_nan=True)
        if not same.all():
            places = np.flatnonzero(~same)
            shown = [f"{result.flat[k]!s} for {expected.flat[k]!s} at {k}" for k in places[:4]]
            found.append(f"{key}: {len(places)} of {same.size} differ, such as {', '.join(shown)}")
    return found


if __name__ == "__main__":
    for target in sys.argv[2:]:
        for group in GROUPS:
            for free in (False, True):
                cases = cases_of(group, target.partition("-")[0], free)
                build(Path(sys.argv[1], folder_of(group, target, free)), cases, target, free)
