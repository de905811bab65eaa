"""`BDHConfig` and `BDH` as pathwaycom/bdh's module `bdh` has them, for its training script."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dragon_iree import DragonError
from dragon_iree._core.shapes import whole_number
from dragon_iree.torch import _bdh

__all__ = ["BDH", "BDHConfig"]


@dataclass
class BDHConfig:
    n_layer: int = 6
    n_embd: int = 256
    dropout: float = 0.1
    n_head: int = 4
    mlp_internal_dim_multiplier: int = 128
    vocab_size: int = 256


class BDH(_bdh.BDH):
    """`dragon_iree.torch.BDH` under that calling convention. Its state dict is the same as theirs."""

    def __init__(self, config: BDHConfig) -> None:
        heads, embd = whole_number("n_head", config.n_head, least=1), config.n_embd
        latent = config.mlp_internal_dim_multiplier * embd // heads
        super().__init__(config.n_layer, heads, embd, latent, config.vocab_size, config.dropout)

    @property
    def config(self) -> Any:
        own = self._described()
        multiplier = -(-own.latent * own.heads // own.embd)
        return BDHConfig(own.layers, own.embd, own.dropout, own.heads, multiplier, own.vocabulary)

    def forward(self, idx: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Any]:  # type: ignore[override]
        """The logits [B,T,V], and with `targets` [B,T] their mean cross-entropy."""
        logits, _ = super().forward(idx)
        if targets is None:
            return logits, None
        return logits, torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    @torch.no_grad()
    def generate(
        self, idx: Tensor, max_new_tokens: int, temperature: float = 1.0, top_k: int | None = None
    ) -> Tensor:
        """`idx` [B,T] and the tokens sampled after it. It carries the state, so each token is read once."""
        self._check(idx, None)
        if not idx.shape[1] or not temperature >= 0:
            raise DragonError("generate: needs at least one token, and a temperature of at least 0")
        state: Any = self.initial_state(len(idx))
        pieces, kept = [idx], None if top_k is None else whole_number("top_k", top_k, least=1)
        for _ in range(whole_number("max_new_tokens", max_new_tokens, least=0)):
            logits, state = super().forward(pieces[-1], state)
            last = logits[:, -1].float()
            if kept:
                least = last.topk(min(kept, last.shape[1])).values.amin(1, keepdim=True)
                last = last.masked_fill(last < least, -torch.inf)
            drawn = (last / temperature).softmax(1).multinomial(1) if temperature else last.argmax(1, True)
            pieces.append(drawn.to(idx.dtype))
        return torch.cat(pieces, 1)
