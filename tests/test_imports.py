"""Imports point one way, from the JAX functions to the runtime."""

import ast
import re
import sys
from pathlib import Path

import dragon_iree
from tests.commands import succeed

PACKAGE = Path(dragon_iree.__file__).parent
HEAVY = {"jax", "triton", "torch", "iree.compiler", "iree.runtime", "build_tools"}
OUR_JAX = "dragon_iree.jax"
# Beside these, any part may use the standard library, light libraries and `_core` and `_platform`.
ALLOWED = {
    "reference": set(),
    "ops": {"jax"},
    "kernels": {"triton"},
    "bundle": set(),
    "compiler": {"ops", "kernels", "bundle", "reference", "jax", "iree.compiler"},
    "runtime": {"bundle", "iree.runtime"},
    "conformance": {"runtime", "reference", "bundle"},
    "_tokenizers": set(),
    "_checkpoints": {"_tokenizers"},
    "models": {"compiler", "runtime", "bundle", "ops", "jax", "_checkpoints", "_tokenizers"},
    "export": {"compiler", "bundle", "models", "_checkpoints", "_tokenizers"},
    "_frameworks": {"runtime", "bundle", "compiler"},
    "torch": {"_frameworks", "runtime", "bundle", "_checkpoints", "_tokenizers"},
    "_server": {"models", "_tokenizers"},
    "_trainer": {"torch", "_tokenizers"},
    OUR_JAX: {"_frameworks", "runtime", "bundle", "ops", "jax", "_checkpoints"},
    "cli": {
        "compiler",
        "runtime",
        "bundle",
        "conformance",
        "models",
        "export",
        "_checkpoints",
        "_tokenizers",
        "_trainer",
        "_server",
    },
    "__main__": {"cli"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_part_imports_only_what_it_may():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        part = OUR_JAX if part == "jax" else part
        names = [re.sub(r"^dragon_iree\.(?!jax\b)", "", f"{name}.") for name in imported(path)]
        used = {each for each in HEAVY | ALLOWED.keys() if any(name.startswith(f"{each}.") for name in names)}
        found.setdefault(part, set()).update(used - {part})
    assert found["compiler"] == ALLOWED["compiler"]
    assert {
        part: used - ALLOWED.get(part, set())
        for part, used in found.items()
        if used - ALLOWED.get(part, set())
    } == {}


def test_the_runtime_and_the_command_line_load_no_compiler():
    """The full install has them, so only their absence from sys.modules can show it."""
    program = "import sys, dragon_iree.cli, dragon_iree.compiler; print(*sys.modules)"
    loaded = set(succeed(sys.executable, "-c", program).split())
    assert loaded & HEAVY == {"iree.runtime"}


def test_a_name_that_the_lazily_loaded_kernels_lack_is_an_attribute_error():
    """pickle looks for a function's module by asking each, and so does torch.compile's cache."""
    from dragon_iree.kernels.triton import bodies

    assert [hasattr(bodies, name) for name in ("torch", "__wrapped__", "a.b", "sums")] == [False] * 3 + [True]
