"""The two ops, beside PyTorch, JAX, NumPy and flash-linear-attention."""
