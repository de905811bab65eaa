"""A size as a formula of B and T, so that it can be known without the module's device.

A formula is steps such as `muli B T; muli $0 96; align $1 64`, named after MLIR's integer ops. An operand is
a letter, a number or an earlier step, and the last step is the answer.
"""

import operator
from collections.abc import Callable


def _quotient(a: int, b: int) -> int:
    """Rounded toward zero."""
    return a // b if a * b >= 0 else -(-a // b)


OPERATIONS: dict[str, Callable[..., int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
    "align": lambda size, grain: -(-size // grain) * grain,
    "select": lambda condition, a, b: a if condition else b,
    **dict.fromkeys(("divsi", "divui"), _quotient),
    **dict.fromkeys(("remsi", "remui"), lambda a, b: a - b * _quotient(a, b)),
    **dict.fromkeys(("maxsi", "maxui"), max),
    **dict.fromkeys(("minsi", "minui"), min),
    **{sign + name: getattr(operator, name) for sign in "su" for name in ("lt", "le", "gt", "ge")},
}


def evaluate(formula: str, batch: int, time: int) -> int:
    """Raises ValueError where the text is no formula."""
    known, answer = {"B": batch, "T": time}, 0
    try:
        for number, step in enumerate(formula.split(";") if formula else ()):
            name, *operands = step.split()
            answer = OPERATIONS[name](*(known[each] if each in known else int(each) for each in operands))
            known[f"${number}"] = answer
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        raise ValueError(f"{step.strip()!r} is no step of a formula") from None
    return answer
