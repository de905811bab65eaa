"""The state of a batch of token streams, on the device."""

import os
import threading
import weakref
from typing import Any

import numpy as np
import safetensors

from dragon_iree import DragonError, runtime
from dragon_iree._core.errors import Unsupported
from dragon_iree._core.shapes import as_array, show, whole_number
from dragon_iree._platform import checksum
from dragon_iree._platform.paths import as_path
from dragon_iree.models import _weights

FORMAT = "1"
# Longer input goes in pieces, so that memory does not grow with it. A CUDA GPU needs long ones to be busy.
PIECE, CUDA_PIECE = 512, 4096
LAST_POSITION = 2**31 - 1
_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
# Each model's encoder_v on the host, once `synapses` has read it.
_encoders: "weakref.WeakKeyDictionary[runtime.Module, np.ndarray]" = weakref.WeakKeyDictionary()


def state_shapes(module: runtime.Module, batch: int) -> dict[str, tuple[int, ...]]:
    inputs = module.manifest.entries[0].inputs
    return {tensor.name: tensor.shape_at(batch, 1) for tensor in inputs if tensor.name.startswith("rho.")}


def _identity(module: runtime.Module) -> str:
    """A state means something only beside the same weights, on any device."""
    return module.manifest.weights.sha256 if module.manifest.weights else ""


def token_ids(tokens: Any, module: runtime.Module) -> np.ndarray:
    about = module.manifest.metadata
    if isinstance(tokens, bytes | bytearray) and about.get("own_ids"):
        raise DragonError(
            "tokens: got bytes, which are not this model's ids; pass model.tokenizer.encode(text)"
        )
    vocabulary = about["vocabulary"]
    array = np.frombuffer(tokens, np.uint8) if isinstance(tokens, bytes | bytearray) else as_array(tokens)
    if array.size and array.dtype.kind not in "iu":
        raise DragonError(
            f"tokens: got {type(tokens).__name__} of {array.dtype}, needs bytes or an array of integers"
        )
    # For a few, Python's loop is faster than a call of NumPy's.
    for token in array.ravel().tolist() if array.size < 64 else (array.min(), array.max()):
        if not 0 <= token < vocabulary:
            raise DragonError(f"tokens: got {token}, needs ids from 0 to {vocabulary - 1}")
    return array.astype(np.int32, copy=False)


def require_within(window: int | None, count: int) -> None:
    if window and count > window:
        raise DragonError(
            f"tokens: got {count} in all, and this model's attention has a window of {window}, past which "
            "its results would differ; use fewer, or generate with --window"
        )


def _neurons(name: str, given: Any, latent: int) -> np.ndarray:
    array = as_array(given)
    if array.ndim != 1 or (
        array.size and (array.dtype.kind not in "iu" or not 0 <= array.min() <= array.max() < latent)
    ):
        raise DragonError(f"{name}: needs a list of neurons from 0 to {latent - 1}")
    return array.astype(int)


