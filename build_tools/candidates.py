"""The tiles that the tuner tries, and the calls that it times them by."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from dragon_iree.kernels.triton import attention, layer, projection
from dragon_iree.kernels.triton.tiling import Tile, Tiling

# H, D, N, B and T. Each kernel gets a tile for every D here, which serves up to that D.
SHAPES = {
    128: [(4, 128, 2048, 32, 512)],
    256: [(4, 256, 8192, 32, 512), (4, 204, 3264, 32, 256)],
    384: [(6, 384, 4096, 16, 512)],
    512: [(8, 512, 4096, 16, 512)],
    1024: [(4, 1024, 4096, 8, 512)],
}
# The tokens of a model's step, for the kernels whose names start with "few".
FEW = 8, 64
FUSED = "rope_input_gradient", "project_rope_gate_backward", "layer_output"
CHUNKED: dict[str, Any] = {"first": False, "chunk": 512}
# Each takes a launcher, and the arrays of `tune.Arrays`.
CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "project": lambda on, e: projection.project(on, e.x, e.weight, e.relu),
    "project_gated": lambda on, e: projection.project(on, e.c, e.weight, e.relu, e.a),
    "project_dropout": lambda on, e: projection.project(on, e.c, e.weight, e.relu, e.a, e.dropout),
    "project_rope": lambda on, e: projection.project_rope(on, e.x, e.weight, e.relu, e.rope),
    "relu_backward": lambda on, e: projection.relu_backward(on, e.x, e.weight, e.relu, e.grad, summed=True),
    "gated_relu_backward": lambda on, e: projection.relu_backward(
        on, e.c, e.weight, e.relu, e.grad, e.a, summed=False
    ),
    "gate_backward": lambda on, e: projection.gate_backward(on, e.x, e.weight, e.a, e.ay, e.dropout.rate),
    "project_rope_gate_backward": lambda on, e: projection.project_rope_gate_backward(
        on, e.x, e.weight, e.relu, e.rope, e.x, e.weight, e.ay, e.dropout.rate
    ),
    "few_project_rope": lambda on, e: projection.project_rope(on, e.x, e.rows, e.unbiased, None),
    **dict.fromkeys(
        ("layer_output", "few_layer_output"),
        lambda on, e: layer.layer_output(on, e.c, e.a, e.residual, e.weights),
    ),
    "rope_input_gradient": lambda on, e: projection.rope_input_gradient(
        on, e.grad, e.ay, e.a, e.relu.mask, e.rope, e.weight, 1
    ),
    "input_gradient": lambda on, e: [
        projection.input_gradient(on, e.grad, e.weight, e.relu.mask, heads) for heads in (1, e.c.shape[1])
    ],
    "weight_gradient": lambda on, e: projection.weight_gradient(on, e.c, e.grad, e.relu.mask),
    "chunk_scores": lambda on, e: attention.chunk_states_scores(
        on, e.grad, e.c, e.decay, e.rho, final=True, for_decay=False, chunk=512
    ),
    "chunk_states_backward": lambda on, e: attention.chunk_states(
        on, e.grad, e.c, e.decay, e.rho, reverse=True, final=True, chunk=512
    ),
    **{
        name: lambda on, e, form=form: attention.chunk_output(
            on, e.grad, e.states, e.scores, e.c, e.decay, form=form, heads=1, first=True, chunk=512
        )
        for name, form in (("chunk_output", "context"), ("value_gradient", "value"))
    },
    "query_gradient": lambda on, e: attention.chunk_output(on, *e.to_query, **e.query_form | CHUNKED),
    "latent_gradient": lambda on, e: attention.latent_gradient(
        on, e.a, e.ay, e.relu.mask, e.rope, *e.to_query, **e.query_form | CHUNKED
    ),
}


class Candidate(NamedTuple):
    architecture: str
    dtype: str
    kernel: str
    embd: int
    tile: Tile


def shapes_of(kernel: str, embd: int) -> list[tuple[int, ...]]:
    usual: list[tuple[int, ...]] = list(SHAPES[embd])
    return [(*usual[0][:3], 1, tokens) for tokens in FEW] if kernel.startswith("few") else usual


def _for_a_step(kernel: str, embd: int) -> list[Tile]:
    """Reading the weights bounds these. Making a descriptor for the copy engine takes too long."""
    if kernel == "few_project_rope":
        sizes = (64, 128, 64, 4, 4), (64, 128, 64, 4, 3), (64, 64, 128, 4, 3), (32, 64, 64, 4, 5)
        return [Tile(*each, streamed=True) for each in sizes]
    streamed = [
        Tile(64, 128, 64, 4, 4),
        Tile(32, 128, 64, 4, 4),
        Tile(32, 256, 64, 8, 3),
        Tile(64, 256, 64, 8, 4),
    ]
    return streamed + [Tile(32, 64, 256, 8, 3), Tile(16, 32, 256, 4, 3)] * (embd <= 256)


def _hopper_fusions(kernel: str, embd: int) -> list[Tile]:
    if kernel == "rope_input_gradient":
        return [Tile(128, 256, 64, 8, 3, True), Tile(128, 256, 32, 8, 5, True), Tile(64, 512, 32, 8, 4, True)]
    if kernel == "layer_output":
        sizes = (128, 64, 8, 2), (128, 64, 8, 3), (128, 128, 8, 2), (128, 32, 8, 4), (64, 64, 4, 2)
        return [Tile(m, n, 256, warps, stages, True) for m, n, warps, stages in sizes]
    if embd <= 256:
        return [Tile(32, 64, embd, 4, 3, True, 264), Tile(64, 128, embd, 8, 4, True, 132)]
    tiles = Tile(128, 128, 64, 4, 3, True, 264), Tile(128, 256, 64, 8, 3, True, 132)
    return [replace(each, streamed=True, parts=parts) for each in tiles for parts in (4, 8)]


def _hopper(kernel: str, embd: int) -> list[Tile]:
    """A 4-warp tile that fits 113 KB runs two to a multiprocessor, so one's loads hide behind the other."""
    if kernel in FUSED:
        return _hopper_fusions(kernel, embd)
    pair, wide = Tile(128, 128, 64, 4, 3, tma=True, programs=264), Tile(128, 256, 64, 8, 4)
    if kernel in ("input_gradient", "weight_gradient"):
        tall = Tile(256, 128, 64, 8, 4, tma=True)
        tiles = (
            [wide, replace(wide, tma=True), tall]
            if embd > 128
            else [tall, Tile(64, 128, 128, 4, 4, True), Tile(128, 128, 64, 8, 5, True)]
        )
        return [replace(each, programs=132 * (kernel == "input_gradient")) for each in tiles]
    if kernel == "latent_gradient":
        return [pair, replace(pair, parts=2), Tile(256, 128, 64, 8, 4, True, 132, parts=2)] * (embd == 256)
    if kernel.startswith("chunk") or kernel.endswith("gradient"):
        return []
    streamed = [replace(pair, streamed=True, parts=parts) for parts in (1, 2, 4)] * (
        kernel in projection.STREAMED
    )
    if embd <= 256:
        held = [Tile(m, 128, 256, 4, stages, True, 264) for m, stages in ((64, 3), (32, 3), (32, 4))]
        return held + streamed[1:2] * (embd == 256)
    if embd <= 512:
        return [Tile(32, 128, 512, 8, 4, True, 132), Tile(64, 128, 512, 8, 3, True, 132), *streamed]
    return [Tile(64, 128, 64, 8, 4, True, 264)] * (kernel != "project_rope") + streamed


