"""The BDH model for training, with the parameters and the dropout of pathwaycom/bdh's."""

import functools
import os
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import checkpoint

from dragon_iree import BDHConfig, DragonError
from dragon_iree._core.shapes import mismatch
from dragon_iree._platform import checksum
from dragon_iree._platform.paths import as_path
from dragon_iree.torch import _layers
from dragon_iree.torch._frequencies import Frequencies
from dragon_iree.torch._functions import (
    dtype_of,
    merge_heads,
    recurrent_attention,
    relu_lowrank,
    rope_arguments,
)


class State(NamedTuple):
    """What each row has had so far: the count of its tokens, [B], and each layer's rho."""

    position: Tensor
    rhos: tuple[Tensor, ...]

    def reset(self, rows: Tensor) -> "State":
        """This state, with a fresh start for the rows where `rows` is True."""
        if not isinstance(rows, Tensor) or (rows.dtype, rows.shape) != (torch.bool, self.position.shape):
            raise DragonError(f"rows: needs a tensor of {len(self.position)} booleans")
        rows = rows.to(self.position.device)
        rhos = tuple(rho.masked_fill(rows[:, None, None, None], 0) for rho in self.rhos)
        return State(self.position.masked_fill(rows, 0), rhos)


def _norm(x: Tensor) -> Tensor:
    return nn.functional.layer_norm(x, x.shape[-1:])


def _is_transformed(*tensors: Tensor) -> bool:
    return not torch.compiler.is_compiling() and any(
        torch.func.debug_unwrap(each) is not each for each in tensors
    )


def _policy(context: Any, op: Any, *arguments: Any, **options: Any) -> Any:
    """`a` and the query are two thirds of what a layer would keep, and one cheap kernel gives both again."""
    again = op is torch.ops.dragon_iree.relu_lowrank_rotated.default
    return checkpoint.CheckpointPolicy.MUST_RECOMPUTE if again else checkpoint.CheckpointPolicy.PREFER_SAVE


_CONTEXTS = functools.partial(checkpoint.create_selective_checkpoint_contexts, _policy)


