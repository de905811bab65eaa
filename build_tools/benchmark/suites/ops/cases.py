"""Who runs which rows, in each suite of the ops."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from build_tools.benchmark.suites.ops.rows import AUTOGRAD, OURS, ROWS, THROUGH_AUTOGRAD, Row
from dragon_iree.conformance import _timing as work

WORKLOADS = work.RECURRENT, work.RECURRENT_TRAINING, work.LOWRANK, work.LOWRANK_TRAINING
STEP = Row(work.STEP, "step", "f32")
SCALING = "NumPy, scaling only"
# The entry points that the rows call.
ENTRIES = [
    *(f"=relu_lowrank{suffix}" for suffix in ("", "_backward_x_weight")),
    *(f"=recurrent_attention{suffix}" for suffix in ("", "_step", "_backward_query_value", "_backward")),
    "=recurrent_attention_backward_scores",
]


class Contender(NamedTuple):
    """`variant` holds what there is to choose. A peer's figure is that of its fastest variant."""

    name: str
    variant: dict[str, Any]


class Suite(NamedTuple):
    rows: list[Row]
    contenders: Callable[[Row], list[Contender]]


def ours(target: str, kernels: str) -> Contender:
    return Contender(f"{target} {kernels}", {"target": target, "kernels": kernels})


def bundle_name(row: Row, variant: dict[str, Any]) -> str:
    return "-".join([row.bundle, *variant.values()])


def _chunks(row: Row) -> tuple[int, ...]:
    """In f32 arithmetic is the cost, so short chunks win. In bf16 the states' traffic pulls the other way."""
    if row.workload.op == "relu_lowrank" or row.shape.time < 256:
        return (row.shape.time,)
    if row.shape_name == "cpu":
        return 64, 128, 256
    if row.dtype == "f32":
        return (256,)
    return (512,) if row.shape.time == 512 else (512, 1024)


def _cuda(row: Row) -> list[Contender]:
    chunks, one_token = _chunks(row), row.shape.time == 1
    is_f32_matmul = row.dtype == "f32" and not one_token
    # The ways in which XLA keeps f32 accurate: plain f32, and the two splits that our kernels choose from.
    precisions = ["highest", "BF16_BF16_F32_X6", "TF32_TF32_F32_X3"] if is_f32_matmul else ["default"]
    contenders = [
        Contender(OURS, {}),
        *[Contender(AUTOGRAD, {})] * (row == THROUGH_AUTOGRAD),
        *(Contender("torch.compile", {"chunk": chunk}) for chunk in chunks),
        # In f32 it takes minutes, and has not beaten both other compilers by 1%.
        *[Contender("torch.compile max-autotune", {"chunk": chunks[-1]})] * (not is_f32_matmul),
        *(
            Contender("jax.jit", {"chunk": chunk, "precision": each})
            for chunk in chunks
            for each in precisions
        ),
    ]
    # fla has no gradient for a decay that is constant over the tokens, and its backward pass fails in f32.
    gradients = row.workload.gradients
    if row.workload.op == "recurrent_attention" and not (
        "decay" in gradients or (gradients and is_f32_matmul)
    ):
        contenders += [Contender("fla", {"chunk": 1 if one_token else 128 if row.shape.time > 512 else 64})]
    return contenders


def _vulkan(row: Row) -> list[Contender]:
    if row.dtype == "f16":
        return [ours("vulkan-cooperative", "tensor-core"), ours("cuda-sm90", "tensor-core")]
    return [
        *(ours(target, "tiled") for target in ("vulkan-desktop", "vulkan-portable", "cuda-sm80")),
        *(ours(target, "codegen") for target in ("vulkan-desktop", "cuda-sm80")),
        *(Contender("torch.compile", {"chunk": chunk}) for chunk in _chunks(row)),
    ]


def _cpu(row: Row) -> list[Contender]:
    chunks = _chunks(row)
    return [
        ours("cpu", "tiled"),
        ours("cpu", "codegen"),
        *(Contender(name, {"chunk": chunk}) for name in ("PyTorch", "torch.compile") for chunk in chunks),
        *(Contender("jax.jit", {"chunk": chunk, "precision": "highest"}) for chunk in chunks),
        *(
            [Contender(SCALING, {})]
            if row is STEP
            else [Contender("NumPy", {"chunk": each}) for each in chunks]
        ),
    ]


SUITES = {
    "cuda": Suite(ROWS, _cuda),
    "vulkan": Suite(
        [*(Row(each, "train", dtype) for dtype in ("f32", "f16") for each in WORKLOADS), STEP], _vulkan
    ),
    "cpu": Suite([*(Row(each, "cpu", "f32") for each in WORKLOADS), STEP], _cpu),
}


def build(suite: str, folder: Path) -> None:
    from dragon_iree import compiler

    rows, contenders = SUITES[suite]
    bundles: dict[str, Any] = {
        bundle_name(row, variant): (row, {"target": "cuda"} | variant)
        for row in rows
        for name, variant in contenders(row)
        if name == OURS or "target" in variant
    }
    for name, (row, options) in bundles.items():
        print(name, flush=True)
        _, heads, _, latent, embd = row.shape
        compiler.build(
            folder / name, heads=heads, embd=embd, latent=latent, dtype=row.dtype,
            entries=ENTRIES, modules_only=True, **options,
        )  # fmt: skip
