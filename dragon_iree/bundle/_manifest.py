"""What `manifest.json` holds. docs/bundles.md describes each field."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

FORMAT = 1
# The most that B * H * T may be. Kernels count rows and tiles in 32 bits, and only addresses in 64.
MOST_ROWS = 2**26


@dataclass(frozen=True)
class Tensor:
    """An input or a result. The sizes "B" and "T" are free at run time."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Entry:
    """A function of every module. It takes the inputs, then storage for each result, then scratch."""

    name: str
    op: str
    inputs: tuple[Tensor, ...]
    results: tuple[Tensor, ...]


@dataclass(frozen=True)
class File:
    name: str
    sha256: str

    @classmethod
    def holding(cls, name: str, content: bytes) -> "File":
        return cls(name, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True)
class Target:
    name: str
    device: str
    needs: dict[str, Any]
    kernels: str
    chunk: int
    # Whether the storage of the result `rho` may be the input `rho` itself.
    in_place: bool
    # The custom dispatches of each entry point, in order.
    dispatches: dict[str, list[str]]
    file: File


@dataclass(frozen=True)
class Manifest:
    heads: int
    embd: int
    latent: int
    dtype: str
    iree_version: str
    entries: tuple[Entry, ...]
    targets: tuple[Target, ...]
    stablehlo: File

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Manifest":
        """Raises ValueError, KeyError or TypeError where the text is not a manifest of this format."""
        fields = dict(json.loads(text))
        if (version := fields.pop("format")) != FORMAT:
            raise ValueError(f"it has format {version!r}, and this release reads format {FORMAT}")

        def tensors(items: list[dict[str, Any]]) -> tuple[Tensor, ...]:
            return tuple(Tensor(item["name"], item["dtype"], tuple(item["shape"])) for item in items)

        fields["entries"] = tuple(
            Entry(entry["name"], entry["op"], tensors(entry["inputs"]), tensors(entry["results"]))
            for entry in fields["entries"]
        )
        fields["targets"] = tuple(
            Target(**{**target, "file": File(**target["file"])}) for target in fields["targets"]
        )
        return cls(**{**fields, "stablehlo": File(**fields["stablehlo"])})
