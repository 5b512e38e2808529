"""The source that holds one pass of another chain in memory."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from batcher._columns.column import ArrayRows
from batcher._columns.kinds import kind_of
from batcher._columns.snapshot import snapshot
from batcher._core import Span
from batcher._runtime.loop import Loop
from batcher._stages.collecting import no_rows, one_batch, read_pass
from batcher._stages.facts import ElementSpec, Facts, Ranks
from batcher._stages.fingerprint import file_groups, fingerprint, unnested
from batcher._stages.keys import pin_seeds
from batcher._stages.stage import Downstream, Request, ResumesBySkipping, Stage
from batcher._tables.columnar import Columns
from batcher._tables.joining import join
from batcher._tables.mapped import Mapped
from batcher._tables.objects import ElementTable, Objects
from batcher._tables.schema import Schema
from batcher._tables.stacking import stack
from batcher._tables.table import Block
from batcher._values.arrays import NUMBERS
from batcher._values.seeds import digest
from batcher._values.structure import Path, flatten, paths


class Cache(ResumesBySkipping):
    """A source of `data`, which is columns, or a list of elements if it is `boxed`.

    `history` is what must still be known of the chain that was cached. Pickles hold its keys, and
    those of format 1 lack some.
    """

    name = "cache"

    def __init__(self, data: Any, boxed: bool, history: dict[str, Any]) -> None:
        super().__init__()
        self.arguments, self.origin = (data, boxed, history), unnested(history["origin"])
        self._file_groups: list[list[str]] = history.get("files", [])
        spec = None
        if boxed:
            elements = Objects(data, Span(range(len(data))))
            self.block = Mapped(_copies, [elements.whole()], borrowed=False).whole()
            elements.stored = True
        else:
            table = Columns.of(data)
            sizes = history.get("list_sizes", {})
            pairs = zip(paths(table.tree), table.specs, strict=True)
            specs = [each._replace(list_size=sizes.get(path)) for path, each in pairs]
            self.block, spec = table.whole(), ElementSpec(table.tree, specs)
        self.block.table.stored = True
        self.facts = Facts(
            length=len(self.block),
            indexed=True,
            spec=spec,
            batch_axes=history["batch_axes"],
            masks=history["masks"],
            unseeded=history["unseeded"],
            branch=history["branch"],
            ranks=_ranks_in(history),
            ragged=history.get("ragged", {}),
            skips=history.get("skips", 0),
            is_combined=history.get("is_combined", False),
            lineage=(*history["earlier"], self.name),
        )

    def settings(self) -> dict[str, Any]:
        return {"of": self.origin, "rows": self.facts.length}

    def file_groups(self) -> list[list[str]]:
        return self._file_groups

    def whole_pass(self, request: Request) -> list[Block]:
        return [self.block]


def _copies(block: Block) -> Iterator[Any]:
    return map(_copy, block)


def _copy(element: Any) -> Any:
    try:
        return deepcopy(element)
    except TypeError:  # A memoryview, for one, cannot be deep-copied.
        return snapshot(element)


def cache(stage: Stage, loop: Loop) -> Cache:
    """Read the pass of `loop` into memory."""
    facts, history = stage.facts, _history(stage, loop)
    blocks = read_pass(stage, loop, "cached")
    pin_seeds(facts)
    if not blocks:
        boxed = facts.spec is None or bool(facts.batch_axes)
        return Cache([] if boxed else no_rows(facts.spec, False), boxed, history)
    block = join(blocks)
    if not isinstance(block.table, ElementTable):
        return Cache(one_batch(block), False, history)
    # Columns are faster than a list, but are used only if they give back the same elements.
    elements = list(block.iter_owned())
    if not facts.batch_axes and all(map(_is_columnar, flatten(elements[0])[1])):
        table = stack(elements, block.numbers, Schema(ragged=facts.ragged_by_name()))
        if not any(spec.kind.needs_padding for spec in table.specs):
            return Cache(one_batch(table.whole()), False, history)
    return Cache(elements, True, history)


def _history(stage: Stage, loop: Loop) -> dict[str, Any]:
    facts = stage.facts
    origin = unnested(".".join(fingerprint(stage, Downstream(passes_marks_on=False))))
    if (first := stage.chain()[0]).combines:
        # An input may be a cache too, and text that is quoted again and again doubles each time.
        origin = f"{first.name} {digest(origin.encode())}"
    if facts.seeds:
        origin += f" with seeds {[seed.value for seed in facts.seeds]}"
    if facts.varies:
        origin += f" in epoch {loop.epoch}"
    return {
        "origin": origin,
        "unseeded": facts.unseeded,
        "branch": facts.branch,
        "batch_axes": facts.batch_axes,
        "masks": facts.masks,
        "ranks": int(facts.ranks),
        "ragged": dict(facts.ragged),
        "list_sizes": _list_sizes(facts.spec) if facts.spec else {},
        "skips": facts.skips + facts.has_failures,
        "is_combined": facts.is_combined,
        "files": file_groups(stage),
        "earlier": list(facts.lineage),
    }


def _list_sizes(spec: ElementSpec) -> dict[Path, int]:
    """The lengths that a source declared for its lists, which the cached data does not show."""
    pairs = zip(paths(spec.tree), spec.specs, strict=True)
    return {path: each.list_size for path, each in pairs if each.list_size is not None}


def _ranks_in(history: dict[str, Any]) -> Ranks:
    """Pickles of format 1 do not say, but have only one chain, whose stages show it."""
    if "ranks" in history:
        return Ranks(history["ranks"])
    if "shard" in history["earlier"] or "distribute" in history["branch"]:
        return Ranks.SHARED_OUT
    return Ranks.ONE if "distribute" in history["earlier"] else Ranks.UNNAMED


def _is_columnar(value: Any) -> bool:
    if (kind := kind_of(value)) is not None:
        return not isinstance(kind, ArrayRows)  # Only then is such a value a row, and not a batch.
    return isinstance(value, (np.ndarray, np.generic, str, bytes, *NUMBERS))
