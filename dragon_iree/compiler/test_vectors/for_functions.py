"""A compiled function's test vectors, for `verify` and for iree-run-module. JAX computes them."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import _examples
from dragon_iree.bundle._examples import PATTERN, Example
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.test_vectors import flag_files, for_ops, survey
from dragon_iree.compiler.test_vectors.for_ops import Arrays
from dragon_iree.reference import judge

ANY_INTEGER = 2**31
# An integer may count a loop's rounds.
MOST_ROUNDS = 16


def _random(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def _integers(name: str, bounds: list[int]) -> np.ndarray:
    """Each lies below one of the ascending `bounds`. Under ANY_INTEGER, some are negative and some huge."""
    random, indices = _random(name), [each for each in bounds if each != ANY_INTEGER]
    values = random.integers(
        np.where(random.random(PATTERN) < 0.5, indices[-1], random.choice(indices, PATTERN))
    )
    values[:2] = indices[-1] - 1, 0
    if ANY_INTEGER in bounds:
        wild = values[2::4]
        wild[:] = random.choice([-1, 1], len(wild)) * (2 ** random.uniform(0, 31, len(wild))).astype(int)
        wild[:3] = indices[-1], 2**30, -1
    return values


def _is_finite(results: Arrays) -> bool:
    return all(np.isfinite(each).all() for each in results.values())


class _Oracle:
    """A function's results in float64, and with `thorough` also as `jax.jit` computes them."""

    def __init__(self, program: Program, weights: Arrays, *, thorough: bool) -> None:
        self._program, self._weights = program, weights
        self._exact = for_ops.on_xla(program, x64=True)
        self._own = for_ops.on_xla(program, x64=False) if thorough else None

    def __call__(self, inputs: Arrays, tolerance: float) -> tuple[Arrays, Arrays]:
        """The results, and for some of them an alternative.

        Where the two differ by more than `tolerance`, the function depends on its dtypes, as one that draws
        random numbers does. JAX's own result then comes first.
        """
        if self._own is None:
            return self._exact(self._weights | inputs), {}
        own = self._own(self._weights | inputs)
        try:
            exact = self._exact(self._weights | inputs)
        except (TypeError, ValueError):
            # It names a 32-bit dtype where JAX allows no other, as in a loop's carry.
            return own, {}
        exact = {
            name: each
            for name, each in exact.items()
            if each.shape == own[name].shape and np.isfinite(each).all()
        }
        same = {
            name: each
            for name, each in exact.items()
            if judge(
                own[name], each, head_axis=None, tolerance=0 if each.dtype.kind == "i" else tolerance
            ).passed
        }
        return own | same, {name: each for name, each in exact.items() if name not in same}

    def sampled(self, example: Example) -> Example:
        entry, opaque = self._program.entry, self._program.opaque
        results, alternatives = self(example.inputs(entry), example.tolerance)
        for name, result in results.items():
            if not np.isfinite(result).all():
                raise _NotFinite(
                    f"{entry.name}: {name} is not finite on the test inputs; pass an `example` that suits it"
                )
        samples, others = (
            {name: _examples.sample(each) for name, each in found.items() if name not in opaque}
            for found in (results, alternatives)
        )
        return replace(example, samples=samples, alternatives=others)


class _NotFinite(DragonError):
    pass


def _with_real_integers(
    oracle: _Oracle, program: Program, examples: list[Example], names: list[str]
) -> list[Example]:
    """Each of the named inputs in turn gets the widest range that leaves the results finite.

    An index ranges over some axis, so the sizes of the function's arrays are the bounds to try.
    """
    examples = list(map(oracle.sampled, examples))
    if not names:
        return examples
    found = survey.survey(program, 1, 1)
    bounds = sorted(each for each in {MOST_ROUNDS, ANY_INTEGER, *found.sizes} if each > 2)
    bounds = [2, *(each for each in bounds if each <= MOST_ROUNDS or not found.has_while)]
    for name in names:
        for count in range(len(bounds), 1, -1):
            patterns = examples[0].patterns | {name: _integers(name, bounds[:count])}
            try:
                examples = [oracle.sampled(replace(each, patterns=patterns)) for each in examples]
                break
            except _NotFinite:
                continue
    return examples


