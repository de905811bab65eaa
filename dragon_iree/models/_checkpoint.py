"""Reads the weights of pathwaycom/bdh's model, in the forms in which people save them."""

import contextlib
import json
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors

from dragon_iree._core import rope
from dragon_iree._core.errors import DragonError
from dragon_iree._core.shapes import require, show
from dragon_iree._platform import checksum
from dragon_iree.models import _torch_file

NEEDED = ("encoder", "encoder_v", "decoder", "embed.weight", "lm_head")
OPTIONAL = ("attn.freqs", "lm_gate")
NESTS = ("model", "state_dict", "model_state_dict")
PREFIXES = re.compile(rf"^(?:(?:_orig_mod|module|{'|'.join(NESTS)})[./])+")
CONFIGS = ("config", "model_args", "hyper_parameters")
LAYERS = ("n_layer", "n_layers", "num_layers", "layers")
FLOATS: dict[str, Any] = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16}


@dataclass(frozen=True)
class Checkpoint:
    # Those of NEEDED, in f32, and "attn.freqs" if the file has it.
    tensors: dict[str, np.ndarray]
    layers: int | None


def _read(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        # Any other type is refused later, so a placeholder of integers will do for it.
        tensors = {
            name: np.frombuffer(each["data"], FLOATS[each["dtype"]]).reshape(each["shape"])
            if each["dtype"] in FLOATS else np.broadcast_to(np.int8(0), each["shape"])
            for name, each in safetensors.deserialize(path.read_bytes())
        }  # fmt: skip
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if checksum.is_damaged(tensors, metadata):
            raise ValueError(
                f"its tensors are not those of its {checksum.KEY}, so it is damaged or was edited"
            )
        return {**metadata, "model": tensors}
    with zipfile.ZipFile(path) as archive:
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            return _torch_file.read(archive)
    with np.load(path, allow_pickle=False) as arrays:
        # NumPy saves bf16 as two bytes of no type.
        return {
            name: each.view(ml_dtypes.bfloat16) if each.dtype == "V2" else each
            for name, each in arrays.items()
        }


def _saved_layers(config: Any) -> int | None:
    if isinstance(config, str | np.ndarray):
        with contextlib.suppress(ValueError):
            config = json.loads(str(config))
    if not isinstance(config, dict):
        return None
    for name in LAYERS:
        if name in config and re.fullmatch(r"[1-9][0-9]{0,8}", str(config[name])):
            return int(str(config[name]))
    return next(filter(None, (_saved_layers(config.get(name)) for name in CONFIGS)), None)


def _tensors(path: Path | str, saved: dict[Any, Any]) -> dict[str, np.ndarray]:
    while nest := next((name for name in NESTS if isinstance(saved.get(name), dict)), None):
        saved = saved[nest]
    tensors = {}
    for key, value in saved.items():
        name = PREFIXES.sub("", str(key))
        if name in tensors:
            raise DragonError(f"{path}: holds {name} twice, under different prefixes; keep one")
        if name in (*NEEDED, *OPTIONAL):
            if not isinstance(value, np.ndarray) or not (
                value.dtype.kind == "f" or value.dtype == FLOATS["BF16"]
            ):
                raise DragonError(f"{key}: needs to be a tensor of f32, f16 or bf16; save it as one")
            tensors[name] = value
        elif isinstance(value, np.ndarray) and value.ndim:
            raise DragonError(
                f"{key}: is no tensor of the BDH model, which has {', '.join(NEEDED)}; remove it"
            )
    if missing := [name for name in NEEDED if name not in tensors]:
        raise DragonError(f"{missing[0]}: is missing from {path}; name a checkpoint of the BDH model")
    if (freqs := tensors.get("attn.freqs")) is not None:
        tensors["attn.freqs"] = rope.unrounded(freqs, is_narrow=freqs.itemsize < 4)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items() if name != "lm_gate"}


def _check_shapes(tensors: dict[str, np.ndarray]) -> None:
    for name, letters in (("encoder", "HDN"), ("embed.weight", "VD")):
        if tensors[name].ndim != len(letters) or not tensors[name].size:
            raise DragonError(f"{name}: got shape {show(tensors[name].shape)}, needs {show(tuple(letters))}")
    (heads, embd, latent), vocabulary = tensors["encoder"].shape, len(tensors["embed.weight"])
    allowed: dict[str, list[Any]] = {
        "encoder": [(heads, embd, latent)],
        "encoder_v": [(heads, embd, latent)],
        "decoder": [(heads * latent, embd)],
        "embed.weight": [(vocabulary, embd)],
        "lm_head": [(embd, vocabulary)],
        "attn.freqs": [(1, 1, 1, latent), (latent,)],
    }
    for name, tensor in tensors.items():
        require(name, tensor.shape, tuple(allowed[name]))
        if not np.isfinite(tensor).all():
            raise DragonError(f"{name}: holds a NaN or an infinity; use an earlier checkpoint")


def checked(tensors: Any) -> dict[str, np.ndarray]:
    """Tensors that a caller already holds, as `read` would give them."""
    if not isinstance(tensors, Mapping):
        raise DragonError(f"tensors: got {type(tensors).__name__}, needs a dict of names and NumPy arrays")
    _check_shapes(found := _tensors("tensors", dict(tensors)))
    return found


def read(path: Path) -> Checkpoint:
    try:
        saved = _read(path)
    except OSError as error:
        raise DragonError(f"{path}: {error.strerror or error}; name a checkpoint file") from None
    except Exception as error:
        # Three libraries read these, and a damaged pickle can raise anything.
        cause = " ".join(str(error).split())[:120]
        raise DragonError(
            f"{path}: cannot be read ({cause}); name a whole .safetensors, .npz or .pt file"
        ) from None
    if not isinstance(saved, dict) or isinstance(saved, _torch_file.Record):
        raise DragonError(f"{path}: holds no dict of tensors; save the model's state_dict()")
    _check_shapes(tensors := _tensors(path, saved))
    layers, beside = _saved_layers(saved), path.with_name("config.json")
    if layers is None and beside.is_file():
        with contextlib.suppress(OSError, ValueError):
            layers = _saved_layers(beside.read_text())
    return Checkpoint(tensors, layers)
