"""One run of a case: seeded inputs, and a verdict on each result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dragon_iree import reference
from dragon_iree._core.dtypes import DTYPES, F32
from dragon_iree._core.errors import DragonError
from dragon_iree.reference import Verdict

DECAYS = (1.0, 0.999, 0.99, 0.9)


class Sizes(NamedTuple):
    heads: int = 3
    embd: int = 8
    latent: int = 16


@dataclass
class Trial:
    """`module` is anything with the runtime's four calls."""

    module: Any
    sizes: Sizes
    dtype: str
    chunk: int
    seed: int = 0
    verdicts: list[tuple[str, Verdict]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.seed)

    @property
    def misses(self) -> list[str]:
        return [
            f"{label}: error {verdict.error:.3g}, limit {verdict.limit:.3g}"
            for label, verdict in self.verdicts
            if not verdict.passed
        ]

    def rounded(self, array: Any) -> np.ndarray:
        return np.asarray(array).astype(DTYPES[self.dtype])

    def normal(self, *shape: int) -> np.ndarray:
        return self.random.standard_normal(shape, F32)

    def recurrent_inputs(self, batch: int = 2, time: int = 65, x_heads: int = 1) -> dict[str, Any]:
        heads, embd, latent = self.sizes
        return {
            "query": self.rounded(self.normal(batch, heads, time, latent)),
            "value": self.rounded(self.normal(batch, x_heads, time, embd)),
            "grad_context": self.rounded(self.normal(batch, heads, time, embd)),
            "rho": self.normal(batch, heads, latent, embd),
            "decay": np.resize(np.array(DECAYS, F32), heads),
            "grad_rho": self.normal(batch, heads, latent, embd),
        }

    def lowrank_inputs(self, batch: int = 2, time: int = 65, x_heads: int = 1) -> dict[str, Any]:
        heads, embd, latent = self.sizes
        inputs: dict[str, Any] = {
            "x": self.rounded(self.normal(batch, x_heads, time, embd)),
            "weight": self.rounded(self.normal(heads, embd, latent)),
            "grad": self.rounded(self.normal(batch, heads, time, latent)),
            "bias": self.normal(heads, latent),
            "threshold": float(F32.type(0.1)),
        }
        return clear_of_gate(inputs)

    def judge(self, label: str, result: Any, expected: np.ndarray, **how: Any) -> None:
        self.verdicts.append((label, reference.judge(result, expected, self.dtype, **how)))

    def holds(self, label: str, condition: Any) -> None:
        self.verdicts.append((label, Verdict(0.0 if condition else np.inf, 0.0)))

    def close(self, label: str, result: Any, expected: Any, tolerance: float = 0.0) -> None:
        """Element by element, with atol = rtol = tolerance. The default asks for the same values."""
        self.judge(label, result, expected, tolerance=tolerance, each_element=True)

    def refuses(self, call: Callable[[], Any], *words: str) -> None:
        try:
            call()
        except DragonError as error:
            self.holds(f"{str(error)!r} says {words}", all(word in str(error) for word in words))
        else:
            self.holds(f"a refusal that says {words}", False)

    def recurrent(
        self, label: str, inputs: dict[str, Any], needs: Any = None, final_state: bool = True
    ) -> None:
        """Judges the forward results, and the gradients."""
        forward = forward_only(inputs)
        terms = reference.recurrent_attention_terms(**inputs)
        context, final = self.module.recurrent_attention(**forward, final_state=final_state)
        expected_context, expected_final = reference.recurrent_attention(**forward)
        self.judge(f"{label}: context", context, expected_context, terms=terms["context"])
        if final_state:
            self.judge(f"{label}: final rho", final, expected_final, terms=terms["final"])
        else:
            self.holds(f"{label}: no final rho", final is None)
        gradients = self.module.recurrent_attention_backward(**inputs, needs=needs)
        self._gradients(label, gradients, reference.recurrent_attention_backward(**inputs), terms, needs)

    def lowrank(self, label: str, inputs: dict[str, Any], needs: Any = None) -> None:
        forward = forward_only(inputs)
        terms = reference.relu_lowrank_terms(**inputs)
        y = self.module.relu_lowrank(**forward)
        self.judge(f"{label}: y", y, reference.relu_lowrank(**forward), terms=terms["y"])
        gradients = self.module.relu_lowrank_backward(**inputs, needs=needs)
        if needs is None and inputs.get("bias") is None:
            needs = ("x", "weight")
        self._gradients(label, gradients, reference.relu_lowrank_backward(**inputs), terms, needs)

    def _gradients(
        self, label: str, results: Any, expected: dict[str, Any], terms: dict[str, Any], needs: Any
    ) -> None:
        for name, gradient in expected.items():
            result = getattr(results, name)
            if needs is not None and name not in needs:
                self.holds(f"{label}: no gradient of {name}", result is None)
                continue
            self.judge(
                f"{label}: gradient of {name}", result, gradient,
                head_axis=1 if gradient.ndim == 4 else 0, terms=terms[name], decay_gradient=name == "decay",
            )  # fmt: skip


def forward_only(inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: array for name, array in inputs.items() if not name.startswith("grad")}


def clear_of_gate(inputs: dict[str, Any]) -> dict[str, Any]:
    """The inputs with `grad` zeroed wherever rounding may flip the gate."""
    clear = reference.clear_of_gate(inputs["x"], inputs["weight"], inputs.get("bias"), inputs["threshold"])
    return {**inputs, "grad": np.where(clear, inputs["grad"], np.zeros_like(inputs["grad"]))}
