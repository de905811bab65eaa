"""The training loop.

Each row of a batch reads on through the text, so rho and the rope position carry over from step to step, and
gradients stop at a step's first token. A row that has filled the context starts afresh somewhere else.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from dragon_iree import DragonError
from dragon_iree._trainer.corpus import Corpus
from dragon_iree._trainer.recipe import Recipe
from dragon_iree.torch import BDH, State

# Validation reads at most so many batches of passages.
VALIDATION_BATCHES = 8
# A loss past this many times that of guessing counts as divergence, as NaN does.
DIVERGED = 4
NO_TARGET = -100


class Diverged(DragonError):
    pass


class Loop:
    def __init__(self, model: BDH, corpus: Corpus, recipe: Recipe, *, compiled: bool) -> None:
        self.model, self.corpus, self.recipe, self.device = model, corpus, recipe, model.encoder.device
        self.rank: int = distributed.get_rank() if distributed.is_initialized() else 0
        self.ranks: int = distributed.get_world_size() if distributed.is_initialized() else 1
        self.forward: Any = torch.compile(model, fullgraph=True) if compiled else model
        if self.ranks > 1:
            self.forward = torch.nn.parallel.DistributedDataParallel(self.forward, broadcast_buffers=False)
        groups = [
            {
                "params": [each for each in model.parameters() if (each.ndim > 1) == decays],
                "weight_decay": rate,
            }
            for decays, rate in ((True, recipe.weight_decay), (False, 0.0))
        ]
        self.optimizer, self.step = torch.optim.AdamW(groups, recipe.rate), 0
        self.states = [self._fresh(recipe.batch) for _ in range(recipe.accumulate)]
        # The tokens from here on are held out.
        self.trained = max(corpus.size - int(corpus.size * recipe.validation), recipe.context + 1)

    def _fresh(self, rows: int) -> State | None:
        """A passage of one piece needs no state, and is faster without."""
        return self.model.initial_state(rows) if self.recipe.pieces > 1 else None

    def _loss(self, forward: Any, starts: Sequence[int], time: int, state: Any) -> tuple[Tensor, Any]:
        """The sum of the losses and their count, for `time` tokens from each start; and the next state."""
        read = zip(*(self.corpus.read(start, time + 1) for start in starts), strict=True)
        tokens, reset = (torch.from_numpy(np.stack(each)).to(self.device) for each in read)
        # Nothing tells of the next document's first token.
        targets = tokens[:, 1:].masked_fill(reset[:, 1:], NO_TARGET).flatten()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda"):
            logits, state = forward(tokens[:, :-1], state, reset[:, :-1] if self.corpus.is_packed else None)
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets, reduction="sum")
        return torch.stack([loss, (targets != NO_TARGET).sum()]), state

    def over_ranks(self, numbers: Any) -> list[float]:
        total = torch.as_tensor(numbers, dtype=torch.float32, device=self.device).detach()
        if self.ranks > 1:
            distributed.all_reduce(total)
        return total.tolist()

    def _mean(self, sums: Tensor) -> float:
        total, count = self.over_ranks(sums)
        if not (loss := total / max(count, 1)) <= DIVERGED * max(math.log(len(self.model.embed.weight)), 2):
            raise Diverged(f"training diverged: the loss is {loss:.3g} after {self.step} steps")
        return loss

    def advance(self) -> dict[str, float]:
        recipe, sums = self.recipe, torch.zeros(2, device=self.device)
        # Dropout's seeds follow from the step too.
        torch.manual_seed(
            int(np.random.SeedSequence([recipe.seed, self.step, self.rank]).generate_state(1)[0])
        )
        self.optimizer.zero_grad()
        for part, state in enumerate(self.states):
            first = (self.rank * recipe.accumulate + part) * recipe.batch
            places = (recipe.place(self.step, first + row, self.trained) for row in range(recipe.batch))
            starts, afresh = zip(*places, strict=True)
            waits = self.ranks > 1 and part + 1 < recipe.accumulate
            with self.forward.no_sync() if waits else contextlib.nullcontext():
                state = state and state.reset(torch.tensor(afresh))
                own, self.states[part] = self._loss(self.forward, starts, recipe.time, state)
                (own[0] / (recipe.accumulate * recipe.batch * recipe.time)).backward()
            sums += own.detach()
        loss, rate = self._mean(sums), recipe.rate_at(self.step)
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), recipe.clip or math.inf).item()
        if not math.isfinite(norm):
            raise Diverged(f"training diverged: the gradient's norm is {norm} after {self.step} steps")
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.step += 1
        return {"step": self.step, "loss": loss, "rate": rate, "gradient_norm": norm}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """With nothing held out it reads one batch of the training text, to see if the weights are sound."""
        recipe, held = self.recipe, self.corpus.size - self.trained
        first, size, batches = (self.trained, held, VALIDATION_BATCHES) if held > 1 else (0, self.trained, 1)
        span, sums = min(recipe.pieces * recipe.time, size - 1), torch.zeros(2, device=self.device)
        count = min((size - 1) // span, batches * recipe.batch * self.ranks)
        own = np.linspace(first, first + size - 1 - span, count, dtype=np.int64)[self.rank :: self.ranks]
        self.model.eval()
        for starts in (own[row : row + recipe.batch] for row in range(0, len(own), recipe.batch)):
            state = self._fresh(len(starts))
            for done in range(0, span, recipe.time):
                found, state = self._loss(
                    self.model, list(starts + done), min(recipe.time, span - done), state
                )
                sums += found
        self.model.train()
        loss = self._mean(sums)
        if not all(each.isfinite().all() for each in self.model.parameters()):
            raise Diverged(f"training diverged: a weight is not finite after {self.step} steps")
        return {"validation_loss": loss} if held > 1 else {}
