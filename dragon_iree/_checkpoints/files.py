"""From a checkpoint's files to their tree of dicts and arrays. A file's start tells its format."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import safetensors

from dragon_iree._checkpoints import burn, torch_file
from dragon_iree._core.errors import DragonError
from dragon_iree._platform import checksum
from dragon_iree._platform.paths import read_file

FLOATS: dict[str, Any] = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16}
# What a folder may hold. The first pattern that matches is taken.
PATTERNS = (
    ("model.safetensors",), ("pytorch_model.bin",), ("*.index.json", "*.parts.json"),
    ("*.safetensors", "*.pt", "*.pth", "*.ckpt", "*.npz", "*.bpk", "model*.bin"),
)  # fmt: skip
# The metadata of our own checkpoints. Their checksum covers it.
CONFIG, TOKENIZER, WINDOW = OWN = "dragon_iree_config", "dragon_iree_tokenizer", "dragon_iree_window"
LEGACY = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
MOST_JSON = 2**24


class Saved(NamedTuple):
    file: Path
    tree: dict[Any, Any]
    is_burn: bool = False


def covered(metadata: dict[str, str]) -> str:
    return "".join(f"{key}={metadata[key]}\n" for key in OWN if key in metadata)


def read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_file(path, MOST_JSON))
    except (ValueError, RecursionError) as error:
        raise DragonError(f"{path}: does not parse as JSON: {error}") from None
    if not isinstance(fields, dict):
        raise DragonError(f"{path}: holds a {type(fields).__name__}, and needs a JSON object")
    return fields


def _safetensors(content: bytes) -> dict[str, Any]:
    if (end := 8 + int.from_bytes(content[:8], "little")) > len(content):
        raise ValueError(burn.CUT_SHORT)
    header = json.loads(content[8:end])
    metadata = header.pop("__metadata__", None) or {}
    if end + max((each["data_offsets"][1] for each in header.values()), default=0) > len(content):
        raise ValueError(burn.CUT_SHORT)
    # Any other type is refused later, so a placeholder of integers will do for it.
    tensors = {
        name: np.frombuffer(each["data"], FLOATS[each["dtype"]]).reshape(each["shape"])
        if each["dtype"] in FLOATS else np.broadcast_to(np.int8(0), each["shape"])
        for name, each in sorted(safetensors.deserialize(content), key=lambda pair: pair[0])
    }  # fmt: skip
    if checksum.is_damaged(tensors, metadata, covered(metadata)):
        raise ValueError(f"its contents are not those of its {checksum.KEY}, so it is damaged or was edited")
    return metadata | tensors


def _archive(content: bytes) -> Any:
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        raise ValueError(f"it starts as a .pt or an .npz does, but {burn.CUT_SHORT}")
    with zipfile.ZipFile(file) as archive:
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            return torch_file.read(archive)
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        # NumPy saves bf16 as two bytes of no type.
        return {
            name: each.view(ml_dtypes.bfloat16) if each.dtype == "V2" else each
            for name, each in arrays.items()
        }


def _one(path: Path) -> Saved:
    content = read_file(path)
    if LEGACY in content[:32]:
        raise DragonError(
            f"{path}: has the legacy format of PyTorch before 1.6; load it there, and torch.save it again"
        )
    try:
        if content.startswith(burn.PACK):
            return Saved(path, burn.read_pack(content), is_burn=True)
        if burn.is_record(content[:160]):
            return Saved(path, burn.read_record(content), is_burn=True)
        if content[8:9] == b"{":
            tree = _safetensors(content)
        elif content.startswith(b"PK\3\4"):
            tree = _archive(content)
        else:
            raise ValueError("it is in none of these formats" if content else "it is empty")
    except Exception as error:
        # Several libraries read these, and a damaged pickle can raise anything.
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise DragonError(
            f"{path}: cannot be read ({cause}); name a whole .safetensors, .npz, .pt, .bin or .bpk file"
        ) from None
    if not isinstance(tree, dict) or isinstance(tree, torch_file.Record):
        raise DragonError(f"{path}: holds no dict of tensors; save the model's state_dict()")
    return Saved(path, tree)


def _shards(index: Path) -> Saved:
    """Hugging Face's index, or burn_dragon's list of parts."""
    match read_json(index):
        case {"weight_map": dict(places)}:
            names = list(places.values())
        case {"parts": list(parts)}:
            names = [each.get("path") if isinstance(each, dict) else None for each in parts]
        case _:
            names = []
    if not (names and all(isinstance(name, str) and name.isprintable() for name in names)):
        raise DragonError(f"{index}: lists no shards; name a checkpoint, its folder or its index")
    shards = [_one(index.parent / Path(name).name) for name in dict.fromkeys(names)]
    return Saved(
        index, {key: each for shard in shards for key, each in shard.tree.items()}, shards[0].is_burn
    )


def _chosen(folder: Path) -> Path:
    for patterns in PATTERNS:
        if len(found := sorted(file for pattern in patterns for file in folder.glob(pattern))) == 1:
            return found[0]
        if found:
            raise DragonError(f"{folder}: holds {found[0].name} and {found[1].name}; name one checkpoint")
    raise DragonError(f"{folder}: holds no checkpoint; name a checkpoint file")


def read(path: Path) -> Saved:
    parts = Path(f"{path}.parts.json")
    try:
        file = _chosen(path) if path.is_dir() else parts if not path.exists() and parts.exists() else path
    except OSError as error:
        raise DragonError(f"{path}: {error.strerror}; name a checkpoint file") from None
    return _shards(file) if file.suffix == ".json" else _one(file)
