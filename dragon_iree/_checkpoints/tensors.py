"""Finds the model's tensors in a saved tree, under any nest or prefix, by one table of names."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dragon_iree._checkpoints.keys import KEYS
from dragon_iree._core import rope
from dragon_iree._core.config import BETA, GAMMA
from dragon_iree._core.dtypes import DTYPES
from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import require, show

NEEDED = "encoder", "encoder_v", "decoder", "embed.weight"
# An nn.Linear holds the head as [V,D].
LINEAR_HEAD = "lm_head.weight"
NAMES = {
    **{name: name for name in (*NEEDED, "lm_head", "attn.freqs", GAMMA, BETA)},
    **dict.fromkeys(("embed_weight", "embedding.weight", "embed_tokens.weight"), "embed.weight"),
    **dict.fromkeys(("tok_emb.weight", "token_embedding.weight", "wte.weight"), "embed.weight"),
    **dict.fromkeys(("attn_freqs", "freqs"), "attn.freqs"),
    LINEAR_HEAD: "lm_head",
}
# No model that we load reads these. Burn's are for norms and memories that its config must leave off.
UNUSED, UNUSED_IN_BURN = {"lm_gate"}, {"norm.alpha", "norm.shift", "rwkv_time_decay"}
# What a trainer keeps beside the weights.
BOOKKEEPING = re.compile(
    r"((global_)?step|epoch|iter(ation|_num)?|(\w+_)?loss(es)?|lr)$"
    r"|(opt|optim|optimizer|scheduler|scaler|(\w+_)?rng|tokenizer)(_states?|_state_dict)?(\.|$)"
)
# Each is part of a model with other mathematics than ours.
REFUSED = {
    r"(encoder|encoder_v|decoder)\.\d+|(layers|blocks|h)\.\d+\.(encoder|encoder_v|decoder)": (
        "is a weight of one layer, and only layers that share their weights are implemented"
    ),
    r"decoder_x|decoder_y|Dx|Dy": (
        "is named as in the paper, and the projects that save such names each change the mathematics"
    ),
}
# Of several models in a file, the one under the first of these is taken.
NESTS = "model", "state_dict", "model_state_dict", "model_state"
WRAPPERS = re.compile(rf"(?:^|(?<=\.))(?:_orig_mod|module|_fsdp_wrapped_module|{'|'.join(NESTS)})\.")
MOST_DEPTH = 8


class _Leaf(NamedTuple):
    # The dicts around it, and its key in the innermost, with dots between.
    nest: tuple[str, ...]
    key: str
    value: Any

    @property
    def path(self) -> str:
        return ".".join((*self.nest, self.key))


def _leaves(tree: Mapping[Any, Any], nest: tuple[str, ...], seen: set[int]) -> Iterator[_Leaf]:
    """A pickle's dicts can hold each other."""
    seen.add(id(tree))
    for key, value in tree.items():
        if not isinstance(key, str):
            continue
        name = key.replace("/", ".")
        if isinstance(value, np.ndarray) or WRAPPERS.sub("", name) in NEEDED:
            yield _Leaf(nest, name, value)
        if isinstance(value, dict) and id(value) not in seen and len(nest) < MOST_DEPTH:
            yield from _leaves(value, (*nest, name), seen)


def _anchor(leaves: list[_Leaf], source: str) -> _Leaf:
    """The `encoder_v` of the model, or failing that another of its tensors."""
    for name in ("encoder_v", "encoder"):
        if found := [each for each in leaves if f".{each.key}".endswith(f".{name}")]:
            found = [each for each in found if not BOOKKEEPING.match(each.path)] or found
            bare = [each for each in found if WRAPPERS.sub("", each.path) == name]
            if not bare and len(found) > 1:
                raise DragonError(f"{source}: holds both {found[0].path} and {found[1].path}; save one model")
            return min(bare or found, key=lambda each: [*NESTS, *each.nest, ""].index((*each.nest, "")[0]))
    raise DragonError(f"encoder: is missing from {source}; name a checkpoint of the BDH model")


