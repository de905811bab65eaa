"""One running batch, which continuations join and leave while the others go on."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dragon_iree import runtime
from dragon_iree._core.errors import Unsupported
from dragon_iree.models import _tail
from dragon_iree.models._continuation import Continuation
from dragon_iree.models._stream import Stream, state_tensors

MOST_ROWS = 64
# Elsewhere than on CUDA the states may be in the host's memory, where too much is not refused but killed.
HOST_BYTES = 2**31


def row_bytes(module: runtime.Module) -> int:
    return sum(tensor.bytes_at(1, 1) for tensor in state_tensors(module))


def usual_rows(module: runtime.Module) -> int:
    if module.selection.device.startswith("cuda"):
        return MOST_ROWS
    largest = max(tensor.bytes_at(1, 1) for tensor in state_tensors(module))
    bound = (module._engine.device.backend.binding_bytes or HOST_BYTES) // largest
    with_tail = row_bytes(module) + sum(tensor.bytes_at(1, 1) for tensor in _tail.tensors(module))
    return max(min(MOST_ROWS, HOST_BYTES // with_tail, bound), 1)


def _require_sparse_step(module: runtime.Module) -> None:
    """The dense one's matmuls may split their sums by the count of rows."""
    target = next(each for each in module.manifest.targets if each.name == module.selection.target)
    reasons = [each.reason for each in target.fallbacks if each.primitive == "decode"]
    if reasons or target.kernels == "codegen":
        why = reasons[0] if reasons else "this bundle was built with --kernels codegen"
        raise Unsupported(f"batch_invariant: needs the sparse step, and {why}")


class Batch:
    """It has just as many rows as continuations. `state_of` needs `gives_states`.

    If `invariant`, every step is `decode`, which computes each row by itself, and the host samples.
    """

    def __init__(
        self, module: runtime.Module, *, gives_states: bool = False, invariant: bool = False
    ) -> None:
        if invariant:
            _require_sparse_step(module)
        self._module, self._gives_states, self._invariant = module, gives_states, invariant
        self._stream = Stream._unset(module, 1)
        self._stream._tail.is_allowed = not invariant
        self.rows: list[Continuation] = []

    def read(self, continuation: Continuation, start: Stream | None = None) -> Stream:
        """Feeds all that is waiting but the last token, which the next step takes beside the other rows'.

        `start` is a stream of one row, which has had what comes before that. It is returned.
        """
        if start is None:
            (start := Stream._unset(self._module, 1)).reset()
        if continuation.starts_again(start.position):
            start.reset()
        start._warns_past = None
        *before, last = continuation.waiting
        if before:
            start.feed(before, last=True)
        continuation.waiting = [last]
        return start

    def join(self, continuation: Continuation, start: Stream) -> None:
        """`start` is what `read` gave."""
        self._stream._resize(len(self.rows) + 1)
        self._stream.replace([len(self.rows)], start)
        self.rows.append(continuation)

    def state_of(self, continuation: Continuation, in_vain: int) -> Stream:
        """As it was before the last `in_vain` tokens of the latest `step`."""
        state = self._stream.fork([self.rows.index(continuation)])
        if in_vain:
            state._rewind(in_vain)
        return state._compact()

    def leave(self, continuation: Continuation) -> None:
        """The last row takes its place."""
        row, last = self.rows.index(continuation), len(self.rows) - 1
        if row < last:
            self._stream._take([row], self._stream, [last])
        self.rows[row] = self.rows[last]
        del self.rows[last]
        self._stream._resize(max(last, 1))

    def clear(self) -> None:
        """Also after a step that failed."""
        self.rows.clear()
        self._stream._resize(1)
        self._stream.reset()

    def step(self, with_logits: bool = False) -> Iterator[tuple[Continuation, Sequence[int], Any]]:
        """Each row's continuation, its next tokens and their logits or None. Rows may leave meanwhile.

        `with_logits` makes it one token, and its logits are then always given.
        """
        stream, rows, samplers = self._stream, list(self.rows), [each.sampler for each in self.rows]
        for row, (each, position) in enumerate(zip(rows, stream._positions, strict=True)):
            if each.starts_again(position):
                stream.replace([row], self.read(each))
        tokens = np.array([each.waiting for each in rows], np.int32)
        if with_logits or self._invariant:
            logits = stream.feed(tokens, last=True)
            return zip(rows, zip(map(operator.call, samplers, logits), strict=True), logits, strict=True)
        # Only a tail can forget the steps that were taken past a row's stop.
        goes_ahead = not self._gives_states or stream._tail.pays(1)
        most = min(map(Continuation.worth_sampling, rows, stream._positions)) if goes_ahead else 1
        by_row = zip(*stream._sampled(tokens, samplers, most), strict=True)
        return zip(rows, by_row, [None] * len(rows), strict=True)
