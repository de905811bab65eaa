"""From a checkpoint to a bundle with a model's entry points."""

import contextlib
import functools
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dragon_iree import BlockPattern, DragonError, _checkpoints, bundle
from dragon_iree._core.config import as_json
from dragon_iree._core.dtypes import DTYPES, dtype_name, state_name
from dragon_iree._core.errors import Unsupported
from dragon_iree._tokenizers.kinds import Bytes
from dragon_iree.models import _weights

MOST_LAYERS = 256
# The tokens that a tail holds. A longer one is folded less often, and takes longer to read.
TAIL = 32
# The entry points that only save time, and do so only on our kernels and under our runtime.
SHORTCUTS = "decode_tail", "fold_tail", "sample"
# The names of its attachments.
TOKENIZER, CHAT = "tokenizer", "chat.json"


def attachment(opened: bundle.Bundle, name: str) -> bytes | None:
    return next(
        (opened.content(each) for each in opened.manifest.attachments if each.name.endswith(f"/{name}")), None
    )


def build(
    output: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    *,
    layers: int | None = None,
    dtype: str = "f32",
    weights: str | None = None,
    state: str = "f32",
    rope: bool | None = None,
    rope_theta: float | None = None,
    decay: str | float | Sequence[float] | None = None,
    threshold: float | Sequence[float] | None = None,
    pattern: BlockPattern | None = None,
    norm: str | None = None,
    norm_eps: float | None = None,
    tied_head: bool | None = None,
    context: int | None = None,
    tokenizer: Any = None,
    **options: Any,
) -> bundle.Bundle:
    """Builds the model in `checkpoint`, a file or a folder, with the config and the tokenizer that it has.

    The options from `layers` to `context` are fields of `BDHConfig`. One that contradicts the saved config
    wins, with a warning.

    Args:
        dtype: "f32" or "bf16", for the ops over many tokens. One token is computed in f32.
        weights: "f32", "bf16" or "int8", in which the three large weights are stored. By default `dtype`.
            "int8" also covers the embedding and the head.
        state: "f32" or "bf16", in which a stream is stored.
        tokenizer: "bytes", a file, a folder, or a model's name on the Hugging Face hub.
        options: `target` and the rest of those of `compiler.build_functions`.
    """
    saved = _checkpoints.read(
        checkpoint, layers=layers, rope=rope, rope_theta=rope_theta, decay=decay, threshold=threshold,
        pattern=pattern, norm=norm, norm_eps=norm_eps, tied_head=tied_head, context=context,
        tokenizer=tokenizer,
    )  # fmt: skip
    return compile_model(output, saved, dtype=dtype, weights=weights, state=state, **options)


def compile_model(
    output: str | os.PathLike[str],
    saved: _checkpoints.Checkpoint,
    *,
    dtype: str = "f32",
    weights: str | None = None,
    state: str = "f32",
    **options: Any,
) -> bundle.Bundle:
    from dragon_iree import compiler

    parts = as_functions(saved, dtype, weights, state)
    for name in SHORTCUTS if options.get("kernels") == "codegen" else ():
        del parts["functions"][name]
    return compiler.build_functions(output, **parts, **options)


