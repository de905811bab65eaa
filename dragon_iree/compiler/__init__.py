"""Builds bundles: export to StableHLO, splice in the custom dispatches, compile. It needs no GPU."""

from dragon_iree.compiler._build import build

__all__ = ["build"]
