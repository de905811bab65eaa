from build_tools.benchmark.results import Results, table
from build_tools.benchmark.suites.export.cases import MODELS, PYTHON, WEB, C, Row

HEADER = (
    "model",
    "runs it",
    "ms a token, 1 thread",
    "2 threads",
    "ms to the first token",
    "peak MB",
    "KB of code",
)


def _cells(results: Results, model: str, program: str) -> list[str]:
    def milliseconds(what: str, threads: int, digits: int) -> str:
        row = Row(what, model, threads)
        return (
            f"{results.right(program, str(row))['milliseconds']:.{digits}f}"
            if program in row.programs
            else ""
        )

    sizes = results.right(program, str(Row("decode", model, 1)))
    times = milliseconds("decode", 1, 2), milliseconds("decode", 2, 2), milliseconds("start", 1, 0)
    code = f"{sizes['code_bytes'] / 1e3:.0f}" if sizes["code_bytes"] else ""
    return [model, f"`{program}`", *times, f"{sizes['peak_bytes'] / 1e6:.1f}", code]


def sections(results: Results) -> dict[str, str]:
    rows = [_cells(results, model, program) for model in MODELS for program in (PYTHON, C, WEB)]
    return {"export": f"{table(list(HEADER), rows)}\n\n{results.measured()}"}
