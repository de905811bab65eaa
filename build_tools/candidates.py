"""The tiles that the tuner tries, and the calls that it times them by."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dragon_iree import _benchmark as work
from dragon_iree._benchmark import Workload
from dragon_iree.kernels.cuda.tiling import Tile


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
    "gate": _LOWRANK,
    "project_back": _LOWRANK,
    "correlate": _LOWRANK,
    "sweep": _FORWARD,
    "read_context": _FORWARD,
    "scores_backward": _TRAINING,
    "scan_reverse": _BACKWARD,
    "read_value": _BACKWARD,
    "read_query": _TRAINING,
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
PRODUCTS = ("project_back", "correlate", "read_context", "read_value")

TRIED: dict[tuple[str, str], dict[str, Sequence[Tile | tuple[Tile, Tile]]]] = {
    ("sm90", "bf16"): {
        **dict.fromkeys(("project", "gate"), RESIDENT),
        **dict.fromkeys(PRODUCTS, LONG_SUMS),
        "sweep": [(scan, replace(SCANS[1], spread=spread)) for scan in SCANS for spread in (None, 45, 85)],
        "scores_backward": [T(64, 64, 64), T(128, 128, 64, 8)],
        "scan_reverse": SCANS,
        "read_query": [replace(LONG_SUMS[1], programs=132), T(128, 128, 32, 4, 4, tma=True, programs=264)],
    },
    ("sm90", "f32"): {
        **dict.fromkeys(("project", "gate"), tuple(replace(each, programs=256) for each in PLANES)),
        **dict.fromkeys(("project_back", "correlate"), PLANES),
        **dict.fromkeys(("read_context", "read_value", "scan_reverse"), SPLIT),
        "read_query": [replace(each, programs=264) for each in SPLIT],
        "sweep": [(scan, SPLIT[2]) for scan in SPLIT],
        "step": [T(16, 256, 64, 4, 1), T(32, 256, 128, 8, 1)],
    },
    ("sm80", "bf16"): {
        **dict.fromkeys((*PRODUCTS, "scan_reverse", "read_query"), AMPERE),
        **dict.fromkeys(("project", "gate"), tuple(replace(each, programs=256) for each in AMPERE)),
        "sweep": [(each, replace(each, spread=spread)) for each in AMPERE for spread in (None, 85)],
    },
}


def candidates() -> Iterator[Candidate]:
    for (architecture, dtype), groups in TRIED.items():
        for group, choices in groups.items():
            for choice in choices:
                tiles = (
                    {group: choice} if isinstance(choice, Tile) else {"scan": choice[0], "scores": choice[1]}
                )
                yield Candidate(architecture, dtype, group, tiles)
