"""A stream's file. Format 1 has one position for all rows, and format 2 one for each."""

from pathlib import Path

import numpy as np
import safetensors

from dragon_iree import DragonError, runtime
from dragon_iree._platform import checksum

FORMATS = "1", "2"
LAST_POSITION = 2**31 - 1
Rhos = dict[str, np.ndarray]


def _identity(module: runtime.Module) -> str:
    """A state means something only beside the same weights, on any device."""
    return module.manifest.weights.sha256 if module.manifest.weights else ""


def write(file: Path, module: runtime.Module, rhos: Rhos, positions: list[int]) -> None:
    is_ragged = len(set(positions)) > 1
    listed = ",".join(map(str, positions if is_ragged else positions[:1]))
    about = {"format": FORMATS[is_ragged], "weights": _identity(module), "position": listed}
    checksum.save(file, rhos, about, listed)


def read(file: Path, module: runtime.Module) -> tuple[Rhos, list[int]]:
    try:
        with safetensors.safe_open(file, "numpy") as saved:
            about, rhos = (
                saved.metadata() or {},
                {name: saved.get_tensor(name) for name in list(saved.keys())},
            )
        version, batch = about["format"], len(rhos["rho.0"])
        if version not in FORMATS:
            raise DragonError(
                f"{file}: has format {version}, and this release reads up to {FORMATS[-1]}; "
                "upgrade dragon-iree"
            )
        positions = (
            [int(about["position"])] * batch
            if version == "1"
            else list(map(int, about["position"].split(",")))
        )
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise DragonError(
            f"{file}: cannot be read as a state ({error}); name a file that `save` wrote"
        ) from None
    if checksum.is_damaged(rhos, about, about["position"]):
        raise DragonError(
            f"{file}: is damaged, as its contents are not those of its checksum; use another copy"
        )
    inputs = next(entry for entry in module.manifest.entries if entry.name == "prefill").inputs
    shapes = {tensor.name: tensor.shape_at(batch, 1) for tensor in inputs if tensor.name.startswith("rho.")}
    if about.get("weights") != _identity(module) or shapes != {name: rho.shape for name, rho in rhos.items()}:
        raise DragonError(
            f"{file}: is a state of another model, dtype or options; load the bundle that saved it"
        )
    if not (len(positions) == batch > 0 and 0 <= min(positions) <= max(positions) <= LAST_POSITION):
        raise DragonError(
            f"{file}: has {batch} rows at position {about['position']}; name a file that `save` wrote"
        )
    return rhos, positions
