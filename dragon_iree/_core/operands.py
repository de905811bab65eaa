"""Arrays that travel together, from the ops to their kernels."""

from typing import Any, NamedTuple


class Relu(NamedTuple):
    """max(z + bias - threshold, 0) * mask. They are [H,N], [] and [N], in the accumulation dtype."""

    bias: Any
    threshold: Any
    mask: Any


class Rope(NamedTuple):
    """A latent rotates by units * 2^-32 + rest turns for each token. Both are [N], and alike within a pair.

    `position` [B] counts the tokens before the first.
    """

    position: Any
    units: Any
    rest: Any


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
    decay: Any
    encoder_v: Any
    relu_v: Relu
    decoder: Any