class Stream:
    """What a model remembers of each row's tokens so far. `Model.stream` makes one."""

    def __init__(
        self, module: runtime.Module, rhos: dict[str, Any], position: int, scale: Any = None
    ) -> None:
        self._module, self._position, self._lock = module, position, threading.Lock()
        self._rhos = {name: module.to_device(rho, "f32") for name, rho in rhos.items()}
        self.batch, heads, _, _ = next(iter(self._rhos.values())).shape
        self._state = {"position": module.to_device(np.full(self.batch, position), "i32"), **self._rhos}
        if any(tensor.name == "scale" for tensor in module.manifest.entries[0].inputs):
            self._state["scale"] = module.to_device(
                np.ones((self.batch, heads)) if scale is None else scale, "f32"
            )
        self._piece = CUDA_PIECE if module.selection.device.startswith("cuda") else PIECE
        self._decode: Any = None
        self._vocabulary = module.manifest.metadata["vocabulary"]
        self._window, self._is_torn = module.manifest.metadata.get("window"), False
        _streams.add(self)

    def _require_whole(self) -> None:
        if self._is_torn:
            raise DragonError("this stream was interrupted within an update; restore it, or start another")

    @property
    def position(self) -> int:
        """How many tokens each row has had."""
        return self._position

    def feed(self, tokens: Any) -> np.ndarray:
        """Takes [B,T] tokens, and returns the logits [B,T,V] of the token after each.

        A stream of one row also takes bytes or [T] tokens, and then returns [T,V].
        """
        vocabulary = self._vocabulary
        ids = token_ids(tokens, self._module)
        rows = ids[None] if ids.ndim == 1 and self.batch == 1 else ids
        if rows.ndim != 2 or len(rows) != self.batch:
            raise DragonError(f"tokens: got shape {show(ids.shape)}, needs [{self.batch},T]")
        with self._lock:
            self._require_whole()
            if self._position + rows.shape[1] > LAST_POSITION:
                raise DragonError(f"tokens: a stream takes at most {LAST_POSITION:,}; start another")
            require_within(self._window, self._position + rows.shape[1])
            logits = self._advance(rows) if rows.shape[1] == 1 else self._in_pieces(rows)
        return logits.reshape(*ids.shape, vocabulary)

    def _in_pieces(self, rows: np.ndarray) -> np.ndarray:
        """A piece that the device refuses is halved, as one with a large vocabulary may have to be."""
        (batch, time), done = rows.shape, 0
        try:
            logits = np.empty((batch, time, self._vocabulary), np.float32)
        except MemoryError:
            raise Unsupported(
                f"tokens: their logits take {4 * rows.size * self._vocabulary:,} bytes, and the host has "
                "no room for that; feed fewer at a time"
            ) from None
        while done < time:
            piece = rows[:, done : done + max(self._piece // batch, 1)]
            try:
                results = self._advance(piece)
            except Unsupported:
                if piece.shape[1] == 1 or self._is_torn:
                    raise
                self._piece = piece.size // 2
                continue
            if piece.shape[1] == time:
                return results
            logits[:, done : done + piece.shape[1]] = results
            done += piece.shape[1]
        return logits

    def _advance(self, tokens: np.ndarray) -> np.ndarray:
        inputs, is_one = {"tokens": tokens}, tokens.shape[1] == 1
        if is_one and self._decode is None:
            self._decode = self._module.bind("decode", inputs | self._state, inplace=self._state)
        self._is_torn = True
        try:
            if is_one:
                results = self._decode(inputs)
            else:
                results = self._module.call("prefill", inputs | self._state, inplace=self._state)
        except Unsupported:
            # That comes before anything is launched.
            self._is_torn = False
            raise
        logits = np.asarray(results["logits"])
        self._position, self._is_torn = self._position + tokens.shape[1], False
        return logits

    def synapses(self, layer: int, head: int, sources: Any, targets: Any) -> np.ndarray:
        """The strength (rho[head] @ encoder_v[head])[i, j] from each source i to each target j: [B,I,J]."""
        manifest = self._module.manifest
        for name, given, count in (("layer", layer, len(self._rhos)), ("head", head, manifest.heads)):
            if whole_number(name, given, least=0) >= count:
                raise DragonError(f"{name}: got {given}, needs one from 0 to {count - 1}")
        sources, targets = (
            _neurons("sources", sources, manifest.latent),
            _neurons("targets", targets, manifest.latent),
        )
        with self._lock:
            self._require_whole()
            rows = np.asarray(self._rhos[f"rho.{layer}"])[:, head, sources]
            if "scale" in self._state:
                rows *= np.asarray(self._state["scale"])[:, head, None, None]
        if self._module not in _encoders:
            _encoders[self._module] = _weights.encoder_v(self._module._bundle)
        return rows @ _encoders[self._module][head, targets].T

    def fork(self) -> "Stream":
        """A copy that goes on by itself."""
        with self._lock:
            self._require_whole()
            return Stream(self._module, self._rhos, self._position, self._state.get("scale"))

    def __copy__(self) -> "Stream":
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stream":
        return self.fork()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file, for `Model.restore`. A failure leaves an earlier file whole."""
        file = as_path(path)
        with self._lock:
            self._require_whole()
            about = {"format": FORMAT, "weights": _identity(self._module), "position": str(self._position)}
            scale = np.asarray(self._state.get("scale", np.float32(1)))[..., None, None]
            rhos = {name: np.asarray(rho) * scale for name, rho in self._rhos.items()}
        checksum.save(file, rhos, about, about["position"])


def _unlock_all() -> None:
    """In a forked child, no thread is left to release a stream."""
    for stream in _streams:
        stream._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)


def restore(module: runtime.Module, path: str | os.PathLike[str]) -> Stream:
    file = as_path(path)
    try:
        with safetensors.safe_open(file, "numpy") as saved:
            about, rhos = (
                saved.metadata() or {},
                {name: saved.get_tensor(name) for name in list(saved.keys())},
            )
        version, position, batch = about["format"], int(about["position"]), len(rhos["rho.0"])
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise DragonError(
            f"{file}: cannot be read as a state ({error}); name a file that `save` wrote"
        ) from None
    if version != FORMAT:
        raise DragonError(
            f"{file}: has format {version}, and this release reads {FORMAT}; upgrade dragon-iree"
        )
    if checksum.is_damaged(rhos, about, about["position"]):
        raise DragonError(
            f"{file}: is damaged, as its contents are not those of its checksum; use another copy"
        )
    shapes = {name: rho.shape for name, rho in rhos.items()}
    if about.get("weights") != _identity(module) or shapes != state_shapes(module, batch):
        raise DragonError(
            f"{file}: is a state of another model, dtype or options; load the bundle that saved it"
        )
    if not (batch and 0 <= position <= LAST_POSITION):
        raise DragonError(f"{file}: has {batch} rows at position {position}; name a file that `save` wrote")
    return Stream(module, rhos, position)
