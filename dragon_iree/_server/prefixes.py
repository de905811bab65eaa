"""The states after recent texts, so that a request that goes on from one does not read it again."""

from dragon_iree.models import Stream

Ids = tuple[int, ...]


class Prefixes:
    """It keeps the `count` that were used last. A state cannot be cut short, so all of it must fit."""

    def __init__(self, count: int) -> None:
        self.count, self._streams = count, dict[Ids, Stream]()

    def keep(self, ids: Ids, stream: Stream) -> None:
        """`stream` must not be fed again."""
        if ids:
            self._streams.pop(ids, None)
            self._streams[ids] = stream
        while len(self._streams) > self.count:
            del self._streams[next(iter(self._streams))]

    def longest(self, ids: Ids) -> Stream | None:
        """A copy of the state after the longest kept prefix of `ids`."""
        if not (found := [each for each in self._streams if ids[: len(each)] == each]):
            return None
        self.keep(best := max(found, key=len), self._streams[best])
        return self._streams[best].fork()
