from build_tools.benchmark.results import Results, table
from build_tools.benchmark.suites.generation.cases import ROWS, SUITES


def sections(results: Results) -> dict[str, str]:
    names = [each.name for each in SUITES[results.suite].contenders]
    header = ["ms for", *(name.removeprefix("dragon_iree, ") for name in names)]
    rows = [
        [row.name, *(f"{results.right(name, row.name)['milliseconds']:.2f}" for name in names)]
        for row in ROWS
    ]
    return {results.suite: f"{table(header, rows)}\n\n{results.measured()}"}
