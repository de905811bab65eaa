"""The tiles that the tuner tries, and the calls that it times them by."""

from collections.abc import Iterator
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
X6 = {"precision": "bf16x6"}
SPLIT = [T(64, 128, 32, 4, 3, True, **X6), T(64, 128, 64, 4, 2, True, **X6)]
TRIED: dict[tuple[str, str], dict[str, list[Tile | tuple[Tile, Tile]]]] = {
    ("sm90", "bf16"): {
        "project": [
            T(64, 128, 256, 4, 3, True, 256), T(32, 128, 256, 4, 5, True, 256), T(64, 64, 256, 4, 3, True, 512),
            T(128, 128, 256, 8, 3, True, 256), T(64, 256, 256, 8, 5, True, 128), T(64, 128, 256, 8, 3, True, 256, 128),
        ],
        "gate": [T(32, 128, 256, 4, 4, True, 256), T(32, 128, 256, 8, 4, True, 256, 128), T(64, 256, 256, 8, 3, True, 128)],
        "sweep": [
            (T(128, 128, 64, 4, 3), T(128, 128, 64, 4, 3, True, spread=85)),
            (T(128, 128, 64, 4, 3, True), T(128, 128, 64, 4, 3, True, spread=45)),
            (T(128, 128, 64, 4, 3, True), T(128, 128, 64, 4, 3, True, spread=85)),
            (T(128, 128, 64, 8, 3), T(128, 128, 64, 8, 3, True, registers=128, spread=85)),
            (T(128, 256, 64, 8, 4), T(128, 128, 128, 8, 3, True, spread=85)),
            (T(256, 128, 64, 8, 4), T(128, 128, 128, 8, 3, True, spread=85)),
        ],
        "read_context": [T(128, 256, 64, 8, 4, True), T(128, 256, 64, 8, 3, True)],
        "scan_reverse": [T(128, 128, 64, 4, 3), T(128, 128, 64, 4, 3, True)],
    },
    ("sm90", "f32"): {
        "project": [replace(tile, programs=256) for tile in SPLIT],
        "gate": [replace(SPLIT[0], programs=256), replace(SPLIT[0], stages=2, programs=256)],
    },
    ("sm80", "bf16"): {
        "project": [T(128, 128, 32, 4, 3, programs=256), T(32, 128, 256, 4, 3, programs=256)],
        "sweep": [
            (T(128, 128, 32, 8, 3), T(128, 128, 32, 8, 3)), (T(128, 128, 64, 4, 3), T(128, 128, 64, 4, 3, spread=85)),
        ],
    },
}  # fmt: skip


def candidates() -> Iterator[Candidate]:
    for (architecture, dtype), groups in TRIED.items():
        for group, choices in groups.items():
            for choice in choices:
                tiles = (
                    {group: choice} if isinstance(choice, Tile) else {"scan": choice[0], "scores": choice[1]}
                )
                yield Candidate(architecture, dtype, group, tiles)
