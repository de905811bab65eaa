"""The runtime's four calls on top of the JAX ops, so that the same cases judge them."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

from dragon_iree import ops
from dragon_iree.ops._primitive import lowering


class JaxModule:
    """Gradients come from `jax.vjp`. `how` is the lowering that the primitives run under."""

    def __init__(self, how=None):
        self.how = how

    def relu_lowrank(self, *args, **kwargs):
        with lowering(self.how):
            return ops.relu_lowrank(*args, **kwargs)

    def recurrent_attention(self, *args, **kwargs):
        with lowering(self.how):
            return ops.recurrent_attention(*args, **kwargs)

    def _gradients(self, op, inputs, needs, cotangent):
        with lowering(self.how):
            wanted = {name: jnp.asarray(inputs[name]) for name in needs}
            (gradients,) = jax.vjp(lambda wanted: op(**inputs | wanted), wanted)[1](cotangent)
        return SimpleNamespace(**dict.fromkeys(inputs) | gradients)

    def relu_lowrank_backward(self, x, weight, grad, bias=None, threshold=0.0, mask=None, *, needs=None):
        needs = needs or ("x", "weight", "bias")[: 2 if bias is None else 3]
        inputs = {
            "x": x,
            "weight": weight.astype(np.float32),
            "bias": bias,
            "threshold": threshold,
            "mask": mask,
        }
        return self._gradients(ops.relu_lowrank, inputs, needs, jnp.asarray(grad))

    def recurrent_attention_backward(
        self, query, value, grad_context, rho=None, decay=None, grad_rho=None, *, needs=None, **packed
    ):
        needs = needs or ("query", "value", "rho", "decay")
        if rho is None and "rho" in needs:
            rho = np.zeros((*query.shape[:2], query.shape[3], value.shape[3]), np.float32)
        decay = np.ones(query.shape[1], np.float32) if decay is None else decay
        inputs = {
            "query": query,
            "value": value,
            "rho": rho,
            "decay": decay,
            "final_state": grad_rho is not None,
            **packed,
        }
        return self._gradients(ops.recurrent_attention, inputs, needs, (jnp.asarray(grad_context), grad_rho))
