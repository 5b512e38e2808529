"""Rows into batches. This only draws their bounds; the rows are copied when a batch is due."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from batcher._runtime.cpus import background_threads
from batcher._runtime.marks import Mark, Marks
from batcher._stages.batching.batching import Batching
from batcher._stages.facts import Facts
from batcher._stages.stage import Downstream, Request, Stage, as_call
from batcher._tables.backlog import Backlog
from batcher._tables.batches import Batches, Collation, EvenBatches
from batcher._tables.failures import SoundRows
from batcher._tables.joining import join
from batcher._tables.schema import SameShape, Schema
from batcher._tables.table import Block
from batcher._values.arguments import integer


class Batch(Batching):
    name = "batch"
    takes_failures = True
    goes_by_position = True
    stacks_rows = True  # False if a batch need not have the columns of its rows.

    def __init__(
        self, parent: Stage, size: int, drop: bool, pad: bool, num_threads: int | None
    ) -> None:
        self.size = integer("batch_size", size, 1)
        super().__init__(parent, drop, pad, num_threads)
        self.arguments = self.size, self.drop, self.pad, self.num_threads
        row, rows = parent.facts.spec, parent.facts.length
        is_even = self.drop or self.pad or (rows is not None and rows % self.size == 0)
        may_be_short = parent.facts.has_failures and not self.pad
        self.even_size = self.size if is_even and not may_be_short else None
        is_known = not _stacks_objects(parent.facts)
        self.facts = self.facts._replace(
            spec=self.batched(row, self.even_size) if row and is_known else None,
            length=None if rows is None else self.count(rows),
            has_failures=False,
            skips=parent.facts.skips + may_be_short,
        )
        self.ragged = parent.facts.ragged_by_name()

    def count(self, rows: int) -> int:
        """How many batches that many rows make."""
        return rows // self.size if self.drop else -(-rows // self.size)

    def check_world_size(self, world_size: int) -> None:
        if self.size < world_size:
            raise ValueError(
                f"batches of {self.size} cannot give each of {world_size} ranks a row; "
                "batch takes the size over all ranks"
            )

    def leftover_rows(self, position: tuple[int, Mark] | None = None) -> int:
        rows = self.parent.facts.length if position is None else self.parent.remaining(*position)
        return (rows or 0) % self.size

    def for_ranks(self, world_size: int, scale: int) -> Batch:
        return type(self)(self.parent, self.size * scale, *self.arguments[1:])

    def collation(self) -> Collation:
        """How the batches of one pass are made."""
        same_shape = SameShape.IN_BATCH if self.parent.facts.batch_axes else SameShape.IN_PASS
        schema = Schema(same_shape, self.ragged)
        return Collation(schema, self.pad, background_threads(self.num_threads))

    def table(self, rows: Block, numbers: range, size: int, collation: Collation) -> EvenBatches:
        return Batches(rows, numbers, size, collation)

    def blocks(self, request: Request) -> Iterator[Block]:
        collation, made = self.collation(), 0
        if self.parent.facts.has_failures:
            sound_rows = SoundRows(collation.schema, partial(self._pass_again, request))
            collation = collation._replace(sound_rows=sound_rows)
        blocks = self.parent.blocks(self.of_rows(request).with_demand(request.demand * self.size))
        for rows, count, marks in self._cut(blocks):
            size = self.size if self.pad else len(rows) // count
            yield self.table(rows, range(made, made + count), size, collation).whole(marks)
            made += count

    def _pass_again(self, request: Request) -> Iterator[Block]:
        """The rows from the start of the pass, or none if that would read a stream twice."""
        if self.parent.facts.lazy:
            yield from self.parent.blocks(request.at(request.epoch, None).with_demand(1))

    def _cut(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, int, Marks]]:
        """Yield rows that make equal batches, how many they make, and each batch's mark."""
        size = self.size
        unfinished = Backlog()
        for block in blocks:
            if unfinished.count:
                missing = size - unfinished.count
                if len(block) < missing:
                    unfinished.add(block)
                    continue
                yield _one_batch([*unfinished.take(), block.slice(0, missing)])
                block = block.slice(missing)
            count, rest = divmod(len(block), size)
            if count:
                yield block.slice(0, count * size), count, block.marks.every(size)
            if rest:
                unfinished.add(block.slice(count * size))
        if unfinished.count and not self.drop:
            yield _one_batch(unfinished.take())

    def counting_stage(self, parents: Sequence[Stage]) -> Stage:
        return Batch(parents[0], self.size, self.drop, False, 0)

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        rows = self.parent.remaining(epoch, mark)
        return None if rows is None else self.count(rows)

    def settings(self) -> dict[str, Any]:
        return {"batch_size": self.size, **self.remainder_settings()}

    def fingerprint_entry(self, downstream: Downstream) -> str:
        """A batch has the mark of its last row, which means the same for any batch size."""
        return as_call(self.name, {} if downstream.passes_marks_on else self.settings())

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return downstream._replace(passes_marks_on=False)


def _stacks_objects(facts: Facts) -> bool:
    """Whether the elements are ragged or sparse batches, a batch of which is an object array."""
    specs = facts.spec.specs if facts.spec and facts.batch_axes else []
    return not all(spec.kind.is_array for spec in specs)


def _one_batch(blocks: list[Block]) -> tuple[Block, int, Marks]:
    rows = join(blocks)
    return rows, 1, blocks[-1].marks.skip(len(blocks[-1]) - len(rows)).every(len(rows))
