"""What a dataset does when Lightning is its caller.

Lightning takes any iterable as a loader, and has no hook for it. So `Dataset` recognises the calls
of `iter`, `sampler.set_epoch` and `state_dict` that come from it, and hands them over to this
package, which finds the trainer on the stack. It imports nothing of Lightning's.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

from batcher._frameworks.callers import LIGHTNING, calling_frames
from batcher._frameworks.lightning.fit import Fit, fit_of
from batcher._frameworks.lightning.loader import tracker_if_ours
from batcher._loops.feed import open_feed
from batcher._loops.iterator import iterate
from batcher._loops.tracker import Tracker
from batcher._runtime.peers import with_states_of_ranks
from batcher._stages.facts import Ranks
from batcher._stages.stage import Stage


def batches(stage: Stage, tracker: Tracker) -> Iterator[Any] | None:
    """What `iter` gives Lightning. None if no trainer is running over this dataset."""
    runner = _calling_runner(tracker)
    if runner is None:
        return None
    if runner.trainer.world_size > 1 and stage.facts.ranks is Ranks.UNNAMED:
        _warn(
            f"Lightning shares out only a DataLoader, so each of its {runner.trainer.world_size} "
            "processes gets every row; call distribute(rank, world_size) after batch, or "
            "distribute(0, 1) if that is meant"
        )
    if not _trains(runner):
        return _evaluation_batches(stage, tracker, runner)
    if runner.trainer.overfit_batches and (stage.facts.reorders or stage.facts.endless):
        _warn("overfit_batches cannot keep this dataset to the same batches; call take().cache()")
    return fit_of(runner).batches(tracker)


def set_epoch(tracker: Tracker, epoch: int) -> None:
    """What `sampler.set_epoch` does for Lightning, which calls it before every loop."""
    runner = _calling_runner(tracker)
    if _trains(runner):
        fit_of(runner).begin_epoch()
    elif not tracker.carries_on:
        tracker.set_epoch(epoch)


def state_dict(tracker: Tracker) -> dict[str, Any] | None:
    """The state after the last finished step. None unless a fit over this dataset is calling."""
    for frame in calling_frames(*LIGHTNING):
        fit = Fit.kept_by(frame.f_locals.get("self"))
        if fit is not None and tracker in fit.loaders:
            state = fit.state_dict(tracker)
            # Every rank makes a checkpoint, but only the first rank's is written, so it has to hold
            # the states of all.
            is_checkpoint = frame.f_code.co_name == "on_save_checkpoint"
            return with_states_of_ranks(state) if is_checkpoint else state
    return None


def _evaluation_batches(stage: Stage, tracker: Tracker, runner: Any) -> Iterator[Any]:
    """The batches of one validation, test or prediction.

    Endless data carries on from one to the next, unless this is a sanity check or the fit is also
    training on it.
    """
    if getattr(runner, "restarted_mid_evaluation", False):
        _warn(
            "this checkpoint was saved inside a validation step, so Lightning will end that "
            "validation early and miss rows; call trainer.validate for its metrics"
        )
    if not stage.facts.endless:
        return iterate(stage, lambda loop: tracker.claim(loop, stage), owned=True)
    if runner.trainer.sanity_checking or _is_in_training(tracker, runner.trainer):
        return iterate(stage, tracker.preview, owned=True)
    if float("inf") in runner.max_batches:
        _warn(
            "this dataset is endless, so Lightning will never finish evaluating it; set "
            "limit_val_batches, limit_test_batches or limit_predict_batches, or call take()"
        )
    return open_feed(stage, tracker).used_at_once()


def _is_in_training(tracker: Tracker, trainer: Any) -> bool:
    fit = Fit.kept_by(trainer.fit_loop) if trainer.state.fn == "fit" else None
    return fit is not None and any(each.feed_owner is tracker.feed_owner for each in fit.loaders)


def _calling_runner(tracker: Tracker) -> Any:
    """Lightning's fit, evaluation or prediction loop that is running over this dataset."""
    for frame in calling_frames(*LIGHTNING):
        runner = frame.f_locals.get("self")
        loaders = getattr(getattr(runner, "_combined_loader", None), "flattened", ())
        if hasattr(runner, "trainer") and tracker in map(tracker_if_ours, loaders):
            return runner
    return None


def _trains(runner: Any) -> bool:
    return hasattr(runner, "epoch_loop")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
