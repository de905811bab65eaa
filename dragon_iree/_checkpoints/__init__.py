"""Checkpoints as people save them, and as we do. It needs neither PyTorch nor JAX."""

from dragon_iree._checkpoints.checkpoint import Checkpoint, read, save
from dragon_iree._checkpoints.tensors import checked

__all__ = ["Checkpoint", "checked", "read", "save"]
