"""What a function's jaxpr says about the inputs that would test it well."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
from jax.extend.core import jaxprs_in_params

from dragon_iree._core.dtypes import STORED
from dragon_iree.compiler.entries.program import Program
from dragon_iree.compiler.frontend.export import settled

# A large test vector starts from these sizes, which lavapipe allows, and shrinks until it is within the
# limits. The first is where an f32 running total stops growing; the second keeps a build to some seconds.
LARGEST = 64, 16381
MOST_ELEMENTS, MOST_WORK = 2**24, 4e9


class Survey(NamedTuple):
    # Every size of an axis, of any array in the function.
    sizes: set[int]
    # The elements of its largest array that grows with B or T, and about how many operations it takes.
    elements: int
    work: float
    has_while: bool


def _equations(jaxpr: Any, repeats: int = 1) -> Iterator[tuple[Any, int]]:
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        yield equation, 0 if inner else repeats
        # Of a choice's branches one runs.
        for body in inner[: 1 if equation.primitive.name == "cond" else None]:
            yield from _equations(body, repeats * equation.params.get("length", 1))


def survey(program: Program, batch: int, time: int) -> Survey:
    tensors = (*program.weights, *program.entry.inputs)
    arrays = {
        each.name: jax.ShapeDtypeStruct(each.shape_at(batch, time), STORED[each.dtype]) for each in tensors
    }
    with settled(x64=False):
        equations = list(_equations(jax.make_jaxpr(lambda arrays: program.function(**arrays))(arrays).jaxpr))
    shapes, work = {each.shape for each in arrays.values()}, 0.0
    for equation, repeats in equations:
        own = [getattr(each.aval, "shape", ()) for each in (*equation.invars, *equation.outvars)]
        shapes.update(own)
        terms = 1
        if equation.primitive.name == "dot_general":
            terms = math.prod(own[0][axis] for axis in equation.params["dimension_numbers"][0][0])
        work += repeats * (max(map(math.prod, own), default=0) + math.prod(own[-1] if own else ()) * terms)
    weights = {math.prod(each.shape_at(1, 1)) for each in program.weights}
    return Survey(
        {size for shape in shapes for size in shape},
        max(set(map(math.prod, shapes)) - weights, default=0),
        work,
        any(equation.primitive.name == "while" for equation, _ in equations),
    )


def halved(batch: int, time: int) -> tuple[int, int]:
    return (batch // 2, time) if batch > 1 and time < 1024 * batch else (batch, time // 2)


def large_sizes(program: Program, least: int) -> tuple[int, int] | None:
    """The largest B and T within the limits, if they hold more than `least` tokens."""
    letters = {size for tensor in program.entry.inputs for size in tensor.shape}
    batch = (LARGEST[0] if "T" in letters else LARGEST[1]) if "B" in letters else 1
    time = LARGEST[1] if "T" in letters else 1
    while batch * time > least:
        found = survey(program, batch, time)
        excess = max(found.elements / MOST_ELEMENTS, found.work / MOST_WORK)
        if excess <= 1:
            return batch, time
        # The work may grow as the square of the tokens.
        for _ in range(math.ceil(math.log2(excess) / 2)):
            batch, time = halved(batch, time)
    return None