class BDH(nn.Module):
    """All layers share one set of weights. The defaults are the 25M model's; `latent` is that of one head.

    With `fused`, a layer's ops are one compiled call. Without, each is its own, and `drop` is called.
    With `recompute`, the fused layers keep nothing of size N between the passes, and take the batch in slabs.
    """

    # For a whole module that an earlier release pickled.
    recompute = False

    def __init__(
        self,
        layers: int = 6,
        heads: int = 4,
        embd: int = 256,
        latent: int = 8192,
        vocabulary: int = 256,
        dropout: float = 0.1,
        *,
        fused: bool = True,
        recompute: bool = False,
    ) -> None:
        super().__init__()
        self.layers, self.fused = (
            BDHConfig(layers, heads, embd, latent, vocabulary, dropout=dropout).layers,
            fused,
        )
        self.recompute = recompute
        self.decoder = nn.Parameter(torch.empty(heads * latent, embd))
        self.encoder = nn.Parameter(torch.empty(heads, embd, latent))
        self.encoder_v = nn.Parameter(torch.empty(heads, embd, latent))
        self.lm_head = nn.Parameter(torch.empty(embd, vocabulary))
        self.embed, self.drop, self.attn = (
            nn.Embedding(vocabulary, embd),
            nn.Dropout(dropout),
            Frequencies(latent),
        )
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.02)

    @property
    def config(self) -> BDHConfig:
        (heads, embd, latent), rate = self.encoder.shape, getattr(self.drop, "p", 0.0)
        return BDHConfig(self.layers, heads, embd, latent, self.lm_head.shape[1], dropout=rate)

    def initial_state(self, batch: int) -> State:
        heads, embd, latent = self.encoder.shape
        zeros = functools.partial(torch.zeros, device=self.encoder.device)
        rhos = tuple(zeros(batch, heads, latent, embd, dtype=torch.float32) for _ in range(self.layers))
        return State(zeros(batch, dtype=torch.int32), rhos)

    def _latents(self, x: Tensor, position: Any, rho: Tensor | None) -> tuple[Tensor, Tensor | None]:
        a, query = relu_lowrank(x, self.encoder, rope=position, freqs=self.attn.exact())
        c, rho = recurrent_attention(query, x, rho, final_state=rho is not None)
        return relu_lowrank(_norm(c), self.encoder_v, gate=a), rho

    def _op_by_op(self, x: Tensor, position: Any, rhos: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        (heads, embd, latent), finals = self.encoder.shape, []
        for rho in rhos or [None] * self.layers:
            # torch.func allows no checkpoints.
            if torch.is_grad_enabled() and not _is_transformed(x, *self.parameters(), *rhos):
                ay, rho = checkpoint.checkpoint(
                    self._latents, x, position, rho, use_reentrant=False, context_fn=_CONTEXTS
                )
            else:
                ay, rho = self._latents(x, position, rho)
            x = _norm(x + _norm(merge_heads(self.drop(ay), self.decoder.view(heads, latent, embd))))
            finals += [] if rho is None else [rho.detach()]
        return x, *finals

    def _fused(self, x: Tensor, position: Any, rhos: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        (heads, embd, latent), rate = self.encoder.shape, float(self.drop.p) if self.drop.training else 0.0
        weights = self.encoder, self.encoder_v, self.decoder.view(heads, latent, embd).mT
        tensors = x, *weights, *rhos
        # Under vmap, a tensor does not show that it needs a gradient.
        saves = torch.is_grad_enabled() and (
            any(each.requires_grad for each in tensors) or _is_transformed(*tensors)
        )
        rope = [each.contiguous() for each in rope_arguments(x, position, self.attn.exact(), latent)]
        shape, options = (self.layers, _layers.SEED_ROW), {"dtype": torch.int32, "device": x.device}
        seeds = torch.randint(2**31 - 1, shape, **options) if rate else torch.zeros(shape, **options)
        y, *others = _layers.run(
            dtype_of("x", x), rate, saves, bool(self.recompute), seeds, x.float(), *weights, *rope, *rhos
        )
        return y.to(x.dtype), *others[: len(rhos)]

    def _check(self, tokens: Any, state: Any) -> None:
        if not isinstance(tokens, Tensor) or tokens.dtype not in (torch.int32, torch.int64):
            got = tokens.dtype if isinstance(tokens, Tensor) else type(tokens).__name__
            raise DragonError(f"tokens: got {got}, needs a tensor of int32 or int64")
        if tokens.ndim != 2:
            raise mismatch("tokens", tuple(tokens.shape), (("B", "T"),))
        if state is not None and not (
            isinstance(state, State) and (len(state.rhos), len(state.position)) == (self.layers, len(tokens))
        ):
            raise DragonError(f"state: needs None, or a State of {self.layers} layers and {len(tokens)} rows")

    def forward(self, tokens: Tensor, state: State | None = None) -> tuple[Tensor, State | None]:
        """The logits [B,T,V] after each of the tokens [B,T], and if there is a `state` the next one.

        That one is detached, so gradients stop at a call's first token, or in its `rhos` if they need them.
        """
        self._check(tokens, state)
        position, rhos = state or (0, ())
        fuses = self.fused and tokens.numel() and type(self.drop) is nn.Dropout
        if self.recompute and tokens.numel() and not fuses:
            raise DragonError(
                "recompute: needs the fused layers, and so fused=True and the model's own `drop`"
            )
        layers = self._fused if fuses else self._op_by_op
        x, *finals = layers(_norm(self.embed(tokens))[:, None], position, tuple(rhos))
        return x[:, 0] @ self.lm_head, state and State(position + tokens.shape[1], tuple(finals))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the state dict and the layer count as safetensors, for `dragon-iree build --checkpoint`.

        If the model is sharded, every rank must call this, and each then has the whole file.
        """
        file, arrays = as_path(path), {}
        for name, tensor in self.state_dict().items():
            whole = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
            arrays[name] = whole.float().contiguous().cpu().numpy()
        checksum.save(file, arrays, {"n_layer": str(self.layers)})