def as_functions(
    saved: _checkpoints.Checkpoint, dtype: str, weights: str | None, state: str, neurons: bool = False
) -> dict[str, Any]:
    """The model as arguments of `compiler.build_functions`. With `neurons`, decode also gives each `a`."""
    from dragon_iree import compiler
    from dragon_iree.models import _bdh

    if (dtype := dtype_name(dtype)) == "f16":
        raise DragonError("dtype: got f16, whose range the attention passes in long texts; use bf16 or f32")
    config, tensors, stored = saved.config, saved.tensors, dtype if weights is None else weights
    layers, vocabulary, (heads, embd, latent) = config.layers, config.vocabulary, tensors["encoder"].shape
    if layers > MOST_LAYERS:
        raise DragonError(f"layers: got {layers}, and the limit is {MOST_LAYERS}")
    if state_name(state) == "bf16" and heads * latent * embd % 2:
        raise DragonError("state: bf16 needs an even H * N * D, as devices copy whole words; use f32")
    packed = _weights.packed(tensors, config, stored)
    packed |= _weights.vocabulary(tensors, config, stored, dtype)

    rho, random = f"{state}[B,{heads},{latent},{embd}]", np.random.default_rng(0)
    carried = {"position": "i32[B]"} | {f"rho.{layer}": rho for layer in range(layers)}
    tail = {"queries": f"{dtype}[B,{heads},{TAIL},{latent}]", "values": f"{dtype}[B,1,{TAIL},{embd}]"}
    tails = {f"{name}.{layer}": kind for name, kind in tail.items() for layer in range(layers)}
    scale = {"scale": f"f32[B,{heads}]"} if (packed["decay"] != 1).any() else {}
    # Where a flag file has one value for a whole state, it is the first: zero.
    example: dict[str, Any] = {
        name: np.append(0, random.standard_normal(4098) / 8) for name in (*carried, "rho", *tail, *tails)
    }
    example |= {"tokens": random.integers(vocabulary, size=1000), "position": [1_000_000, 0]}
    example |= {"filled": [TAIL - 5, 0], "scale": (1, 0.3, -2)}

    def function(body: Any, inputs: dict[str, str], large: bool = False, **own: Any) -> Any:
        body, inputs = functools.partial(_bdh.with_scale, body) if scale else body, inputs | scale
        return compiler.Function(body, inputs, {name: (example | own)[name] for name in inputs}, large=large)

    types: dict[str, Any] = {"dtype": DTYPES[dtype], "state": state}
    many = {"tokens": "i32[B,T]"}
    forward = functools.partial(_bdh.forward, **types)
    functions = {
        "prefill": function(forward, many | carried, True),
        # Its first scale is out of its range, so that it is folded into rho.
        "decode": function(
            functools.partial(forward, neurons=neurons),
            {"tokens": "i32[B,1]"} | carried,
            True,
            scale=(2.0**-42, 1, 0.3),
        ),
        "prefill_last": function(functools.partial(forward, last=True), many | carried),
        "decode_tail": function(
            functools.partial(_bdh.decode_tail, **types), many | {"filled": "i32[B]"} | carried | tails
        ),
        "fold_tail": function(_bdh.fold_tail, {"rho": rho} | tail | {"filled": "i32[B]"}),
    }
    functions["activations"] = compiler.Function(
        functools.partial(_bdh.activations, dtype=DTYPES[dtype]),
        {"tokens": "i32[B,T]", "x": f"f32[B,1,T,{embd}]", "layer": "i32[]"},
        {"tokens": example["tokens"], "layer": [0]},
        large=False,
    )
    # Each row has a top_k, since rounding could move a draw among very many tokens.
    settings = 0.8, 40, 0.9, 0.01, 0.7, 1.5, 5, 1, 0, 0.4, 0, 1, 1, 0, 0
    functions["sample"] = compiler.Function(
        _bdh.sample,
        {"logits": f"f32[B,1,{vocabulary}]", "settings": "f32[B,5]"},
        {"settings": settings},
        large=False,
    )
    functions |= {
        name: replace(functions[name], _is_replayed=True) for name in ("prefill", "decode", *SHORTCUTS)
    }
    about: dict[str, Any] = {"model": "bdh", "layers": layers, "vocabulary": vocabulary}
    about |= {"context": config.context, "window": saved.window, "config": as_json(config)}
    about["layout"] = {"order": "H,N,D", "element": stored, "block": embd if stored == "int8" else None}
    about["own_ids"] = getattr(saved.tokenizer or Bytes(), "offset", None) != 0
    attached = {TOKENIZER: saved.tokenizer.content} if saved.tokenizer else {}
    attached |= {CHAT: json.dumps(saved.chat).encode()} if saved.chat else {}
    # Without the tokenizer's library, a warning has been given.
    with contextlib.suppress(Unsupported):
        about |= {"end": end} if saved.tokenizer and (end := saved.tokenizer.end) is not None else {}
    return {"functions": functions, "weights": packed, "metadata": about, "attachments": attached}
