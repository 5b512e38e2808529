"""A dataset as a loader of accelerate's.

accelerate prepares only a `DataLoader`, and returns anything else as it is. It expects a running
loop to be listed in its `GradientState`, and to say when its batch is the last. That ends a short
group of accumulated gradients, and tells `gather_for_metrics` how many rows are real. So a loop
reads one batch ahead, and follows `Phase`.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property
from typing import Any

from accelerate.state import GradientState
from accelerate.utils import gather, gather_object

from batcher._frameworks.huggingface.gathering import gather_rows
from batcher._frameworks.huggingface.sharing import share_of
from batcher._frameworks.huggingface.skipping import SkippableLoader
from batcher._loops.base_dataset import BaseDataset, stage_of, tracker_of
from batcher._loops.feed import Feed, open_feed, preview_feed
from batcher._loops.state import load_state, save_state
from batcher._loops.tracker import Position, Tracker
from batcher._stages.checks import known_length
from batcher._stages.fingerprint import fingerprint
from batcher._stages.order.subset import Take
from batcher._stages.stage import Stage
from batcher._values.arguments import describe, integer
from batcher._values.seeds import LARGEST_SEED


def prepare(accelerator: Any, loader: BaseDataset) -> PreparedLoader:
    """Prepare a loader for accelerate, as `accelerator.prepare` does a `DataLoader`.

    Every process calls it with the same loader, and gets its own part of each global batch, as
    tensors on its device. `accelerator.save_state` and `load_state` then include the position.

    Parameters
    ----------
    accelerator
        An `accelerate.Accelerator`.
    loader
        A `Batcher`, or any `Dataset` of batches. Its batch size is for each process, or for all of
        them under `split_batches`. One that has its `rank` already keeps it.

    Examples
    --------
    >>> from accelerate import Accelerator
    >>> from batcher import Batcher
    >>> from batcher.huggingface import prepare
    >>> list(prepare(Accelerator(cpu=True), Batcher(range(4), 2)))
    [tensor([0, 1]), tensor([2, 3])]
    """
    if isinstance(loader, PreparedLoader):
        return loader
    if not isinstance(loader, BaseDataset):
        raise TypeError(
            f"prepare takes a Batcher or a Dataset, got {describe(loader)}; pass models, "
            "optimizers and DataLoaders to accelerator.prepare"
        )
    stage = share_of(stage_of(loader), accelerator, equal_steps=True)
    prepared = PreparedLoader(stage, tracker_of(loader), accelerator.device)
    accelerator.register_for_checkpointing(prepared)
    if accelerator.num_processes > 1:
        _warn_if_states_differ(stage)
        accelerator.gather = _gather
    return prepared


class Phase(Enum):
    """Which batch a loop has handed out last."""

    BEFORE_LAST = auto()  # When reading ahead finds the end, this leads to AT_LAST.
    AT_LAST = auto()


class ActiveLoop:
    """What `GradientState` knows of a loop."""

    def __init__(self, device: Any) -> None:
        self.phase, self.device = Phase.BEFORE_LAST, device
        self.mask: Any = None  # of the last batch, if it has one

    @property
    def end_of_dataloader(self) -> bool:
        return self.phase is Phase.AT_LAST

    @cached_property
    def remainder(self) -> int:
        """The rows that `gather_for_metrics` keeps, or 0 for all. Every process asks for it.

        They go up to the last real one, since a row that has failed is masked where it stands.
        """
        if self.mask is None:
            return 0
        real = gather_rows(self.mask.to(self.device).int()).nonzero()
        return int(real[-1]) + 1 if len(real) else 0

    @contextmanager
    def listed(self) -> Iterator[ActiveLoop]:
        state = GradientState()
        state._add_dataloader(self)
        try:
            yield self
        finally:
            if state.initialized:  # Making a new Trainer clears the state.
                state._remove_dataloader(self)


class PreparedLoader(SkippableLoader):
    """This process's batches. It shares its epochs and position with the dataset it came from."""

    def __init__(self, stage: Stage, tracker: Tracker, device: Any) -> None:
        self._stage, self._tracker, self._device = stage, tracker, device

    def __len__(self) -> int:
        return known_length(self._stage)

    def batches(self, skip: int | None = None) -> Iterator[Any]:
        yield from self.batches_of(self.open(skip))

    def batches_of(self, feed: Feed) -> Iterator[Any]:
        try:
            with ActiveLoop(self._device).listed() as active:
                for batch in feed.used_at_once():
                    if feed.is_at_end:
                        active.phase = Phase.AT_LAST
                        active.mask = batch[1] if self._stage.facts.masks else None
                    yield batch
            feed.finish()
        finally:
            feed.close_if_finite()

    def open(self, skip: int | None) -> Feed:
        """A feed of the next loop, less `skip` batches.

        A loaded position is past the skipped batches already, so it takes the place of `skip`.
        """
        stage, tracker = self._stage, self._tracker
        saved_steps = tracker.save_point().counts.get("steps") if tracker.loaded else None
        if tracker.loaded and tracker.loaded.epoch is not None:
            feed, done = open_feed(stage, tracker), saved_steps or skip or 0
            # The state is from the end of a loop, which the caller counts as done.
            if skip == 0 and not feed.reach(1):
                return self.open(skip)
            if skip and skip != done and not stage.facts.endless:
                warnings.warn(
                    f"{skip} batches were to be skipped, but the loaded state is {done} into "
                    "its loop; the loop goes on from the state, which needs no skipping",
                    stacklevel=2,
                )
        elif skip and skip == saved_steps:  # The loop that is to be skipped has ended already.
            tracker.load(Position(), tracker.counter.epoch)
            return preview_feed(Take(stage, 0), tracker)
        else:
            feed, done = open_feed(stage, tracker, skip or 0), skip or 0
        feed.loop.steps_before, feed.loop.may_be_look = done - feed.used, not stage.facts.endless
        return feed

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch as `Dataset.set_epoch` does, except that endless data carries on."""
        tracker = self._tracker
        if not (tracker.carries_on or (self._stage.facts.endless and tracker.loaded)):
            tracker.set_epoch(integer("epoch", epoch, 0, LARGEST_SEED))

    def state_dict(self) -> dict[str, Any]:
        """The position as a state, like that of `Dataset.state_dict`."""
        return save_state(self._stage, self._tracker)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from `state`."""
        load_state(self._stage, self._tracker, state)

    def __repr__(self) -> str:
        return f"<PreparedLoader {self._stage.describe_chain()}>"


def _warn_if_states_differ(stage: Stage) -> None:
    own = fingerprint(stage), [seed.value for seed in stage.facts.seeds]
    if any(each != own for each in gather_object([own])):
        warnings.warn(
            "each process has its own shard or seed, but save_state keeps the position of the "
            "first alone; leave out shard() and give a seed, or save state_dict() in each process",
            stacklevel=3,
        )


def _gather(tensor: Any) -> Any:
    is_ours = isinstance(GradientState().active_dataloader, ActiveLoop)
    return gather_rows(tensor) if is_ours else gather(tensor)
