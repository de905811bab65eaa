"""Runs both ops, forward and backward, on the first layer of a trained BDH model, and prints error and time.

usage: python examples/demo.py [BUNDLE [DEVICE]]

Without a bundle it builds one for this machine, in out/demo. With one, it needs only the runtime.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from dragon_iree import DragonError, reference, runtime

TEXT = b"Now is the winter of our discontent made glorious summer by this sun of York;"
CHECKPOINT = Path(__file__).with_name("bdh-3m.safetensors")
# One entry point of each op is all that the demo calls, and builds far sooner than the whole set.
ENTRIES = (
    "=relu_lowrank",
    "=relu_lowrank_backward_x_weight",
    "=recurrent_attention_from_zero",
    "=recurrent_attention_backward_no_grad_rho",
)


def layer_norm(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def rope(a: np.ndarray, freqs: np.ndarray, direction: int = 1) -> np.ndarray:
    """Turns each pair of latents by its position's angle. Turning back is also the gradient."""
    turns = np.arange(a.shape[2])[:, None] * freqs.astype(np.float64) % 1
    angle = direction * 2 * np.pi * turns
    quarter_turned = np.stack([-a[..., 1::2], a[..., ::2]], -1).reshape(a.shape)
    return a * np.cos(angle) + quarter_turned * np.sin(angle)


def build(heads: int, embd: int, latent: int) -> Path:
    from dragon_iree import compiler

    return compiler.build(
        "out/demo", heads=heads, embd=embd, latent=latent, entries=ENTRIES, modules_only=True, progress=print
    ).path


def report(label: str, call: Callable[[], Any], expected: dict[str, np.ndarray], dtype: str) -> bool:
    """Prints the call's median time and each result's error, and says whether all are within their limit."""
    seconds = []
    for _ in range(9):
        began = time.perf_counter()
        results = call()
        seconds.append(time.perf_counter() - began)
    print(f"{label:<32}{1000 * statistics.median(seconds):>9.3f} ms")
    verdicts = []
    for (name, wanted), result in zip(expected.items(), results, strict=True):
        head_axis = 1 if wanted.ndim == 4 else 0
        verdicts.append(
            reference.judge(result, wanted, dtype, head_axis=head_axis, decay_gradient=name == "decay")
        )
        outcome = "ok" if verdicts[-1].passed else "WRONG"
        print(f"    {name:<10} error {verdicts[-1].error:.1e}, limit {verdicts[-1].limit:.0e}: {outcome}")
    return all(verdict.passed for verdict in verdicts)


def main(bundle: str | None = None, device: str = "auto") -> bool:
    weights = load_file(CHECKPOINT)
    module = runtime.load(bundle or build(*weights["encoder"].shape), device)
    dtype, freqs = module.manifest.dtype, weights["attn.freqs"]
    print(module.selection)

    # The reference reads each input back from the device, so both start from the same rounded values.
    x = module.to_device(layer_norm(weights["embed.weight"].astype(np.float32)[list(TEXT)])[None, None])
    encoder = module.to_device(weights["encoder"])
    a = np.asarray(module.relu_lowrank(x, encoder)).astype(np.float32)
    query = module.to_device(rope(a, freqs))
    print(f"{len(TEXT)} tokens in {dtype}; {np.mean(a > 0):.0%} of the latents are active\n")

    # The gradients are those of sum(context * x), with that last x held fixed.
    grad_context = module.to_device(np.broadcast_to(x, (1, *query.shape[1:3], x.shape[3])))
    dquery = np.asarray(module.recurrent_attention_backward(query, x, grad_context).query).astype(np.float32)
    grad = module.to_device(rope(dquery, freqs, -1) * reference.clear_of_gate(x, encoder))

    lowrank_gradients = reference.relu_lowrank_backward(x, encoder, grad)
    del lowrank_gradients["bias"]
    jobs: dict[str, tuple[Callable[[], Any], dict[str, np.ndarray]]] = {
        "relu_lowrank": (
            lambda: [module.relu_lowrank(x, encoder)],
            {"y": reference.relu_lowrank(x, encoder)},
        ),
        "recurrent_attention": (
            lambda: module.recurrent_attention(query, x),
            dict(zip(("context", "rho"), reference.recurrent_attention(query, x), strict=True)),
        ),
        "recurrent_attention_backward": (
            lambda: module.recurrent_attention_backward(query, x, grad_context),
            reference.recurrent_attention_backward(query, x, grad_context),
        ),
        "relu_lowrank_backward": (
            lambda: module.relu_lowrank_backward(x, encoder, grad)[:2],
            lowrank_gradients,
        ),
    }
    passed = [report(label, *job, dtype) for label, job in jobs.items()]
    return all(passed)


if __name__ == "__main__":
    try:
        sys.exit(0 if main(*sys.argv[1:3]) else "some results are outside their limit")
    except DragonError as error:
        sys.exit(str(error))
