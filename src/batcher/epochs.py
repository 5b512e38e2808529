"""Which epoch comes next, and where a loop stands: the only state that datasets change."""

from __future__ import annotations

import os
from _thread import allocate_lock
from collections.abc import Iterator
from typing import Any, NamedTuple

from batcher.loop import Loop, Mark

_claiming = allocate_lock()


def _renew_lock() -> None:
    global _claiming
    _claiming = allocate_lock()


os.register_at_fork(after_in_child=_renew_lock)


class Counter:
    """The first epoch that no loop has claimed."""

    def __init__(self, epoch: int = 0) -> None:
        self.epoch = epoch


class Position(NamedTuple):
    """Inside the loop that began at `epoch`, just after `mark`. With no epoch, between loops."""

    epoch: int | None = None
    mark: Mark | None = None


class Tracker:
    """The loops of one dataset. It holds no data, so a chain of trackers keeps none alive."""

    def __init__(self, counter: Counter, parent: Tracker | None = None) -> None:
        self.counter, self.parent = counter, parent
        self.latest: Loop | None = None
        self.loaded: Position | None = None  # where the next loop resumes
        self.copied: Position | None = None  # where the latest loop stood, in an unpickled copy
        self.ran_downstream = False

    def _ancestors(self) -> Iterator[Tracker]:
        tracker = self.parent
        while tracker is not None:
            yield tracker
            tracker = tracker.parent

    def preview(self, loop: Loop) -> None:
        """Begin `loop` where the next one will, and claim nothing."""
        for tracker in self._ancestors():
            if tracker.loaded is not None:
                raise RuntimeError(
                    "this dataset was made from one that holds a loaded state, which this loop "
                    "would ignore; call load_state_dict on the dataset that you loop over"
                )
        epoch, mark = self.loaded or Position()
        loop.epoch, loop.start = self.counter.epoch if epoch is None else epoch, mark

    def claim(self, loop: Loop, span: int) -> None:
        """Begin `loop` as the next one, with `span` epochs of its own."""
        with _claiming:
            self.preview(loop)
            if self.loaded is None or self.loaded.epoch is None:  # else claimed before the save
                self.counter.epoch += span
            self.latest, self.loaded = loop, None
        for tracker in self._ancestors():
            tracker.ran_downstream = True

    def set_epoch(self, epoch: int) -> None:
        if self.loaded is not None:
            began, mark = self.loaded
            if epoch in (self.counter.epoch if began is None else began, mark and mark.epoch):
                return
            self.load(None, epoch)
        self.counter.epoch = epoch

    def load(self, position: Position | None, next_epoch: int) -> None:
        self.loaded, self.counter.epoch = position, next_epoch
        self.latest, self.copied, self.ran_downstream = None, None, False

    def position(self) -> Position:
        position = self._known_position()
        if position is None and self.ran_downstream:
            raise RuntimeError(
                "this dataset has run no loop, but one made from it has; "
                "call state_dict on the dataset that you loop over"
            )
        return position or Position()

    def _known_position(self) -> Position | None:
        loop = self.latest
        if loop is None:
            return self.loaded or self.copied
        return Position() if loop.ended else Position(loop.epoch, loop.mark)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "latest": None, "copied": self._known_position()}
