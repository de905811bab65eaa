"""From a checkpoint to a bundle with the entry points `prefill` and `decode`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_iree import BlockPattern, DragonError, bundle
from dragon_iree._dtypes import DTYPES, F32, dtype_name
from dragon_iree._paths import as_path
from dragon_iree._shapes import whole_number
from dragon_iree.models import _checkpoint

MOST_LAYERS = 256


def _numbers(name: str, given: Any, count: int) -> np.ndarray:
    try:
        values = np.broadcast_to(np.asarray(given, F32), count)
        if np.isfinite(values).all():
            return values
    except (TypeError, ValueError):
        pass
    raise DragonError(f"{name}: got {given!r}, needs one finite number or {count}")


def _layer_count(saved: int | None, given: int | None) -> int:
    if given is None and saved is None:
        raise DragonError("layers: the weights do not say how many, and no saved config does; pass --layers")
    layers = whole_number("layers", saved if given is None else given, least=1)
    if saved not in (None, layers):
        raise DragonError(f"layers: got {layers}, and the saved config has {saved}; leave out --layers")
    if layers > MOST_LAYERS:
        raise DragonError(f"layers: got {layers}, and the limit is {MOST_LAYERS}")
    return layers


def build(
    output: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    *,
    layers: int | None = None,
    dtype: str = "f32",
    rope: bool = True,
    decay: str | float | Sequence[float] = 1.0,
    threshold: float | Sequence[float] = 0.0,
    pattern: BlockPattern | None = None,
    context: int | None = None,
    **options: Any,
) -> bundle.Bundle:
    """Builds the model in `checkpoint`, a .safetensors, .npz or .pt file. The defaults are pathwaycom/bdh's.

    Args:
        layers: needed unless a saved config has it.
        dtype: "f32" or "bf16", for the ops and their weights.
        decay: one for all heads, one for each, or "alibi" for exp(-2^(-h/H)).
        threshold: one for both projections, or encoder's and then encoder_v's.
        pattern: the blocks of the latents that both projections keep.
        context: how many tokens it was trained on. `generate` warns past that.
        options: `target` and the rest of those of `compiler.build_functions`.
    """
    from dragon_iree import compiler
    from dragon_iree.models import _bdh

    if (dtype := dtype_name(dtype)) == "f16":
        raise DragonError("dtype: got f16, whose range the attention passes in long texts; use bf16 or f32")
    if not isinstance(pattern, BlockPattern | None):
        raise DragonError(f"pattern: got {type(pattern).__name__}, needs a BlockPattern")
    context = None if context is None else whole_number("context", context, least=2)
    saved = _checkpoint.read(as_path(checkpoint))
    tensors, layers = saved.tensors, _layer_count(saved.layers, layers)
    (heads, embd, latent), vocabulary = tensors["encoder"].shape, len(tensors["embed.weight"])
    is_alibi = isinstance(decay, str) and decay == "alibi"
    weights: dict[str, Any] = {
        "encoder": tensors["encoder"].astype(DTYPES[dtype]),
        "encoder_v": tensors["encoder_v"].astype(DTYPES[dtype]),
        "decoder": tensors["decoder"].reshape(heads, latent, embd).astype(DTYPES[dtype]),
        "lm_head": tensors["lm_head"][None].astype(DTYPES[dtype]),
        "embed": tensors["embed.weight"],
        "decay": _numbers("decay", np.exp(-(2 ** (-np.arange(heads) / heads))) if is_alibi else decay, heads),
        "threshold": dict(zip(("encoder", "encoder_v"), _numbers("threshold", threshold, 2), strict=True)),
        "mask": (pattern or BlockPattern.dense(latent)).mask(latent).astype(F32),
    }
    if rope:
        if latent % 2:
            raise DragonError(f"encoder: has N={latent}, and rope needs an even N; pass --no-rope")
        formula = 65536.0 ** -(np.arange(latent) // 2 * 2 / latent) / (2 * np.pi)
        weights["rope"] = _bdh.rope_weights(tensors.get("attn.freqs", formula).astype(np.float64).reshape(-1))

    state = {"position": "i32[B]"} | {
        f"rho.{layer}": f"f32[B,{heads},{latent},{embd}]" for layer in range(layers)
    }
    random = np.random.default_rng(0)
    # Where a flag file has one value for a whole state, it is the first: zero.
    example: dict[str, Any] = {name: np.append(0, random.standard_normal(4098) / 8) for name in state}
    example |= {"tokens": random.integers(vocabulary, size=1000), "position": [1_000_000, 0]}
    functions = {
        name: compiler.Function(_bdh.forward, {"tokens": f"i32[B,{time}]", **state}, example)
        for name, time in (("prefill", "T"), ("decode", 1))
    }
    about = {"model": "bdh", "layers": layers, "vocabulary": vocabulary, "context": context}
    return compiler.build_functions(output, functions, weights=weights, metadata=about, **options)
