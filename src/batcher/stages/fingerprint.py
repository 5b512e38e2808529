"""What two chains must share for a position in one to mean the same in the other."""

from __future__ import annotations

from batcher.stages.base import Counting, Stage, spell
from batcher.stages.subset import Subset


def fingerprint(stage: Stage, elastic: bool = True) -> list[str]:
    """States hold this text, so its spelling for an existing chain may never change.

    `elastic` holds, going upstream, while the marks that reach the loop count rows, whatever the
    batches are.
    """
    entries: list[str] = []
    later: set[str] = set()
    for each in reversed(stage.chain()):
        settings = dict(each.settings())
        if each.name == "distribute" and not later & {"filter", "unbatch"}:
            del settings["rank"]
        is_batch = each.name in ("batch", "padded_batch")
        if elastic and (is_batch or (each.name == "repeat" and "repeat" not in later)):
            settings = {}
        if each.name != "prefetch" and not (elastic and each.name == "distribute"):
            entries.append(spell(each.name, settings))
        elastic = elastic and not is_batch and not isinstance(each, Counting | Subset)
        later.add(each.name)
    return entries[::-1]
