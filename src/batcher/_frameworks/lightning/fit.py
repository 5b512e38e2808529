"""The training loaders of Lightning's `fit`, kept in step with it.

What Lightning does, and a plain loop would get wrong:

- If any training loader has no length, it reads one batch ahead of the step, from all of them.
- It takes that first batch before it calls `set_epoch`, and may then drop it and start again.
- It starts the shorter loaders of a list again within an epoch, and forgets that in a checkpoint.

So a `Fit` counts epochs by itself, and learns from Lightning's count of steps which batches are
used. Its events are `begin_epoch`, the steps that `_catch_up` finds, and `_end_epoch`.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from batcher._frameworks.callers import LIGHTNING, calling_frames
from batcher._frameworks.lightning.loader import Loader, tracker_if_ours
from batcher._frameworks.lightning.restoring import (
    Saved,
    has_epoch_to_close,
    mend_counts,
    reopen_stopped_epoch,
    take_states,
    warn_if_last_epoch_is_lost,
)
from batcher._loops.base_dataset import stage_of
from batcher._loops.state import load_state, save_state
from batcher._loops.tracker import Tracker


class Phase(Enum):
    """Where a fit stands. Each comment names the events that leave the phase."""

    # When an epoch begins, the checkpoint decides between BEGUN, IN_EPOCH and CLOSING.
    RESTORING = auto()
    # Lightning is ending an epoch that has no step left. The next epoch's start leads to BEGUN.
    CLOSING = auto()
    # A step leads to IN_EPOCH. If the epoch is empty, the next epoch's start leads to ENDED.
    BEGUN = auto()
    # The last step, or the next epoch's start, leads to ENDED.
    IN_EPOCH = auto()
    # The next epoch's start leads to BEGUN.
    ENDED = auto()


def fit_of(fit_loop: Any) -> Fit:
    """The `Fit` of the loaders that `fit_loop` has now."""
    previous = Fit.kept_by(fit_loop)
    if previous is not None and previous.combined_loader is fit_loop._combined_loader:
        return previous
    methods = [frame.f_code.co_name for frame in calling_frames(*LIGHTNING)]
    fit = fit_loop._batcher_fit = Fit(fit_loop, "estimated_stepping_batches" in methods)
    # Lightning may reload its loaders as an epoch starts, and the fit then goes on. New loaders at
    # any other time belong to a new fit.
    if previous is not None and "on_advance_start" in methods:
        fit.take_over(previous)
    return fit


class Fit:
    """The epoch and phase of one fit, and the position of each of its batcher loaders."""

    def __init__(self, fit_loop: Any, is_set_up_early: bool) -> None:
        # This is true if the loaders were set up before Lightning would have read a checkpoint.
        self.is_set_up_early = is_set_up_early
        self.fit_loop, self.combined_loader = fit_loop, fit_loop._combined_loader
        self.loaders = {
            tracker: Loader(stage_of(each), tracker, index)
            for index, each in enumerate(self.combined_loader.flattened)
            if (tracker := tracker_if_ours(each))
        }
        self.phase = Phase.RESTORING
        self.saved: Saved | None = None
        self.epoch = self.lightning_epoch = fit_loop.epoch_progress.current.processed
        self.first_step = 0  # Lightning's total of steps when this epoch began
        self.epoch_steps = 0
        # These are Lightning's iterators over all the loaders, once a batch has been taken from
        # them.
        self.combined_iterators: weakref.WeakSet[Any] = weakref.WeakSet()

    @staticmethod
    def kept_by(fit_loop: Any) -> Fit | None:
        """The `Fit` that is stored on `fit_loop`, where it is freed together with the loop."""
        return getattr(fit_loop, "_batcher_fit", None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as None, so that a trainer is sent to another process without its `Fit`."""
        return type(None), ()

    # Lightning's calls

    def begin_epoch(self) -> None:
        """Begin an epoch. Lightning calls this once for each loader, so it must be repeatable."""
        epochs = self.fit_loop.epoch_progress.current
        if self.phase is Phase.RESTORING:
            self._begin_first_epoch()
        elif epochs.processed != self.lightning_epoch:
            self._leave_epoch()
            self.phase = Phase.BEGUN
        self.lightning_epoch, self.first_step = epochs.processed, self._steps.total.processed
        self._set_epochs()

    def batches(self, tracker: Tracker) -> Iterator[Any]:
        if self.phase is Phase.RESTORING:
            self._restore()
        return self._cycle(self.loaders[tracker])

    def state_dict(self, tracker: Tracker) -> dict[str, Any]:
        self._catch_up()
        loader, now = self.loaders[tracker], self.saved
        if now is None or self.phase is not Phase.RESTORING:
            now = Saved(self.epoch, self.phase is Phase.IN_EPOCH, self.epoch_steps)
        if now.in_epoch and self.is_set_up_early:
            warn_if_last_epoch_is_lost(self.fit_loop)
        counts = {**now._asdict(), "in_epoch": int(now.in_epoch), "cycled": int(loader.has_cycled)}
        return save_state(loader.stage, tracker, loader.place(self.epoch)._replace(counts=counts))

    def take_over(self, previous: Fit) -> None:
        """Continue from the epoch and positions of `previous`, whose loaders these replace."""
        if previous.phase is Phase.RESTORING and previous.saved is None:
            return
        previous._leave_epoch()
        self.epoch = previous.epoch
        for old, new in zip(previous.loaders, self.loaders.values(), strict=False):
            with suppress(ValueError):  # A loader of other data starts afresh.
                load_state(new.stage, new.tracker, previous.state_dict(old))

    # Transitions

    def _restore(self) -> bool:
        """Take up any states that have arrived. True if there were some."""
        saved = take_states(self.fit_loop, self.loaders)
        if saved is not None:
            self.saved, self.epoch = saved, saved.epoch
            reopen_stopped_epoch(self.fit_loop, saved)
        return saved is not None

    def _begin_first_epoch(self) -> None:
        """Choose the first phase from the checkpoint, if any, and mend Lightning's counts."""
        self._refuse_twins()
        arrived_late, fetcher = self._restore(), self.fit_loop._data_fetcher
        self.epoch_steps, self.first_step = fetcher.length or 0, self._steps.total.processed
        if self.saved is None:
            self.phase = Phase.BEGUN
        elif not self.saved.in_epoch and has_epoch_to_close(self.fit_loop):
            self.phase = Phase.CLOSING
        else:
            self.phase = Phase.IN_EPOCH if self.saved.in_epoch else Phase.BEGUN
            mend_counts(self.fit_loop, self.saved, list(self.loaders.values()))
        if getattr(fetcher, "batches", None) and (arrived_late or self.phase is Phase.CLOSING):
            self._set_epochs()
            iter(fetcher)  # The batch that Lightning has read ahead is not the one that is due.

    def _catch_up(self) -> None:
        """Follow the steps that Lightning has finished since this was last called."""
        done, fetcher = self._steps.total.processed - self.first_step, self.fit_loop._data_fetcher
        if self.phase not in (Phase.BEGUN, Phase.IN_EPOCH) or done <= 0:
            return
        self.phase = Phase.IN_EPOCH
        # A step that is given `dataloader_iter` takes as many batches as it likes.
        takes_its_own = hasattr(fetcher, "iterator_wrapper")
        for loader in self.loaders.values():
            loader.use(loader.handed_out if takes_its_own else done)
        is_last = self._steps.is_last_batch or (fetcher is not None and fetcher.done)
        if is_last and self._steps.current.ready == self._steps.current.processed:
            self._end_epoch()

    def _leave_epoch(self) -> None:
        """End the epoch that Lightning has left, unless its last step has ended it already."""
        self._catch_up()
        if self.phase in (Phase.BEGUN, Phase.IN_EPOCH):
            self._end_epoch()

    def _end_epoch(self) -> None:
        self.phase, self.epoch = Phase.ENDED, self.epoch + 1
        for loader in self.loaders.values():
            loader.end_epoch()

    # Loops

    def _cycle(self, loader: Loader) -> Iterator[Any]:
        """One loop over `loader`, which starts only when its first batch is asked for."""
        if self.phase is Phase.CLOSING:
            return
        self._meet(self.combined_loader._iterator)
        feed = loader.open()
        try:
            for batch in feed.elements(feed.used):
                self._catch_up()
                loader.handed_out += 1
                yield batch
        finally:
            self._catch_up()
            feed.close_if_finite()

    def _meet(self, combined_iterator: Any) -> None:
        """Reset the loaders' cycles if `combined_iterator` is new.

        Lightning makes a new iterator to start an epoch, or to start it again before any step.
        """
        if combined_iterator in self.combined_iterators:
            return
        self.combined_iterators.add(combined_iterator)
        if self.phase is Phase.RESTORING:
            self._set_epochs()
        for loader in self.loaders.values():
            loader.drop_cycles()
            if loader.has_cycled and hasattr(combined_iterator, "_consumed"):
                combined_iterator._consumed[loader.index] = True

    def _set_epochs(self) -> None:
        for tracker in self.loaders:
            if not tracker.carries_on:
                tracker.set_epoch(self.epoch)

    @property
    def _steps(self) -> Any:
        return self.fit_loop.epoch_loop.batch_progress

    def _refuse_twins(self) -> None:
        if len(list(filter(tracker_if_ours, self.combined_loader.flattened))) > len(self.loaders):
            raise ValueError(
                "one dataset is two of the training loaders, but has one position for a "
                "checkpoint; pass copy.copy(loader) as the second"
            )
