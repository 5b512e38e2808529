"""What a loop warns of when it starts: the ways in which rows could be doubled or lost."""

from __future__ import annotations

from typing import Any

from batcher._runtime.loop import Loop
from batcher._runtime.peers import batcher_warning, chain_warning
from batcher._stages.facts import Facts, Ranks


def claim_hazards(facts: Facts, last_loop: Loop | None, last_share: tuple[Any, ...]) -> list[str]:
    """What the last claim of an epoch would do to a loop that claims the next one."""
    hazards = []
    look = last_loop if last_loop and last_loop.is_look else None
    if look and look.is_resumed:
        hazards.append(
            "a loop that was dropped after one element, as by next(iter(...)), used up the "
            "loaded state, so this loop does not resume; look with peek(), or load afterwards"
        )
    elif look and facts.varies and facts.is_divided:
        hazards.append(
            "a loop that was dropped after one element, as by next(iter(...)), claimed an "
            "epoch, so unless every rank looked, rows are doubled and lost; look with peek(), "
            "or call set_epoch on every rank before each loop"
        )
    if facts.share and last_share not in ((), facts.share):
        hazards.append(
            "another part of this dataset was looped over in an earlier epoch, so the parts "
            "may overlap; call set_epoch with the same epoch before the loop over each part"
        )
    return hazards


def rank_hazards(facts: Facts) -> list[str]:
    """Whether this process is one of several that would all get every row."""
    if facts.assumes_one_process:
        warning = batcher_warning()
        return [warning] if warning and facts.ranks is not Ranks.SHARED_OUT else []
    warning = chain_warning() if facts.batch_axes else None
    return [warning] if warning and facts.ranks is Ranks.UNNAMED else []
