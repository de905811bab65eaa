"""Tensor-core kernels in Triton, compiled to PTX when a bundle is built.

`bodies` has the kernels, and the modules named after the ops have their launches.
"""

from dragon_iree.kernels.triton import attention, layer, projection, tail

__all__ = ["attention", "layer", "projection", "tail"]
