"""Each way to run a row. `prepare` compiles it and returns the call to time, and a way to get its results."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from build_tools.benchmark import problem
from build_tools.benchmark.formulas import FORMULAS, Arrays, Framework, with_gradients
from build_tools.benchmark.rows import OURS, Row
from dragon_iree import runtime
from dragon_iree._benchmark import place


class Contender(NamedTuple):
    """`variant` holds what there is to choose. A peer's figure is that of its fastest variant."""

    name: str
    variant: dict[str, Any]


class Prepared(NamedTuple):
    call: Callable[[], Any]
    results: Callable[[], Arrays]


def _chunks(row: Row) -> tuple[int, ...]:
    """In f32 arithmetic is the cost, so short chunks win. In bf16 the states' traffic pulls the other way."""
    if row.workload.op == "relu_lowrank" or row.shape.time < 256:
        return (row.shape.time,)
    if row.dtype == "f32":
        return (256,)
    return (512, 256) if row.shape.time == 512 else (512, 1024)


def for_row(row: Row) -> list[Contender]:
    chunks, training, one_token = _chunks(row), bool(row.workload.gradients), row.shape.time == 1
    # The ways in which XLA keeps f32 accurate: plain f32, and the two splits that our kernels choose from.
    accurate = ["highest", "BF16_BF16_F32_X6", "TF32_TF32_F32_X3"]
    precisions = accurate if row.dtype == "f32" and not one_token else ["default"]
    contenders = [
        Contender(OURS, {}),
        *(Contender("torch.compile", {"chunk": chunk}) for chunk in chunks),
        # Autotuning a backward pass takes minutes.
        *(
            Contender("torch.compile max-autotune", {"chunk": chunk})
            for chunk in chunks[: 1 if training else 2]
        ),
        *(
            Contender("jax.jit", {"chunk": chunk, "precision": each})
            for chunk in chunks
            for each in precisions
        ),
    ]
    # fla has no gradient for a decay that is constant over the tokens.
    if row.workload.op == "recurrent_attention" and "decay" not in row.workload.gradients:
        contenders += [
            Contender("fla", {"chunk": chunk}) for chunk in ((1,) if one_token else (64, 128))[: len(chunks)]
        ]
    return contenders


def _ours(row: Row, inputs: Arrays, bundles: Path) -> Prepared:
    module = runtime.load(bundles / row.bundle, problem.DEVICE)
    call = row.workload.bind(
        module, place(module, {name: problem.to_numpy(array) for name, array in inputs.items()})
    )
    return Prepared(call, call)


def _torch(row: Row, inputs: Arrays, mode: str, chunk: int) -> Prepared:
    formula = functools.partial(FORMULAS[row.workload.op], problem.TORCH, chunk=chunk)
    run = with_gradients(row.workload, formula, problem.TORCH.vjp)

    def in_place(inputs: Arrays) -> Arrays:
        results = run(inputs)
        return {"context": results["context"], "final": inputs["rho"].copy_(results["final"])}

    # Its many compile workers would starve the peers that compile on one thread.
    os.nice(5)
    for tensor in inputs.values():
        # Otherwise max-autotune's CUDA graph copies each input before every call.
        torch._dynamo.mark_static_address(tensor)
    compiled = torch.compile(in_place if row.workload.inplace else run, mode=mode, dynamic=False)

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
        "torch.compile": functools.partial(_torch, mode="default"),
        "torch.compile max-autotune": functools.partial(_torch, mode="max-autotune"),
        "jax.jit": _jax,
        "fla": _fla,
    }
    return ways[contender.name](row, inputs, **contender.variant)
