"""Which kernel serves each primitive of `ops`, on each kind of target.

A target's kind is the language that `compiler/_targets.py` gives its kernel choice. A primitive with no row
for that kind runs its JAX definition, which is other primitives or IREE's own code. So does one whose kernel
does not support a call, and that is a fallback: the manifest records it.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dragon_iree.kernels import mlir, triton
from dragon_iree.kernels.arrays import Support

TRITON, MLIR, IREE = "triton", "mlir", "iree"


class Kernel(NamedTuple):
    """`launch` and `supports` take their language's launcher, and then the primitive's arguments."""

    primitive: str
    targets: tuple[str, ...]
    launch: Callable[..., Any]
    supports: Callable[..., Support] | None = None
    # What runs where it does not support a call.
    otherwise: str = ""

    @property
    def language(self) -> str:
        return MLIR if MLIR in self.targets else TRITON


ON_TRITON, ON_MLIR = (TRITON,), (MLIR,)
# Memory bounds these, so their MLIR also serves beside the Triton kernels.
ON_BOTH = MLIR, TRITON
COPY, GENERATED = "it reads a dequantized copy", "IREE's own code runs"

KERNELS = (
    # The projection
    Kernel("project", ON_MLIR, mlir.projection.project, mlir.projection.reads_weight, COPY),
    Kernel("project", ON_TRITON, triton.projection.project, triton.projection.reads_weight, COPY),
    Kernel("project_rope", ON_MLIR, mlir.projection.project_rope, mlir.projection.reads_weight, COPY),
    Kernel("project_rope", ON_TRITON, triton.projection.project_rope, triton.projection.fuses_rope,
           "it takes more than one launch"),
    Kernel("rotate", ON_BOTH, mlir.projection.rotate),
    Kernel("linear", ON_MLIR, mlir.projection.linear),
    Kernel("linear", ON_TRITON, triton.projection.linear),
    Kernel("dequantize", ON_BOTH, mlir.projection.dequantize),
    Kernel("merge_token", ON_BOTH, mlir.projection.merge_token),
    Kernel("relu_backward", ON_MLIR, mlir.projection.relu_backward),
    Kernel("relu_backward", ON_TRITON, triton.projection.relu_backward),
    Kernel("gate_backward", ON_MLIR, mlir.projection.gate_backward),
    Kernel("gate_backward", ON_TRITON, triton.projection.gate_backward),
    Kernel("project_rope_gate_backward", ON_TRITON, triton.projection.project_rope_gate_backward,
           triton.projection.fuses_gate_backward, "project_rope and gate_backward take a launch each"),
    Kernel("rope_backward", ON_BOTH, mlir.projection.rope_backward),
    Kernel("rope_input_gradient", ON_TRITON, triton.projection.rope_input_gradient,
           triton.projection.fuses_rope_backward, "rope_backward and input_gradient take a launch each"),
    Kernel("input_gradient", ON_MLIR, mlir.projection.input_gradient, mlir.projection.reads_weight, COPY),
    Kernel("input_gradient", ON_TRITON, triton.projection.input_gradient, triton.projection.reads_weight,
           COPY),
    Kernel("weight_gradient", ON_MLIR, mlir.projection.weight_gradient),
    Kernel("weight_gradient", ON_TRITON, triton.projection.weight_gradient),
    # The attention
    Kernel("without_padding", ON_BOTH, mlir.attention.without_padding),
    Kernel("decayed_values", ON_MLIR, mlir.attention.decayed_values),
    Kernel("decayed_values", ON_TRITON, triton.attention.decayed_values),
    Kernel("chunk_states", ON_MLIR, mlir.attention.chunk_states),
    Kernel("chunk_states", ON_TRITON, triton.attention.chunk_states),
    Kernel("chunk_scores", ON_MLIR, mlir.attention.chunk_scores),
    Kernel("chunk_states_scores", ON_TRITON, triton.attention.chunk_states_scores),
    Kernel("chunk_scores_backward", ON_MLIR, mlir.attention.chunk_scores_backward),
    Kernel("chunk_scores_backward", ON_TRITON, triton.attention.chunk_scores_backward),
    Kernel("chunk_output", ON_MLIR, mlir.attention.chunk_output),
    Kernel("chunk_output", ON_TRITON, triton.attention.chunk_output),
    Kernel("decay_gradient", ON_MLIR, mlir.attention.decay_gradient),
    Kernel("decay_gradient", ON_TRITON, triton.attention.decay_gradient),
    Kernel("step", ON_MLIR, mlir.attention.step),
    Kernel("step", ON_TRITON, triton.attention.step),
    Kernel("history", ON_MLIR, mlir.attention.history),
    Kernel("history", ON_TRITON, triton.attention.history),
    Kernel("save_chunks", ON_TRITON, triton.attention.save_chunks, triton.attention.has_room,
           "none is saved"),
    Kernel("restore_chunks", ON_TRITON, triton.attention.restore_chunks, triton.attention.has_room,
           "they are computed again"),
    Kernel("append", ON_BOTH, mlir.tail.append),
    Kernel("read_state", ON_MLIR, mlir.tail.read_state, mlir.tail.holds_a_value, "it reads a folded copy"),
    Kernel("read_state", ON_TRITON, triton.tail.read_state),
    Kernel("final_state", ON_BOTH, mlir.tail.final_state),
    Kernel("zeros", ON_MLIR, mlir.attention.zeros),
    # IREE cannot lower a loop whose length is free.
    Kernel("scan", (MLIR, IREE), mlir.attention.scan),
    # The layer
    Kernel("layer_norm", ON_MLIR, mlir.layer.layer_norm, mlir.layer.holds_a_row, GENERATED),
    Kernel("layer_norm", ON_TRITON, triton.layer.layer_norm, triton.layer.holds_a_row, GENERATED),
    Kernel("layer_norm_backward", ON_MLIR, mlir.layer.layer_norm_backward),
    Kernel("layer_norm_backward", ON_TRITON, triton.layer.layer_norm_backward, triton.layer.holds_a_row,
           GENERATED),
    Kernel("sum_tokens", ON_BOTH, mlir.layer.sum_tokens),
    Kernel("add", ON_BOTH, mlir.layer.add),
    Kernel("layer_output", ON_TRITON, triton.layer.layer_output, triton.layer.fuses_output,
           "each of its stages takes a launch"),
    Kernel("latent_gradient", ON_TRITON, triton.attention.latent_gradient,
           triton.attention.fuses_latent_gradient, "the query's gradient and rope_backward are apart"),
    Kernel("decode", ON_BOTH, mlir.layer.decode, mlir.layer.holds_a_row, "the step is dense"),
    Kernel("sample", ON_BOTH, mlir.sampling.sample),
)  # fmt: skip


class Dispatcher:
    """Runs each primitive on its kernel for one kind of target. `launchers` has one for each language."""

    def __init__(self, target: str, launchers: Mapping[str, Any]) -> None:
        self._kernels = {kernel.primitive: kernel for kernel in KERNELS if target in kernel.targets}
        self._launchers = launchers
        # Each primitive that has fallen back so far, with the reason.
        self.fallbacks: set[tuple[str, str]] = set()

    def __call__(self, plain: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if kernel := self._kernels.get(plain.__name__):
            on = self._launchers[kernel.language]
            support = kernel.supports(on, *arguments, **options) if kernel.supports else True
            if support is True:
                return kernel.launch(on, *arguments, **options)
            self.fallbacks.add((kernel.primitive, f"{support}, so {kernel.otherwise}"))
        return plain(*arguments, **options)
