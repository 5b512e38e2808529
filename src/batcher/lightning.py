"""What a dataset does when Lightning is its caller.

Lightning takes any iterable as a loader, and has no hook for it. So `Dataset` recognises the calls
of `iter`, `sampler.set_epoch` and `state_dict` that come from it, and hands them over to this
module, which reads Lightning's own counters. It imports nothing of Lightning's.

What Lightning does, and a plain loop would get wrong:

- If any training loader has no length, it reads one batch ahead of the step, from all of them.
- It takes that first batch before it calls `set_epoch`, and may then drop it and start again.
- It starts the shorter loaders of a list again within an epoch, and forgets that in a checkpoint.
- It leaves a checkpoint's states unloaded if that was saved at the end of an epoch, or if
  `estimated_stepping_batches` has set the loaders up before the checkpoint is read.
- It counts an epoch that was stopped early as done. After a checkpoint from the end of an epoch
  it may run one more for which it has no steps left.

`Fit` therefore counts epochs by itself, through the phases of `Phase`.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from batcher.callers import LIGHTNING, calling_frames
from batcher.epochs import Place, Position, Tracker
from batcher.feed import Feed, open_feed
from batcher.iterator import iterate
from batcher.stages.base import Stage, lineage
from batcher.state import load_state, save_state


class Phase(Enum):
    """Where a fit stands. Each comment names the events that leave the phase."""

    RESTORING = auto()  # set_epoch: to AFTER_CHECKPOINT if that ended an epoch, else to IN_EPOCH
    AFTER_CHECKPOINT = auto()  # a step, or the next set_epoch: to IN_EPOCH, in the same epoch
    IN_EPOCH = auto()  # its last step, or the next set_epoch: to BETWEEN_EPOCHS
    BETWEEN_EPOCHS = auto()  # set_epoch: to IN_EPOCH


class Loader:
    """One training loader, and its loops in the present epoch."""

    def __init__(self, stage: Stage, tracker: Tracker, index: int) -> None:
        self.stage, self.tracker, self.index = stage, tracker, index
        self.restored: Place | None = None  # where a checkpoint left it, inside this epoch
        self.has_cycled = False  # whether its first loop of this epoch has been used up
        # The loops that have unused batches, and the step that each one's batch 0 belongs to.
        self.feeds: list[tuple[Feed, int]] = []
        self.handed_out = 0

    def start(self) -> Feed:
        """The first loop of the epoch, or the rest of the restored one."""
        if self.restored is not None:
            self.tracker.load(*self.restored)
        self.feeds, self.handed_out = [], 0
        return self._open()

    def cycle(self) -> Feed:
        self.tracker.set_epoch(self.feeds[-1][0].next_epoch)
        return self._open()

    def _open(self) -> Feed:
        feed = open_feed(self.stage, self.tracker)
        self.feeds.append((feed, self.handed_out - feed.used))
        return feed

    def use(self, steps: int) -> None:
        steps = min(steps, self.handed_out)
        for feed, first_step in self.feeds:
            feed.use(steps - first_step)
        while len(self.feeds) > 1 and self.feeds[1][1] < steps:
            self.feeds, self.has_cycled = self.feeds[1:], True

    def end_epoch(self) -> None:
        """Only an endless loader keeps its position."""
        self.restored = self.restored if self.stage.endless and not self.feeds else None
        self.feeds, self.has_cycled = [], False

    def place(self, epoch: int) -> Place:
        feed = self.feeds[0][0] if self.feeds else self.stage.endless and self.tracker.feed
        if feed:
            return Place(feed.position, feed.next_epoch, {})
        return self.restored or Place(Position(), epoch, {})


class Fit:
    """The training loaders of one `fit`, or of the epochs until Lightning loads them again."""

    def __init__(self, fit_loop: Any, previous: Fit | None) -> None:
        self.loop, self.combined = weakref.proxy(fit_loop), weakref.ref(fit_loop._combined_loader)
        self.loaders = {
            each._tracker: Loader(each._stage, each._tracker, index)
            for index, each in enumerate(fit_loop._combined_loader.flattened)
            if _tracker_of(each)
        }
        self.phase = Phase.RESTORING
        self.epoch = self.their_epoch = fit_loop.epoch_progress.current.processed
        self.saved_in: Phase | None = None  # the phase of the states that have been restored
        self.first_step = 0  # Lightning's total of steps when this epoch began
        self.walk: Callable[[], Any] = lambda: None  # its iterator over all loaders, held weakly
        # Lightning loads its loaders again as an epoch starts, and otherwise for another fit.
        reloads = any(
            each.f_code.co_name == "on_advance_start" for each in calling_frames(*LIGHTNING)
        )
        if reloads and previous and (previous.saved_in or previous.phase is not Phase.RESTORING):
            self._take_over(previous)

    def set_epoch(self) -> None:
        """Lightning begins an epoch. It says so once for each loader."""
        their_epoch = self.loop.epoch_progress.current.processed
        if self.phase is Phase.RESTORING:
            self._refuse_twins()
            if self.restore() and getattr(self.loop._data_fetcher, "batches", None):
                iter(self.loop._data_fetcher)  # it has read ahead from before the checkpoint
            ended = self.saved_in is Phase.BETWEEN_EPOCHS
            self.phase = Phase.AFTER_CHECKPOINT if ended else Phase.IN_EPOCH
        elif their_epoch == self.their_epoch:
            return
        else:
            self._catch_up()
            if self.phase is Phase.IN_EPOCH:
                self._end_epoch()
            if self.phase is Phase.AFTER_CHECKPOINT:
                self._warn_if_behind(their_epoch)
            self.phase = Phase.IN_EPOCH
        self.their_epoch, self.first_step = their_epoch, self._progress.total.processed
        self._set_epochs()

    def batches(self, loader: Loader) -> Iterator[Any]:
        """One loop over `loader`. As a generator, it starts when its first batch is asked for."""
        walk = self.loop._combined_loader._iterator
        if self._has_no_steps_left():
            return
        if walk is not self.walk():
            self.walk = weakref.ref(walk)
            for each in self.loaders.values():
                each.feeds = []
            if self.phase is Phase.RESTORING:
                self._set_epochs()
        if loader.has_cycled and hasattr(walk, "_consumed"):
            walk._consumed[loader.index] = True
        del walk  # which holds this generator
        feed = loader.cycle() if loader.feeds else loader.start()
        try:
            for batch in feed.elements(feed.used):
                self._catch_up()
                loader.handed_out += 1
                yield batch
        finally:
            with suppress(ReferenceError):  # the trainer may be freed first
                self._catch_up()
            feed.pause()

    def state_dict(self, loader: Loader) -> dict[str, Any]:
        self._catch_up()
        phase = self.saved_in if self.phase is Phase.RESTORING else self.phase
        counts = {
            "epoch": self.epoch,
            "in_epoch": int(phase is Phase.IN_EPOCH),
            "cycled": int(loader.has_cycled),
        }
        place = loader.place(self.epoch)._replace(counts=counts)
        return save_state(loader.stage, loader.tracker, place)

    def restore(self) -> bool:
        """Take over the states that have been loaded, or that should have been. True if any."""
        self._load_skipped_states()
        loaded = [each for each in self.loaders.values() if each.tracker.loaded is not None]
        for loader in loaded:
            place = loader.tracker.place()
            loader.tracker.load(None, place.next_epoch)
            # A state that was not saved under Lightning has no counts.
            ended = self._progress.is_last_batch
            if "in_epoch" in place.counts:
                self.epoch, ended = place.counts["epoch"], not place.counts["in_epoch"]
            elif self.loop.trainer.ckpt_path:
                self.epoch = self.loop.epoch_progress.current.started - (not ended)
            else:
                began = place.position.epoch
                self.epoch = place.next_epoch if began is None else began
            self.saved_in = Phase.BETWEEN_EPOCHS if ended else Phase.IN_EPOCH
            loader.restored = place if loader.stage.endless or not ended else None
            loader.has_cycled = bool(place.counts.get("cycled"))
        if loaded and not hasattr(self.loop, "restarted_mid_epoch"):
            warnings.warn(
                "before 2.5, Lightning miscounts the steps of a run that it resumes, so rows may "
                "be lost or doubled; upgrade it",
                stacklevel=2,
            )
        if loaded:
            self._warn_if_behind(self.loop.epoch_progress.current.processed)
        return bool(loaded)

    def _load_skipped_states(self) -> None:
        states = self.loop._combined_loader_states_to_load
        all_loaders = self.loop._combined_loader.flattened
        stateful = [each for each in all_loaders if hasattr(each, "load_state_dict")]
        if len(states) != len(stateful):
            return
        self.loop._combined_loader_states_to_load = []
        for each, state in zip(stateful, states, strict=True):
            loader = self.loaders.get(_tracker_of(each))
            if loader is None:
                continue
            try:
                load_state(loader.stage, loader.tracker, state)
            except ValueError:
                if self._progress.current.ready and not self._progress.is_last_batch:
                    raise  # only between epochs may a run go on with other data

    def _take_over(self, previous: Fit) -> None:
        """Go on from the loaders that these replace."""
        if previous.phase is Phase.IN_EPOCH:
            previous._end_epoch()
        self.epoch = previous.epoch
        for old, new in zip(previous.loaders.values(), self.loaders.values(), strict=False):
            with suppress(ValueError):  # other data starts afresh
                load_state(new.stage, new.tracker, previous.state_dict(old))

    @property
    def _progress(self) -> Any:
        return self.loop.epoch_loop.batch_progress

    def _catch_up(self) -> None:
        """Follow the steps that Lightning has finished since this was last called."""
        if self.phase in (Phase.RESTORING, Phase.BETWEEN_EPOCHS):
            return
        progress, fetcher = self._progress, self.loop._data_fetcher
        steps = progress.total.processed - self.first_step
        if not steps:
            return
        self.phase = Phase.IN_EPOCH
        # A step that is given `dataloader_iter` takes as many batches as it likes.
        takes_its_own = hasattr(fetcher, "iterator_wrapper")
        for loader in self.loaders.values():
            loader.use(loader.handed_out if takes_its_own else steps)
        was_last = progress.is_last_batch or (fetcher is not None and fetcher.done)
        if was_last and progress.current.ready == progress.current.processed:
            self._end_epoch()

    def _end_epoch(self) -> None:
        self.phase, self.epoch = Phase.BETWEEN_EPOCHS, self.epoch + 1
        for loader in self.loaders.values():
            loader.end_epoch()

    def _set_epochs(self) -> None:
        for loader in self.loaders.values():
            if not (loader.stage.endless and loader.tracker.feed):
                loader.tracker.set_epoch(self.epoch)

    def _has_no_steps_left(self) -> bool:
        """Whether Lightning counts on in the checkpoint's epoch, and so would cut a new one."""
        counts_steps = self.loop._data_fetcher.length is not None
        return (
            self.phase is Phase.AFTER_CHECKPOINT and counts_steps and self._progress.current.ready
        )

    def _refuse_twins(self) -> None:
        if len(list(filter(_tracker_of, self.loop._combined_loader.flattened))) > len(self.loaders):
            raise ValueError(
                "one dataset is two of the training loaders, but has one position for a "
                "checkpoint; pass copy.copy(loader) as the second"
            )

    def _warn_if_behind(self, their_epoch: int) -> None:
        if their_epoch > self.epoch and self.loop.max_epochs not in (None, -1):
            warnings.warn(
                f"Lightning counts {their_epoch} epoch(s) as done, but the data has been through "
                f"{self.epoch}. The rows go on from where they stopped, so max_epochs would end "
                f"this run early: raise it by {their_epoch - self.epoch}, limit the run with "
                "max_steps alone, or resume from a checkpoint saved by every_n_train_steps",
                stacklevel=2,
            )


