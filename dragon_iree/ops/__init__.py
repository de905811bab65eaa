"""Both operations as JAX functions with hand-written VJPs. `jit`, `grad` and `vmap` work on them."""

from dragon_iree.ops._lowrank import relu_lowrank
from dragon_iree.ops._recurrent import recurrent_attention

__all__ = ["recurrent_attention", "relu_lowrank"]
