"""The four calls that a module and a plan share: their defaults, options and refusals."""

import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dragon_iree._core import shapes
from dragon_iree._core.dtypes import ELEMENTS, F32, dtype_name
from dragon_iree._core.errors import DragonError
from dragon_iree._core.pattern import BlockPattern
from dragon_iree.runtime._arguments import (
    batch_and_time,
    document_starts,
    floating,
    gradient_names,
    integers,
    row_lengths,
    shaped,
)
from dragon_iree.runtime._array import DeviceArray
from dragon_iree.runtime.backends.storage import Pool
from dragon_iree.runtime.calls.engine import TRANSFERS, Engine

MOST_CONSTANTS = 64


class LowrankGradients(NamedTuple):
    x: DeviceArray | None
    weight: DeviceArray | None
    bias: DeviceArray | None


class RecurrentGradients(NamedTuple):
    query: DeviceArray | None
    value: DeviceArray | None
    rho: DeviceArray | None
    decay: DeviceArray | None


class Calls:
    """Arguments are NumPy arrays or DeviceArrays. A call returns when its results are ready."""

    def __init__(self, engine: Engine, pool: Pool, sizes: tuple[int, int] | None = None) -> None:
        self._engine, self._pool, self._sizes = engine, pool, sizes
        manifest = engine.manifest
        self._heads, self._embd, self._latent = manifest.heads, manifest.embd, manifest.latent
        self._weight_shapes = shapes.weight_shapes(self._heads, self._embd, self._latent)
        self._constants: dict[Any, DeviceArray] = {}

    def to_device(self, array: Any, dtype: Any = None) -> DeviceArray:
        """Copies an array to the device once, for many calls.

        `dtype` defaults to the bundle's. Pass "f32" for `rho`, `decay`, `bias`, `mask` and `grad_rho`,
        and "i32" for a compiled function's integers.
        """
        if isinstance(dtype, str) and dtype == "i32":
            array, name = integers("array", array), dtype
        else:
            array, name = (
                floating("array", array),
                dtype_name(self._engine.manifest.dtype if dtype is None else dtype),
            )
        array = self._engine.within_reach(array)
        with self._engine.device.lock:
            return self._engine.upload(self._pool, array, ELEMENTS[name], self._engine.usage[TRANSFERS])

    def relu_lowrank(
        self, x: Any, weight: Any, bias: Any = None, threshold: Any = 0.0, mask: Any = None
    ) -> DeviceArray:
        """y[b,h,t,n] = max(sum_d x[b,h',t,d] * weight[h,d,n] + bias[h,n] - threshold, 0) * mask[n]"""
        inputs = self._lowrank_inputs(x, weight, bias, threshold, mask)
        return self._run("relu_lowrank", inputs, ("y",))["y"]

    def relu_lowrank_backward(
        self,
        x: Any,
        weight: Any,
        grad: Any,
        bias: Any = None,
        threshold: Any = 0.0,
        mask: Any = None,
        *,
        needs: str | Iterable[str] | None = None,
    ) -> LowrankGradients:
        """The gradients that `needs` names. By default, those of `x`, `weight` and a given `bias`."""
        names = LowrankGradients._fields
        wanted = names[: 2 if bias is None else 3] if needs is None else gradient_names(needs, names)
        inputs = self._lowrank_inputs(x, weight, bias, threshold, mask)
        batch, _, time, _ = inputs["x"].shape
        inputs["grad"] = shaped("grad", grad, ((batch, self._heads, time, self._latent),))
        results = self._run("relu_lowrank_backward", inputs, wanted)
        if "weight" in wanted:
            results["weight"]._shape = inputs["weight"].shape
        if "bias" in wanted:
            shape = inputs["bias"].shape if bias is None else floating("bias", bias).shape
            if shape[0] != self._heads:
                results["bias"] = self.to_device(np.asarray(results["bias"]).sum(0), F32)
            results["bias"]._shape = shape
        return LowrankGradients(*(results[name] if name in wanted else None for name in names))

    def recurrent_attention(
        self,
        query: Any,
        value: Any,
        rho: Any = None,
        decay: Any = None,
        *,
        history: bool = False,
        final_state: bool = True,
        inplace: bool = False,
        reset: Any = None,
        lengths: Any = None,
    ) -> tuple[Any, ...]:
        """For each token: context[t] = query[t] @ S, then S = decay * (S + outer(query[t], value[t])).

        Returns the context and the final rho, or None for it without `final_state`. With `history`, the
        state before each token comes third. `inplace` updates a `rho` on the device, and returns it.
        `reset` [B,T] marks the tokens that start a document, and from `lengths` [B] on a row is padding.
        """
        inputs = self._recurrent_inputs(query, value, rho, decay, reset, lengths)
        if inplace:
            self._check_in_place(inputs, final_state)
        # The history comes first, as it reads the rho that `inplace` overwrites.
        states = (self._run("recurrent_attention", inputs, ("history",))["history"],) if history else ()
        wanted = ("context", "rho") if final_state else ("context",)
        results = self._run("recurrent_attention", inputs, wanted, ("rho",) if inplace else ())
        return results["context"], results["rho"] if final_state else None, *states

    def recurrent_attention_backward(
        self,
        query: Any,
        value: Any,
        grad_context: Any,
        rho: Any = None,
        decay: Any = None,
        grad_rho: Any = None,
        *,
        needs: str | Iterable[str] | None = None,
        reset: Any = None,
        lengths: Any = None,
    ) -> RecurrentGradients:
        """The gradients that `needs` names, by default all four. `grad_rho` is the final rho's."""
        names = RecurrentGradients._fields
        wanted = names if needs is None else gradient_names(needs, names)
        inputs = self._recurrent_inputs(query, value, rho, decay, reset, lengths)
        batch, _, time, embd = inputs["value"].shape
        inputs["grad_context"] = shaped("grad_context", grad_context, ((batch, self._heads, time, embd),))
        if grad_rho is not None:
            inputs["grad_rho"] = shaped("grad_rho", grad_rho, ((batch, self._heads, self._latent, embd),))
        results = self._run("recurrent_attention_backward", inputs, wanted)
        return RecurrentGradients(*(results[name] if name in wanted else None for name in names))

    def _run(
        self, op: str, inputs: dict[str, Any], wanted: tuple[str, ...], inplace: tuple[str, ...] = ()
    ) -> dict[str, DeviceArray]:
        if not wanted:
            return {}
        signature = self._engine.select(op, inputs["x" if "x" in inputs else "value"].shape, inputs, wanted)
        return self._engine.run(self._pool, signature, inputs, inplace)

    def _constant(self, key: Any, make: Callable[[], Any]) -> DeviceArray:
        """A default, a threshold or a pattern's mask, copied to the device the first time only."""
        if (array := self._constants.get(key)) is None:
            if len(self._constants) >= MOST_CONSTANTS:
                self._constants.clear()
            array = self._constants[key] = self.to_device(make(), F32)
        return array

    def _lowrank_inputs(self, x: Any, weight: Any, bias: Any, threshold: Any, mask: Any) -> dict[str, Any]:
        heads, latent, x = self._heads, self._latent, floating("x", x)
        batch, time = self._sizes or batch_and_time(x)
        x = shaped("x", x, shapes.input_shapes(batch, heads, time, self._embd))
        weight = shaped("weight", weight, self._weight_shapes)

        if bias is None:
            bias = self._constant("bias", lambda: np.zeros((heads, latent)))
        else:
            bias = shaped("bias", bias, shapes.bias_shapes(heads, latent))
            if bias.shape[0] != heads:
                bias = np.broadcast_to(bias, (heads, 1, latent))

        if type(threshold) is not float:
            threshold = shaped("threshold", threshold, ((),), any_real=True)
        if type(threshold) is not DeviceArray:
            level = float(threshold)
            threshold = self._constant(struct.pack("d", level), lambda: level)

        if mask is None:
            mask = self._constant("mask", lambda: np.ones(latent))
        elif isinstance(pattern := mask, BlockPattern):
            mask = self._constant(pattern, lambda: pattern.mask(latent))
        else:
            mask = shaped("mask", mask, shapes.mask_shapes(latent), any_real=True)
        return {"x": x, "weight": weight, "bias": bias, "threshold": threshold, "mask": mask}

    def _recurrent_inputs(
        self, query: Any, value: Any, rho: Any, decay: Any, reset: Any, lengths: Any
    ) -> dict[str, Any]:
        heads, embd, latent, query = self._heads, self._embd, self._latent, floating("query", query)
        batch, time = self._sizes or batch_and_time(query)
        inputs = {
            "query": shaped("query", query, ((batch, heads, time, latent),)),
            "value": shaped("value", value, shapes.input_shapes(batch, heads, time, embd)),
        }
        if rho is not None:
            inputs["rho"] = shaped("rho", rho, ((batch, heads, latent, embd),))
        if decay is None:
            inputs["decay"] = self._constant("decay", lambda: np.ones(heads))
        else:
            inputs["decay"] = shaped("decay", decay, ((heads,),))
        if reset is not None:
            inputs["starts"] = document_starts(reset, batch, time)
        if lengths is not None:
            inputs["lengths"] = row_lengths(lengths, batch, time)
        return inputs

    def _check_in_place(self, inputs: dict[str, Any], final_state: bool) -> None:
        rho, device = inputs.get("rho"), self._engine.device
        if type(rho) is not DeviceArray or rho._device is not device or rho._dtype != F32:
            got = repr(rho) if rho is None or type(rho) is DeviceArray else "a host array"
            raise DragonError(
                f"rho: got {got}, and inplace=True needs an f32 array on {device.name}; "
                "pass an earlier result, or to_device(rho, 'f32')"
            )
        if not final_state:
            raise DragonError("final_state: got False, and inplace=True needs the final state")
        if rho is inputs["query"] or rho is inputs["value"]:
            raise DragonError(
                "rho: got the same array as query or value, and inplace=True would overwrite it"
            )
