"""What two chains must share for a position in one to mean the same in the other."""

from __future__ import annotations

import re
from ast import literal_eval
from contextlib import suppress

from batcher._stages.order.subset import Subset
from batcher._stages.stage import ResumesBySkipping, Stage, as_call

_CACHE = re.compile(r"""cache\(of=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"), rows=(\d+)\)""")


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
            entries.append(as_call(each.name, settings))
        elastic = elastic and not is_batch and not isinstance(each, ResumesBySkipping | Subset)
        later.add(each.name)
    return entries[::-1]


def unnested(chain: str) -> str:
    """`cache(of='a', rows=1).b` as `a.cache(rows=1).b`.

    Quoting a cache within a cache would double the text at every level. Some stored states and
    pickles have it so, and this gives them and new ones one spelling.
    """
    rest = ""
    with suppress(SyntaxError, ValueError):  # such text is no chain's, and will match none
        while found := _CACHE.match(chain):
            inner = literal_eval(found[1])
            chain, rest = inner, f".cache(rows={found[2]}){chain[found.end() :]}{rest}"
    return chain + rest
