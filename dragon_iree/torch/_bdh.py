"""The BDH model for training, with the parameters and the dropout of pathwaycom/bdh's."""

import functools
import os
from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.utils import checkpoint

from dragon_iree import BDHConfig, DragonError, _checkpoints
from dragon_iree._core.config import layer_options, tensor_shapes
from dragon_iree._core.shapes import mismatch
from dragon_iree._tokenizers import finding
from dragon_iree._tokenizers.kinds import Tokenizer
from dragon_iree.bundle._entry_points import ROPE
from dragon_iree.torch import _layers
from dragon_iree.torch._autograd import is_transformed
from dragon_iree.torch._frequencies import Frequencies
from dragon_iree.torch._functions import (
    document_starts,
    dtype_of,
    merge_heads,
    recurrent_attention,
    relu_lowrank,
    rope_arguments,
    row_lengths,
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


class _Rows(NamedTuple):
    """Where a call's tokens stand. The last two are None unless its rows are packed, or padded."""

    position: Any
    starts: Tensor | None = None
    lengths: Tensor | None = None

    @property
    def reset(self) -> Tensor | None:
        starts = self.starts
        return None if starts is None else starts == torch.arange(starts.shape[1], device=starts.device)

    def next_position(self, time: int) -> Tensor:
        count = torch.full_like(self.position, time) if self.lengths is None else self.lengths
        if self.starts is None or not time:
            return self.position + count
        last = self.starts.gather(1, (count[:, None].long() - 1).clamp(min=0))[:, 0]
        return torch.where((last < 0) | (count == 0), self.position + count, count - last)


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

    # For a whole module that an earlier release pickled. Only the options of `_config` are read.
    recompute = False
    tokenizer: Tokenizer | None = None
    _config, _window = BDHConfig(1, 1, 1, 2), 0
    _options: dict[str, Tensor] = {}  # noqa: RUF012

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
        self._set_up(BDHConfig(layers, heads, embd, latent, vocabulary, dropout=dropout), fused, recompute)

    def _set_up(self, config: BDHConfig, fused: bool, recompute: bool) -> None:
        nn.Module.__init__(self)
        shapes = tensor_shapes(config)
        self._config, self.layers, self.fused, self.recompute = config, config.layers, fused, recompute
        for name in ("decoder", "encoder", "encoder_v", "lm_head"):
            self.register_parameter(name, nn.Parameter(torch.empty(shapes[name])) if name in shapes else None)
        self.embed, self.drop = nn.Embedding(config.vocabulary, config.embd), nn.Dropout(config.dropout)
        if config.rope:
            self.attn = Frequencies(config.latent, config.rope_theta)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.02)
        if config.learned_norm:
            self.norm = nn.ParameterDict({"gamma": torch.ones(config.embd), "beta": torch.zeros(config.embd)})
        self._place_options()

    @classmethod
    def from_config(
        cls, config: BDHConfig, recompute: bool = False, *, fused: bool = True, tokenizer: Any = None
    ) -> Self:
        """A fresh model with all of the config's options. `tokenizer` is as in `models.build`, for `save`."""
        model = cls.__new__(cls)
        model._set_up(config, fused, recompute)
        model.tokenizer = None if tokenizer is None else finding.named(tokenizer, config.vocabulary)
        return model

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, recompute: bool = False, fused: bool = True, **options: Any
    ) -> Self:
        """The model in any checkpoint that `models.build` reads. `options` are that one's, and `dropout`."""
        saved = _checkpoints.read(path, **options)
        model = cls.from_config(saved.config, recompute, fused=fused)
        model.tokenizer, model._window = saved.tokenizer, saved.window or 0
        tensors = {name: torch.from_numpy(each) for name, each in saved.tensors.items()}
        model.load_state_dict(model.state_dict() | tensors)
        return model

    def _place_options(self) -> None:
        """They are no buffers, since a cast of the model would round them."""
        device = "cpu" if self.encoder.is_meta else self.encoder.device
        self._options = {
            name: torch.from_numpy(each).to(device) for name, each in layer_options(self._config).items()
        }

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        super()._apply(*arguments, **options)
        self._place_options()
        return self

    def _described(self) -> BDHConfig:
        (heads, embd, latent), vocabulary = self.encoder.shape, len(self.embed.weight)
        sizes = {"heads": heads, "embd": embd, "latent": latent, "vocabulary": vocabulary}
        return replace(self._config, layers=self.layers, dropout=getattr(self.drop, "p", 0.0), **sizes)

    @property
    def config(self) -> BDHConfig:
        return self._described()

    def initial_state(self, batch: int) -> State:
        heads, embd, latent = self.encoder.shape
        zeros = functools.partial(torch.zeros, device=self.encoder.device)
        rhos = tuple(zeros(batch, heads, latent, embd, dtype=torch.float32) for _ in range(self.layers))
        return State(zeros(batch, dtype=torch.int32), rhos)

    def _norm(self, x: Tensor) -> Tensor:
        config = self._config
        kind = nn.functional.layer_norm if config.norm == "layer" else nn.functional.rms_norm
        normal = kind(x, x.shape[-1:], eps=config.norm_eps)
        return normal * self.norm["gamma"] + self.norm["beta"] if config.learned_norm else normal

    def _latents(self, x: Tensor, rows: _Rows, rho: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """a, a * y and the next rho."""
        options = {name: each.to(x.device) for name, each in self._options.items()}
        first, mask = (x, self.encoder, None, options.get("threshold", 0.0)), options.get("mask")
        if self._config.rope:
            a, query = relu_lowrank(
                *first, mask, rope=rows.position, freqs=self.attn.exact(), reset=rows.reset
            )
        else:
            a = query = relu_lowrank(*first, mask)
        c, rho = recurrent_attention(
            query,
            x,
            rho,
            options.get("decay"),
            final_state=rho is not None,
            reset=rows.reset,
            lengths=rows.lengths,
        )
        return (
            a,
            relu_lowrank(self._norm(c), self.encoder_v, None, options.get("threshold_v", 0.0), mask, gate=a),
            rho,
        )

    def _next_x(self, x: Tensor, ay: Tensor) -> Tensor:
        heads, embd, latent = self.encoder.shape
        return self._norm(x + self._norm(merge_heads(ay, self.decoder.view(heads, latent, embd))))

    def _op_by_op(self, x: Tensor, rows: _Rows, rhos: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        def gated(x: Tensor, rho: Tensor | None) -> tuple[Tensor, Tensor | None]:
            return self._latents(x, rows, rho)[1:]

        finals = []
        for rho in rhos or [None] * self.layers:
            # torch.func allows no checkpoints.
            if torch.is_grad_enabled() and not is_transformed(x, *self.parameters(), *rhos):
                ay, rho = checkpoint.checkpoint(gated, x, rho, use_reentrant=False, context_fn=_CONTEXTS)
            else:
                ay, rho = gated(x, rho)
            x = self._next_x(x, self.drop(ay))
            finals += [] if rho is None else [rho.detach()]
        return x, *finals

    def _fused(self, x: Tensor, rows: _Rows, rhos: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        (heads, embd, latent), rate = self.encoder.shape, float(self.drop.p) if self.drop.training else 0.0
        weights = self.encoder, self.encoder_v, self.decoder.view(heads, latent, embd).mT
        others = {name: each.to(x.device) for name, each in self._options.items()}
        if self._config.rope:
            angles = rope_arguments(x, rows.position, self.attn.exact(), latent)
            others |= {name: each.contiguous() for name, each in zip(ROPE.split(), angles, strict=True)}
        if self._config.learned_norm:
            others |= {name: self.norm[name].float() for name in _layers.LEARNED}
        for name, each in (("starts", rows.starts), ("lengths", rows.lengths)):
            others |= {} if each is None else {name: each}
        tensors = x.float(), *weights, *others.values(), *rhos
        # Under vmap, a tensor does not show that it needs a gradient.
        saves = torch.is_grad_enabled() and (
            any(each.requires_grad for each in tensors) or is_transformed(*tensors)
        )
        shape, options = (self.layers, _layers.ALIGNED), {"dtype": torch.int32, "device": x.device}
        seeds = torch.randint(2**31 - 1, shape, **options) if rate else torch.zeros(shape, **options)
        y, *results = _layers.run(
            dtype_of("x", x), rate, saves, bool(self.recompute), " ".join(others), seeds, *tensors
        )
        return y.to(x.dtype), *results[: len(rhos)]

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
        if self._window and tokens.numel():
            count = tokens.shape[1] + (int(state.position.max()) if state else 0)
            if count > self._window:
                raise DragonError(
                    f"tokens: got {count} in all, and this checkpoint's attention has a window of "
                    f"{self._window}, past which its results would differ"
                )

    def forward(
        self, tokens: Tensor, state: State | None = None, reset: Any = None, lengths: Any = None
    ) -> tuple[Tensor, State | None]:
        """The logits [B,T,V] after each of the tokens [B,T], and if there is a `state` the next one.

        That one is detached, so gradients stop at a call's first token, or in its `rhos` if they need them.

        Args:
            reset: booleans [B,T]. Such a token starts a document, which sees nothing before it.
            lengths: integers [B]. Later tokens are padding: they may be any id, and their logits are 0.
        """
        self._check(tokens, state)
        (position, rhos), (batch, time) = state or (0, ()), tokens.shape
        fuses = self.fused and tokens.numel() and type(self.drop) is nn.Dropout
        if self.recompute and tokens.numel() and not fuses:
            raise DragonError(
                "recompute: needs the fused layers, and so fused=True and the model's own `drop`"
            )
        lengths = row_lengths(tokens, lengths, batch, time)
        if lengths is not None:
            is_padding = torch.arange(time, device=tokens.device) >= lengths[:, None]
            tokens = tokens.masked_fill(is_padding, 0)
        # No token sees the padding after it, so only a state needs the kernels to know of it.
        rows = _Rows(position, document_starts(tokens, reset, batch, time), lengths if state else None)
        layers = self._fused if fuses else self._op_by_op
        x, *finals = layers(self._norm(self.embed(tokens))[:, None], rows, tuple(rhos))
        logits = x[:, 0] @ (self.embed.weight.T if self._config.tied_head else self.lm_head)
        if lengths is not None:
            logits = logits.masked_fill(is_padding[..., None], 0)
        return logits, state and State(rows.next_position(time), tuple(finals))

    def activations(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The neurons `a` and `a * y` for the tokens [B,T], without dropout. Each is [layers,B,H,T,N]."""
        self._check(tokens, None)
        x, found = self._norm(self.embed(tokens))[:, None], list[Any]()
        for _ in range(self.layers):
            a, ay, _ = self._latents(x, _Rows(0), None)
            x, found = self._next_x(x, ay), [*found, (a, ay)]
        a, ay = map(torch.stack, zip(*found, strict=True))
        return a, ay

    def save(self, path: str | os.PathLike[str], tokenizer: Any = None) -> None:
        """Writes the state dict, the config and the tokenizer as safetensors, for `load` and for `build`.

        If the model is sharded, every rank must call this, and each then has the whole file.
        """
        arrays = {}
        for name, tensor in self.state_dict().items():
            whole = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
            arrays[name] = whole.float().contiguous().cpu().numpy()
        _checkpoints.save(path, self._described(), arrays, tokenizer or self.tokenizer, self._window)
