"""Rewrites a JAX function in terms of what IREE compiles correctly, or refuses it.

IREE's lowering of StableHLO is not XLA's: a long sum is one running total, a scatter writes where an index
points, and much of it fails with free sizes. `table.py` says what becomes of each of JAX's primitives.
"""
