"""The last steps for a target whose kernels become an object file, which a schedule drives without IREE."""

from pathlib import Path

import numpy as np
from iree.compiler import ir

from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.errors import DragonError
from dragon_iree.compiler.lowering.builders import walk

CONSTANT = "constant:"


def flags(file: Path) -> tuple[str, ...]:
    return (
        "--iree-llvmcpu-link-embedded=false",
        "--iree-llvmcpu-link-static",
        f"--iree-llvmcpu-static-library-output-path={file}",
        "--iree-llvmcpu-debug-symbols=false",
        # With fixed sizes IREE would record an entry point's commands once, outside it.
        "--iree-hal-memoization=false",
        "--iree-hal-indirect-command-buffers=false",
    )


def _content(values: ir.Attribute) -> bytes:
    element = str(values.type.element_type)
    if element in ELEMENTS:
        return np.array([values[index] for index in range(len(values))], ELEMENTS[element]).tobytes()
    return np.array(values).tobytes()


def without_constants(flow: bytes) -> tuple[bytes, dict[str, bytes]]:
    """Turns a function's constant arrays into weights, which a schedule can name. Also returns them."""
    constants: dict[str, bytes] = {}
    with ir.Context():
        module = ir.Module.parse(flow)
        for op in walk(module.operation, "util.global"):
            values = op.attributes["initial_value"] if "initial_value" in op.attributes else None  # noqa: SIM401
            if isinstance(values, ir.DenseElementsAttr):
                constants[name := f"{CONSTANT}{len(constants)}"] = _content(values)
                named = f'#flow.parameter.named<"weights"::"{name}"> : {values.type}'
                op.attributes["initial_value"] = ir.Attribute.parse(named)
        return module.operation.get_asm(binary=True), constants


def named(executables: bytes, library: str) -> bytes:
    """Has the object export `<library>_linked_library_query`. IREE links only where there are several."""
    with ir.Context():
        module = ir.Module.parse(executables)
        module.operation.attributes["sym_name"] = ir.StringAttr.get(library)
        if not (found := walk(module.operation, "hal.executable")):
            raise DragonError("functions: they compute nothing, so there is no kernel to export")
        if len(found) == 1:
            old, new = found[0].attributes["sym_name"].value, f"{library}_linked"
            ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
            ir.SymbolTable.set_symbol_name(found[0], new)
        return module.operation.get_asm(binary=True)
