"""The sizes, and who runs them."""

from pathlib import Path
from typing import Any, NamedTuple

from dragon_iree._core import residuals

OURS, TUNED, PLAIN = "dragon_iree", "tuned PyTorch", "plain PyTorch"
SM80, UNFUSED, RECOMPUTE, PACKED = (
    f"{OURS}, {how}" for how in ("cuda-sm80", "fused=False", "recompute=True", "packed")
)
JAX, TUNED_JAX = f"{OURS}.jax", "tuned JAX"
CURVES, STEPS, SEEDS = "loss curve", 300, (0, 1, 2)


class Case(NamedTuple):
    name: str
    heads: int
    embd: int
    latent: int
    batch: int
    time: int
    contenders: tuple[str, ...] = (OURS, TUNED)
    usual_target: str = "cuda-sm90"

    @property
    def device(self) -> str:
        """CUDA runs under bf16 autocast, and a CPU in f32."""
        return self.usual_target.partition("-")[0]

    @property
    def sizes(self) -> dict[str, Any]:
        return {"heads": self.heads, "embd": self.embd, "latent": self.latent}

    def bundle(self, contender: str) -> str:
        return "-".join(map(str, (*self.sizes.values(), self.target(contender))))

    def target(self, contender: str) -> str:
        return "cuda-sm80" if contender == SM80 else self.usual_target


# The curves are made with the first.
CASES = [
    Case(
        "25M", 4, 256, 8192, 32, 512, (OURS, PACKED, SM80, UNFUSED, RECOMPUTE, TUNED, PLAIN, JAX, TUNED_JAX)
    ),
    Case("long", 4, 256, 8192, 4, 4096),
    Case("few", 4, 256, 8192, 4, 128),
    Case("3M", 4, 128, 2048, 32, 512),
    Case("D384", 6, 384, 4096, 16, 512),
    Case("D512", 8, 512, 4096, 16, 512),
    Case("odd", 4, 204, 3264, 32, 256),
    # The tuner has none of these three. The last one's rows of N are not aligned for Hopper's copy engine.
    Case("D192", 6, 192, 3072, 24, 384),
    Case("D768", 4, 768, 6144, 8, 1024),
    Case("ragged", 3, 320, 5002, 12, 700),
    Case("widest", 4, 256, 262144, 1, 2048, (RECOMPUTE,)),
]
ON_A_CPU = [
    Case("3M", 4, 128, 2048, 4, 256, (OURS, TUNED, PLAIN), "cpu"),
    Case("3M, long", 4, 128, 2048, 1, 1024, usual_target="cpu"),
    Case("25M", 4, 256, 8192, 1, 128, usual_target="cpu"),
    Case("odd", 3, 76, 1220, 4, 200, usual_target="cpu"),
]
SUITES = {
    "training": CASES,
    "training-h100": [
        case._replace(contenders=tuple(name for name in case.contenders if name not in (PACKED, PLAIN)))
        for case in CASES
        if TUNED in case.contenders
    ],
    "training-cpu": ON_A_CPU,
    "training-avx512": [case._replace(usual_target="cpu-avx512") for case in ON_A_CPU],
}
ENTRIES = {
    PACKED: {"layer_backward_scores_reset"},
    RECOMPUTE: {"layer_stateless", "layer_backward_recompute_stateless", "layer_backward_recompute_scores"},
    UNFUSED: {
        *("relu_lowrank_rotated", "relu_lowrank_rotated_backward_x_weight"),
        "recurrent_attention_backward_stateless_scores",
        *("relu_lowrank_gated_per_head", "relu_lowrank_gated_backward_x_weight_per_head"),
        *("merge_heads", "merge_heads_backward"),
    },
}


def build(suite: str, folder: Path) -> None:
    from dragon_iree import compiler

    bundles: dict[str, tuple[dict[str, Any], set[str]]] = {}
    for case in SUITES[suite]:
        chunk = residuals.scores_chunk(case.embd)
        usual = {"layer_backward_keeping" if case.time > chunk else "layer_backward_scores"}
        # A model takes this one where the GPU has memory to spare.
        usual |= {"layer_backward_latents"} if case.device == "cuda" and case.time <= chunk else set()
        if case.device == "cpu" and case.time > min(4 * case.embd, chunk):
            usual = {"layer_stateless", "layer_backward_stateless"}
        for name in (each for each in case.contenders if each.startswith(OURS)):
            own = {"target": case.target(name), "dtype": "f32" if case.device == "cpu" else "bf16"}
            bundles.setdefault(case.bundle(name), (own | case.sizes, set()))[1].update(
                ENTRIES.get(name, usual)
            )
    for name, (options, entries) in bundles.items():
        print(name, flush=True)
        compiler.build(folder / name, **options, entries=[f"={each}" for each in entries], modules_only=True)
