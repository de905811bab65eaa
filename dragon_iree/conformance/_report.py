"""What came of each case, as a table, as JSON and as JUnit XML."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from xml.etree import ElementTree

from dragon_iree._core.errors import DragonError, Unsupported
from dragon_iree.reference import Verdict

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"
Verdicts = list[tuple[str, Verdict]]


def _share(labelled: tuple[str, Verdict]) -> tuple[bool, float]:
    verdict = labelled[1]
    return not verdict.passed, verdict.error / verdict.limit if verdict.limit else 0.0


@dataclass(frozen=True)
class Outcome:
    device: str
    target: str
    kernels: str
    dtype: str
    case: str
    status: str = NOT_RUN
    # Of the result that came nearest to its limit, or furthest past it.
    error: float | None = None
    limit: float | None = None
    # That result's name, or why there is none.
    detail: str = ""

    def stopped_by(self, error: DragonError) -> "Outcome":
        return replace(self, status=NOT_RUN if isinstance(error, Unsupported) else FAILED, detail=str(error))

    def after(self, run: Callable[[], Verdicts]) -> "Outcome":
        try:
            label, verdict = max(run(), key=_share)
        except DragonError as error:
            return self.stopped_by(error)
        except MemoryError:
            return replace(self, detail="the host has too little memory for the reference")
        return replace(self, status=PASSED if verdict.passed else FAILED, detail=label, **verdict._asdict())


@dataclass(frozen=True)
class Report:
    name: str
    # What each device is.
    devices: dict[str, str]
    outcomes: list[Outcome]

    @classmethod
    def of(cls, name: str, devices: dict[str, str], outcomes: list[Outcome]) -> "Report":
        """It keeps the devices on which something ran."""
        used = {outcome.device for outcome in outcomes if outcome.status != NOT_RUN}
        return cls(name, {device: what for device, what in devices.items() if device in used}, outcomes)

    def having(self, status: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == status]

    @property
    def passed(self) -> bool:
        """A run that checked nothing has not passed."""
        return bool(self.having(PASSED)) and not self.having(FAILED)

    @property
    def summary(self) -> str:
        return ", ".join(f"{len(self.having(status))} {status}" for status in (PASSED, FAILED, NOT_RUN))

    def table(self) -> str:
        rows = [["device", "target", "kernels", "dtype", "case", "error", "limit", ""]]
        for each in (outcome for outcome in self.outcomes if outcome.status != NOT_RUN):
            figures = ("-" if value is None else f"{value:.1e}" for value in (each.error, each.limit))
            verdict = "ok" if each.status == PASSED else f"FAILED: {each.detail}"
            rows.append([each.device, each.target, each.kernels, each.dtype, each.case, *figures, verdict])
        reasons: dict[tuple[str, str], list[str]] = {}
        for each in self.having(NOT_RUN):
            reasons.setdefault((f"{each.target} ({each.kernels})", each.detail), []).append(each.case)
        not_run = (
            f"not run: {module}, {cases[0] if len(cases) == 1 else f'{len(cases)} cases'}: {why}"
            for (module, why), cases in reasons.items()
        )
        devices = (f"{name} is {what}" for name, what in self.devices.items())
        return "\n".join([*_aligned(rows if len(rows) > 1 else []), *not_run, *devices, self.summary])

    def json(self) -> str:
        # JSON has no infinity, which is the error of a NaN.
        rows = [asdict(each) | ({"error": None} if each.error == math.inf else {}) for each in self.outcomes]
        return json.dumps({"passed": self.passed, "devices": self.devices, "rows": rows}, indent=1)

    def junit(self) -> bytes:
        counts = {"tests": self.outcomes, "failures": self.having(FAILED), "skipped": self.having(NOT_RUN)}
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root, "testsuite", {name: str(len(each)) for name, each in counts.items()}, name=self.name
        )
        for each in self.outcomes:
            group = ".".join((each.device, each.target, each.kernels, each.dtype))
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=each.case)
            if each.status != PASSED:
                figures = "" if each.error is None else f": error {each.error:.3g}, limit {each.limit:.3g}"
                kind = "failure" if each.status == FAILED else "skipped"
                ElementTree.SubElement(case, kind, message=each.detail + figures)
        return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
