"""Turns the training benchmark's JSON into a table and a plot in the docs."""

import statistics
from pathlib import Path

import matplotlib.pyplot as plt

from build_tools.benchmark.results import ROOT, Results, table
from build_tools.benchmark.suites.training.cases import (
    CASES,
    COMPILED,
    CONTENDERS,
    CURVE,
    CURVES,
    OURS,
    PLAIN,
    STEPS,
    Case,
)

# A curve ends at the mean of this many steps.
LAST = 20


def _rows(results: Results, case: Case) -> list[list[str]]:
    plain, rows = results.right(PLAIN + COMPILED, case.label), []
    for name in CONTENDERS:
        record = results.right(name, case.label)
        # Rounding flips ReLUs, so a gradient's error is judged beside the plain model's in the same dtype.
        if not (record["error"] <= 1.25 * plain["error"] and abs(record["loss"] / plain["loss"] - 1) < 0.02):
            raise SystemExit(f"{name} was wrong in {case}")
        rows.append([
            case.label,
            name,
            f"{record['milliseconds']:.1f}",
            f"{plain['milliseconds'] / record['milliseconds']:.2f}x",
            f"{record['bytes'] / 2**30:.2f}",
            f"{record['bytes'] / plain['bytes']:.0%}",
            f"{record['error']:.0e}",
        ])  # fmt: skip
    return rows


def _plot(curves: dict[str, list[float]], file: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "dragon_iree"}
    figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
    for (name, losses), width in zip(curves.items(), (2.5, 0.8), strict=True):
        axes.plot(range(1, STEPS + 1), losses, label=name, linewidth=width)
    axes.set(xlabel="step", ylabel="training loss")
    axes.legend()
    figure.savefig(file, metadata={"Date": None})


def sections(results: Results) -> dict[str, str]:
    curves = {each: results.right(each + COMPILED, CURVES)["losses"] for each in (OURS, PLAIN)}
    header = ["B, T, dropout", "runs it", "ms", "speed", "peak GiB", "memory", "error"]
    rows = [row for case in CASES for row in _rows(results, case)]
    _plot(curves, file := ROOT / "docs" / "speed-training.svg")
    ours, plain = (statistics.mean(losses[-LAST:]) for losses in curves.values())
    parts = [
        table(header, rows),
        f"![Both loss curves]({file.name})",
        f"With B={CURVE.batch} and T={CURVE.time}, the mean loss of the last {LAST} steps is "
        f"{ours:.4f} with ours and {plain:.4f} with the plain model:\n{abs(ours / plain - 1):.2%} apart.",
        results.measured(),
    ]
    return {"training": "\n\n".join(parts)}
