"""The integer formulas of the kernel templates."""

import operator

import pytest

from dragon_iree.compiler.lowering.integers import steps

OPERATIONS = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "divui": operator.floordiv,
    "remui": operator.mod, "andi": operator.and_, "ori": operator.or_, "shli": operator.lshift,
    "shrui": operator.rshift, "minsi": min, "maxsi": max, "eq": operator.eq, "ne": operator.ne,
    "slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge,
    "select": lambda condition, chosen, otherwise: chosen if condition else otherwise,
}  # fmt: skip


@pytest.mark.parametrize("a", [0, 7, 64])
def test_the_steps_compute_what_python_does(a):
    formulas = """
        b = cdiv(a, 4) * 4 - a % 3
        c = b
        d = min(a, 9) if a > 3 and b != 64 or c == 0 else max(b >> 1 & 6, 1 << 2 | a // 5)
    """
    values, expected = {"a": a}, {"a": a}
    for result, kind, operation, operands in steps(formulas):
        assert result not in values
        values[result] = (
            int(operation) if kind == "constant" else OPERATIONS[operation](*map(values.get, operands))
        )
    exec("if True:" + formulas, {"cdiv": lambda size, tile: -(-size // tile)}, expected)
    assert {name: values[name] for name in expected} == expected


@pytest.mark.parametrize("formula", ["a = -b", "a, b = 1, 2", "a = 0 < b < 3", "a = 1.5"])
def test_anything_else_is_an_error(formula):
    with pytest.raises(SyntaxError):
        steps(formula)
