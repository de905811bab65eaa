"""Turns the training benchmark's JSON into tables and a plot in the docs."""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from build_tools.benchmark.results import ROOT, Record, Results, table
from build_tools.benchmark.suites.training.cases import (
    CASES,
    CURVES,
    JAX,
    OURS,
    SEEDS,
    STEPS,
    SUITES,
    TUNED,
    TUNED_JAX,
    Case,
)

# A curve ends at the mean of this many steps.
LAST = 20
# How many kernels of each shape a profile names.
LARGEST = 7
# In f32 too, some ReLUs flip.
F32_ERROR = 2e-3
# A peer past this in bf16 was compiled wrongly, and can set no limit.
BF16_ERROR = 0.1


def _checked(results: Results, case: Case, name: str) -> tuple[Record, Record]:
    """Rounding flips ReLUs, so a gradient's error is judged beside the peer's in the same dtype."""
    record, like = results.right(name, case.name), case if TUNED in case.contenders else CASES[0]
    peer = results.right(TUNED_JAX if name in (JAX, TUNED_JAX) else TUNED, like.name)
    if not peer["error"] <= BF16_ERROR:
        raise SystemExit(f"{peer['name']} was wrong in {like.name}")
    limit = F32_ERROR if case.device == "cpu" else 1.25 * peer["error"]
    if not (record["error"] <= limit and abs(record["loss"] / peer["loss"] - 1) < 0.02):
        raise SystemExit(f"{name} was wrong in {case.name}")
    return record, peer


def _row(results: Results, case: Case, name: str) -> list[str]:
    record, peer = _checked(results, case, name)
    return [
        case.name,
        name,
        *(f"{record[key]:.1f}" if key in record else "" for key in ("launched_ms", "graph_ms")),
        f"{peer['milliseconds'] / record['milliseconds']:.2f}x" if TUNED in case.contenders else "",
        f"{record['bytes'] / 2**30:.1f}",
        f"{record['error']:.0e}",
    ]


def _times_and_lead(results: Results, case: Case, name: str) -> list[str]:
    ours, peer = (each["milliseconds"] for each in _checked(results, case, name))
    return [f"{ours:.1f}", f"{peer:.1f}", f"{peer / ours:.2f}x"]


def _headline(results: Results, case: Case) -> list[str]:
    sizes = f"{case.heads}, {case.embd}, {case.latent}", f"{case.batch}, {case.time}"
    return [case.name, *sizes, *_times_and_lead(results, case, OURS)]


def _plot(curves: dict[str, np.ndarray], file: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "dragon_iree"}
    figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
    for name, losses in curves.items():
        axes.fill_between(range(1, STEPS + 1), losses.min(0), losses.max(0), alpha=0.5, label=name)
    axes.set(xlabel="step", ylabel=f"training loss, over {len(SEEDS)} seeds")
    axes.legend()
    figure.savefig(file, metadata={"Date": None})


def _profiles(results: Results) -> str:
    """A profile that takes longer than its step was disturbed by another job, and is left out."""
    records = {case.name: results.right(OURS, case.name) for case in CASES if OURS in case.contenders}
    shapes = [
        name for name, each in records.items() if sum(each["kernels"].values()) < 1050 * each["graph_ms"]
    ]
    profiles = [records[name]["kernels"] for name in shapes]
    ranked = (sorted(each, key=each.__getitem__, reverse=True)[:LARGEST] for each in profiles)
    names = [name for name in dict.fromkeys(itertools.chain(*ranked)) if name.isidentifier()]
    rows = [
        [f"`{name}`", *(f"{each[name] / 1000:.1f}" if name in each else "" for each in profiles)]
        for name in names
    ]
    others = (sum(time for name, time in each.items() if name not in names) / 1000 for each in profiles)
    return table(["ms in", *shapes], [*rows, ["the rest", *map("{:.1f}".format, others)]])


def _on_a_cpu(results: Results) -> str:
    rows = []
    for case in SUITES[results.suite]:
        sizes = case.name, f"{case.heads}, {case.embd}, {case.latent}", f"{case.batch}, {case.time}"
        for name in case.contenders:
            record, peer = _checked(results, case, name)
            ms, error = record["milliseconds"], record["error"]
            rows.append([*sizes, name, f"{ms:.0f}", f"{peer['milliseconds'] / ms:.2f}x", f"{error:.0e}"])
    header = ["shape", "H, D, N", "B, T", "runs it", "ms", "lead", "error"]
    return f"{table(header, rows)}\n\n{results.measured()}"


def _on_another_gpu(results: Results) -> str:
    rows = (
        [case.name, name, *_times_and_lead(results, case, name)]
        for case in SUITES[results.suite]
        for name in case.contenders
        if name.startswith(OURS)
    )
    header = ["shape", "runs it", "ms", "the tuned peer's", "lead"]
    return f"{table(header, rows)}\n\n{results.measured()}"


def sections(results: Results) -> dict[str, str]:
    if results.suite != "training":
        brief = _on_a_cpu if SUITES[results.suite][0].device == "cpu" else _on_another_gpu
        return {results.suite: brief(results)}
    curves = {name: np.array(results.right(name, CURVES)["losses"]) for name in (OURS, TUNED)}
    _plot(curves, file := ROOT / "docs" / "speed-training.svg")
    header = ["shape", "runs it", "ms", "in a CUDA graph", "lead", "peak GiB", "error"]
    ends = ([name, *(f"{each:.3f}" for each in losses[:, -LAST:].mean(1))] for name, losses in curves.items())
    parts = [
        table(header, (_row(results, case, name) for case in CASES for name in case.contenders)),
        results.measured(),
        f"![The spread of both losses]({file.name})",
        table([f"mean loss of the last {LAST} steps", *(f"seed {seed}" for seed in SEEDS)], ends),
    ]
    top = [f"a step on {results.right('machine')['device']}", "H, D, N", "B, T", "ours, ms", TUNED, "lead"]
    return {
        "training": "\n\n".join(parts),
        "training-headline": table(
            top, (_headline(results, case) for case in CASES if OURS in case.contenders)
        ),
        "training-kernels": _profiles(results),
    }
