"""Draws with replacement."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import AliasTable, Draws
from batcher._stages.checks import require_indexed
from batcher._stages.keys import Keys
from batcher._stages.stage import Request, ResumesBySkipping, Stage
from batcher._tables.table import Block
from batcher._values.arguments import describe, optional_integer
from batcher._values.arrays import one_per_row
from batcher._values.seeds import Seed, digest


class Sample(ResumesBySkipping):
    name = "sample"
    takes_failures = True

    def __init__(self, parent: Stage, count: int | None, weights: Any, seed: Seed) -> None:
        super().__init__(parent)
        rows = require_indexed(parent, "sample")
        count = optional_integer("num_samples", count)
        if count and not rows:
            raise ValueError(f"cannot draw {count} samples from a dataset with no rows")
        if weights is not None and parent.facts.reorders:
            raise ValueError(
                "weights belong to rows in a fixed order, but these change order every epoch; "
                "call sample on the rows themselves, before any shuffle or other sample"
            )
        self.weights = None if weights is None else _checked_weights(weights, rows)
        self.alias_table = None if self.weights is None else AliasTable(self.weights)
        self.seed, self.keys = seed, Keys(self, seed)
        self.length = rows if count is None else count
        self.facts = self.keys.added_to(self.facts)._replace(
            length=self.length, indexed=True, varies=True, reorders=True
        )
        self.arguments = self.length, self.weights, seed

    def settings(self) -> dict[str, Any]:
        return {"num_samples": self.length, "weights": self._digest}

    @cached_property
    def _digest(self) -> str | None:
        return None if self.weights is None else digest(self.weights.astype("<f8", copy=False))

    def whole_pass(self, request: Request) -> Iterator[Block]:
        key = self.keys.key(request.loop, request.epoch)
        for block in self.parent.blocks(request.with_access(request.access.scattered())):
            yield block.pick(Draws(self.length, len(block), key, self.alias_table))


def _checked_weights(weights: Any, rows: int) -> NDArray[np.float64]:
    given = one_per_row(weights, "weights", rows)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"weights must be real numbers, got {describe(given)}")
    array = given.astype(np.float64, order="C")
    usable = np.isfinite(array) & (array >= 0)
    if not usable.all():
        row = usable.argmin()
        raise ValueError(f"weights must be finite and not negative, but row {row} has {array[row]}")
    if not array.any():
        raise ValueError("weights are all zero; give at least one row a positive weight")
    return array
