"""Kernels written in MLIR, for CPUs, Vulkan and CUDA. Their templates are in `mlir/tiled/`."""
