"""Evaluates a jaxpr by the table of rules, and knows which line of the user's each primitive came from."""

import functools
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import source_info_util
from jax.extend.core import InconclusiveDimensionOperation, JaxprEqn, Literal

from dragon_iree._core.errors import DragonError
from dragon_iree.compiler.frontend.calls import CALL_TARGET, ORIGIN, Calls
from dragon_iree.compiler.frontend.jax_primitives import kernels, table
from dragon_iree.compiler.frontend.jax_primitives.equation import Equation, Refusal

LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *(str(Path(path).parent) + "/" for path in (jax.__file__, Path(__file__).parents[1])),
)


def _line(equation: JaxprEqn) -> str | None:
    """The innermost frame that is in no library."""
    traceback: Any = equation.source_info.traceback
    for frame in traceback.frames if traceback else ():
        if frame.function_name == rewrite.__name__ and frame.file_name == __file__:
            break
        if not frame.file_name.startswith(LIBRARIES):
            return f"{frame.file_name}:{frame.line_num}"
    return None


def _live(jaxpr: Any, wanted: Sequence[bool]) -> list[tuple[JaxprEqn, list[bool]]]:
    """The equations that the wanted results need, each with which of its own are needed."""
    needed = {id(each) for each, is_wanted in zip(jaxpr.outvars, wanted, strict=True) if is_wanted}
    found = []
    for equation in reversed(jaxpr.eqns):
        used = [id(each) in needed for each in equation.outvars]
        if any(used) or equation.effects:
            needed.update(map(id, equation.invars))
            found.append((equation, used))
    return found[::-1]


def _may_be_zero(size: Any) -> bool:
    try:
        return not size >= 1
    except InconclusiveDimensionOperation:
        return True


def _body(equation: JaxprEqn) -> Any:
    """The jaxpr that an equation merely calls, if it does."""
    name, parameters = equation.primitive.name, equation.params
    if name == "cond" and (platforms := parameters.get("branches_platforms")):
        chosen = (each is None or "cpu" in each for each in platforms)
        return next(branch for branch, fits in zip(parameters["branches"], chosen, strict=True) if fits)
    if name not in table.CALLS:
        return None
    return next(parameters[key] for key in ("call_jaxpr", "jaxpr", "call") if key in parameters)


class _Interpreter:
    def __init__(self, entry: str, calls: Calls) -> None:
        self._entry, self._calls, self._origins = entry, calls, calls.origins

    def run(
        self,
        closed: Any,
        *operands: Any,
        wanted: Sequence[bool] | None = None,
        caller: tuple[JaxprEqn, ...] = (),
        within: str | None = None,
    ) -> list[Any]:
        """`caller` are the equations that led here, and `within` the one among them that has a rule."""
        jaxpr = getattr(closed, "jaxpr", closed)
        given = [*getattr(closed, "consts", ()), *operands]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any) -> Any:
            value = atom.val if isinstance(atom, Literal) else values[atom]
            return value if isinstance(value, jax.core.Tracer) else jnp.asarray(value, atom.aval.dtype)

        wanted = wanted or [True] * len(jaxpr.outvars)
        for equation, used in _live(jaxpr, wanted):
            inputs, chain = list(map(read, equation.invars)), (*caller, equation)
            if (body := _body(equation)) is not None:
                inputs = inputs[equation.primitive.name == "cond" :]
                results = self.run(body, *inputs, wanted=used, caller=chain, within=within)
            else:
                results = self._apply(chain, inputs, within)
            values.update(zip(equation.outvars, results, strict=True))
        return [read(each) if keep else None for each, keep in zip(jaxpr.outvars, wanted, strict=True)]

    def _apply(self, chain: tuple[JaxprEqn, ...], operands: list[Any], within: str | None) -> list[Any]:
        traced, name = chain[-1], chain[-1].primitive.name
        self._origins.append(origin := _origin(chain))
        self._calls.may_be_empty |= any(
            _may_be_zero(size) for each in traced.outvars for size in getattr(each.aval, "shape", ())
        )
        try:
            if within and traced.params.get("target_name") == CALL_TARGET:
                raise Refusal(f"one of our ops is within {within}; write the loop or the choice in Python")
            equation = Equation(traced, functools.partial(self.run, caller=chain, within=name))
            with (
                source_info_util.set_name_stack(
                    source_info_util.new_name_stack(f"{ORIGIN}{len(self._origins) - 1}")
                ),
                traced.ctx.manager,
            ):
                results = table.rule_for(traced)(equation, *operands)
        except Refusal as refusal:
            raise DragonError(f"{self._entry}: cannot compile {origin}: {refusal}") from None
        return list(results) if traced.primitive.multiple_results else [results]


def _origin(chain: Sequence[JaxprEqn]) -> str:
    """JAX keeps the jaxpr of a library's function, with the frames of whoever first called it. So the search
    for the user's line ends at the first such function.
    """
    line = None
    for equation in chain:
        line, body = _line(equation) or line, _body(equation)
        source = body and getattr(body, "jaxpr", body).debug_info.func_src_info
        if source and source.partition(" at ")[2].startswith(LIBRARIES) and equation.primitive.name == "jit":
            break
    return f"JAX's {chain[-1].primitive.name}" + (f" at {line}" if line else "")


def rewrite(entry: str, function: Callable[..., Any], operands: Sequence[Any], calls: Calls) -> list[Any]:
    """`function(*operands)`, while an entry point is exported."""
    jaxpr = jax.make_jaxpr(function)(*operands)
    with kernels.recorded_in(calls):
        return _Interpreter(entry, calls).run(jaxpr, *operands)
