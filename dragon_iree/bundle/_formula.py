"""A size as a formula of B and T, so that it can be known without the module's device.

A formula is steps such as `muli B T; muli $0 96; align $1 64`, named after MLIR's integer ops. An operand is
a letter, a number or an earlier step, and the last step is the answer.
"""

import operator
from collections.abc import Callable, Sequence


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
    "shli": operator.lshift,
    "shrui": operator.rshift,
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


def operands(formula: str, batch: int, time: int, in_place: Sequence[bool] = ()) -> Callable[[str], int]:
    """Gives the value of any operand. Raises ValueError where the text is no formula."""
    known = {"B": batch, "T": time} | {f"={number}": int(each) for number, each in enumerate(in_place)}

    def value(operand: str) -> int:
        return known[operand] if operand in known else int(operand)

    try:
        for number, step in enumerate(formula.split(";") if formula else ()):
            name, *rest = step.split()
            known[f"${number}"] = OPERATIONS[name](*map(value, rest))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        raise ValueError(f"{step.strip()!r} is no step of a formula") from None
    return value


def evaluate(formula: str, batch: int, time: int) -> int:
    return operands(formula, batch, time)(f"${formula.count(';')}" if formula else "0")
