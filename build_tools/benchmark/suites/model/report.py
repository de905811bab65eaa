"""Turns the model benchmark's JSON into the tables of the docs."""

from build_tools.benchmark.results import Results, table
from build_tools.benchmark.suites.model.cases import SUITES, Case


def _rows(results: Results, case: Case) -> list[list[str]]:
    """Each name's fastest variant whose logits were right, and how many times slower it is than the first."""
    best = {
        name: results.right(name, case.name) for name in dict.fromkeys(each.name for each in case.contenders)
    }
    first = next(iter(best.values()))["milliseconds"]
    return [
        [
            case.name,
            name,
            f"{record['milliseconds']:.3f}",
            f"{record['milliseconds'] / first:.2f}x",
            f"{record['error']:.0e}",
            ", ".join(f"{share:.0%}" for share in record["not_zero"].values()),
        ]
        for name, record in best.items()
    ]


def sections(results: Results) -> dict[str, str]:
    suite = results.suite
    if suite == "model-loss":
        (case,), header = SUITES[suite], ["runs it", "MB of weights", "loss"]
        records = [results.right(each.name, case.name) for each in case.contenders]
        return {
            suite: table(
                header,
                ([each["name"], f"{each['bytes'] / 1e6:.2f}", f"{each['loss']:.5f}"] for each in records),
            )
        }
    header = ["case", "runs it", "ms", "beside the first", "error", "not zero: a, query, a * y"]
    rows = [row for case in SUITES[suite] for row in _rows(results, case)]
    return {suite: f"{table(header, rows)}\n\n{results.measured()}"}
