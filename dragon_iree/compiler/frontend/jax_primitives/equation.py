"""What a rule is given, and what it may do with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import JaxprEqn


class Refusal(Exception):
    """A rule raises it with the reason, and a way round."""


@dataclass(frozen=True)
class Equation:
    """One use of a primitive. `equation[name]` is one of its parameters."""

    traced: JaxprEqn
    # Evaluates a jaxpr on operands, with its primitives rewritten too.
    run: Callable[..., list[Any]]

    def __getitem__(self, name: str) -> Any:
        return self.traced.params[name]

    def get(self, name: str) -> Any:
        return self.traced.params.get(name)

    @property
    def results(self) -> list[Any]:
        """The shape and dtype of each."""
        return [each.aval for each in self.traced.outvars]

    def unchanged(self, *operands: Any) -> Any:
        primitive = self.traced.primitive
        return primitive.bind(*operands, **primitive.get_bind_params(self.traced.params))

    def rewritten(self, function: Callable[..., Any], *operands: Any) -> Any:
        """What a rule calls directly goes to IREE as it is. What it calls through this is rewritten."""
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*operands)
        return jax.tree.unflatten(jax.tree.structure(shapes), self.run(jaxpr, *operands))


# Takes the equation and its operands, and returns what the primitive would.
Rule = Callable[..., Any]


def is_fixed(*sizes: Any) -> bool:
    """Whether none of them depends on B or T."""
    return not any(map(jax.export.is_symbolic_dim, sizes))
