"""From a checkpoint to a bundle with the entry points `prefill` and `decode`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_iree import BDHConfig, BlockPattern, DragonError, bundle
from dragon_iree._core.dtypes import DTYPES, dtype_name
from dragon_iree._core.shapes import whole_number
from dragon_iree._platform.paths import as_path
from dragon_iree.models import _checkpoint, _weights

MOST_LAYERS = 256
# The most bytes in one buffer that every Vulkan device binds.
SLAB_BYTES = 2**27


def _layer_count(saved: int | None, given: int | None) -> int:
    if given is None and saved is None:
        raise DragonError("layers: the weights do not say how many, and no saved config does; pass --layers")
    layers = whole_number("layers", saved if given is None else given, least=1)
    if saved not in (None, layers):
        raise DragonError(f"layers: got {layers}, and the saved config has {saved}; leave out --layers")
    if layers > MOST_LAYERS:
        raise DragonError(f"layers: got {layers}, and the limit is {MOST_LAYERS}")
    return layers


def _slabs(array: np.ndarray, axis: int, embd: int) -> Any:
    """The array, or where its vocabulary makes it too large for one buffer, a list of its parts."""
    span, size = max(SLAB_BYTES // (4 * embd) // 128, 1) * 128, array.shape[axis]
    return array if 4 * array.size <= SLAB_BYTES else np.split(array, range(span, size, span), axis)


def build(
    output: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    *,
    layers: int | None = None,
    dtype: str = "f32",
    weights: str | None = None,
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
        dtype: "f32" or "bf16", for the ops over many tokens. One token is computed in f32.
        weights: "f32", "bf16" or "int8", in which the three large weights are stored. By default `dtype`.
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
    saved = _checkpoint.read(as_path(checkpoint))
    tensors, layers = saved.tensors, _layer_count(saved.layers, layers)
    (heads, embd, latent), vocabulary = tensors["encoder"].shape, len(tensors["embed.weight"])
    stored = dtype if weights is None else weights
    config = BDHConfig(
        layers,
        heads,
        embd,
        latent,
        vocabulary,
        context,
        rope=rope,
        decay=decay,
        threshold=threshold,
        pattern=pattern,
    )
    packed = _weights.packed(tensors, config, stored)
    packed["embed"] = _slabs(tensors["embed.weight"], 0, embd)
    packed["lm_head"] = _slabs(tensors["lm_head"][None].astype(DTYPES[dtype]), 2, embd)

    state = {"position": "i32[B]"} | {
        f"rho.{layer}": f"f32[B,{heads},{latent},{embd}]" for layer in range(layers)
    }
    random = np.random.default_rng(0)
    forward: Any = _bdh.forward
    # Where a flag file has one value for a whole state, it is the first: zero.
    example: dict[str, Any] = {name: np.append(0, random.standard_normal(4098) / 8) for name in state}
    example |= {"tokens": random.integers(vocabulary, size=1000), "position": [1_000_000, 0]}
    if (packed["decay"] != 1).any():
        state["scale"], forward = f"f32[B,{heads}]", _bdh.forward_with_scale

    def function(time: int | str, *scales: float) -> Any:
        more = {"scale": scales} if "scale" in state else {}
        return compiler.Function(forward, {"tokens": f"i32[B,{time}]", **state}, example | more)

    # The step's first scale is out of its range, so that it is folded into rho.
    functions = {"prefill": function("T", 1, 0.3, -2), "decode": function(1, 2.0**-42, 1, 0.3)}
    about: dict[str, Any] = {
        "model": "bdh",
        "layers": layers,
        "vocabulary": vocabulary,
        "context": config.context,
    }
    about["layout"] = {"order": "H,N,D", "element": stored, "block": embd if stored == "int8" else None}
    return compiler.build_functions(output, functions, weights=packed, metadata=about, **options)
