"""Taking a fit up from a checkpoint.

Lightning leaves the loaders' states unloaded if the checkpoint is from the end of an epoch, or if
`estimated_stepping_batches` has set the loaders up before the checkpoint is read. It also restores
counts by which it would leave out the rest of an epoch that was stopped early, cut the next epoch
short, or run one twice. No loader could give the right rows under those counts, so they are mended
here, and nowhere else is a count of Lightning's changed.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

from batcher._frameworks.lightning.loader import Loader, tracker_if_ours
from batcher._loops.state import load_state
from batcher._loops.tracker import SavePoint, Tracker


class Saved(NamedTuple):
    """Where a fit stood, as a state's `counts` say it."""

    epoch: int  # the one under way, or the next
    in_epoch: bool
    epoch_steps: int  # as many as Lightning gave an epoch, or 0 if it did not know


def take_states(fit_loop: Any, loaders: dict[Tracker, Loader]) -> Saved | None:
    """Move loaded states from the datasets, where `set_epoch` would drop them, to `loaders`."""
    _load_skipped_states(fit_loop, loaders)
    saved = None
    for tracker, loader in loaders.items():
        if tracker.loaded is not None:
            place = tracker.save_point()
            tracker.load(None, place.next_epoch)
            saved = _saved_at(place, fit_loop)
            loader.restored = place if saved.in_epoch or loader.stage.facts.endless else None
            loader.has_cycled = bool(place.counts.get("cycled"))
    return saved


def _saved_at(place: SavePoint, fit_loop: Any) -> Saved:
    counts, began = place.counts, place.position.epoch
    if counts.keys() >= set(Saved._fields):
        return Saved(counts["epoch"], bool(counts["in_epoch"]), counts["epoch_steps"])
    # A state without these counts is from release 0.1.0, or from a loop outside Lightning.
    if fit_loop.trainer.ckpt_path:
        in_epoch = not fit_loop.epoch_loop.batch_progress.is_last_batch
        return Saved(max(0, fit_loop.epoch_progress.current.started - in_epoch), in_epoch, 0)
    return Saved(place.next_epoch if began is None else began, True, 0)


def _load_skipped_states(fit_loop: Any, loaders: dict[Tracker, Loader]) -> None:
    """Load the loaders' states that Lightning has read from a checkpoint but left unloaded."""
    states, steps = fit_loop._combined_loader_states_to_load, fit_loop.epoch_loop.batch_progress
    stateful = [each for each in fit_loop._combined_loader.flattened if hasattr(each, "state_dict")]
    if len(states) != len(stateful):
        return
    fit_loop._combined_loader_states_to_load = []
    for tracker, state in zip(map(tracker_if_ours, stateful), states, strict=True):
        try:
            if tracker is not None:
                load_state(loaders[tracker].stage, tracker, state)
        except ValueError:
            # Between epochs a run may go on with other data, as it may with a DataLoader.
            if steps.current.ready and not steps.is_last_batch:
                raise


def reopen_stopped_epoch(fit_loop: Any, saved: Saved) -> None:
    """Count an epoch as unfinished if `max_steps` or `should_stop` ended it early.

    Lightning counts such an epoch as done, and would leave out the rest of it.
    """
    progress = fit_loop.epoch_progress
    is_counted = progress.current.started == progress.current.processed > 0
    if saved.in_epoch and is_counted and fit_loop.trainer.ckpt_path and _is_recent(fit_loop):
        for epochs in (progress.current, progress.total):
            _count_as_begun(epochs, epochs.processed - 1)
        fit_loop.restarting = True
        fit_loop.update_restart_stage()


def warn_if_last_epoch_is_lost(fit_loop: Any) -> None:
    """Warn if an epoch that was stopped early is the last, and so cannot be resumed.

    Loaders that are set up early are not asked again once `max_epochs` is counted as reached.
    """
    if fit_loop.epoch_progress.current.processed == fit_loop.max_epochs:
        warnings.warn(
            "this checkpoint counts the last epoch as done though it was stopped early, and a "
            "module that reads estimated_stepping_batches will not resume it; to finish the "
            "epoch, resume from a checkpoint saved by every_n_train_steps",
            stacklevel=2,
        )


def _count_as_begun(epochs: Any, number: int) -> None:
    epochs.ready = epochs.started = number + 1
    epochs.processed = epochs.completed = number


def _is_recent(fit_loop: Any) -> bool:
    """Whether this is Lightning 2.5 or later, which knows where in an epoch it was saved."""
    return hasattr(fit_loop, "update_restart_stage")


def has_epoch_to_close(fit_loop: Any) -> bool:
    """Whether Lightning is still in an epoch whose last step came before the checkpoint."""
    epochs, steps = fit_loop.epoch_progress.current, fit_loop.epoch_loop.batch_progress
    return bool(epochs.started > epochs.processed and steps.is_last_batch)


def mend_counts(fit_loop: Any, saved: Saved, loaders: list[Loader]) -> None:
    """Make Lightning's counts those of the epoch that it is about to run."""
    if not fit_loop.restarting:
        return
    if not _is_recent(fit_loop):
        warnings.warn(
            "before 2.5, Lightning miscounts the steps of a run that it resumes, so rows may be "
            "lost or doubled; upgrade it",
            stacklevel=2,
        )
        return
    if fit_loop.restarted_mid_epoch or fit_loop.restarted_on_epoch_end:
        # Lightning will not count this epoch as begun, even if it is a new one.
        for epochs in (fit_loop.epoch_progress.current, fit_loop.epoch_progress.total):
            _count_as_begun(epochs, epochs.processed)
    steps, length = fit_loop.epoch_loop.batch_progress, fit_loop._data_fetcher.length
    if not saved.in_epoch:
        steps.current.increment_by(-steps.current.processed)
        steps.is_last_batch = False
    elif length and saved.epoch_steps not in (0, length):
        _mend_for_other_batches(steps.current, length, loaders)


def _mend_for_other_batches(steps: Any, length: int, loaders: list[Loader]) -> None:
    """Recount the epoch's steps for another batch size or world size, or warn if that fails.

    The rows that have been used make up a different number of steps in batches of the new size.
    """
    stage, restored = loaders[0].stage, loaders[0].restored
    if len(loaders) == 1 and stage.facts.length == length and restored is not None:
        epoch, mark = restored.position
        left = length if epoch is None or mark is None else stage.remaining(epoch, mark)
        assert left is not None
        steps.increment_by(length - left - steps.processed)
    else:
        warnings.warn(
            f"an epoch now has {length} steps, which it did not in the checkpoint, and Lightning "
            f"counts on from step {steps.processed}, so this epoch may miss rows; resume with the "
            "same batches and limits, or from the end of an epoch",
            stacklevel=2,
        )
