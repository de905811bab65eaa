"""Turns the benchmark's JSON into the tables of the docs and the README, and the README's plot."""

from pathlib import Path

import matplotlib.pyplot as plt

from build_tools.benchmark.results import ROOT, Record, Results, table
from build_tools.benchmark.suites.ops.cases import SUITES
from build_tools.benchmark.suites.ops.rows import AUTOGRAD, OURS, PEERS, ROWS, THROUGH_AUTOGRAD, Row

# A peer may round more than we allow ourselves. Past this many times our limit, its result is wrong.
PEER_ALLOWANCE = 3
HEADLINE = [row for row in ROWS if row.dtype == "bf16" and row.shape_name in ("train", "long")]
# Each row of the `cuda` tables: its label, what it times, and which of ours runs it.
LINES = [(row.label, row, OURS) for row in ROWS]
LINES.insert(ROWS.index(THROUGH_AUTOGRAD) + 1, ("the same, through autograd", THROUGH_AUTOGRAD, AUTOGRAD))


def _best(results: Results, row: Row, name: str) -> Record | None:
    is_ours = name in (OURS, AUTOGRAD) or any(
        "target" in each["variant"] for each in results.tried(name, row.label)
    )
    return results.best(name, row.label, 1 if is_ours else PEER_ALLOWANCE)


def _fastest_peer(results: Results, row: Row) -> Record:
    return min(
        filter(None, (_best(results, row, name) for name in PEERS)), key=lambda each: each["milliseconds"]
    )


def _lead(results: Results, row: Row, own: str = OURS) -> str:
    return (
        f"{_fastest_peer(results, row)['milliseconds'] / results.right(own, row.label)['milliseconds']:.2f}x"
    )


def _ms(record: Record | None, digits: int = 3) -> str:
    return (
        ""
        if record is None
        else f"{record['milliseconds']:.{digits}f}" + ("*" if record["error_share"] > 1 else "")
    )


def _side_by_side(results: Results, suite: str) -> dict[str, str]:
    """One column for each contender of a suite but `cuda`. What ran and was wrong says so."""
    rows, contenders = SUITES[suite]
    names = list(dict.fromkeys(each.name for row in rows for each in contenders(row)))

    def cell(row: Row, name: str) -> str:
        tried = results.tried(name, row.label)
        if (best := _best(results, row, name)) or not tried:
            return _ms(best, digits=2)
        return "failed" if all("failed" in each for each in tried) else "wrong"

    cells = table(["ms", *names], ([row.label, *(cell(row, name) for name in names)] for row in rows))
    return {suite: f"{cells}\n\n{results.measured()}"}


def _sections(results: Results) -> dict[str, str]:
    ceilings, growth = map(results.right, ("machine", "growth"))
    missed = [
        each for each in results.records if "failed" in each or each.get("error_share", 0) > PEER_ALLOWANCE
    ]
    return {
        "headline": table(
            [f"ms on {ceilings['device']}", OURS, "fastest peer", "lead"],
            (
                [
                    row.label,
                    _ms(results.right(OURS, row.label)),
                    f"{_ms(peer)} ({peer['name']})".replace("*", ""),
                    _lead(results, row),
                ]
                for row in HEADLINE
                for peer in [_fastest_peer(results, row)]
            ),
        )
        + "\n\n![The same times, for each peer](docs/speed.svg)",
        "table": table(
            ["call, shape, dtype", OURS, *PEERS, "lead"],
            (
                [label, *(_ms(_best(results, row, name)) for name in (own, *PEERS)), _lead(results, row, own)]
                for label, row, own in LINES
            ),
        ),
        "machine": results.measured()
        + "\n\n"
        + table(
            ["in the same run", ""],
            [
                ["copy, bytes read and written", f"{ceilings['copy_tb_per_s']:.2f} TB/s"],
                ["bf16 matmul, sustained", f"{ceilings['matmul_tflop_per_s']:.0f} TFLOP/s"],
                [
                    "scratch of the recurrent backward call, train, bf16",
                    f"{growth['train_backward_scratch_bytes'] / 2**20:.0f} MiB",
                ],
                [
                    "peer variants that failed or did not finish",
                    f"{len(missed)} of {sum(each['name'] in PEERS for each in results.records)}",
                ],
            ],
        ),
        "growth": table(
            ["T", "forward, ms", "forward + backward, ms", "forward scratch, MiB", "backward scratch, MiB"],
            (
                [
                    f"{int(time):,}",
                    *(
                        f"{value / 2**20:.0f}" if "bytes" in key else f"{value:.3f}"
                        for key, value in each.items()
                    ),
                ]
                for time, each in growth["by_time"].items()
            ),
        ),
        "kernels": table(
            ["call, shape, dtype", "all kernels, µs", "each"],
            (
                [
                    label,
                    f"{sum(kernels.values()):.0f}",
                    ", ".join(f"{name} {time:.0f}" for name, time in kernels.items()),
                ]
                for label, row, own in LINES
                for kernels in [results.right(own, row.label)["kernels"]]
            ),
        ),
    }


def _plot(results: Results, path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9}
    figure, axes = plt.subplots(figsize=(9, 4.8), layout="constrained")
    colours = "#c2410c", "#64748b", "#94a3b8", "#3b82f6", "#14b8a6"
    for place, (name, colour) in enumerate(zip((OURS, *PEERS), colours, strict=True)):
        found = {index: record for index, row in enumerate(HEADLINE) if (record := _best(results, row, name))}
        times = [record["milliseconds"] for record in found.values()]
        bars = axes.barh(
            [index + 0.17 * (place - 2) for index in found], times, 0.16, color=colour, label=name
        )
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.set_yticks(range(len(HEADLINE)), [row.label.replace(" (", "\n(") for row in HEADLINE])
    axes.set_xlabel(
        f"milliseconds for a whole call on {results.right('machine')['device']}; shorter is faster"
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def sections(results: Results) -> dict[str, str]:
    if results.suite != "cuda":
        return _side_by_side(results, results.suite)
    _plot(results, ROOT / "docs" / "speed.svg")
    return _sections(results)