def _large(oracle: _Oracle, program: Program, examples: list[Example]) -> list[Example]:
    """One example with long sums, if the function can afford it and stays finite there."""
    least = 4 * max(each.batch * each.time for each in examples)
    batch, time = survey.large_sizes(program, least) or (1, 1)
    while batch * time > least:
        try:
            large = oracle.sampled(replace(examples[0], batch=batch, time=time))
        except _NotFinite:
            batch, time = survey.halved(*survey.halved(batch, time))
            continue
        # A result that only here differs between the dtypes is ill-conditioned at this size.
        noise = [
            judge(large.samples[name], each, head_axis=None).error
            for name, each in large.alternatives.items()
            if not any(name in example.alternatives for example in examples) and each.dtype.kind == "f"
        ]
        return [replace(large, tolerance=max(large.tolerance, 4 * max(noise, default=0)))]
    return []


def _flag_files(oracle: _Oracle, program: Program, example: Example) -> dict[str, bytes]:
    entry, tolerance = program.entry, example.tolerance
    # A flag file cannot repeat a pattern, so there a large input is its pattern's first value throughout.
    inputs = {
        name: array if array.nbytes <= flag_files.MOST_BYTES else np.full_like(array, array.flat[0])
        for name, array in example.inputs(entry).items()
    }
    if opaque := [each for each in entry.inputs if each.name in program.opaque]:
        # Nor can it call another entry point. With no query, every target's opaque tensors are zeros.
        inputs["encoder"] = np.zeros_like(inputs["encoder"])
        inputs |= for_ops.rounded(
            opaque, {each.name: np.zeros(each.shape_at(example.batch, example.time)) for each in opaque}
        )
    results, _ = oracle(inputs, tolerance)
    if not _is_finite(results):
        raise DragonError(f"{entry.name}: is not finite on the test inputs; pass an `example` that suits it")
    # Sums may cancel, so the tool gets a margin in proportion to the largest number that it compares.
    compared = [
        each for each in results.values() if each.dtype.kind != "i" and each.size * 2 <= flag_files.MOST_BYTES
    ]
    margin = tolerance * max((float(np.abs(each).max()) for each in compared), default=0.0)
    rounded = for_ops.rounded(entry.results, results)
    return flag_files.files(entry, inputs, rounded, tolerance, float(f"{margin:.2g}"), program.opaque)


def files(
    program: Program,
    weights: Arrays,
    given: Mapping[str, Any],
    tolerance: float,
    chunk: int,
    *,
    thorough: bool = False,
    large: bool = False,
) -> dict[str, bytes]:
    """`thorough` is for a function that has IREE's own code in it, which the conformance cases never see."""
    entry, oracle = program.entry, _Oracle(program, weights, thorough=thorough)
    drawn = [each for each in entry.inputs if each.name not in (*given, *program.opaque)]
    patterns = {
        each.name: _random(each.name).integers(2, size=PATTERN)
        if each.dtype == "i32"
        else _random(each.name).standard_normal(PATTERN)
        for each in drawn
    }
    # With opaque inputs, the forward entry point's inputs too.
    takes_opaque = any(each.name in program.opaque for each in entry.inputs)
    names = given if takes_opaque else [each.name for each in entry.inputs if each.name in given]
    patterns |= {name: np.asarray(given[name]).reshape(-1)[:PATTERN] for name in names}

    has_time = any("T" in tensor.shape for tensor in entry.inputs)
    shapes = [flag_files.sizes(entry), *([(1, chunk + 3)] if has_time else [])]
    examples = [Example(*shape, tolerance, patterns, {}) for shape in shapes]
    examples = _with_real_integers(
        oracle, program, examples, [each.name for each in drawn if each.dtype == "i32"]
    )
    examples += _large(oracle, program, examples) if large else []
    found = {_examples.file_name(entry, number): each.to_bytes() for number, each in enumerate(examples)}
    return found | _flag_files(oracle, program, examples[0])
