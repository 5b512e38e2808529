"""A loop for a framework, which reads ahead of the step that it is on.

A plain loop stands after the last element handed out. A feed stands after the last one that its
framework has *used*, and keeps those after it, so that none is lost to a checkpoint or a pause.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from itertools import count as count_from
from typing import Any

from batcher.epochs import Position, Tracker
from batcher.iterator import iterate
from batcher.loop import Loop, Mark
from batcher.stages.base import Stage


class FedLoop(Loop):
    """A loop that stands after the last element that was used. It holds marks, and no data."""

    may_be_look = False  # whether a user's own loop takes from it, and not a framework's steps

    def __init__(self) -> None:
        super().__init__()
        self.unused_marks: deque[Mark | None] = deque()
        self._used = 0
        self._used_mark: Mark | None = None
        self._counts: dict[str, int] = {}

    def use_one(self) -> None:
        self._used, self._used_mark = self._used + 1, self.unused_marks.popleft()

    def count_steps(self, done: int, **others: int) -> None:
        """Have states hold `others`, and a count of steps that now stands at `done`."""
        self._counts = {**others, "steps": done - self._used}

    @property
    def is_look(self) -> bool:
        return self.may_be_look and super().is_look

    @property
    def used(self) -> int:
        return self._used

    @property
    def used_mark(self) -> Mark | None:
        return self._used_mark if self._used else self.start

    @property
    def is_used_up(self) -> bool:
        return self.ended and not self.unused_marks

    @property
    def counts(self) -> dict[str, int]:
        return self._counts and {**self._counts, "steps": self._counts["steps"] + self._used}


class Feed:
    """The elements of `loop` by number, from the first unused one on. Any thread may read them."""

    def __init__(self, stage: Stage, loop: FedLoop, next_epoch: int, skip: int) -> None:
        self.stage, self.loop, self.next_epoch = stage, loop, next_epoch
        self.carries_on = stage.endless  # whether the framework's next call continues this loop
        self._elements = iterate(stage, loop=loop, owned=True, skip=skip)
        self._unused: deque[Any] = deque()
        self._error: Exception | None = None
        self._lock, self._process = threading.RLock(), os.getpid()

    @property
    def used(self) -> int:
        return self.loop.used

    @property
    def position(self) -> Position:
        return Position(self.loop.epoch, self.loop.used_mark)

    def read_ahead(self, count: int) -> None:
        """Read until there have been `count` elements. An error waits until its turn comes."""
        with self._lock:
            while self.used + len(self._unused) < count and not self.loop.closed:
                try:
                    self._unused.append(next(self._elements))
                    self.loop.unused_marks.append(self.loop.mark)
                except StopIteration:
                    pass
                except Exception as error:
                    self._error = error

    def reach(self, count: int) -> int:
        """Read until there have been `count` elements, and say how many of those there are."""
        with self._lock:
            self.read_ahead(count)
            reached = min(count, self.used + len(self._unused))
            if reached < count and self._error is not None:
                raise self._error
            return reached

    def elements(self, start: int) -> Iterator[Any]:
        """The elements from number `start` on. A reader that the steps have overtaken ends."""
        for number in count_from(start):
            with self._lock:
                if number < self.used or self.reach(number + 1) <= number:
                    return
                element = self._unused[number - self.used]
            yield element

    def use(self, count: int) -> None:
        """Move to just after the first `count` elements, or after all that have been read."""
        with self._lock:
            while self.used < count and self._unused:
                self._unused.popleft()
                self.loop.use_one()

    def serves(self, stage: Stage) -> bool:
        """Whether more elements of `stage` can come from this feed, in this process."""
        return stage is self.stage and not self.loop.closed and self._process == os.getpid()

    def pause(self) -> None:
        """Release the threads and files, unless the next call will carry on."""
        if not self.stage.endless:
            self._elements.close()


def open_feed(stage: Stage, tracker: Tracker, skip: int = 0) -> Feed:
    """The next loop, less `skip` elements. On endless data, the rest of the last feed."""
    feed = tracker.feed
    if feed is not None and feed.carries_on and not feed.loop.is_used_up:
        if feed.serves(stage) and not skip:
            tracker.return_to(feed.loop)
            return feed
        tracker.load(feed.position, tracker.counter.epoch)
    loop = FedLoop()
    tracker.claim(loop, stage)
    tracker.feed = Feed(stage, loop, tracker.counter.epoch, skip)
    return tracker.feed


def count_elements(stage: Stage, tracker: Tracker, at_most: int | None = None) -> int:
    """The elements in the whole of the next loop, which is read only if its length is unknown."""
    if stage.length is not None:
        return stage.length
    loop, total = Loop(), 0
    tracker.preview_whole(loop)
    for block in stage.open(loop):
        total += len(block)
        if at_most is not None and total >= at_most:
            return at_most
    return total
