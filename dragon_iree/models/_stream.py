"""The state of a batch of token streams, on the device."""

import contextlib
import logging
import operator
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dragon_iree import DragonError, runtime
from dragon_iree._core.dtypes import ELEMENTS
from dragon_iree._core.errors import Unsupported
from dragon_iree._core.shapes import as_array, show, whole_number
from dragon_iree._platform.paths import as_path
from dragon_iree.models import _saved_stream, _weights
from dragon_iree.models._sampling import Sampler
from dragon_iree.models._saved_stream import LAST_POSITION
from dragon_iree.models._tail import Tail
from dragon_iree.models._tokens import indices, require_within, token_rows
from dragon_iree.runtime import _rows
from dragon_iree.runtime.calls.bound import Bound

# Longer input goes in pieces, so that memory does not grow with it. Tensor cores need long ones to be busy.
PIECE, LONG_PIECE = 512, 4096
# A prefill reads and writes all of the state, so that this many tokens are faster one at a time.
FEW = 4
# A GPU picks each token itself, and gets up to this many steps at once. A CPU would gain nothing by that.
AHEAD, SAMPLES_ON_HOST = 8, ("cpu",)
# A bound call holds memory for its logits. Of those with more than this many, only the latest is kept.
KEPT_LOGITS = 2**18
_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
# Each model's encoder_v on the host, once `synapses` has read it.
_encoders: "weakref.WeakKeyDictionary[runtime.Module, np.ndarray]" = weakref.WeakKeyDictionary()


def piece_of(module: runtime.Module) -> int:
    chosen = module.selection
    return LONG_PIECE if chosen.device.startswith("cuda") or chosen.kernels == "tensor-core" else PIECE


def state_tensors(module: runtime.Module) -> list[Any]:
    inputs = next(entry for entry in module.manifest.entries if entry.name == "prefill").inputs
    return [tensor for tensor in inputs if tensor.name != "tokens"]


