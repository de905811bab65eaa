"""A suite's measured records, and the parts of the docs that are written from them."""

import datetime
import functools
import json
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

FOLDER, ROOT = Path(__file__).parent / "results", Path(__file__).parents[2]
PAGES = ROOT / "README.md", ROOT / "docs" / "speed.md"
# A contender's has its "row", "name", "milliseconds" and "error_share": its error as a multiple of the limit.
Record = dict[str, Any]


@functools.cache
def _versions() -> dict[str, str]:
    found = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    wanted = "iree-base-runtime", "torch", "jax", "numpy", "fla-core", "triton"
    return {name: found[name] for name in wanted if name in found}


def save(file: Path, suite: str, records: list[Record]) -> None:
    """With a line for each record."""
    head = json.dumps({"suite": suite, "date": str(datetime.date.today()), "versions": _versions()})
    file.write_text(head[:-1] + ', "records": [\n' + ",\n".join(map(json.dumps, records)) + "\n]}\n")


class Results:
    def __init__(self, file: Path) -> None:
        self._whole = json.loads(file.read_text())
        self.suite: str = self._whole["suite"]
        self.records: list[Record] = self._whole["records"]

    def tried(self, name: str, row: str | None = None) -> list[Record]:
        return [each for each in self.records if (each.get("row"), each["name"]) == (row, name)]

    def best(self, name: str, row: str | None = None, allowance: float = 1) -> Record | None:
        """The fastest variant whose error was within `allowance` times the limit."""
        finished = [each for each in self.tried(name, row) if "failed" not in each]
        right = [each for each in finished if each.get("error_share", 0) <= allowance]
        return min(right, key=lambda each: each.get("milliseconds", 0), default=None)

    def right(self, name: str, row: str | None = None) -> Record:
        if (record := self.best(name, row)) is None:
            raise SystemExit(f"{name} is missing, failed or was wrong in {row or self.suite}")
        return record

    def measured(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self._whole["versions"].items())
        return f"Measured on {self.right('machine')['device']} on {self._whole['date']}, with {versions}."


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def fill(sections: dict[str, str]) -> None:
    """Replaces what lies between `<!-- name -->` and `<!-- end -->` in each page."""
    for page in PAGES:
        page.write_text(
            re.sub(
                rf"<!-- ({'|'.join(sections)}) -->.*?<!-- end -->",
                lambda found: f"<!-- {found[1]} -->\n{sections[found[1]]}\n<!-- end -->",
                page.read_text(),
                flags=re.DOTALL,
            )
        )
