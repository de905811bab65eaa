"""Exports the ops to StableHLO, splices in the kernels, compiles with IREE, and writes a bundle."""

from dragon_iree.compiler._requirements import require_compiler

require_compiler()

from dragon_iree.compiler._build import build, choices  # noqa: E402
from dragon_iree.compiler._functions import Function, build_functions  # noqa: E402

__all__ = ["Function", "build", "build_functions", "choices"]
