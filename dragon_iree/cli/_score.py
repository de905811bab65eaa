import json
import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress

from dragon_iree import DragonError, models
from dragon_iree._platform.paths import read_file
from dragon_iree._tokenizers.kinds import Bytes
from dragon_iree.cli._common import BundlePath, Device, Json, Threads


def score(
    path: BundlePath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The text.")],
    as_json: Json = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Print a model's loss on a text, which it reads in windows of its context."""
    text, model = read_file(file), models.load(path, device, threads=threads)
    if model.tokenizer is None:
        raise DragonError(f"{path}: has no tokenizer; build it with --tokenizer")
    if len(ids := model.tokenizer.encode(text)) < 2:
        raise DragonError(f"{file}: has fewer than two tokens, so there is nothing to predict")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("scoring", total=None)
        scores = model.score(ids, progress=lambda done, count: bar.update(task, completed=done, total=count))
    nats = -float(scores.sum(dtype=np.float64))
    # The first token is given, so its bytes are not predicted.
    given = (
        1
        if isinstance(model.tokenizer, Bytes)
        else len(model.tokenizer.decode(ids[:1]).rstrip("\ufffd").encode())
    )
    results = {
        "loss": (loss := nats / len(scores)),
        "perplexity": math.exp(min(loss, 700)),
        "bits_per_byte": nats / math.log(2) / max(len(text) - given, 1),
        "tokens": len(scores),
    }
    lines = (f"{name.replace('_', ' ')}: {round(value, 4)}" for name, value in results.items())
    print(json.dumps(results) if as_json else "\n".join(lines))
