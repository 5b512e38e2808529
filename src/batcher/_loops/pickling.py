"""A dataset as the recipe that makes it again, so that a pickle does not depend on internals.

Format 2 lists each stage once, after its parents: its name in `batcher._pickled`, its `arguments`
and the indices of its parents. The trackers of the dataset and its ancestors come with it. Format 1
has only one chain, so it gives no indices, and only the dataset's own tracker.
"""

from __future__ import annotations

from typing import Any

from batcher._loops.base_dataset import BaseDataset, assemble, own_attributes, stage_of, tracker_of
from batcher._loops.tracker import Position, Tracker
from batcher._pickled import ByName, find, name_of
from batcher._runtime.marks import Mark
from batcher._stages.stage import Stage

FORMAT = 2


def reduce(dataset: BaseDataset) -> tuple[Any, ...]:
    stages, tracker = stage_of(dataset).upstream(), tracker_of(dataset)
    index = {stage: at for at, stage in enumerate(stages)}
    nodes = [
        (name_of(type(stage)), stage.arguments, [index[parent] for parent in stage.parents])
        for stage in stages
    ]
    # With the oldest first, pickle need not recurse through a long line of ancestors.
    trackers = [tracker, *tracker.ancestors()][::-1]
    return ByName.of(restore), (FORMAT, type(dataset), nodes, trackers), own_attributes(dataset)


def restore(version: int, cls: type[BaseDataset], nodes: list[Any], trackers: Any) -> BaseDataset:
    if version == 1:
        nodes = [(*node, [at - 1] if at else []) for at, node in enumerate(nodes)]
        trackers = [_upgraded_tracker(trackers)]
    elif version != FORMAT:
        raise ValueError(
            f"this dataset was pickled in format {version}, but this release reads formats up to "
            f"{FORMAT}; upgrade batcher"
        )
    stages: list[Stage] = []
    for name, arguments, parents in nodes:
        stages.append(find(name).build([stages[at] for at in parents], arguments))
    return assemble(object.__new__(cls), stages[-1], trackers[-1])


def _upgraded_tracker(newest: Tracker) -> Tracker:
    """In format 1, a tracker or a mark has one parent or None, where it now has a tuple."""
    tracker = newest
    while tracker is not None and "parent" in vars(tracker):
        parent = vars(tracker).pop("parent")
        vars(tracker).pop("latest", None)
        tracker.parents = () if parent is None else (parent,)
        tracker.loaded, tracker.copied = map(_upgraded_position, (tracker.loaded, tracker.copied))
        tracker = parent
    return newest


def _upgraded_position(position: Position | None) -> Position | None:
    return position and Position(position.epoch, position.mark and _upgraded_mark(position.mark))


def _upgraded_mark(mark: Any) -> Mark:
    return Mark(mark.epoch, mark.offset, (_upgraded_mark(mark.parents),) if mark.parents else ())