class Stream:
    """What a model remembers of each row's tokens so far. `Model.stream` makes one."""

    def __init__(
        self, module: runtime.Module, rhos: dict[str, Any], position: Any, scale: Any = None
    ) -> None:
        batch, heads, _, _ = next(iter(rhos.values())).shape
        positions = np.broadcast_to(position, batch)
        given = rhos | {"position": positions, "scale": np.ones((batch, heads)) if scale is None else scale}
        state = {each.name: module.to_device(given[each.name], each.dtype) for each in state_tensors(module)}
        self._hold(module, state, positions.tolist())

    def _hold(self, module: runtime.Module, state: dict[str, Any], positions: list[int]) -> None:
        self._module, self._state, self._positions, self._lock = module, state, positions, threading.Lock()
        self._piece, self._tail = piece_of(module), Tail(module, len(positions))
        # By entry point, count of tokens, and whether `sample` follows it.
        self._bound: dict[tuple[str, int, bool], Bound] = {}
        self._latest = "", 0
        self._has_sample = any(entry.name == "sample" for entry in module.manifest.entries)
        about = module.manifest.metadata
        self._vocabulary, self._window = about["vocabulary"], about.get("window")
        # The context, until it has been passed and that has been said.
        self._warns_past, self._is_torn = about.get("context"), False
        _streams.add(self)

    @classmethod
    def _unset(cls, module: runtime.Module, batch: int) -> "Stream":
        """Its rows hold anything, until they are reset or replaced."""
        state = {
            each.name: _rows.empty(module, each.shape_at(batch, 1), ELEMENTS[each.dtype])
            for each in state_tensors(module)
        }
        (stream := cls.__new__(cls))._hold(module, state, [0] * batch)
        return stream

    @property
    def batch(self) -> int:
        return len(self._positions)

    @property
    def positions(self) -> np.ndarray:
        """How many tokens each row has had."""
        return np.array(self._positions)

    @property
    def position(self) -> int:
        """The most tokens that a row has had."""
        return max(self._positions)

    @property
    def _rhos(self) -> dict[str, Any]:
        return {name: each for name, each in self._state.items() if name.startswith("rho.")}

    def _require_whole(self) -> None:
        if self._is_torn:
            raise DragonError("this stream was interrupted within an update; restore it, or start another")

    @contextlib.contextmanager
    def _updating(self) -> Iterator[None]:
        """If this ends early, some of the state is new and some is old."""
        before, self._is_torn = self._is_torn, True
        try:
            yield
        except Unsupported:
            # That comes before anything is launched.
            self._is_torn = before
            raise
        self._is_torn = False

    def _fold(self) -> None:
        """After this, rho holds all of the state."""
        if self._tail.filled.any():
            with self._updating():
                self._tail.fold(self._state)

    def _chosen(self, rows: Any) -> list[int]:
        if rows is None:
            return list(range(self.batch))
        if (array := np.atleast_1d(as_array(rows))).dtype == bool and array.shape == (self.batch,):
            return np.flatnonzero(array).tolist()
        return indices("rows", array, self.batch, "rows")

    def feed(self, tokens: Any, *, last: bool = False) -> Any:
        """Takes [B,T] tokens, and returns the logits [B,T,V] of the token after each.

        Rows of unequal length give a list of [T,V]. A stream of one row also takes bytes or [T] tokens, and
        then returns [T,V]. With `last`, only each row's last logits are made, and the result has no T.
        """
        ids = token_rows(tokens, self._module)
        is_bare = isinstance(ids, np.ndarray) and ids.ndim == 1 and self.batch == 1
        rows: Any = [ids] if is_bare else ids
        if isinstance(rows, np.ndarray) and (rows.ndim != 2 or len(rows) != self.batch):
            raise DragonError(f"tokens: got shape {show(rows.shape)}, needs [{self.batch},T]")
        if len(counts := [len(row) for row in rows]) != self.batch:
            raise DragonError(f"tokens: got {len(counts)} rows, needs {self.batch}")
        if last and not all(counts):
            raise DragonError("tokens: has an empty row, and last=True needs a token in each")
        with self._lock:
            self._require_whole()
            self._admit(max(map(sum, zip(self._positions, counts, strict=True))))
            if isinstance(ids, list):
                return self._ragged(ids, last)
            logits = self._in_pieces(ids[None] if is_bare else ids, last)
        return logits[0] if is_bare else logits

    def _admit(self, end: int) -> None:
        if end > LAST_POSITION:
            raise DragonError(f"tokens: a stream takes at most {LAST_POSITION:,}; start another")
        require_within(self._window, end)
        if self._warns_past and end > self._warns_past:
            logging.getLogger("dragon_iree").warning(
                "the text is past the %d tokens that the model was trained on, and will degrade; "
                "generate with --window",
                self._warns_past,
            )
            self._warns_past = None

    def _ragged(self, rows: list[np.ndarray], last: bool) -> Any:
        """The rows of each length go through as a stream of their own, so none pays for another's tokens."""
        found: list[Any] = [np.empty((0, self._vocabulary), np.float32)] * self.batch
        fed = []
        for length in sorted({len(row) for row in rows} - {0}):
            part = self._forked(own := [number for number, row in enumerate(rows) if len(row) == length])
            for number, logits in zip(
                own, part._in_pieces(np.stack([rows[each] for each in own]), last), strict=True
            ):
                found[number] = logits
            fed.append((own, part))
        # Only now, so that a refusal leaves every row as it was.
        for own, part in fed:
            self._take(own, part, range(len(own)))
        return np.stack(found) if last else found

    def _in_pieces(self, rows: np.ndarray, last: bool) -> np.ndarray:
        """A piece that the device refuses is halved, as one with a large vocabulary may have to be."""
        (batch, time), done = rows.shape, 0
        # `decode_tail` would make every token's logits.
        if self._tail.pays(time) and (time == 1 or not last):
            return self._advance(rows, last, "decode_tail")
        if time == 1:
            return self._advance(rows, last, "decode")
        # An older bundle makes all the logits of a piece.
        spares = last and any(entry.name == "prefill_last" for entry in self._module.manifest.entries)
        prefill = "prefill_last" if spares else "prefill"
        try:
            logits = np.empty((batch, 0 if last else time, self._vocabulary), np.float32)
        except MemoryError:
            raise Unsupported(
                f"tokens: their logits take {4 * rows.size * self._vocabulary:,} bytes, and the host has "
                "no room for that; feed fewer at a time, or pass last=True"
            ) from None
        while done < time:
            piece = rows[:, done : done + (1 if time <= FEW else max(self._piece // batch, 1))]
            try:
                results = self._advance(piece, last, prefill if piece.shape[1] > 1 else "decode")
            except Unsupported:
                if piece.shape[1] == 1 or self._is_torn:
                    raise
                self._piece = piece.size // 2
                continue
            if last or piece.shape[1] == time:
                logits = results
            else:
                logits[:, done : done + piece.shape[1]] = results
            done += piece.shape[1]
        return logits

    def _bind(self, name: str, inputs: dict[str, Any], samples: bool) -> Bound:
        if (key := (name, inputs["tokens"].shape[1], samples)) not in self._bound:
            if name == "prefill" or inputs["tokens"].size * self._vocabulary > KEPT_LOGITS:
                self._bound = {each: bound for each, bound in self._bound.items() if each[1] == 1}
            state, engine = self._state, self._module._engine
            if name == "decode_tail":
                self._tail.allocate()
                written, state = ("position", *self._tail.arrays), state | self._tail.arrays
            else:
                written = tuple(state)
            held, then = tuple(state.keys() - written), engine.entry("sample") if samples else None
            self._bound[key] = Bound(
                engine, self._module._pool, engine.entry(name), inputs | state, written, held, then
            )
        return self._bound[key]

    def _replays(self, tokens: np.ndarray) -> bool:
        """Whether a prefill can be a graph, which keeps its scratch and its logits' memory."""
        graphs = self._module._engine.graphs
        is_small = tokens.size <= PIECE and tokens.size * self._vocabulary <= KEPT_LOGITS
        return bool(is_small and graphs and graphs.has("prefill"))

    def _run(
        self, name: str, tokens: np.ndarray, settings: Sequence[np.ndarray] = ()
    ) -> list[dict[str, Any]]:
        """One call. With `settings`, one for each, and `sample` picks the token for the next."""
        turns: list[dict[str, Any]] = [{"tokens": tokens}, *({} for _ in settings[1:])]
        time, tail, with_tail = tokens.shape[1] * len(turns), self._tail, name == "decode_tail"
        if not (with_tail and time <= tail.room()):
            self._fold()
        for number, turn in enumerate(turns if with_tail else ()):
            turn["filled"] = tail.filled + number
        # Binding pays for a short call, and on CUDA for a prefill of a length that comes again.
        is_again, self._latest = self._latest == (name, time), (name, time)
        is_replayed = name == "prefill" and is_again and self._replays(tokens)
        bound = (
            self._bind(name, turns[0], bool(settings)) if is_replayed or name.startswith("decode") else None
        )
        for turn, own in zip(turns, settings, strict=False):
            turn["settings"] = own
        results: list[dict[str, Any]]
        with self._updating():
            if bound:
                results = bound._in_turn(turns)
            else:
                results = [self._module.call(name, turns[0] | self._state, inplace=self._state)]
            if with_tail:
                tail.filled += time
            self._positions = [each + time for each in self._positions]
        return results

    def _advance(self, tokens: np.ndarray, last: bool, name: str) -> np.ndarray:
        logits = np.asarray(self._run(name, tokens)[0]["logits"])
        return logits[:, -1] if last else logits

    def _sampled(self, tokens: np.ndarray, samplers: Sequence[Sampler], most: int = 1) -> list[list[int]]:
        """Feeds [B,T] ids, and samples each row for up to `most` steps. The last tokens are not fed."""
        if not self._has_sample or tokens.shape[1] > 1 or self._module.selection.device in SAMPLES_ON_HOST:
            return [list(map(operator.call, samplers, self.feed(tokens, last=True)))]
        with self._lock:
            self._require_whole()
            # A step that may be in vain must neither warn nor fail.
            room = min(self._warns_past or LAST_POSITION, self._window or LAST_POSITION) - self.position
            # The tail is folded just when it would be in single steps, so the bits are the same.
            if with_tail := self._tail.pays(1):
                most = min(most, self._tail.room() or most)
            self._admit(self.position + (steps := max(min(most, AHEAD, room), 1)))
            settings = [np.array([each.settings() for each in samplers], np.float32) for _ in range(steps)]
            turns = self._run("decode_tail" if with_tail else "decode", tokens, settings)
        return [turn["tokens"][:, 0].tolist() for turn in turns]

    def _take(self, rows: Sequence[int], source: "Stream", sources: Sequence[int]) -> None:
        pairs = [(array, source._state[name]) for name, array in self._state.items()]
        pairs += self._tail.pairs(source._tail, sources)
        with self._updating():
            _rows.copy(self._module, pairs, rows, sources)
            for row, other in zip(rows, sources, strict=True):
                self._positions[row] = source._positions[other]
                self._tail.filled[row] = source._tail.filled[other]

    def _forked(self, rows: Sequence[int]) -> "Stream":
        (twin := Stream._unset(self._module, len(rows)))._take(range(len(rows)), self, rows)
        twin._warns_past, twin._piece = self._warns_past, self._piece
        return twin

    def fork(self, rows: Any = None) -> "Stream":
        """A copy that goes on by itself: of all rows, or of the listed ones in that order."""
        with self._lock:
            self._require_whole()
            if not (chosen := self._chosen(rows)):
                raise DragonError("rows: is empty, and a stream needs a row")
            return self._forked(chosen)

    def _rewind(self, count: int) -> None:
        """Forgets its one row's latest tokens. They must still be in the tail, as rho cannot forget."""
        assert count <= self._tail.filled.item()
        self._tail.filled -= count
        self._positions[0] -= count
        _rows.fill(self._module, [(self._state["position"], self.position)], [0])

    def _compact(self) -> "Stream":
        """Gives up the tail's memory."""
        self._fold()
        self._bound, self._tail = {}, Tail(self._module, self.batch)
        return self

    def __copy__(self) -> "Stream":
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stream":
        return self.fork()

    def reset(self, rows: Any = None) -> None:
        """Starts rows afresh: all of them, the listed ones, or those where B booleans are true."""
        with self._lock:
            if len(chosen := sorted(set(self._chosen(rows)))) < self.batch:
                self._require_whole()
            with self._updating():
                _rows.fill(
                    self._module, [(each, name == "scale") for name, each in self._state.items()], chosen
                )
                self._positions = [0 if row in chosen else each for row, each in enumerate(self._positions)]
                self._tail.filled[chosen] = 0

    def replace(self, rows: Any, other: "Stream") -> None:
        """Makes the listed rows copies of the rows of `other`, a stream of the same loaded model."""
        if not isinstance(other, Stream) or other._module is not self._module:
            raise DragonError("other: needs a stream of the same loaded model")
        other = other.fork() if other is self else other
        first, second = sorted((self, other), key=id)
        with first._lock, second._lock:
            self._require_whole()
            other._require_whole()
            if not len(set(chosen := self._chosen(rows))) == len(chosen) == other.batch:
                raise DragonError(
                    f"rows: needs {other.batch} different rows, one for each of the other stream's"
                )
            self._take(chosen, other, range(other.batch))

    def _resize(self, batch: int) -> None:
        """Any new rows hold anything, until they are reset or replaced."""
        with self._lock:
            self._bound, self._tail.folds = {}, []
            before, groups = self.batch, (self._state, self._tail.arrays)
            try:
                for arrays in groups:
                    for name, array in arrays.items():
                        arrays[name] = _rows.resized(self._module, array, batch)
            except Unsupported:
                for array in (*self._state.values(), *self._tail.arrays.values()):
                    _rows.resized(self._module, array, before)
                raise
            self._tail.filled = np.pad(self._tail.filled, (0, batch))[:batch]
            self._positions = (self._positions + [0] * batch)[:batch]

    def synapses(self, layer: int, head: int, sources: Any, targets: Any) -> np.ndarray:
        """The strength (rho[head] @ encoder_v[head])[i, j] from each source i to each target j: [B,I,J]."""
        manifest = self._module.manifest
        for name, given, count in (("layer", layer, len(self._rhos)), ("head", head, manifest.heads)):
            if whole_number(name, given, least=0) >= count:
                raise DragonError(f"{name}: got {given}, needs one from 0 to {count - 1}")
        sources = indices("sources", sources, manifest.latent, "neurons")
        targets = indices("targets", targets, manifest.latent, "neurons")
        with self._lock:
            self._require_whole()
            rows = self._on_the_host(f"rho.{layer}")[:, head, sources]
        if self._module not in _encoders:
            _encoders[self._module] = _weights.encoder_v(self._module._bundle)
        return rows @ _encoders[self._module][head, targets].T

    def _on_the_host(self, name: str) -> np.ndarray:
        """A layer's state in f32, with its tail and its scale."""
        self._fold()
        return (
            np.asarray(self._state[name]).astype(np.float32, copy=False)
            * np.asarray(self._state.get("scale", np.float32(1)))[..., None, None]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file, for `Model.restore`. A failure leaves an earlier file whole."""
        file = as_path(path)
        with self._lock:
            self._require_whole()
            rhos, positions = {name: self._on_the_host(name) for name in self._rhos}, list(self._positions)
        _saved_stream.write(file, self._module, rhos, positions)


def _unlock_all() -> None:
    """In a forked child, no thread is left to release a stream."""
    for stream in _streams:
        stream._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