def _named(tree: Mapping[Any, Any], source: str, is_burn: bool) -> dict[str, Any]:
    leaves = list(_leaves(tree, (), set()))
    for pattern, reason in REFUSED.items():
        if leaf := next((each for each in leaves if re.search(rf"(^|\.)({pattern})$", each.path)), None):
            raise DragonError(f"{leaf.path}: {reason}")
    anchor, tensors, passed_over = _anchor(leaves, source), {}, []
    prefix, depth = WRAPPERS.sub("", anchor.key).split(".")[:-1], len(anchor.nest)
    for leaf in (each for each in leaves if each.nest[:depth] == anchor.nest):
        # A head often lies outside the prefix of the rest.
        own = WRAPPERS.sub("", ".".join((*leaf.nest[depth:], leaf.key)))
        for part in prefix:
            own = own.removeprefix(f"{part}.")
        if name := NAMES.get(own):
            if name in tensors:
                raise DragonError(
                    f"{source}: holds {name} twice, the second time as {leaf.path}; save one model"
                )
            value = leaf.value
            if not isinstance(value, np.ndarray) or not (
                value.dtype.kind == "f" or value.dtype == DTYPES["bf16"]
            ):
                raise DragonError(f"{leaf.path}: needs to be a tensor of f32, f16 or bf16; save it as one")
            tensors[name] = value.T if own == LINEAR_HEAD else value
        elif own in UNUSED or (is_burn and own in UNUSED_IN_BURN) or BOOKKEEPING.match(own) or own in KEYS:
            continue
        elif len(leaf.nest) == depth and np.ndim(leaf.value):
            raise DragonError(
                f"{leaf.path}: is no tensor of the BDH model that we implement, so its results would differ"
            )
        elif np.asarray(leaf.value).dtype.kind == "f":
            passed_over.append(leaf.path)
    if passed_over:
        logging.getLogger("dragon_iree").warning(
            "%s: these are not read, and would matter if the model uses them: %s",
            source,
            ", ".join(passed_over[:9]),
        )
    return tensors


def _check_shapes(tensors: dict[str, np.ndarray]) -> None:
    for name, letters in (("encoder", "HDN"), ("embed.weight", "VD")):
        if tensors[name].ndim != len(letters) or not tensors[name].size:
            raise DragonError(f"{name}: got shape {show(tensors[name].shape)}, needs {show(tuple(letters))}")
    (heads, embd, latent), vocabulary = tensors["encoder"].shape, len(tensors["embed.weight"])
    allowed: dict[str, list[Any]] = {
        **{name: [(heads, embd, latent)] for name in ("encoder", "encoder_v")},
        **{name: [(embd,)] for name in (GAMMA, BETA)},
        "decoder": [(heads * latent, embd), (heads, latent, embd)],
        "embed.weight": [(vocabulary, embd)],
        "lm_head": [(embd, vocabulary)],
        "attn.freqs": [(1, 1, 1, latent), (latent,)],
    }
    for name, tensor in tensors.items():
        require(name, tensor.shape, tuple(allowed[name]))


def checked(tree: Any, source: str = "tensors", *, is_burn: bool = False) -> dict[str, np.ndarray]:
    """The model's tensors in f32, by our names: those of NEEDED, and any others of NAMES that it has."""
    if not isinstance(tree, Mapping):
        raise DragonError(f"{source}: got {type(tree).__name__}, needs a dict of names and NumPy arrays")
    tensors = _named(tree, source, is_burn)
    for name in (*NEEDED, *((GAMMA, BETA) if tensors.keys() & {GAMMA, BETA} else ())):
        if name not in tensors:
            raise DragonError(f"{name}: is missing from {source}; name a checkpoint of the BDH model")
    _check_shapes(tensors)
    tensors["decoder"] = tensors["decoder"].reshape(-1, tensors["encoder"].shape[1])
    with np.errstate(all="ignore"):
        if (freqs := tensors.get("attn.freqs")) is not None:
            tensors["attn.freqs"] = rope.unrounded(freqs, is_narrow=freqs.itemsize < 4).reshape(1, 1, 1, -1)
        tensors = {name: tensor.astype(np.float32, order="C") for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise DragonError(f"{name}: holds a NaN or an infinity; use an earlier checkpoint")
    return tensors