def _ampere(kernel: str, embd: int) -> list[Tile]:
    """All within 99 KB. Only one D is tuned, as every tile here steps through it."""
    if kernel == "project_rope_gate_backward":
        sizes = (64, 128, 32, 4, 4), (64, 128, 64, 4, 3), (128, 128, 64, 8, 3)
        return [Tile(*each, streamed=True, parts=2) for each in sizes]
    if embd != 512:
        return []
    usual = Tile(128, 128, 32, 4, 4)
    if kernel in projection.STREAMED or kernel == "latent_gradient":
        return [
            replace(each, parts=parts, streamed=kernel != "latent_gradient")
            for each in (usual, Tile(64, 128, 64, 4, 3, registers=168))
            for parts in (1, 2, 4)
        ]
    if kernel.startswith("project") or kernel.endswith("relu_backward"):
        return [
            Tile(m, n, 64, warps, 3, programs=528)
            for m, n, warps in ((64, 128, 4), (64, 128, 8), (64, 64, 4))
        ]
    if kernel == "chunk_scores":
        return [replace(usual, interleaved=85), Tile(128, 128, 64, 4, 3), Tile(128, 128, 64, 8, 3)]
    return [usual, Tile(128, 128, 64, 4, 3), Tile(128, 128, 64, 8, 3), Tile(256, 128, 64, 8, 3)]


def candidates() -> Iterator[Candidate]:
    """A fused kernel has none at a D where its table has null."""
    architectures = ("sm90", _hopper), ("sm80", _ampere)
    for (architecture, tiles), kernel, embd in itertools.product(architectures, CALLS, SHAPES):
        tried = (_for_a_step if kernel.startswith("few") else tiles)(kernel, embd)
        if tried and (shipped := Tiling.load(architecture, "bf16", embd).tiles.get(kernel)):
            for tile in dict.fromkeys([shipped, *tried]):
                yield Candidate(architecture, "bf16", kernel, embd, tile)
