from pathlib import Path

from dragon_iree import DragonError
from dragon_iree.cli._common import BundlePath, Devices, Json, Junit, progress
from dragon_iree.conformance import _verify
from dragon_iree.conformance._report import FAILED, Report


def conclude(report: Report, as_json: bool, junit: Path | None) -> None:
    print(report.json() if as_json else report.table())
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(report.junit())
        except OSError as error:
            raise DragonError(f"{junit}: {error.strerror}; name another file for --junit") from None
    if failed := sorted({f"{each.target} on {each.device}" for each in report.having(FAILED)}):
        raise DragonError(f"{report.summary}; do not use {', '.join(failed)}")
    if not report.passed:
        raise DragonError("nothing could run on this machine, so nothing is checked; see the reasons above")


def verify(path: BundlePath, device: Devices = "auto", as_json: Json = False, junit: Junit = None) -> None:
    """Check every entry point of a bundle against the float64 reference, on each device that it runs on."""
    with progress() as show:
        report = _verify.verify(path, device, show)
    conclude(report, as_json, junit)
