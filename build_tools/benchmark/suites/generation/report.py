from build_tools.benchmark.results import Results, table
from build_tools.benchmark.suites.generation.cases import SUITES, Row, enters, rows_of
from build_tools.benchmark.suites.model.cases import CUDA, EMBD, HEADS, LATENT, LAYERS


def _least_bytes(row: Row, not_zero: float) -> float:
    """What a call with bf16 weights and an f32 state must move. `not_zero` is that share of a query."""
    weights, state = 2 * 3 * HEADS * LATENT * EMBD, 4 * LAYERS * HEADS * LATENT * EMBD
    step, prefill = weights + row.rows * not_zero * state, weights + 2 * state
    if row.call == "fork":
        return 2 * state
    if row.call == "generate":
        return prefill + (row.sampled - 1) * step
    return step if row.rows > 1 else weights + state if row.read < 32 else prefill


def sections(results: Results) -> dict[str, str]:
    contenders = [each for case in SUITES[results.suite] for each in case.contenders]
    rows = rows_of(results.suite)
    header = ["ms for", *(each.name.removeprefix("dragon_iree, ") for each in contenders)]

    def time(name: str, row: Row) -> float:
        return results.right(name, row.name)["milliseconds"]

    cells = [
        [row.name, *(f"{time(each.name, row):.2f}" if enters(each, row) else "" for each in contenders)]
        for row in rows
    ]
    measured = results.measured()
    if CUDA in contenders:
        shares, rate = results.right("sparsity")["not_zero"], results.right("machine")["copy_tb_per_s"]
        header.append("CUDA's share of the bandwidth")
        for own, row in zip(cells, rows, strict=True):
            own.append(f"{_least_bytes(row, shares['query']) / time(CUDA.name, row) / rate / 1e9:.0%}")
        measured += f" A copy moved {rate:.2f} TB/s. Not zero were "
        measured += ", ".join(f"{share:.0%} of `{name}`" for name, share in shares.items()) + "."
    return {results.suite: f"{table(header, cells)}\n\n{measured}"}
