"""What the PyTorch and the JAX ops share: where their kernels come from."""
