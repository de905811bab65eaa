"""Rope's frequencies in the model. An angle is a frequency times the position, so 16 bits are too few."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dragon_iree._core import rope


class Frequencies(nn.Module):
    """Holds the buffer `freqs`, which follows the model to a device and is never narrower than f32."""

    freqs: Tensor

    def __init__(self, latent: int, theta: float) -> None:
        super().__init__()
        usual = rope.usual_freqs(torch.arange(latent, dtype=torch.float64), theta)
        self.register_buffer("freqs", usual.float().reshape(1, 1, 1, -1))
        # The same storage. Some wrappers cast a buffer by replacing its data, and this outlasts that.
        self._exact = self.freqs.detach()

    def exact(self) -> Tensor:
        return self.freqs if self.freqs.dtype.itemsize >= 4 else self._exact.to(self.freqs.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Frequencies":
        """Every move and cast of a module passes through here."""
        before = self.exact()
        after = fn(before)
        self.freqs = after if after.dtype.itemsize >= 4 else before.to(after.device)
        self._exact = self.freqs.detach()
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}freqs"] = self.exact().detach()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        self.freqs, saved = self.exact(), state_dict.get(key := f"{prefix}freqs")
        if isinstance(saved, Tensor) and not saved.is_meta:
            exact = rope.unrounded(saved.detach().cpu().double().numpy(), is_narrow=saved.dtype.itemsize < 4)
            state_dict = state_dict | {key: torch.from_numpy(exact).to(saved.device, self.freqs.dtype)}
        super()._load_from_state_dict(state_dict, prefix, *others)
        self._exact = self.freqs.detach()
