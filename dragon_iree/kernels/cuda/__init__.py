"""Tensor-core kernels in Triton, compiled to PTX when a bundle is built."""
