"""The operations as JAX functions with hand-written VJPs. `jit`, `grad` and `vmap` work on them."""

from dragon_iree.ops.attention.recurrent_attention import recurrent_attention
from dragon_iree.ops.layer.stack import bdh_layers
from dragon_iree.ops.projection.merge_heads import merge_heads
from dragon_iree.ops.projection.relu_lowrank import relu_lowrank

__all__ = ["bdh_layers", "merge_heads", "recurrent_attention", "relu_lowrank"]
