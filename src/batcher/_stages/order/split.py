"""Disjoint parts that cover the rows and never change."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import Listed, Order, Span, permutation
from batcher._stages.checks import first_stage, require_indexed
from batcher._stages.keys import Keys, pin_seeds
from batcher._stages.order.rounding import round_shares
from batcher._stages.stage import Request, ResumesBySkipping, Stage, chunking_of_subset
from batcher._tables.store import Chunking
from batcher._tables.table import Block
from batcher._values.arguments import describe, flag
from batcher._values.arrays import one_per_row
from batcher._values.seeds import Seed, derive_key, digest

Integers = NDArray[np.int64]


class Part(ResumesBySkipping):
    """Part `index` of a split into parts of `counts` rows. With no `seed`, it is contiguous."""

    name = "split"
    takes_failures = True

    def __init__(
        self,
        parent: Stage,
        index: int,
        counts: list[int],
        seed: Seed | None,
        classes: Integers | None,
        rows: Order | None = None,
    ) -> None:
        super().__init__(parent)
        self.arguments = index, counts, seed, classes
        self.rows = _divide(parent, counts, seed, classes)[index] if rows is None else rows
        branch = (*self.facts.branch, self.name, index)
        self.facts = self.facts._replace(length=counts[index], indexed=True, branch=branch)
        if seed is not None:
            self.seed, self.facts = seed, Keys(self, seed).added_to(self.facts)
        pin_seeds(self.facts)
        self._settings: dict[str, Any] = {"sizes": counts, "part": index}
        if classes is not None:
            self._settings["stratify"] = digest(classes.astype("<i8"))

    def settings(self) -> dict[str, Any]:
        return self._settings

    def chunking(self) -> Chunking | None:
        return chunking_of_subset(self.parent, self.rows)

    def whole_pass(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield block.pick(self.rows)


def split(parent: Stage, sizes: Any, shuffle: bool, seed: int | None, stratify: Any) -> list[Part]:
    rows = require_indexed(parent, "split")
    if parent.facts.varies:
        cause = first_stage(parent, lambda facts: facts.varies)
        raise ValueError(
            f"the rows vary by epoch after {cause.name}(), so the parts of a split would not stay "
            f"as they are; call split first, and {cause.name} on each part"
        )
    counts = _counts(sizes, rows)
    chosen = Seed(seed) if flag("shuffle", shuffle) else None
    if stratify is not None and chosen is None:
        raise ValueError("stratify needs shuffle=True: contiguous parts leave no choice of rows")
    classes = None if stratify is None else _classes(stratify, rows)
    orders = _divide(parent, counts, chosen, classes)
    return [Part(parent, i, counts, chosen, classes, order) for i, order in enumerate(orders)]


def _counts(sizes: Any, rows: int) -> list[int]:
    """The number of rows in each part."""
    given = (
        list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, dict | set) else None
    )
    if given is None or not all(isinstance(n, Real) and not isinstance(n, bool) for n in given):
        raise TypeError(
            f"sizes must be counts or fractions, such as [0.8, 0.2], got {describe(sizes)}"
        )
    if not all(size >= 0 for size in given):
        raise ValueError(f"sizes must not be negative or NaN, got {given}")
    if all(isinstance(size, Integral) for size in given):
        counts = [int(size) for size in given]
        if sum(counts) != rows or not counts:
            raise ValueError(f"sizes {counts} add up to {sum(counts)}, but there are {rows} rows")
        return counts
    if not math.isclose(total := sum(map(float, given)), 1, abs_tol=1e-6):
        raise ValueError(f"fractions {given} add up to {total:.7g}, but must add up to 1")
    # 0.1 is read as exactly a tenth, so that equal remainders compare equal.
    shares = [Fraction(str(size)).limit_denominator(10**12) for size in given]
    exact = [rows * share / sum(shares) for share in shares]
    counts = [math.floor(share) for share in exact]
    by_remainder = sorted(range(len(counts)), key=lambda part: counts[part] - exact[part])
    for part in by_remainder[: rows - sum(counts)]:
        counts[part] += 1
    return counts


def _classes(stratify: Any, rows: int) -> Integers:
    """Number the labels by first appearance, so that their values have no say in the split."""
    labels = one_per_row(stratify, "stratify", rows)
    try:
        _, first, classes = np.unique(labels, return_index=True, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"stratify must hold labels of one type, none missing: {error}") from None
    return np.argsort(np.argsort(first))[classes].astype(np.int64)


def _divide(
    parent: Stage, counts: list[int], seed: Seed | None, classes: Integers | None
) -> list[Order]:
    """The rows of each part, in ascending order. With `classes`, each class is shared fairly."""
    if seed is None:
        starts = [sum(counts[:part]) for part in range(len(counts))]
        return [Span(range(start, start + n)) for start, n in zip(starts, counts, strict=True)]
    key = derive_key(Part.name, parent.facts.lineage.count(Part.name), seed.value)
    try:
        rows = permutation(sum(counts), key).to_array()
    except MemoryError:
        raise MemoryError(
            f"a shuffled split lists all {sum(counts):,} rows; shuffle=False lists none"
        ) from None
    quotas = np.array([counts])
    if classes is not None and len(rows):
        rows = rows[np.argsort(classes[rows], kind="stable")]
        quotas = round_shares(np.bincount(classes), counts, key)
    parts = np.empty(len(rows), np.int32)
    parts[rows] = np.repeat(np.tile(np.arange(len(counts)), len(quotas)), quotas.ravel())
    return [Listed(np.flatnonzero(parts == part)) for part in range(len(counts))]