_fits: weakref.WeakKeyDictionary[Any, Fit] = weakref.WeakKeyDictionary()


def _calling_loop(tracker: Tracker) -> Any:
    """The innermost of Lightning's loops on the stack that has this dataset as a loader."""
    for frame in calling_frames(*LIGHTNING):
        loop = frame.f_locals.get("self")
        loaders = getattr(getattr(loop, "_combined_loader", None), "flattened", ())
        if hasattr(loop, "trainer") and tracker in map(_tracker_of, loaders):
            return loop
    return None


def _tracker_of(loader: Any) -> Tracker | None:
    tracker = getattr(loader, "_tracker", None)
    return tracker if isinstance(tracker, Tracker) else None


def _is_fit(loop: Any) -> bool:
    return hasattr(loop, "epoch_loop")


def _fit_of(loop: Any) -> Fit:
    fit = _fits.get(loop)
    if fit is None or fit.combined() is not loop._combined_loader:
        fit = _fits[loop] = Fit(loop, fit)
    return fit


def batches(stage: Stage, tracker: Tracker) -> Iterator[Any] | None:
    """What `iter` gives Lightning. None if no trainer is running over this dataset."""
    loop = _calling_loop(tracker)
    if loop is None:
        return None
    _warn_if_undivided(stage, loop.trainer.world_size)
    if _is_fit(loop):
        fit = _fit_of(loop)
        if fit.phase is Phase.RESTORING:
            fit.restore()
        return fit.batches(fit.loaders[tracker])
    if getattr(loop, "restarted_mid_evaluation", False):
        warnings.warn(
            "this checkpoint was saved inside a validation step, so Lightning will end that "
            "validation early and miss rows; call trainer.validate for its metrics",
            stacklevel=2,
        )
    if not stage.endless:
        return iterate(stage, lambda plain: tracker.claim(plain, stage), owned=True)
    if loop.trainer.sanity_checking:
        return iterate(stage, tracker.preview, owned=True)
    if float("inf") in loop.max_batches:
        warnings.warn(
            "this dataset is endless, so Lightning will never finish evaluating it; set "
            "limit_val_batches, limit_test_batches or limit_predict_batches, or call take()",
            stacklevel=2,
        )
    return _carrying_on(stage, tracker)


