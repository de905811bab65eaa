"""What `manifest.json` holds, as dataclasses that also check it. docs/format.md describes each field."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from dragon_iree._core.dtypes import DTYPES, ELEMENTS
from dragon_iree._core.errors import DragonError
from dragon_iree.bundle import _formula

# Format 2 adds compiled functions. A bundle of the ops is still written as format 1.
FORMAT = 2
# What an entry point's `op` may be: one of the ops, or a compiled function.
OPS = ("relu_lowrank", "relu_lowrank_backward", "recurrent_attention", "recurrent_attention_backward")
FUNCTION = "function"
# The most that B * H * T may be. Kernels count rows and tiles in 32 bits, and only addresses in 64.
MOST_ROWS = 2**26
# What reading a manifest holds each field to.
Size = Annotated[int, msgspec.Meta(ge=1)]
if TYPE_CHECKING:
    Dtype = str
    Element = str
    Letter = str
else:
    Dtype = Literal[tuple(DTYPES)]
    Element = Literal[tuple(ELEMENTS)]
    Letter = Literal["B", "T"]


class NewerFormat(ValueError):
    pass


@dataclass(frozen=True)
class Tensor:
    """An input or a result. The sizes "B" and "T" are free at run time."""

    name: str
    dtype: Element
    shape: tuple[Size | Letter, ...]

    def shape_at(self, batch: int, time: int) -> tuple[int, ...]:
        return tuple({"B": batch, "T": time}[size] if isinstance(size, str) else size for size in self.shape)

    def bytes_at(self, batch: int, time: int) -> int:
        return math.prod(self.shape_at(batch, time)) * ELEMENTS[self.dtype].itemsize

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Entry:
    """An entry point, which every module has. It takes the inputs, storage for each result, and scratch."""

    name: str
    op: str
    inputs: tuple[Tensor, ...]
    results: tuple[Tensor, ...]


@dataclass(frozen=True)
class File:
    # Its path within the bundle.
    name: str
    sha256: str

    @classmethod
    def holding(cls, name: str, content: bytes) -> "File":
        return cls(name, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True)
class Fallback:
    """A primitive whose kernel does not support this build, and which takes a slower way."""

    primitive: str
    reason: str


@dataclass(frozen=True)
class Target:
    name: str
    device: str
    needs: dict[str, Any]
    kernels: str
    chunk: Annotated[int, msgspec.Meta(ge=1, le=2**16)]
    # Whether the storage of the result `rho` may be the input `rho` itself.
    in_place: bool
    # The custom dispatches of each entry point, in order.
    dispatches: dict[str, list[str]]
    file: File
    # A formula for each entry point.
    scratch: dict[str, str] = field(default_factory=dict)
    # Whether the project's own tests only compile this target, and have run it nowhere.
    only_compiled: bool = False
    # For each compiled function, the results whose storage may be the input of the same name.
    aliases: dict[str, list[str]] = field(default_factory=dict)
    fallbacks: tuple[Fallback, ...] = ()
    # What lets a caller launch the same kernels on a CUDA stream of its own.
    schedule: File | None = None

    def scratch_bytes(self, entry: str, batch: int, time: int) -> int:
        """What the module's `<entry>_scratch_size` returns."""
        try:
            return _formula.evaluate(self.scratch[entry], batch, time)
        except (KeyError, ValueError):
            raise DragonError(
                f"{self.name}: the manifest has no formula for the scratch of {entry}; build the bundle again"
            ) from None


@dataclass(frozen=True)
class Manifest:
    heads: Size
    embd: Size
    latent: Size
    dtype: Dtype
    iree_version: Annotated[str, msgspec.Meta(pattern=r"^\d+\.\d+")]
    entries: Annotated[tuple[Entry, ...], msgspec.Meta(min_length=1)]
    targets: Annotated[tuple[Target, ...], msgspec.Meta(min_length=1)]
    stablehlo: File | None
    # The flag files and the arrays that iree-run-module checks a module with.
    checks: tuple[File, ...] = ()
    # What the functions of every module read as parameters.
    weights: File | None = None
    # Whatever their builder wants their caller to know.
    metadata: dict[str, Any] = field(default_factory=dict)
    # The longest axis that a function's `merge_heads` sums over. It may be none of H, D and N.
    longest_merge: int = 0
    # Files that no module reads, such as a model's tokenizer.
    attachments: tuple[File, ...] = ()

    @property
    def has_functions(self) -> bool:
        return any(entry.op == FUNCTION for entry in self.entries)

    @property
    def only_functions(self) -> bool:
        return all(entry.op == FUNCTION for entry in self.entries)

    @property
    def files(self) -> list[File]:
        optional = filter(None, (self.stablehlo, self.weights, *(target.schedule for target in self.targets)))
        return [*(target.file for target in self.targets), *optional, *self.checks, *self.attachments]

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT if self.has_functions else 1, **asdict(self)}, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Manifest":
        """Raises ValueError where the text is not a manifest, and NewerFormat where it is a later one."""
        fields = msgspec.json.decode(text, type=dict[str, Any])
        version = fields.get("format")
        if type(version) is int and version > FORMAT:
            raise NewerFormat(f"it has format {version}, and this release reads up to {FORMAT}")
        if version not in (1, FORMAT):
            raise ValueError(f"its format is {version!r}")
        return msgspec.convert(fields, cls)
