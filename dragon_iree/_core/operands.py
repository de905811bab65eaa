"""Arrays that travel together, from the ops to their kernels."""

from typing import Any, NamedTuple


class Relu(NamedTuple):
    """max(z + bias - threshold, 0) * mask. They are [H,N], [] and [N], in the accumulation dtype."""

    bias: Any
    threshold: Any
    mask: Any


class Rope(NamedTuple):
    """A latent rotates by units * 2^-32 + rest turns for each token. Both are [N], and alike within a pair.

    `position` [B] counts the tokens before the first. With `starts`, as in `Decay`, it is 0 at each reset.
    """

    position: Any
    units: Any
    rest: Any
    starts: Any = None


class Decay(NamedTuple):
    """All that decides how much of a token a later one sees. `g` is [H].

    `starts` [B,T] has the latest token, up to each, at which the state is reset, or -1 where there is none.
    From `lengths` [B] on, a row is padding.
    """

    g: Any
    starts: Any = None
    lengths: Any = None

    @property
    def is_packed(self) -> bool:
        return self.starts is not None or self.lengths is not None


class Tail(NamedTuple):
    """The latest queries [B,H,K,N] and values [B,1,K,D], which rho has not had; `filled` [B] of the K."""

    queries: Any
    values: Any
    filled: Any


class Norm(NamedTuple):
    """c / sqrt(mean(c c) + eps) * gamma + beta, for c = x - centred * mean(x). None is the usual LayerNorm.

    `centred` is 1, or 0 for RMSNorm. `gamma` and `beta` are [D], or both None.
    """

    eps: Any
    centred: Any
    gamma: Any = None
    beta: Any = None


class Dropout(NamedTuple):
    """Two integers, and a scalar from 0 to 1."""

    seed: Any
    rate: Any


class Rows(NamedTuple):
    """A weight as a model stores it: [H,N,D] in any dtype, with `scales` [H,N] if it is quantized.

    Its `Relu` has no bias, and a mask of zeros and ones.
    """

    rows: Any
    scales: Any = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the weight which it stands for, [H,D,N]."""
        heads, latent, embd = self.rows.shape
        return heads, embd, latent


class Weights(NamedTuple):
    """All that the layers share. Each matrix is [H,D,N] in the compute dtype, or `Rows`."""

    encoder: Any
    relu: Relu
    decay: Decay
    encoder_v: Any
    relu_v: Relu
    decoder: Any
    norm: Norm | None = None
