"""Training with our PyTorch module, beside a plain one."""
