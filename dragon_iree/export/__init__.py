"""Writes a model, the ops or compiled functions as a C library, or as a folder for the web.

Neither needs Python or IREE's runtime. docs/embedding.md and docs/web.md describe them.
"""

from dragon_iree.export._export import functions, model, ops

__all__ = ["functions", "model", "ops"]
