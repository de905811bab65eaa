"""The file from which a run goes on: the weights, AdamW's moments, each row's state, and the curves."""

import json
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, distributed

from dragon_iree import DragonError
from dragon_iree._platform import checksum
from dragon_iree._trainer.loop import Loop

FORMAT, KEY = 1, "dragon_iree_run"
MOMENTS = "exp_avg", "exp_avg_sq"
History = list[dict[str, float]]


def _states(loop: Loop) -> dict[str, Tensor]:
    return {
        f"state.{loop.rank}.{part}.{number}": tensor
        for part, state in enumerate(loop.states)
        for number, tensor in enumerate((state.position, *state.rhos) if state else ())
    }


def save(file: Path, loop: Loop, settings: dict[str, Any], history: History) -> None:
    """Every rank calls it, and the first one writes."""
    states: list[Any] = [{name: each.cpu() for name, each in _states(loop).items()}]
    if loop.ranks > 1:
        own, states = states[0], [None] * loop.ranks
        distributed.gather_object(own, None if loop.rank else states)
    if loop.rank:
        return
    tensors = {name: each for state in states for name, each in state.items()}
    for name, parameter in loop.model.named_parameters():
        tensors[f"model.{name}"] = parameter
        tensors |= {f"optimizer.{name}.{each}": loop.optimizer.state[parameter][each] for each in MOMENTS}
    run = json.dumps({"format": FORMAT, "step": loop.step, "settings": settings, "history": history})
    arrays = {name: each.detach().contiguous().cpu().numpy() for name, each in tensors.items()}
    checksum.save(file, arrays, {KEY: run}, run)


def _read(file: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(file, "numpy") as saved:
            metadata, arrays = (
                saved.metadata() or {},
                {name: saved.get_tensor(name) for name in list(saved.keys())},
            )
        if checksum.is_damaged(arrays, metadata, metadata[KEY]):
            raise ValueError("it is damaged")
        run = json.loads(metadata[KEY])
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise DragonError(f"{file}: cannot be read ({error}); start again without --resume") from None
    if run["format"] != FORMAT:
        raise DragonError(
            f"{file}: has format {run['format']}, and this release reads {FORMAT}; upgrade dragon-iree"
        )
    return {name: torch.tensor(each) for name, each in arrays.items()}, run


@torch.no_grad()
def restore(file: Path, loop: Loop, settings: dict[str, Any]) -> History:
    """Refuses a run with other `settings`."""
    tensors, run = _read(file)
    for name, value in json.loads(json.dumps(settings)).items():
        if (saved := run["settings"].get(name)) != value:
            values = "" if name in ("text", "tokenizer") else f" ({saved}, and not {value})"
            raise DragonError(f"--resume: the saved run had another {name}{values}; pass what it had")
    if run["step"] > loop.recipe.steps:
        raise DragonError(f"--steps: got {loop.recipe.steps}, and the saved run has taken {run['step']}")
    for name, parameter in loop.model.named_parameters():
        parameter.copy_(tensors[f"model.{name}"])
        moments = {each: tensors[f"optimizer.{name}.{each}"].to(loop.device) for each in MOMENTS}
        loop.optimizer.state[parameter] = {"step": torch.tensor(float(run["step"])), **moments}
    for name, tensor in _states(loop).items():
        tensor.copy_(tensors[name])
    loop.step = run["step"]
    return run["history"]
