"""The one thread that runs the model. Jobs join its batch between steps, and leave as they end."""

import collections
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from dragon_iree import DragonError
from dragon_iree._server.prefixes import Prefixes
from dragon_iree.models import Model, _batch
from dragon_iree.models._continuation import Continuation
from dragon_iree.models._sampling import log_softmax

# Each request is compared with them all.
MOST_PREFIXES = 256
# The running rows take their next step once the prompts of the jobs that joined have so many tokens.
PROMPT_TOKENS = 512


class Odds(NamedTuple):
    """A token's log-probability, and the likeliest tokens in its place with theirs."""

    token: int
    own: float | None
    likeliest: list[tuple[int, float]]

    @classmethod
    def of(cls, token: int, every: np.ndarray, count: int) -> "Odds":
        best = np.argpartition(-every, min(count, len(every) - 1))[:count].tolist()
        ranked = sorted(((each, float(every[each])) for each in best), key=lambda pair: -pair[1])
        return cls(token, float(every[token]), ranked)


class Event(NamedTuple):
    text: str = ""
    odds: tuple[Odds, ...] = ()
    # "stop" or "length", in a job's last event.
    finish: str | None = None
    error: Exception | None = None


@dataclass(eq=False)
class Job:
    """One row. `send` is called on the worker's thread."""

    continuation: Continuation
    send: Callable[[Event], None]
    # How many of the likeliest tokens to report, if any odds are wanted; and whether the prompt's are.
    likeliest: int | None = None
    scores_prompt: bool = False
    # The prompt, and then each sampled token.
    ids: list[int] = field(init=False)
    cached: int = 0
    is_cancelled: bool = False

    def __post_init__(self) -> None:
        self.ids = list(self.continuation.waiting)
        self.prompt_tokens = len(self.ids)


class Full(DragonError):
    pass


class Worker:
    def __init__(
        self, model: Model, rows: int | None, queue: int, cache_bytes: int, *, invariant: bool = False
    ) -> None:
        self.model, self._rows = model, rows or _batch.usual_rows(model.module)
        self.most_jobs = self._rows + queue
        # A state that an earlier request left is not rounded as a prefill's is.
        kept = 0 if invariant else cache_bytes // _batch.row_bytes(model.module)
        self._prefixes = Prefixes(min(kept, MOST_PREFIXES))
        self._batch = _batch.Batch(model.module, gives_states=bool(kept), invariant=invariant)
        self._running = dict[Continuation, Job]()
        # `_jobs` has all that have not ended, the waiting ones too.
        self._jobs, self._waiting = set[Job](), collections.deque[Job]()
        self._changed, self._stops = threading.Condition(), False
        # It wakes the readers of the events so far.
        self.notify: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._run, name="dragon-iree")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: Any) -> None:
        with self._changed:
            self._stops = True
            self._changed.notify()
        self._thread.join()

    def submit(self, jobs: list[Job]) -> None:
        with self._changed:
            if len(self._jobs) + len(jobs) > self.most_jobs:
                raise Full(
                    f"the server has {len(self._jobs)} of its {self.most_jobs} rows in hand; try again soon"
                )
            self._jobs.update(jobs)
            self._waiting.extend(jobs)
            self._changed.notify()

    def cancel(self, jobs: list[Job]) -> None:
        """Those that wait go at once, and those that run after the step."""
        with self._changed:
            for job in self._jobs.intersection(jobs):
                job.is_cancelled = True
                if job in self._waiting:
                    self._waiting.remove(job)
                    self._jobs.remove(job)

    def _end(self, job: Job, event: Event) -> None:
        with self._changed:
            self._jobs.discard(job)
        job.send(event)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stops or self._waiting or self._running)
                if self._stops:
                    return
            for job in self._admitted():
                try:
                    self._start(job)
                except Exception as error:
                    self._fail([job], error)
            try:
                if self._running:
                    self._step()
            except Exception as error:
                # The batch may be half updated.
                self._fail(list(self._running.values()), error)
                self._running.clear()
                self._batch.clear()
            self.notify()

    def _admitted(self) -> Iterator[Job]:
        tokens = 0
        while tokens < PROMPT_TOKENS and len(self._running) < self._rows:
            with self._changed:
                if not self._waiting:
                    return
                job = self._waiting.popleft()
            tokens += job.prompt_tokens
            yield job

    def _fail(self, jobs: list[Job], error: Exception) -> None:
        logging.getLogger("dragon_iree").error("%s", error, exc_info=not isinstance(error, DragonError))
        for job in jobs:
            self._end(job, Event(error=error))

    def _start(self, job: Job) -> None:
        continuation, before = job.continuation, tuple(job.ids[:-1])
        if job.scores_prompt:
            start, odds = self.model.stream(), [Odds(job.ids[0], None, [])]
            for part, every in self.model._log_probabilities(start, np.array([before], np.int32)):
                odds += map(Odds.of, job.ids[1:][part], every[0], [job.likeliest or 0] * every.shape[1])
            job.send(Event(odds=tuple(odds)))
        elif not continuation.finish:
            start = self._prefixes.longest(before) or self.model.stream()
            job.cached = start.position
        if continuation.finish:
            return self._end(job, Event(finish=continuation.finish))
        del continuation.waiting[: start.position]
        self._batch.join(continuation, self._batch.read(continuation, start))
        self._running[continuation] = job
        # Without its last token it also serves the same prompt again, and one whose end is tokenized anew.
        self._prefixes.keep(before, start)

    def _step(self) -> None:
        with_logits = any(job.likeliest is not None for job in self._running.values())
        for continuation, tokens, logits in self._batch.step(with_logits):
            job, pieces = self._running[continuation], continuation.advance_by(tokens)
            wanted = job.likeliest is not None and pieces[0].token is not None
            odds = (Odds.of(tokens[0], log_softmax(logits), job.likeliest or 0),) if wanted else ()
            text = "".join(each.text for each in pieces)
            job.ids += tokens[: len(pieces)]
            if not (continuation.finish or job.is_cancelled):
                job.send(Event(text, odds))
                continue
            if self._prefixes.count and not job.is_cancelled:
                state = self._batch.state_of(continuation, len(tokens) - len(pieces))
                self._prefixes.keep(tuple(job.ids[:-1]), state)
            self._batch.leave(continuation)
            self._end(self._running.pop(continuation), Event(text, odds, continuation.finish or "stop"))
