"""Step 1: each entry point as a JAX function with named, typed tensors."""
