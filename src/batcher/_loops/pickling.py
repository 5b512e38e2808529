"""A dataset as the recipe that makes it again, so that a pickle does not depend on internals.

Format 1 is the kind of each stage with its `arguments`, and the dataset's tracker. Every later
release has to load it, so the classes that those may hold stay importable where they are.
"""

from __future__ import annotations

from typing import Any

from batcher._loops.tracker import Tracker
from batcher._pickled import find
from batcher._stages.stage import Stage

FORMAT = 1

Recipe = list[tuple[str, tuple[Any, ...]]]


def reduce(cls: type, stage: Stage, tracker: Tracker) -> tuple[Any, ...]:
    recipe = [(type(each).__name__, each.arguments) for each in stage.chain()]
    return restore, (FORMAT, cls, recipe, tracker)


def restore(version: int, cls: type, recipe: Recipe, tracker: Tracker) -> Any:
    if version != FORMAT:
        raise ValueError(
            f"this dataset was pickled in format {version}, but this release reads format "
            f"{FORMAT}; upgrade batcher"
        )
    (kind, arguments), *rest = recipe
    stage = find(kind)(*arguments)
    for kind, arguments in rest:
        stage = find(kind)(stage, *arguments)
    dataset: Any = object.__new__(cls)
    dataset._stage, dataset._tracker = stage, tracker
    return dataset
