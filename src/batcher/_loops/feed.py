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

from batcher._loops.iterator import iterate
from batcher._loops.tracker import Position, Tracker
from batcher._runtime.loop import Loop
from batcher._runtime.marks import Mark
from batcher._stages.stage import Stage


class FedLoop(Loop):
    """How far a feed has been used. It holds no data, so it may outlive the feed."""

    used = 0
    is_used_up = False
    may_be_look = False  # True if a user's own loop takes from it, and not a framework's steps.
    last_used: Mark | None = None
    # If states are to count steps, this is the number of steps before element 0.
    steps_before: int | None = None
    other_counts: dict[str, int] | None = None

    @property
    def is_look(self) -> bool:
        return self.may_be_look and super().is_look

    @property
    def used_mark(self) -> Mark | None:
        return self.last_used or self.start

    @property
    def counts(self) -> dict[str, int]:
        if self.steps_before is None:
            return {}
        return {**(self.other_counts or {}), "steps": self.steps_before + self.used}


class Feed:
    """The elements of `loop` by number, from the first unused one on. Any thread may read them."""

    def __init__(self, stage: Stage, loop: FedLoop, next_epoch: int, skip: int = 0) -> None:
        self.stage, self.loop, self.next_epoch = stage, loop, next_epoch
        self.carries_on = stage.facts.endless  # True if the framework's next call continues it.
        self._elements = iterate(stage, loop=loop, owned=True, skip=skip)
        self._unused: deque[tuple[Any, Mark | None]] = deque()
        self._error: Exception | None = None
        self._lock, self._process = threading.RLock(), os.getpid()

    @property
    def used(self) -> int:
        return self.loop.used

    @property
    def position(self) -> Position:
        return Position(self.loop.epoch, self.loop.used_mark)

    @property
    def is_at_end(self) -> bool:
        """Whether the last element has been used, which only reading ahead can show."""
        return self.loop.ended and not self._unused

    def read_ahead(self, count: int) -> None:
        """Read up to `count` elements in all. An error is kept for `reach` to raise."""
        with self._lock:
            while self.used + len(self._unused) < count and not self.loop.closed:
                try:
                    self._unused.append((next(self._elements), self.loop.mark))
                except StopIteration:
                    pass
                except Exception as error:
                    self._error = error

    def reach(self, count: int) -> int:
        """Read up to `count` elements in all, and return how many of those exist.

        An error from reading is raised only if it leaves fewer than `count`.
        """
        with self._lock:
            self.read_ahead(count)
            reached = min(count, self.used + len(self._unused))
            if reached < count and self._error is not None:
                raise self._error
            return reached

    def elements(self, start: int) -> Iterator[Any]:
        """The elements from number `start` on. They end early if the next has been used already."""
        for number in count_from(start):
            with self._lock:
                if number < self.used or self.reach(number + 1) <= number:
                    return
                element, _ = self._unused[number - self.used]
            yield element

    def used_at_once(self) -> Iterator[Any]:
        """The unused elements, each of which is used as it is handed out."""
        while self.reach(self.used + 1) > self.used:
            element, _ = self._unused[0]
            if not self.stage.facts.endless:
                self.read_ahead(self.used + 2)
            self.use(self.used + 1)
            yield element

    def use(self, count: int) -> None:
        """Move to just after the first `count` elements, or after all that have been read."""
        with self._lock:
            while self.used < count and self._unused:
                _, mark = self._unused.popleft()
                self.loop.used, self.loop.last_used = self.used + 1, mark

    def finish(self) -> None:
        """If the last element has been used, let states stand at the start of the next loop."""
        self.loop.is_used_up = self.is_at_end

    def serves(self, stage: Stage) -> bool:
        """Whether more elements of `stage` can come from this feed, in this process."""
        # Ctrl-C can drop an element between the loop and the queue.
        is_whole = self.loop.elements == self.used + len(self._unused)
        is_open = not self.loop.closed and self._process == os.getpid()
        return stage is self.stage and is_whole and is_open

    def close_if_finite(self) -> None:
        """Release the threads and files, unless the next call will carry on."""
        if not self.stage.facts.endless:
            self._elements.close()


def open_feed(stage: Stage, tracker: Tracker, skip: int = 0) -> Feed:
    """A feed of the next loop, less `skip` elements. Endless data continues its last feed."""
    if tracker.feed is not None and tracker.carries_on:
        if tracker.feed.serves(stage) and not skip:
            tracker.return_to(tracker.feed.loop)
            return tracker.feed
        tracker.load(tracker.feed.position, tracker.feed.next_epoch)
    loop = FedLoop()
    tracker.claim(loop, stage)
    feed = tracker.feed_owner.own_feed = Feed(stage, loop, tracker.counter.epoch, skip)
    return feed


def preview_feed(stage: Stage, tracker: Tracker) -> Feed:
    """A feed of the next loop that does not claim its epochs, and that no state describes."""
    loop = FedLoop()
    tracker.preview_whole(loop)
    return Feed(stage, loop, tracker.counter.epoch)
