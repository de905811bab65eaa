"""The model's equations in plain PyTorch, with all T x T scores at once, as BDH is commonly trained."""

import itertools
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.utils.checkpoint import checkpoint

from dragon_iree.torch import BDH

MOST_TOKENS = 4096
# Past LONG tokens the tuned model works chunkwise.
LONG, CHUNK = 1024, 512


class Plain(BDH):
    """It shares only the parameters and their first values with ours."""

    def _merged(self, x: Tensor, cos: Tensor, sin: Tensor, joined: Any, heads: slice = slice(None)) -> Tensor:
        a = torch.relu(x @ self.encoder[heads])
        even, odd = a[..., ::2], a[..., 1::2]
        query = torch.stack([even * cos - odd * sin, odd * cos + even * sin], 4).flatten(3).to(a.dtype)
        scores = (query @ query.mT).tril(-1)
        context = (scores if joined is None else scores * joined) @ x
        ay = self.drop(a * torch.relu(layer_norm(context, x.shape[3:]) @ self.encoder_v[heads]))
        decoder = self.decoder.unflatten(0, (len(self.encoder), -1))[heads].flatten(0, 1)
        return ay.transpose(1, 2).reshape(*x.shape[:3], -1) @ decoder

    def forward(self, tokens: Tensor, state: Any = None, reset: Any = None, lengths: Any = None) -> Any:
        time, width, joined = tokens.shape[1], self.lm_head.shape[:1], None
        if reset is not None:
            documents = reset.cumsum(1)[:, None, None]
            joined = documents == documents.mT
        turns = torch.arange(time, device=tokens.device)[:, None] * self.attn.freqs[..., ::2] % 1
        cos, sin = torch.cos(2 * torch.pi * turns), torch.sin(2 * torch.pi * turns)
        x = layer_norm(self.embed(tokens), width)[:, None]
        for _ in range(self.layers):
            x = layer_norm(x + layer_norm(self._merged(x, cos, sin, joined), width), width)
        logits = x[:, 0] @ self.lm_head
        if lengths is not None:
            logits = logits * (torch.arange(time, device=tokens.device) < lengths[:, None])[..., None]
        return logits, None


class Frugal(Plain):
    """For the widest model. It holds the neurons of one head of one layer at a time."""

    def _merged(self, *given: Any) -> Any:
        merged, heads = super()._merged, range(len(self.encoder))
        return sum(checkpoint(merged, *given, slice(h, h + 1), use_reentrant=False) for h in heads)


def _attend(query: Tensor, x: Tensor) -> Tensor:
    if query.shape[2] <= LONG:
        return (query @ query.mT).tril(-1) @ x
    q, v = query.unflatten(2, (-1, CHUNK)), x.unflatten(1, (-1, CHUNK))
    # Leaving out the last update and the first state would cost a copy of the query for each.
    *updates, last = (q.mT @ v).float().unbind(2)
    states = torch.stack([torch.zeros_like(last), *itertools.accumulate(updates)], 2).to(q.dtype)
    return ((q @ q.mT).tril(-1) @ v + q @ states).flatten(2, 3)


class Tuned(BDH):
    """The same, with what a profile suggests: rope from a table, no matmul over a broadcast, and chunks.

    With `halves` it orders the latents so that a pair's two are half a row apart, and are read in vectors.
    """

    def __init__(self, halves: bool = False, **sizes: Any) -> None:
        super().__init__(**sizes)
        self._halves = halves
        angles = 2 * torch.pi * (torch.arange(MOST_TOKENS)[:, None] * self.attn.freqs[0, 0] % 1)
        signs = torch.tensor([-1, 1]).repeat(angles.shape[1] // 2)
        table = torch.stack([angles.cos(), signs * angles.sin()])
        self.table = torch.nn.Buffer(table[..., 1::2].contiguous() if halves else table, persistent=False)

    def forward(self, tokens: Tensor, *unused: Any, **options: Any) -> tuple[Tensor, None]:
        (batch, time), (heads, embd, latent) = tokens.shape, self.encoder.shape
        x, (cos, sin) = layer_norm(self.embed(tokens), (embd,)), self.table[:, :time]
        encoder, encoder_v, decoder = self.encoder, self.encoder_v, self.decoder.view(heads, latent, embd)
        if self._halves:
            encoder, encoder_v = (each.unflatten(2, (-1, 2)).mT.flatten(2) for each in (encoder, encoder_v))
            decoder = decoder.unflatten(1, (-1, 2)).transpose(1, 2).flatten(1, 2)
            cos, sin = cos[:, None], sin[:, None] * (2 * torch.arange(2, device=tokens.device) - 1)[:, None]
        for _ in range(self.layers):
            # The heads lead, so that each weight's matmul is one batch of H.
            a = torch.relu(x.view(1, -1, embd) @ encoder).view(heads, batch, time, latent)
            if self._halves:
                both = a.unflatten(3, (2, -1))
                query = (both * cos + both.flip(3) * sin).flatten(3).to(a.dtype)
            else:
                query = (a * cos + a.unflatten(3, (-1, 2)).flip(4).flatten(3) * sin).to(a.dtype)
            context = layer_norm(_attend(query, x), (embd,))
            ay = self.drop(a.flatten(1, 2) * torch.relu(context.flatten(1, 2) @ encoder_v))
            merged = (ay @ decoder).sum(0).view_as(x)
            x = layer_norm(x + layer_norm(merged, (embd,)), (embd,))
        return x @ self.lm_head, None
