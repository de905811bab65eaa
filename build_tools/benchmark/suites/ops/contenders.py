"""Each way to run a row. `prepare` compiles it and returns the call to time, and a way to get its results."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from build_tools.benchmark.suites.ops import numpy_peer, problem
from build_tools.benchmark.suites.ops.cases import SCALING, Contender, bundle_name
from build_tools.benchmark.suites.ops.formulas import FORMULAS, Arrays, Framework, with_gradients
from build_tools.benchmark.suites.ops.rows import AUTOGRAD, OURS, Row
from dragon_iree import runtime
from dragon_iree import torch as in_torch
from dragon_iree.conformance._timing import place


class Prepared(NamedTuple):
    call: Callable[[], Any]
    results: Callable[[], Arrays]


def _ours(row: Row, inputs: Arrays, bundles: Path, **variant: str) -> Prepared:
    device = variant.get("target", problem.DEVICE).partition("-")[0]
    module = runtime.load(bundles / bundle_name(row, variant), device)
    call = row.workload.bind(
        module, place(module, {name: problem.to_numpy(array) for name, array in inputs.items()})
    )
    return Prepared(call, call)


def _autograd(row: Row, inputs: Arrays, bundles: Path) -> Prepared:
    in_torch.use(bundles / row.bundle)
    query, value = (inputs[name].requires_grad_() for name in ("query", "value"))

    def call() -> Arrays:
        context, final = in_torch.recurrent_attention(query, value, inputs["rho"], inputs["decay"])
        dquery, dvalue = torch.autograd.grad(context, (query, value), inputs["grad_context"])
        problem.synchronize()
        return {"context": context.detach(), "final": final.detach(), "dquery": dquery, "dvalue": dvalue}

    return Prepared(call, call)


def _numpy(row: Row, inputs: Arrays, chunk: int) -> Prepared:
    # Copies, since NumPy asks for huge pages under its own arrays.
    call = numpy_peer.prepare(
        row.workload, {name: each.numpy().copy() for name, each in inputs.items()}, chunk
    )
    return Prepared(call, call)


def _scaling(row: Row, inputs: Arrays) -> Prepared:
    state = inputs["rho"].numpy().copy()
    return Prepared(lambda: np.multiply(state, -1, out=state), dict)


def _torch(row: Row, inputs: Arrays, mode: str | None, chunk: int) -> Prepared:
    formula = functools.partial(FORMULAS[row.workload.op], problem.TORCH, chunk=chunk)
    run = with_gradients(row.workload, formula, problem.TORCH.vjp)

    def in_place(inputs: Arrays) -> Arrays:
        results = run(inputs)
        return {"context": results["context"], "final": inputs["rho"].copy_(results["final"])}

    if problem.DEVICE == "cuda":
        # Its many compile workers would starve the peers that compile on one thread.
        os.nice(5)
    for tensor in inputs.values():
        # Otherwise max-autotune's CUDA graph copies each input before every call.
        torch._dynamo.mark_static_address(tensor)
    eager = in_place if row.workload.inplace else run
    compiled = eager if mode is None else torch.compile(eager, mode=mode, dynamic=False)

    def call() -> Arrays:
        results = compiled(inputs)
        problem.synchronize()
        return results

    return Prepared(call, call)


def _jax(row: Row, inputs: Arrays, chunk: int, precision: str) -> Prepared:
    import jax
    import jax.numpy as jnp

    einsum = functools.partial(jnp.einsum, precision=precision)
    formula = FORMULAS[row.workload.op]
    run = with_gradients(
        row.workload,
        functools.partial(
            formula, Framework(jnp, jnp.arange, einsum, jnp.astype, jax.nn.relu, jax.vjp), chunk=chunk
        ),
        jax.vjp,
    )
    problem.synchronize()
    arrays = {name: jnp.array(jnp.from_dlpack(tensor), copy=True) for name, tensor in inputs.items()}
    donated = {"rho": arrays.pop("rho")} if row.workload.inplace else {}
    compiled = jax.jit(lambda donated, arrays: run(donated | arrays), donate_argnums=0)

    def call() -> Arrays:
        results = compiled(donated, arrays)
        if donated:
            donated["rho"] = results["final"]
        next(iter(results.values())).block_until_ready()
        return results

    return Prepared(call, lambda: jax.block_until_ready(call()))


def _fla(row: Row, inputs: Arrays, chunk: int) -> Prepared:
    """flash-linear-attention writes before it reads, so its keys and values are ours a token late.

    Only its own kernels are timed. The shift, its layout and the last token's update come free.
    """
    os.environ["TRITON_F32_DEFAULT"] = "tf32x3"
    from fla.ops import simple_gla

    def kernel(q: Any, k: Any, v: Any, state: Any, log_decay: Any) -> Any:
        options = {"g_gamma": log_decay, "scale": 1.0, "initial_state": state, "output_final_state": True}
        if chunk == 1:
            return simple_gla.fused_recurrent_simple_gla(q, k, v, **options)
        return simple_gla.chunk_simple_gla(q, k, v, chunk_size=chunk, **options)

    def late(tokens: Any) -> Any:
        return torch.cat([torch.zeros_like(tokens[:, :1]), tokens[:, :-1]], 1)

    query, value = (
        inputs[name].detach().requires_grad_(name in row.workload.gradients) for name in ("query", "value")
    )
    g, q = inputs["decay"][:, None, None], query.transpose(1, 2).contiguous()
    operands = q, late(q), late((g * value).to(value.dtype).transpose(1, 2)).contiguous()
    rest = inputs["rho"] / g, inputs["decay"].log()
    grad = inputs["grad_context"].transpose(1, 2).contiguous()

    def call() -> Any:
        context, state = kernel(*operands, *rest)
        gradients = torch.autograd.grad(context, operands, grad) if row.workload.gradients else ()
        problem.synchronize()
        return context, state, gradients

    # Detached, so that the timed backward pass stops at fla's own inputs.
    attached, operands = (
        operands,
        tuple(each.detach().requires_grad_(each.requires_grad) for each in operands),
    )

    def results() -> Arrays:
        context, state, gradients = call()
        last = query[:, :, -1, :, None].float() * value[:, :, -1, None, :].float()
        found = {"context": context.transpose(1, 2), "final": g * (state + last)}
        if gradients:
            found["dquery"], found["dvalue"] = torch.autograd.grad(attached, (query, value), gradients)
        return {name: array.detach() for name, array in found.items()}

    return Prepared(call, results)


def prepare(contender: Contender, row: Row, inputs: Arrays, bundles: Path) -> Prepared:
    ways: dict[str, Callable[..., Prepared]] = {
        OURS: functools.partial(_ours, bundles=bundles),
        AUTOGRAD: functools.partial(_autograd, bundles=bundles),
        "torch.compile": functools.partial(_torch, mode="default"),
        "torch.compile max-autotune": functools.partial(_torch, mode="max-autotune"),
        "PyTorch": functools.partial(_torch, mode=None),
        "NumPy": _numpy,
        SCALING: _scaling,
        "jax.jit": _jax,
        "fla": _fla,
    }
    return ways[OURS if "target" in contender.variant else contender.name](row, inputs, **contender.variant)
