"""Trains BDH on the bytes of a text file, and saves a checkpoint for `dragon-iree build --checkpoint`.

Each row of a batch reads on through the text, so rho and the rope position carry over from step to step, and
gradients stop at a step's first token. A row that has filled the context starts afresh somewhere else.
Under torchrun, each rank takes `--batch` rows of its own.
"""

import argparse
import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import Progress, TextColumn

from dragon_iree import DragonError
from dragon_iree.torch import BDH, use

SIZES = {"layers": 6, "heads": 4, "embd": 128, "latent": 2048}
COUNTS = {"steps": 1000, "batch": 8, "time": 256, "context": 512, "seed": 0}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("out/trained.safetensors"))
    for name, default in (SIZES | COUNTS).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--rate", type=float, default=1e-3, help="the learning rate")
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument(
        "--bundle",
        type=Path,
        action="append",
        default=[],
        help="prebuilt ops; the rest are built on first use",
    )
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    options = parser.parse_args()
    for name, least in {
        "steps": 1,
        "batch": 1,
        "time": 1,
        "context": options.time,
        "seed": 0,
        "rate": 0,
    }.items():
        if not getattr(options, name) >= least:
            parser.error(f"--{name}: needs to be at least {least}")
    if options.device == "cuda" and int(os.environ.get("LOCAL_RANK", 0)) >= torch.cuda.device_count():
        parser.error("--device cuda: needs a GPU for each process")
    if options.output.is_dir():
        parser.error(f"{options.output}: is a folder; name a file")
    if not options.text.is_file() or options.text.stat().st_size <= options.context:
        parser.error(f"{options.text}: needs to be a file that is longer than the context")
    return options


def pieces(text: np.ndarray, row: int, options: argparse.Namespace) -> Iterator[tuple[np.ndarray, bool]]:
    """One row's tokens for each step, and the byte after them; and whether they start afresh."""
    random = np.random.default_rng([options.seed, row])
    time, count = options.time, options.context // options.time
    # The first passage is shorter in some rows, so that they do not all start afresh together.
    for length in itertools.chain([row % count + 1], itertools.repeat(count)):
        start = random.integers(len(text) - length * time)
        for piece in range(length):
            yield text[start + piece * time :][: time + 1], piece == 0


def train(options: argparse.Namespace) -> BDH:
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    on_gpu = options.device == "cuda"
    if on_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    for bundle in options.bundle:
        use(bundle)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(options.seed)
    sizes = {name: getattr(options, name) for name in SIZES}
    model = BDH(**sizes, dropout=options.dropout).to(options.device)
    # Each rank drops latents of its own.
    torch.manual_seed(options.seed + rank)
    forward: Any = torch.compile(model, fullgraph=True) if options.compile else model
    if ranks > 1:
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
        forward = torch.nn.parallel.DistributedDataParallel(forward, broadcast_buffers=False)

    text, state = np.fromfile(options.text, np.uint8), model.initial_state(options.batch)
    rows = [pieces(text, rank * options.batch + row, options) for row in range(options.batch)]
    optimizer = torch.optim.AdamW(model.parameters(), options.rate, weight_decay=0.1)
    columns = *Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.3f}")
    with Progress(*columns, disable=rank > 0) as bar:
        task = bar.add_task("training", total=options.steps, loss=np.nan)
        for _ in range(options.steps):
            read, starts = zip(*map(next, rows), strict=True)
            tokens, afresh = torch.from_numpy(np.stack(read)).to(options.device).long(), torch.tensor(starts)
            with torch.autocast(options.device, torch.bfloat16, enabled=on_gpu):
                logits, state = forward(tokens[:, :-1], state.reset(afresh))
                loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            bar.update(task, advance=1, loss=loss.item())
    if rank == 0:
        model.save(options.output)
        checkpoint = shlex.quote(str(options.output))
        print(f"dragon-iree build --checkpoint {checkpoint} --context {options.context} -o out/model")
    if ranks > 1:
        # As the group's last owner, the wrapper would end it under the GIL, which gloo's threads may need.
        del forward
        torch.distributed.destroy_process_group()
    return model


if __name__ == "__main__":
    try:
        train(parse())
    except (DragonError, OSError) as error:
        raise SystemExit(str(error)) from None
