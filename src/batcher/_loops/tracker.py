"""Which epoch comes next, and where a loop stands: the only state that datasets change."""

from __future__ import annotations

import os
import warnings
from _thread import allocate_lock
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from batcher._runtime.loop import Loop, Mark

if TYPE_CHECKING:
    from batcher._loops.feed import Feed
    from batcher._stages.stage import Stage

_claiming = allocate_lock()


def _renew_lock() -> None:
    global _claiming
    _claiming = allocate_lock()


os.register_at_fork(after_in_child=_renew_lock)


class EpochCounter:
    """The first epoch that no loop has claimed, and who claimed last since it was set."""

    last_loop: Loop | None = None
    last_share: tuple[Any, ...] = ()

    def __init__(self, epoch: int = 0) -> None:
        self.epoch = epoch

    def set(self, epoch: int) -> None:
        self.epoch, self.last_loop, self.last_share = epoch, None, ()

    def __getstate__(self) -> dict[str, Any]:
        return {"epoch": self.epoch}


class Sampler:
    """The part of a PyTorch sampler that training frameworks call."""

    def __init__(self, set_epoch: Callable[[int], None]) -> None:
        self.set_epoch = set_epoch


class Position(NamedTuple):
    """Inside the loop that began at `epoch`, just after `mark`. With no epoch, between loops."""

    epoch: int | None = None
    mark: Mark | None = None


class SavePoint(NamedTuple):
    """What a state holds besides the chain. `counts` are a framework's, of its steps or epochs."""

    position: Position
    next_epoch: int
    counts: dict[str, int]


class Tracker:
    """The loops of one dataset. It holds no data, but for the last feed to a framework."""

    loops: tuple[Loop, ...] = ()  # those that are open, and the latest of those that are not
    own_feed: Feed | None = None
    shares_feed = False  # whether its feed is its parent's, of which it only converts the elements
    loaded_counts: dict[str, int] | None = None  # those that came with `loaded`

    def __init__(self, counter: EpochCounter, parent: Tracker | None = None) -> None:
        self.counter, self.parent = counter, parent
        self.loaded: Position | None = None  # where the next loop resumes
        self.copied: Position | None = None  # where the latest loop stood, in an unpickled copy
        self.ran_downstream = False

    @property
    def latest(self) -> Loop | None:
        """The loop that states and statistics describe."""
        return _advanced_last(self.loops)

    @property
    def feed_owner(self) -> Tracker:
        return self.parent.feed_owner if self.shares_feed and self.parent else self

    @property
    def feed(self) -> Feed | None:
        """The loop that was opened last for a framework."""
        return self.feed_owner.own_feed

    @property
    def carries_on(self) -> bool:
        """Whether the next feed continues the last, as it does on endless data."""
        return self.feed is not None and self.feed.carries_on and not self.feed.is_at_end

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

    def preview_whole(self, loop: Loop) -> None:
        """The same, from the top of a loop that is to be resumed."""
        self.preview(loop)
        loop.start = None

    def claim(self, loop: Loop, stage: Stage) -> None:
        """Begin `loop` as the next one over `stage`, with epochs of its own."""
        counter = self.counter
        claim_hazards = _hazards(counter, stage) if self._next_loop_claims() else ()
        for hazard in (*claim_hazards, *stage.hazards()):
            warnings.warn(hazard, stacklevel=4)  # where the user takes the first element
        with _claiming:
            self.preview(loop)
            if self._next_loop_claims():
                counter.epoch += stage.span
            counter.last_loop, counter.last_share = loop, stage.share or counter.last_share
            loop.is_resumed = self.loaded is not None and (stage.varies or loop.start is not None)
            still_open = [each for each in self.loops if not each.closed]
            finished = _advanced_last(each for each in self.loops if each not in still_open)
            loop.nested = bool(still_open)
            self.loops, self.loaded = (*still_open, *filter(None, [finished]), loop), None
        length = stage.length if loop.start is None else stage.remaining(loop.epoch, loop.start)
        loop.has_several = length is None or length > 1
        for tracker in self._ancestors():
            tracker.ran_downstream = True

    def return_to(self, loop: Loop) -> None:
        """Let `loop`, which is still open, count as later than all that have been closed."""
        self.loops = (*(each for each in self.loops if not (each.closed or each is loop)), loop)

    def _next_loop_claims(self) -> bool:
        """A loop that is resumed claimed its epochs before it was saved."""
        return self.loaded is None or self.loaded.epoch is None

    def set_epoch(self, epoch: int) -> None:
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

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "own_feed"}
        return {**own, "loops": (), "copied": self._known_position()}


def _hazards(counter: EpochCounter, stage: Stage) -> Iterator[str]:
    """What the earlier claims would do to a loop over `stage` that claims its epoch now."""
    look = counter.last_loop if counter.last_loop and counter.last_loop.is_look else None
    if look and look.is_resumed:
        yield (
            "a loop that was dropped after one element, as by next(iter(...)), used up the "
            "loaded state, so this loop does not resume; look with peek(), or load afterwards"
        )
    elif look and stage.varies and stage.divided:
        yield (
            "a loop that was dropped after one element, as by next(iter(...)), claimed an "
            "epoch, so unless every rank looked, rows are doubled and lost; look with peek(), "
            "or call set_epoch on every rank before each loop"
        )
    if stage.share and counter.last_share not in ((), stage.share):
        yield (
            "another part of this dataset was looped over in an earlier epoch, so the parts "
            "may overlap; call set_epoch with the same epoch before the loop over each part"
        )


def _advanced_last(loops: Iterable[Loop]) -> Loop | None:
    """A look that was made while another loop was open does not count."""
    counted = (loop for loop in loops if not (loop.nested and loop.is_look))
    return max(counted, key=attrgetter("turn"), default=None)
