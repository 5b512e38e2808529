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
from accelerate.utils import gather

from batcher.arguments import describe, integer
from batcher.dataset import Dataset
from batcher.epochs import Position, Tracker
from batcher.feed import open_feed
from batcher.huggingface.gathering import gather_rows, total
from batcher.huggingface.sharing import share_of
from batcher.huggingface.skipping import SkippableLoader
from batcher.seeds import LARGEST_SEED
from batcher.stages.base import Stage, known_length
from batcher.state import load_state, save_state
from batcher.structure import flatten


def prepare(accelerator: Any, loader: Dataset) -> PreparedLoader:
    """`loader` as `accelerator.prepare` would return a `DataLoader`.

    Every process calls it with the same loader, and gets its own part of each global batch, as
    tensors on its device. `accelerator.save_state` and `load_state` then include the position.

    Parameters
    ----------
    accelerator
        An `accelerate.Accelerator`.
    loader
        A `Batcher`, or any `Dataset` of batches. Its batch size is for each process, or for all
        of them under `split_batches`. One that has its `rank` already keeps it.
    """
    if isinstance(loader, PreparedLoader):
        return loader
    if not isinstance(loader, Dataset):
        raise TypeError(
            f"prepare takes a Batcher or a Dataset, got {describe(loader)}; pass models, "
            "optimizers and DataLoaders to accelerator.prepare"
        )
    stage = share_of(loader._stage, accelerator, equal_steps=True)
    prepared = PreparedLoader(stage, loader._tracker, accelerator.device)
    accelerator.register_for_checkpointing(prepared)
    if accelerator.num_processes > 1:
        accelerator.gather = _gather
    return prepared


class Phase(Enum):
    """Which batch a loop has handed out last."""

    BEFORE_LAST = auto()  # reading ahead finds the end: to AT_LAST
    AT_LAST = auto()


class ActiveLoop:
    """What `GradientState` knows of a loop."""

    def __init__(self, device: Any) -> None:
        self.phase, self.device, self.real_rows = Phase.BEFORE_LAST, device, 0

    @property
    def end_of_dataloader(self) -> bool:
        return self.phase is Phase.AT_LAST

    @cached_property
    def remainder(self) -> int:
        """The real rows of the last global batch. Every process asks for it when it gathers."""
        return total(self.real_rows, self.device)

    @contextmanager
    def listed(self) -> Iterator[ActiveLoop]:
        state = GradientState()
        state._add_dataloader(self)
        try:
            yield self
        finally:
            if state.initialized:  # a new Trainer clears it
                state._remove_dataloader(self)


class PreparedLoader(SkippableLoader):
    """This process's batches. It shares its epochs and position with the dataset it came from."""

    def __init__(self, stage: Stage, tracker: Tracker, device: Any) -> None:
        self._stage, self._tracker, self._device = stage, tracker, device

    def __len__(self) -> int:
        return known_length(self._stage)

    def batches(self, skip: int = 0) -> Iterator[Any]:
        """The next loop, less `skip` batches. A loaded position stands for those."""
        stage, tracker = self._stage, self._tracker
        done = skip
        if tracker.loaded is not None:
            position, next_epoch, counts = tracker.place()
            if position.epoch is not None:
                done = counts.get("steps", skip)
                if skip not in (0, done) and not stage.endless:
                    warnings.warn(
                        f"{skip} batches were to be skipped, but the loaded state is {done} into "
                        "its loop; the loop goes on from the state, which needs no skipping",
                        stacklevel=2,
                    )
                skip = 0
            elif skip and skip == counts.get("steps"):  # the whole of a loop that has ended
                tracker.load(Position(), next_epoch)
                return
        feed = open_feed(stage, tracker, skip)
        feed.loop.count_steps(done)
        feed.loop.may_be_look = not stage.endless
        try:
            with ActiveLoop(self._device).listed() as active:
                for batch in feed.elements(feed.used):
                    if not stage.endless:
                        feed.read_ahead(feed.used + 2)
                    feed.use(feed.used + 1)
                    if feed.loop.is_used_up:
                        active.phase, active.real_rows = Phase.AT_LAST, real_rows(batch, stage)
                    yield batch
        finally:
            feed.pause()

    def set_epoch(self, epoch: int) -> None:
        """As `Dataset.set_epoch`, but endless data carries on."""
        tracker = self._tracker
        if not (self._stage.endless and (tracker.feed or tracker.loaded)):
            tracker.set_epoch(integer("epoch", epoch, 0, LARGEST_SEED))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed out. After a loop's last, the next loop's start."""
        return save_state(self._stage, self._tracker)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from `state`."""
        load_state(self._stage, self._tracker, state)

    def __repr__(self) -> str:
        return f"<PreparedLoader {'.'.join(map(repr, self._stage.chain()))}>"


def real_rows(batch: Any, stage: Stage) -> int:
    """The rows of `batch` that are not padding. 0 if it has no column with rows."""
    if stage.masks:
        return int(batch[1].sum())
    return next((len(leaf) for leaf in flatten(batch)[1] if getattr(leaf, "shape", ())), 0)


def _gather(tensor: Any) -> Any:
    is_ours = isinstance(GradientState().active_dataloader, ActiveLoop)
    return gather_rows(tensor) if is_ours else gather(tensor)
