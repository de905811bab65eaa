from build_tools.benchmark.results import Results, table
from build_tools.benchmark.suites.startup.cases import ROWS


def sections(results: Results) -> dict[str, str]:
    rows = ([row, f"{results.right('process', row)['milliseconds'] / 1000:.2f}"] for row in ROWS)
    return {"startup": f"{table(['a whole process', 'seconds'], rows)}\n\n{results.measured()}"}
