"""A whole run around the loop: its processes, its signals and its files."""

import contextlib
import hashlib
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from dragon_iree import BDHConfig, DragonError
from dragon_iree._core.config import as_json
from dragon_iree._tokenizers.kinds import Tokenizer
from dragon_iree._trainer import display, resuming
from dragon_iree._trainer.corpus import Corpus
from dragon_iree._trainer.loop import Diverged, Loop
from dragon_iree._trainer.recipe import Recipe
from dragon_iree.torch import BDH, use

SIGNALS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]


@dataclass(frozen=True)
class Run:
    """`dragon-iree train --help` describes the fields."""

    texts: list[Path]
    tokenizer: Tokenizer
    config: BDHConfig
    recipe: Recipe
    output: Path
    resume_file: Path
    plot: Path | None
    save_every: int
    resume: bool
    device: str | None
    bundles: list[Path]
    compiled: bool
    recompute: bool


@contextlib.contextmanager
def _signals() -> Iterator[list[int]]:
    """Those that have come. The first lets the step end, and a second Ctrl-C stops at once."""

    def note(number: int, frame: Any) -> None:
        # torchrun passes on a Ctrl-C that each rank has already had.
        if caught and number == signal.SIGINT and not distributed.is_initialized():
            raise KeyboardInterrupt
        caught.append(number)

    caught: list[int] = []
    # Under nohup a hang-up stays ignored.
    heeded = (each for each in SIGNALS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN)
    before = {each: signal.signal(each, note) for each in heeded}
    try:
        yield caught
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _device(name: str | None) -> torch.device:
    name, index = (
        name or ("cuda" if torch.cuda.is_available() else "cpu"),
        int(os.environ.get("LOCAL_RANK", 0)),
    )
    if name == "cpu":
        return torch.device(name)
    if name != "cuda":
        raise DragonError(f"--device: got {name!r}, needs cpu or cuda")
    if index >= torch.cuda.device_count():
        raise DragonError("--device cuda: needs a GPU for each process")
    torch.cuda.set_device(index)
    return torch.device(name, index)


def _steps(run: Run, loop: Loop) -> int:
    """The signal that stopped it, or 0."""
    settings = (
        as_json(run.config) | vars(run.recipe) | {"processes": loop.ranks, "text": loop.corpus.fingerprint()}
    )
    settings["tokenizer"] = hashlib.sha256(run.tokenizer.content).hexdigest()
    # A run may be made longer, and its rate then follows the longer schedule.
    del settings["steps"], settings["warmup"]
    resumed, stopped = run.resume_file, 0
    history = resuming.restore(resumed, loop, settings) if run.resume and resumed.exists() else []
    saved, unwritten = loop.step, list[OSError]()

    def report(record: dict[str, Any]) -> None:
        """If the output fails, as when its reader has gone, all ranks stop and save after the next step."""
        try:
            show(record)
        except OSError as error:
            unwritten.append(error)
            caught.append(signal.SIGTERM)

    def save() -> None:
        resuming.save(resumed, loop, settings, history)
        if loop.rank == 0:
            loop.model.save(run.output)

    try:
        with display.progress(run.recipe.steps, is_silent=loop.rank > 0) as show, _signals() as caught:
            if not history:
                history.append({"step": 0} | loop.validate())
                report(history[0])
            elif loop.step == run.recipe.steps:
                save()
            while loop.step < run.recipe.steps and not stopped:
                history.append(record := loop.advance())
                counts = loop.over_ranks([each in caught for each in SIGNALS])
                stopped = next((each for each, count in zip(SIGNALS, counts, strict=True) if count), 0)
                if stopped or loop.step % run.save_every == 0 or loop.step == run.recipe.steps:
                    record |= loop.validate()
                    save()
                    saved = loop.step
                report(record)
    except Diverged as error:
        kept = f"{run.output} is that of step {saved}" if saved else "nothing was saved"
        raise DragonError(f"{error}; {kept}; lower --rate") from None
    finally:
        if run.plot and loop.rank == 0 and len(history) > 1:
            display.plot(run.plot, history)
    if loop.rank == 0:
        build = f"dragon-iree build --checkpoint {shlex.quote(str(run.output))} -o out/model"
        print(f"saved step {saved}; go on with --resume" if stopped else build, file=sys.stderr)
    if unwritten:
        raise unwritten[0]
    return stopped


def train(run: Run) -> int:
    """The exit status."""
    device, loop = _device(run.device), None
    for bundle in run.bundles:
        use(bundle)
    torch.manual_seed(run.recipe.seed)
    model = BDH.from_config(run.config, run.recompute, tokenizer=run.tokenizer).to(device)
    # Beside the output, as the folder for temporary files may be in memory.
    with tempfile.TemporaryDirectory(prefix=".tokens.", dir=run.output.parent) as scratch:
        corpus = Corpus(run.texts, run.tokenizer, Path(scratch, "tokens"))
        if corpus.size <= run.recipe.context:
            raise DragonError(
                f"the text has {corpus.size} tokens, and needs more than the context, {run.recipe.context}"
            )
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            stopped = _steps(run, loop := Loop(model, corpus, run.recipe, compiled=run.compiled))
        finally:
            if loop and distributed.is_initialized():
                # As the group's last owner, the wrapper would end it under the GIL, which gloo may need.
                del loop.forward
                distributed.destroy_process_group()
    return 128 + stopped if stopped else 0
