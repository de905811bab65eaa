"""The ops of `dragon_iree.ops` and the BDH model, on our kernels where the device is CUDA."""

from dragon_iree.jax._calls import use
from dragon_iree.jax._model import State, apply, init, initial_state, load, save
from dragon_iree.jax._ops import merge_heads, recurrent_attention, relu_lowrank

__all__ = [
    "State",
    "apply",
    "init",
    "initial_state",
    "load",
    "merge_heads",
    "recurrent_attention",
    "relu_lowrank",
    "save",
    "use",
]
