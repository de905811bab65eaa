"""One running batch, which continuations join and leave while the others go on."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from dragon_iree import runtime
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


class Batch:
    """It has just as many rows as continuations, so none is computed in vain."""

    def __init__(self, module: runtime.Module) -> None:
        self._module, self._stream = module, Stream._unset(module, 1)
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

    def state_of(self, continuation: Continuation) -> Stream:
        return self._stream.fork([self.rows.index(continuation)])._compact()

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

    def step(self, with_logits: bool = False) -> Iterator[tuple[Continuation, int, Any]]:
        """Each row's next token, for its `advance`, and its logits or None. Rows may leave meanwhile."""
        for row, (each, position) in enumerate(zip(self.rows, self._stream.positions, strict=True)):
            if each.starts_again(position):
                self._stream.replace([row], self.read(each))
        tokens = np.array([each.waiting for each in self.rows], np.int32)
        rows, samplers = list(self.rows), [each.sampler for each in self.rows]
        if not with_logits:
            return zip(rows, self._stream._sampled(tokens, samplers)[0], [None] * len(rows), strict=True)
        logits = self._stream.feed(tokens, last=True)
        return zip(rows, map(operator.call, samplers, logits), logits, strict=True)
