"""A dataset as the recipe that makes it again, so that a pickle does not depend on internals.

Format 1 is the kind of each stage with its `arguments`, and the dataset's tracker. Every later
release has to load it, so the classes that those may hold stay importable where they are.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from batcher import stages
from batcher.epochs import Tracker
from batcher.stages.base import KINDS, Stage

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
    from pkgutil import iter_modules

    for module in iter_modules(stages.__path__):  # which puts its stages in KINDS
        import_module(f"{stages.__name__}.{module.name}")
    (kind, arguments), *rest = recipe
    stage = KINDS[kind](*arguments)
    for kind, arguments in rest:
        stage = KINDS[kind](stage, *arguments)
    dataset: Any = object.__new__(cls)
    dataset._stage, dataset._tracker = stage, tracker
    return dataset
