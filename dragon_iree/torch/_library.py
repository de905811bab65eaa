"""What the custom ops have in common."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_names: list[str] = []


def custom_op(function: Callable[..., Any]) -> Any:
    _names.append(name := f"dragon_iree::{function.__name__}")
    return torch.library.custom_op(name, function, mutates_args=(), device_types=("cpu", "cuda"))


def keep_out_of_graphs() -> None:
    """Has torch.compile end its CUDA graphs around the ops."""
    config = importlib.import_module("torch._inductor.config")
    config.custom_should_partition_ops = sorted({*config.custom_should_partition_ops, *_names})  # type: ignore[attr-defined]


def fake_gradients(needs: Sequence[bool], *inputs: Any) -> list[Tensor]:
    """A backward op returns one for each input that `needs` it."""
    return [each.new_empty(each.shape) for each in itertools.compress(inputs, needs)]


def needed(needs: Sequence[bool], names: Iterable[str]) -> list[str]:
    return list(itertools.compress(names, needs))


def gradients(results: dict[str, Tensor], needs: Sequence[bool], **inputs: Any) -> list[Tensor]:
    return [results[name].to(inputs[name].dtype) for name in needed(needs, inputs)]


def in_order(found: Sequence[Tensor], needs: Sequence[bool], count: int) -> tuple[Tensor | None, ...]:
    """A gradient or None for each of an op's `count` arguments, of which `needs` is about the first."""
    waiting = iter(found)
    return *(next(waiting) if each else None for each in needs), *[None] * (count - len(needs))
