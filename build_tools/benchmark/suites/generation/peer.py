"""The same calls in PyTorch. Each is a compiled layer, replayed with all around it as one CUDA graph."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from build_tools.benchmark.suites.model import contenders, formula
from build_tools.benchmark.suites.model.cases import Case
from build_tools.benchmark.suites.ops import problem

CHUNK = 1024


class Stream:
    """Several rows take only one token at a time."""

    def __init__(self, model: "Model", position: Tensor, states: list[list[Tensor]]) -> None:
        self._model, self.position, self._states = model, position, states
        self._tensors, self._feeds = [position, *itertools.chain(*states)], dict[tuple[int, ...], Any]()

    def logits(self, ids: Tensor) -> Tensor:
        model = self._model
        found, _ = formula.forward(
            problem.TORCH, model.layer, model.weights, ids, self.position, self._states
        )
        self.position += ids.shape[-1]
        return found

    def captured(self, run: Callable[[], Any]) -> Callable[[], None]:
        """The run that compiles it leaves the state as it was."""
        before = [each.clone() for each in self._tensors]
        run()
        torch._foreach_copy_(self._tensors, before)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            run()
        return graph.replay

    def feed(self, tokens: np.ndarray) -> np.ndarray:
        if tokens.shape not in self._feeds:
            shape = tokens.shape[-1:] if tokens.size == tokens.shape[-1] else (len(tokens), 1, 1)
            ids = torch.zeros(shape, dtype=torch.int32, pin_memory=True)
            out = torch.zeros(*shape, len(self._model.weights["embed.weight"]), pin_memory=True)
            replay = self.captured(lambda: out.copy_(self.logits(ids.to("cuda", non_blocking=True)), True))
            self._feeds[tokens.shape] = ids.numpy(), replay, out.numpy()
        ids, replay, out = self._feeds[tokens.shape]
        ids[...] = tokens.reshape(ids.shape)
        replay()
        torch.cuda.synchronize()
        return out.reshape(*tokens.shape, -1).copy()

    def reset(self) -> None:
        torch._foreach_zero_(self._tensors)

    def fork(self) -> "Stream":
        twin = Stream(
            self._model, self.position.clone(), [list(map(torch.clone, each)) for each in self._states]
        )
        torch.cuda.synchronize()
        return twin


class Model:
    def __init__(self, case: Case) -> None:
        self.weights, self._states = contenders.in_torch(case, problem.TYPES[case.dtype], torch.float32)

        def layer(x: Tensor, state: list[Tensor], turn: Any) -> Any:
            # This form is the fastest in the suite `model-gpu`.
            form: dict[str, Any] = (
                {"chunk": min(len(x), CHUNK)} if x.shape[-2] > 1 else {"form": "late write"}
            )
            x, (rho, *_), _ = formula.layer(
                problem.TORCH, self.weights, x, state, turn, case.thresholds, **form
            )
            state[0].copy_(rho)
            return x, state

        self.layer = torch.compile(layer, dynamic=False, options={"coordinate_descent_tuning": True})

    def stream(self, batch: int = 1) -> Stream:
        def zeros(like: Tensor) -> Tensor:
            return like.new_zeros((batch, *[1] * (3 - like.ndim), *like.shape) if batch > 1 else like.shape)

        position = torch.zeros((), dtype=torch.int64, device="cuda")
        return Stream(self, position, [list(map(zeros, each)) for each in self._states])

    @functools.cache  # noqa: B019
    def _generator(self, read: int, count: int) -> Callable[[np.ndarray, np.ndarray], list[int]]:
        """It keeps one stream, and waits only for the last token."""
        stream, draws = self.stream(), torch.zeros(read + count, device="cuda")
        ids = torch.zeros(read + count, dtype=torch.int64, device="cuda")

        def sample(tokens: Tensor) -> None:
            ends, at = stream.logits(tokens)[-1].softmax(0).cumsum(0), stream.position[None]
            ids.index_copy_(0, at, torch.searchsorted(ends[:-1], draws[at], right=True))

        steps = [stream.captured(lambda: sample(ids[:read]))]
        steps += (
            [stream.captured(lambda: sample(ids[stream.position[None]]))] * (count - 1) if count > 1 else []
        )

        def generate(prompt: np.ndarray, drawn: np.ndarray) -> list[int]:
            stream.reset()
            ids[:read], draws[read:] = torch.from_numpy(prompt), torch.from_numpy(drawn)
            for step in steps:
                step()
            return ids[read:].tolist()

        return generate

    def generate_tokens(self, prompt: np.ndarray, count: int, seed: int) -> list[int]:
        return self._generator(len(prompt), count)(prompt, np.random.default_rng(seed).random(count))
