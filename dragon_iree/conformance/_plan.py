"""Which cases run on which modules. The half that builds leaves this beside the bundles, for the other."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from dragon_iree._core.errors import DragonError
from dragon_iree.conformance._cases import CASES

FILE = "conformance.json"
# A target, its kernels and a dtype.
Choice = tuple[str, str, str]


class Run(NamedTuple):
    target: str
    kernels: str
    dtype: str
    case: str

    @property
    def device(self) -> str:
        return self.target.partition("-")[0]

    @property
    def bundle(self) -> str:
        """Its folder within the plan's. Cases with the same sizes share one."""
        return f"{self.target}-{self.kernels}/{CASES[self.case].bundle_name(self.dtype)}"


def every_run(choices: Iterable[Choice], cases: Iterable[str] = CASES) -> list[Run]:
    runs = [Run(*choice, name) for choice in choices for name in cases if choice[2] in CASES[name].dtypes]
    return [run for run in runs if CASES[run.case].scope != "gpu" or run.device != "cpu"]


def by_bundle(runs: Iterable[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.bundle, []).append(run)
    return groups


def pairs(runs: Iterable[Run]) -> set[tuple[str, str]]:
    return {
        pair
        for run in runs
        for module in [f"{run.target}:{run.kernels}"]
        for pair in ((run.case, run.dtype), (run.case, module), (run.dtype, module))
    }


def pairwise(runs: list[Run]) -> list[Run]:
    """Few bundles, in which each case, each dtype and each target's kernels still meet each other."""
    groups, missing, kept = by_bundle(runs), pairs(runs), set()
    while missing:
        best = max(groups, key=lambda bundle: len(pairs(groups[bundle]) & missing))
        missing -= pairs(groups[best])
        kept.add(best)
    return [run for run in runs if run.bundle in kept]


def remove(folder: Path) -> None:
    """Refuses a file of that name that is no plan."""
    if (folder / FILE).exists():
        try:
            msgspec.json.decode((folder / FILE).read_bytes(), type=list[Run])
            (folder / FILE).unlink()
        except (OSError, ValueError, msgspec.MsgspecError):
            raise DragonError(
                f"{folder / FILE}: is no plan that may be replaced; name another folder"
            ) from None


def write(folder: Path, runs: list[Run]) -> None:
    try:
        (folder / FILE).write_bytes(msgspec.json.encode(runs))
    except OSError as error:
        raise DragonError(f"{folder / FILE}: {error.strerror}; make room, or name another folder") from None


def read(folder: Path) -> list[Run]:
    path = folder / FILE
    try:
        runs = msgspec.json.decode(path.read_bytes(), type=list[Run])
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise DragonError(f"{path}: {cause}; name a folder that `conformance build` finished") from None
    for run in runs:
        if run.case not in CASES:
            raise DragonError(f"{path}: names an unknown case, {run.case!r}; use one release for both halves")
    return runs
