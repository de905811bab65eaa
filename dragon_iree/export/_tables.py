"""A schedule as flat tables of integers, which the runners in C and in JavaScript both read.

library/internal.h says what an operand, a place and each command are.
"""

import math
from typing import Any

from dragon_iree import bundle
from dragon_iree.bundle._schedule import Copy, Fill, Launch, Place, Steps

# A formula's operations, as the runners name them. Sizes are never negative, so a sign makes no difference.
OPERATIONS = {
    **{f"{name}i": name for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"{name}{sign}i": name for name in ("div", "rem", "min", "max", "shr") for sign in "su"},
    **{f"{sign}{name}": name for name in ("lt", "le", "gt", "ge") for sign in "su"},
    **{name: name for name in ("eq", "ne", "align", "select")},
}


def tensors(entry: bundle.Entry, aliases: list[str]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for number, tensor in enumerate((*entry.inputs, *entry.results)):
        is_result = number >= len(entry.inputs)
        same = entry.inputs.index(tensor) if is_result and tensor in entry.inputs else -1
        parameter = f"{'out' if is_result else 'in'}_{tensor.name.replace('.', '_')}"
        while any(each["parameter"] == parameter for each in found):
            parameter += "_"
        found.append({
            "name": tensor.name, "parameter": parameter, "type": str(tensor).partition(": ")[2],
            "dtype": tensor.dtype, "elements": math.prod(tensor.shape_at(1, 1)),
            "batches": tensor.shape.count("B"), "times": tensor.shape.count("T"),
            "input": same, "in_place": same >= 0 and tensor.name in aliases,
        })  # fmt: skip
    return found


class Writer:
    """`offsets` are those of the schedule's weights, within one buffer. All entry points share `numbers`."""

    def __init__(self, offsets: list[int]) -> None:
        self._offsets, self.numbers = offsets, {0: 0}

    def _number(self, number: int) -> int:
        return -1 - self.numbers.setdefault(number, len(self.numbers))

    def entry(self, entry: bundle.Entry, schedule: Steps, scratch: str, aliases: list[str]) -> dict[str, Any]:
        names = {"B": 0, "T": 1} | {f"={number}": 2 + number for number in range(len(entry.results))}
        first, steps, zero = len(names), dict[tuple[Any, ...], int](), self._number(0)

        def size(operand: str) -> int:
            return names[operand] if operand in names else self._number(int(operand))

        def step(operation: str, *operands: int) -> int:
            return first + steps.setdefault((operation, *operands, zero)[:4], len(steps))

        def evaluate(formula: str) -> int:
            last = zero
            for number, text in enumerate(formula.split(";") if formula else ()):
                operation, *operands = text.split()
                last = names[f"${number}"] = step(OPERATIONS[operation], *map(size, operands))
            return last

        def place(given: Place) -> list[int]:
            (buffer, offset), weights = given, len(entry.inputs) + len(entry.results) + 1
            if buffer < weights:
                return [buffer, size(offset)]
            start = self._offsets[buffer - weights]
            moved = self._number(start) if offset == "0" else step("add", self._number(start), size(offset))
            return [weights, moved]

        def words(command: Launch | Fill | Copy) -> list[Any]:
            if isinstance(command, Fill):
                how = size(command.length), size(command.pattern), command.pattern_bytes
                return ["fill", *place(command.target), *how]
            if isinstance(command, Copy):
                return ["copy", *place(command.source), *place(command.target), size(command.length)]
            counts = len(command.buffers), len(command.constants)
            places = (word for each in command.buffers for word in place(each))
            return [
                "launch",
                command.kernel,
                *map(size, command.grid),
                *counts,
                *places,
                *map(size, command.constants),
            ]

        scratch_bytes = evaluate(scratch)
        evaluate(schedule.formula)
        commands, own = list(map(words, schedule.commands)), tensors(entry, aliases)
        letters = {"batch": "batches", "time": "times"}
        return {
            "name": entry.name, "tensors": own, "inputs": len(entry.inputs), "steps": list(steps),
            "scratch": scratch_bytes, "commands": commands, "values": first + len(steps),
            "letters": [letter for letter, count in letters.items() if any(each[count] for each in own)],
        }  # fmt: skip
