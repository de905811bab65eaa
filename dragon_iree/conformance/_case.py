from collections.abc import Callable
from dataclasses import dataclass

from dragon_iree.bundle import OPS
from dragon_iree.conformance._trial import Sizes, Trial

# The entry points that cover every call with a shared x or value. They make a bundle that builds quickly.
GENERAL = (
    "=relu_lowrank",
    "=relu_lowrank_backward",
    "=recurrent_attention_step",
    "=recurrent_attention",
    "=recurrent_attention_backward",
)


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[Trial], None]
    sizes: Sizes = Sizes()  # noqa: RUF009
    # The entry points that its bundle needs. None is both ops, both ways.
    entries: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] = ("f32", "f16", "bf16")
    # What it is about: "math" applies to the JAX ops too, "runtime" to modules, "gpu" to modules on a GPU.
    scope: str = "math"
    # The name of a bundle that it has in common with other cases.
    shares: str = ""

    @property
    def to_build(self) -> tuple[str, ...]:
        """Only the cases about them need the entry points for packed rows."""
        return self.entries or OPS

    def bundle_name(self, dtype: str) -> str:
        """Cases with the same name here share a bundle."""
        entries = (
            "all"
            if self.entries is None
            else "general"
            if self.entries == GENERAL
            else self.shares or self.name
        )
        return f"h{self.sizes.heads}-d{self.sizes.embd}-n{self.sizes.latent}-{dtype}-{entries}"
