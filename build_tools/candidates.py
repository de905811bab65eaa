"""The tiles that the tuner tries, and the calls that it times them by."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dragon_iree.conformance import _timing as work
from dragon_iree.conformance._timing import Workload
from dragon_iree.kernels.triton.tiling import Tile


class Group(NamedTuple):
    """Kernels that are tuned together. The sum of the calls' times decides; the first call is checked."""

    entries: tuple[str, ...]
    calls: tuple[tuple[Workload, str], ...]


class Candidate(NamedTuple):
    """Every kernel that `tiles` leaves out keeps its current tile."""

    architecture: str
    dtype: str
    group: str
    tiles: dict[str, Tile]


_FORWARD = Group(("=recurrent_attention",), ((work.RECURRENT, "train"), (work.RECURRENT, "long")))
_BACKWARD = Group(
    ("=recurrent_attention_backward",), ((replace(work.RECURRENT_ALL, forward=False), "train"),)
)
_TRAINING = Group(
    (*_BACKWARD.entries, "=recurrent_attention_backward_query_value"),
    (*_BACKWARD.calls, (replace(work.RECURRENT_TRAINING, forward=False), "train")),
)
_LOWRANK = Group(
    ("=relu_lowrank_backward_x_weight",), ((replace(work.LOWRANK_TRAINING, forward=False), "train"),)
)
GROUPS = {
    "project": Group(("=relu_lowrank",), ((work.LOWRANK, "train"),)),
    "relu_backward": _LOWRANK,
    "input_gradient": _LOWRANK,
    "weight_gradient": _LOWRANK,
    "chunk_states_scores": _FORWARD,
    "chunk_output": _FORWARD,
    "chunk_scores_backward": _TRAINING,
    "chunk_states_backward": _BACKWARD,
    "value_gradient": _BACKWARD,
    "query_gradient": _TRAINING,
    "step": Group(("=recurrent_attention_step",), ((work.STEP, "step"),)),
}

T = Tile
# Hopper. A 4-warp tile that fits 113 KB runs two to a multiprocessor, so one's loads hide behind the other.
LONG_SUMS = [T(128, 256, 64, 8, 4), T(128, 256, 64, 8, 3, tma=True), T(128, 256, 64, 8, 4, tma=True)]
RESIDENT = [
    T(64, 128, 256, 4, 3, tma=True, programs=256),
    T(64, 128, 256, 8, 3, tma=True, programs=256, registers=128),
    T(32, 128, 256, 4, 4, tma=True, programs=256),
]
SCANS = [T(128, 128, 64), T(128, 128, 64, tma=True)]
SPLIT = [
    T(64, 128, 32, tma=True, precision="bf16x6"),
    T(64, 128, 64, stages=2, tma=True, precision="bf16x6"),
    T(64, 64, 64, stages=2, tma=True),
]
PLANES = [
    T(m, n, k, stages=stages, tma=True, precision="planes")
    for m, n in ((64, 128), (128, 64))
    for k, stages in ((64, 2), (32, 3))
]
# Ampere and later, within 99 KB.
AMPERE = [T(128, 128, 32, 8), T(128, 128, 32, 4, 4), T(128, 128, 64)]
MATMULS = ("input_gradient", "weight_gradient", "chunk_output", "value_gradient")

TRIED: dict[tuple[str, str], dict[str, Sequence[Tile | tuple[Tile, Tile]]]] = {
    ("sm90", "bf16"): {
        **dict.fromkeys(("project", "relu_backward"), RESIDENT),
        **dict.fromkeys(MATMULS, LONG_SUMS),
        "chunk_states_scores": [
            (scan, replace(SCANS[1], interleaved=interleaved))
            for scan in SCANS
            for interleaved in (None, 45, 85)
        ],
        "chunk_scores_backward": [T(64, 64, 64), T(128, 128, 64, 8)],
        "chunk_states_backward": SCANS,
        "query_gradient": [
            replace(LONG_SUMS[1], programs=132),
            T(128, 128, 32, 4, 4, tma=True, programs=264),
        ],
    },
    ("sm90", "f32"): {
        **dict.fromkeys(("project", "relu_backward"), tuple(replace(each, programs=256) for each in PLANES)),
        **dict.fromkeys(("input_gradient", "weight_gradient"), PLANES),
        **dict.fromkeys(("chunk_output", "value_gradient", "chunk_states_backward"), SPLIT),
        "query_gradient": [replace(each, programs=264) for each in SPLIT],
        "chunk_states_scores": [(scan, SPLIT[2]) for scan in SPLIT],
        "step": [T(16, 256, 64, 4, 1), T(32, 256, 128, 8, 1)],
    },
    ("sm80", "bf16"): {
        **dict.fromkeys((*MATMULS, "chunk_states_backward", "query_gradient"), AMPERE),
        **dict.fromkeys(("project", "relu_backward"), tuple(replace(each, programs=256) for each in AMPERE)),
        "chunk_states_scores": [
            (each, replace(each, interleaved=interleaved)) for each in AMPERE for interleaved in (None, 85)
        ],
    },
}


def candidates() -> Iterator[Candidate]:
    for (architecture, dtype), groups in TRIED.items():
        for group, choices in groups.items():
            for choice in choices:
                tiles = (
                    {group: choice}
                    if isinstance(choice, Tile)
                    else {"chunk_states": choice[0], "chunk_scores": choice[1]}
                )
                yield Candidate(architecture, dtype, group, tiles)
