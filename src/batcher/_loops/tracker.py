"""Which epoch comes next, and where a loop stands: the only state that datasets change."""

from __future__ import annotations

import os
import warnings
from _thread import RLock  # This is threading's, without the time to import that.
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from batcher._loops.hazards import claim_hazards, rank_hazards
from batcher._pickled import ByName
from batcher._runtime.loop import Loop
from batcher._runtime.marks import Mark

if TYPE_CHECKING:
    from batcher._loops.feed import Feed
    from batcher._stages.stage import Stage

_claiming = RLock()  # A signal's handler may start a loop while its thread holds this.


def _renew_lock() -> None:
    global _claiming
    _claiming = RLock()


os.register_at_fork(after_in_child=_renew_lock)


class EpochCounter:
    """The first epoch that no loop has claimed, and the last claim since that was set."""

    last_loop: Loop | None = None
    last_share: tuple[Any, ...] = ()

    def __init__(self, epoch: int = 0) -> None:
        self.epoch = epoch

    def set(self, epoch: int) -> None:
        self.epoch, self.last_loop, self.last_share = epoch, None, ()

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName.of(EpochCounter), (self.epoch,)


class Position(NamedTuple):
    """Just after `mark`, in the loop that began at `epoch`. With no epoch, between two loops."""

    epoch: int | None = None
    mark: Mark | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName.of(Position), tuple(self)


class SavePoint(NamedTuple):
    """All that a state holds besides the chain and its seeds."""

    position: Position
    next_epoch: int
    counts: dict[str, int]  # A framework's own counts, such as of its steps.


class Tracker:
    """The loops of one dataset. It holds no data, except in the last feed to a framework."""

    loops: tuple[Loop, ...] = ()  # Those that are open, and the latest of those that are not.
    own_feed: Feed | None = None
    # True if the dataset only converts its parent's elements, and uses its feed.
    shares_feed = False
    loaded_counts: dict[str, int] | None = None  # The counts that came with `loaded`.
    _ancestors: tuple[Tracker, ...] | None = None

    def __init__(self, counter: EpochCounter, parents: tuple[Tracker, ...] = ()) -> None:
        self.counter, self.parents = counter, parents
        self.loaded: Position | None = None  # Where the next loop resumes.
        self.copied: Position | None = None  # Where the latest loop stood, if this is a copy.
        self.ran_downstream = False  # True if a dataset that was made from this one has run a loop.

    @property
    def latest(self) -> Loop | None:
        """The loop that states and statistics describe."""
        return _advanced_last(self.loops)

    @property
    def feed_owner(self) -> Tracker:
        return self.parents[0].feed_owner if self.shares_feed else self

    @property
    def feed(self) -> Feed | None:
        """The loop that was opened last for a framework."""
        return self.feed_owner.own_feed

    @property
    def carries_on(self) -> bool:
        """Whether the next feed continues the last, as it does on endless data."""
        return self.feed is not None and self.feed.carries_on and not self.feed.is_at_end

    def ancestors(self) -> tuple[Tracker, ...]:
        """The trackers of all the datasets that this one was made from, nearest first."""
        if self._ancestors is not None:
            return self._ancestors
        found: dict[Tracker, None] = {}
        unvisited = list(self.parents)
        for tracker in unvisited:  # The list grows as it is read.
            if tracker not in found:
                found[tracker] = None
                unvisited += tracker.parents
        self._ancestors = tuple(found)
        return self._ancestors

    def preview(self, loop: Loop) -> None:
        """Begin `loop` where the next one will, and claim nothing."""
        for tracker in self.ancestors():
            if tracker.loaded is not None:
                raise RuntimeError(
                    "this dataset was made from one that holds a loaded state, which this loop "
                    "would ignore; call load_state_dict on the dataset that you loop over"
                )
        epoch, mark = self.loaded or (None, None)
        loop.epoch, loop.start = self.counter.epoch if epoch is None else epoch, mark

    def preview_whole(self, loop: Loop) -> None:
        """As `preview`, but from the first element even if the next loop is a resumed one."""
        self.preview(loop)
        loop.start = None

    def claim(self, loop: Loop, stage: Stage) -> None:
        """Begin `loop` as the next one over `stage`, with epochs of its own."""
        counter, facts = self.counter, stage.facts
        hazards = rank_hazards(facts)
        # Only a look, or a loop over a part, can have claimed an epoch in a way that does harm.
        last = counter.last_loop
        if (facts.share or (last and last.is_look)) and self._next_loop_claims():
            hazards = claim_hazards(facts, last, counter.last_share) + hazards
        for hazard in hazards:
            warnings.warn(hazard, stacklevel=4)  # That is where the user takes the first element.
        with _claiming:
            self.preview(loop)
            if self._next_loop_claims():
                counter.epoch += facts.epochs
            counter.last_loop, counter.last_share = loop, facts.share or counter.last_share
            loop.is_resumed = self.loaded is not None and (facts.varies or loop.start is not None)
            kept: list[Loop] = []
            closed: list[Loop] = []
            for each in self.loops:
                (closed if each.closed else kept).append(each)
            loop.is_nested = bool(kept)
            if latest := _advanced_last(closed):
                kept.append(latest)
            self.loops, self.loaded = (*kept, loop), None
        length = facts.length if loop.start is None else stage.remaining(loop.epoch, loop.start)
        loop.has_several = length is None or length > 1
        for tracker in self.ancestors():
            tracker.ran_downstream = True

    def return_to(self, loop: Loop) -> None:
        """Let `loop`, which is still open, count as later than all that have been closed."""
        self.loops = (*(each for each in self.loops if not (each.closed or each is loop)), loop)

    def _next_loop_claims(self) -> bool:
        """False for a resumed loop, which claimed its epochs before it was saved."""
        return self.loaded is None or self.loaded.epoch is None

    def set_epoch(self, epoch: int) -> None:
        """Start the next loop at `epoch`. A loaded position in that epoch is kept."""
        if self.feed is not None:
            self.feed.carries_on = False
        if self.loaded is not None:
            began, mark = self.loaded
            if epoch in (self.counter.epoch if began is None else began, mark and mark.epoch):
                epoch = self.counter.epoch
            else:
                self.load(None, epoch)
        self.counter.set(epoch)

    def load(
        self, position: Position | None, next_epoch: int, counts: dict[str, int] | None = None
    ) -> None:
        self.counter.set(next_epoch)
        self.feed_owner.own_feed, self.loaded_counts = None, counts
        self.loaded, self.loops, self.copied, self.ran_downstream = position, (), None, False

    def save_point(self) -> SavePoint:
        position = self._known_position()
        if position is None and self.ran_downstream:
            raise RuntimeError(
                "this dataset has run no loop, but one made from it has; "
                "call state_dict on the dataset that you loop over"
            )
        counts = self.latest.counts if self.latest else self.loaded_counts
        return SavePoint(position or Position(), self.counter.epoch, counts or {})

    def _known_position(self) -> Position | None:
        loop = self.latest
        if loop is None:
            return self.loaded or self.copied
        return Position() if loop.is_used_up else Position(loop.epoch, loop.used_mark)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has none of the loops, but knows where the latest stood."""
        state = {**vars(self), "loops": (), "own_feed": None, "copied": self._known_position()}
        state.pop("_ancestors", None)
        return ByName.of(Tracker), (self.counter,), state


def _advanced_last(loops: Iterable[Loop]) -> Loop | None:
    """A look that was made while another loop was open does not count."""
    latest = None
    for loop in loops:
        if not (loop.is_nested and loop.is_look) and (latest is None or loop.turn > latest.turn):
            latest = loop
    return latest
