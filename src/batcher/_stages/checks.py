"""What a stage may need of its parent, and the errors that name the stage at fault."""

from __future__ import annotations

from collections.abc import Callable

from batcher._stages.facts import Facts, Ranks
from batcher._stages.stage import Stage
from batcher._values.arguments import LARGEST


def first_stage(stage: Stage, has_fact: Callable[[Facts], bool]) -> Stage:
    """The stage from which `stage` has inherited a fact, or `stage` itself."""
    while parents := [parent for parent in stage.parents if has_fact(parent.facts)]:
        stage = parents[0]
    return stage


def known_length(stage: Stage) -> int:
    """What `len` gives."""
    facts = stage.facts
    if facts.endless:
        raise TypeError("an endless dataset has no length; take() gives it one")
    if facts.length is None or not facts.knows_length:
        cause = first_stage(stage, lambda facts: not facts.knows_length)
        raise TypeError(
            f"the length is unknown after {cause.title}; count() reads the dataset to find it, "
            "and cache() keeps what it reads"
        )
    if facts.length > LARGEST:
        raise OverflowError(f"the dataset has {facts.length} elements, more than len() can give")
    return facts.length


def require_indexed(stage: Stage, action: str, remedy: str = "") -> int:
    """The length of `stage`, whose rows `action` must be able to reach by number."""
    if stage.facts.indexed:
        assert stage.facts.length is not None
        return stage.facts.length
    cause = first_stage(stage, lambda facts: not facts.indexed)
    raise ValueError(
        f"{action} needs rows that can be reached by number, but they are streamed from "
        f"{cause.title} on; do it before that stage, or call cache() first{remedy}"
    )


def as_one_of_several(stage: Stage, index: int, count: int, ranks: Ranks) -> Facts:
    """The facts of `stage`, which keeps part `index` of the parts for `count` ranks."""
    facts = stage.facts._replace(ranks=max(stage.facts.ranks, ranks))
    if count == 1:
        return facts
    if facts.unseeded:
        raise ValueError(
            f"{facts.unseeded} with seed=None comes before {stage.name}, so ranks would disagree "
            "on the order, and rows be doubled and lost; pass the same seed on every rank"
        )
    share = ((stage.name, index, count),) if facts.varies else ()
    return facts._replace(branch=(*facts.branch, stage.name, index), share=facts.share + share)
