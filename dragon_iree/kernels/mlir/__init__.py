"""Kernels in MLIR, for CPUs and any GPU.

Their templates are in `mlir/tiled/`, and the modules named after the ops have their launches.
"""

from dragon_iree.kernels.mlir import attention, layer, projection, sampling, tail

__all__ = ["attention", "layer", "projection", "sampling", "tail"]