def _carrying_on(stage: Stage, tracker: Tracker) -> Iterator[Any]:
    feed = open_feed(stage, tracker)
    for batch in feed.elements(feed.used):
        feed.use(feed.used + 1)
        yield batch


def set_epoch(stage: Stage, tracker: Tracker, epoch: int) -> None:
    """What `sampler.set_epoch` does for Lightning, which calls it before every loop."""
    loop = _calling_loop(tracker)
    if _is_fit(loop):
        _fit_of(loop).set_epoch()
    elif not (stage.endless and tracker.feed):
        tracker.set_epoch(epoch)


def state_dict(tracker: Tracker) -> dict[str, Any] | None:
    """The state after the last finished step. None unless a fit over this dataset is calling."""
    for frame in calling_frames(*LIGHTNING):
        loop = frame.f_locals.get("self")
        fit = _fits.get(loop) if _is_fit(loop) else None
        if fit is not None and tracker in fit.loaders:
            return fit.state_dict(fit.loaders[tracker])
    return None


def _warn_if_undivided(stage: Stage, world_size: int) -> None:
    """A `Batcher` always has a `distribute`, and gives its own warning."""
    if world_size > 1 and not {"distribute", "shard"} & set(lineage(stage)):
        warnings.warn(
            f"Lightning shares out only a DataLoader, so each of its {world_size} processes gets "
            "every row; call distribute(rank, world_size) after batch, or distribute(0, 1) if "
            "that is meant",
            stacklevel=2,
        )
