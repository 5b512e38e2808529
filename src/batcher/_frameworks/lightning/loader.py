"""One training loader of a fit, and its loops in the present epoch."""

from __future__ import annotations

from typing import Any, NamedTuple

from batcher._loops.base_dataset import BaseDataset, has_own_loop, tracker_of
from batcher._loops.feed import Feed, open_feed
from batcher._loops.tracker import Position, SavePoint, Tracker
from batcher._stages.stage import Stage


def tracker_if_ours(loader: Any) -> Tracker | None:
    """None for another kind of loader, and for a subclass that makes its own loops."""
    is_ours = isinstance(loader, BaseDataset) and not has_own_loop(loader)
    return tracker_of(loader) if is_ours else None


class Cycle(NamedTuple):
    """A loop within an epoch. Lightning starts the shorter loaders of a list again."""

    feed: Feed
    first_step: int  # the step of the epoch that batch 0 of the feed belongs to


class Loader:
    """The cycles of one training loader in the present epoch, and how far steps have used them."""

    def __init__(self, stage: Stage, tracker: Tracker, index: int) -> None:
        self.stage, self.tracker, self.index = stage, tracker, index
        self.restored: SavePoint | None = None  # where a checkpoint has left it
        self.cycles: list[Cycle] = []  # from the one that the last step used
        self.has_cycled = False  # whether a step has used a cycle after the epoch's first
        self.handed_out = 0

    def open(self) -> Feed:
        """Open the next cycle's feed. An epoch's first cycle may continue a restored position."""
        if self.cycles:
            self.tracker.set_epoch(self.cycles[-1].feed.next_epoch)
        elif self.restored is not None:
            self.tracker.load(*self.restored)
        feed = open_feed(self.stage, self.tracker)
        self.cycles.append(Cycle(feed, self.handed_out - feed.used))
        return feed

    def use(self, steps: int) -> None:
        """Move to just after the first `steps` steps of the epoch."""
        steps = min(steps, self.handed_out)
        for cycle in self.cycles:
            cycle.feed.use(steps - cycle.first_step)
        while len(self.cycles) > 1 and self.cycles[1].first_step < steps:
            self.cycles, self.has_cycled = self.cycles[1:], True

    def drop_cycles(self) -> None:
        self.cycles, self.handed_out = [], 0

    def end_epoch(self) -> None:
        """Drop this epoch's cycles. Only an endless loader keeps its position."""
        if self.cycles:
            self.cycles[0].feed.finish()
        if self.cycles or not self.stage.facts.endless:
            self.restored = None
        self.has_cycled = False
        self.drop_cycles()

    def place(self, epoch: int) -> SavePoint:
        """Where the loader stands. With no position of its own, that is the start of `epoch`."""
        if self.cycles:
            feed = self.cycles[0].feed
        elif self.restored is not None:
            return self.restored
        elif self.stage.facts.endless and self.tracker.feed is not None:
            feed = self.tracker.feed
        else:
            return SavePoint(Position(), epoch, {})
        return SavePoint(feed.position, feed.next_epoch, {})
