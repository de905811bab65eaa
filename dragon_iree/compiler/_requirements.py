"""Finds out what is installed, without the time that importing it takes."""

import importlib.util
from importlib import metadata

from dragon_iree._core.errors import DragonError

# The slim install lacks these. Each module, and the package that has it.
COMPILER = {
    "jax": "jax",
    "iree.compiler": "iree-base-compiler",
    "jinja2": "jinja2",
    "platformdirs": "platformdirs",
}
# Each has run the kernels on a GPU, and CI compiles them with each.
TRITONS = "3.7.1", "3.8", "3.9"


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def has_triton() -> bool:
    """PyTorch brings a Triton of its own, which may be too old for the kernels."""
    try:
        return is_installed("triton") and f"{metadata.version('triton').partition('+')[0]}.".startswith(
            tuple(f"{each}." for each in TRITONS)
        )
    except metadata.PackageNotFoundError:
        return False


def require_compiler() -> None:
    if missing := [package for module, package in COMPILER.items() if not is_installed(module)]:
        raise DragonError(
            f"building needs {', '.join(missing)}, and this install has only the runtime; "
            "install dragon-iree in full, or build on another machine"
        )
