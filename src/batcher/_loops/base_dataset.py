"""What a dataset is inside: a stage, and the tracker of its loops.

Users see neither, so both are private attributes. The rest of batcher reaches them from here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, TypeVar

from batcher._loops.tracker import EpochCounter, Tracker
from batcher._stages.stage import Stage

D = TypeVar("D", bound="BaseDataset")


class BaseDataset:
    _stage: Stage
    _tracker: Tracker
    _overrides_iter: Callable[[], bool]
    __iter__: Callable[..., Iterator[Any]]

    def __copy__(self: D) -> D:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _tracker=copy(self._tracker))
        return twin


def stage_of(dataset: BaseDataset) -> Stage:
    return dataset._stage


def tracker_of(dataset: BaseDataset) -> Tracker:
    return dataset._tracker


def has_own_loop(dataset: BaseDataset) -> bool:
    """Whether a user's subclass defines `__iter__`, which a framework must then not go around."""
    return dataset._overrides_iter()


def own_attributes(dataset: BaseDataset) -> dict[str, Any]:
    """The attributes that a user or a subclass has added."""
    return {k: value for k, value in vars(dataset).items() if k not in ("_stage", "_tracker")}


def assemble(dataset: D, stage: Stage, tracker: Tracker) -> D:
    dataset._stage, dataset._tracker = stage, tracker
    return dataset


def derive(cls: type[D], stage: Stage, *parents: BaseDataset) -> D:
    """A new dataset of `stage`, which was made from the datasets `parents`.

    The first stage that varies by epoch counts the epochs of all that are made from it. A cache
    or a combination of inputs starts a count of its own.
    """
    trackers = tuple(map(tracker_of, parents))
    shares_count = stage.parents and not stage.combines and stage.parent.facts.varies
    counter = trackers[0].counter if shares_count else EpochCounter()
    return assemble(object.__new__(cls), stage, Tracker(counter, trackers))
