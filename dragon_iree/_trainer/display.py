"""How a run shows itself: a progress bar or lines of JSON, and a plot of its curves."""

import contextlib
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress, TextColumn

from dragon_iree._platform.paths import replace_file

PLOTS = ".svg", ".png", ".pdf"


@contextlib.contextmanager
def progress(steps: int, *, is_silent: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Takes each step's record."""
    if is_silent or not Console().is_terminal:
        yield lambda record: None if is_silent else print(json.dumps(record), flush=True)
        return
    latest: dict[str, Any] = {}
    with Progress(*Progress.get_default_columns(), TextColumn("{task.fields[losses]}")) as bar:
        task = bar.add_task("training", total=steps, losses="")

        def show(record: dict[str, Any]) -> None:
            latest.update(record)
            losses = (
                f"{name.replace('_', ' ')} {each:.3f}" for name, each in latest.items() if "loss" in name
            )
            bar.update(task, completed=record["step"], losses=", ".join(losses))

        yield show


def plot(file: Path, history: list[dict[str, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, label, style in (("loss", "training", "-"), ("validation_loss", "validation", "o-")):
        if points := [(each["step"], each[name]) for each in history if name in each]:
            axes.plot(*zip(*points, strict=True), style, label=label)
    axes.set(xlabel="step", ylabel="loss, in nats a token")
    axes.legend()
    figure.savefig(picture := io.BytesIO(), format=file.suffix[1:])
    replace_file(file, picture.getvalue())
