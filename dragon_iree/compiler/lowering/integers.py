"""Breaks integer formulas in a template into the steps of MLIR's arith dialect.

Kernels are mostly index arithmetic. `row = tile // 4 % down` says on one line what takes three ops.
A name is the SSA value of that name. Division and shifts are unsigned; comparisons are signed.
"""

import ast
import textwrap
from typing import NamedTuple

OPERATIONS = {
    ast.Add: "addi",
    ast.Sub: "subi",
    ast.Mult: "muli",
    ast.FloorDiv: "divui",
    ast.Mod: "remui",
    ast.BitAnd: "andi",
    ast.BitOr: "ori",
    ast.BitXor: "xori",
    ast.LShift: "shli",
    ast.RShift: "shrui",
}
LOGIC = {ast.And: "andi", ast.Or: "ori"}
PREDICATES = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}
FUNCTIONS = {"min": "minsi", "max": "maxsi"}


class Step(NamedTuple):
    """`kind` is "constant", "compare", "logic", "select" or "arithmetic"."""

    result: str
    kind: str
    operation: str
    operands: tuple[str, ...]


def steps(formulas: str) -> list[Step]:
    """`formulas` is assignments in Python's syntax, which may call min, max and cdiv."""
    found: list[Step] = []

    def value(node: ast.expr, name: str, *, whole: bool = False) -> str:
        def step(kind: str, operation: str, *operands: ast.expr) -> str:
            names = tuple(value(operand, name) for operand in operands)
            found.append(Step(name if whole else f"{name}.{len(found)}", kind, operation, names))
            return found[-1].result

        match node:
            case ast.Name(known) if not whole:
                return known
            case ast.Name():
                return step("arithmetic", "addi", node, ast.Constant(0))
            case ast.Constant(int(number)):
                return step("constant", str(int(number)))
            case ast.BinOp(left, operator, right):
                return step("arithmetic", OPERATIONS[type(operator)], left, right)
            case ast.BoolOp(logic, [left, *rest]):
                right = rest[0] if len(rest) == 1 else ast.BoolOp(logic, rest)
                return step("logic", LOGIC[type(logic)], left, right)
            case ast.Compare(left, [predicate], [right]):
                return step("compare", PREDICATES[type(predicate)], left, right)
            case ast.IfExp(condition, chosen, otherwise):
                return step("select", "select", condition, chosen, otherwise)
            case ast.Call(ast.Name("cdiv"), [size, tile]):
                padded = ast.BinOp(size, ast.Add(), ast.BinOp(tile, ast.Sub(), ast.Constant(1)))
                return step("arithmetic", "divui", padded, tile)
            case ast.Call(ast.Name(function), [left, right]):
                return step("arithmetic", FUNCTIONS[function], left, right)
        raise SyntaxError(f"not an integer formula: {ast.unparse(node)}")

    for statement in ast.parse(textwrap.dedent(formulas).strip()).body:
        match statement:
            case ast.Assign([ast.Name(name)], formula):
                value(formula, name, whole=True)
            case _:
                raise SyntaxError(f"not an assignment to one name: {ast.unparse(statement)}")
    return found
