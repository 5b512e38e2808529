"""The stage that hands each image of one column to a pipeline, with the ticket of its row."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from batcher._columns.column import Spec
from batcher._columns.files import FileColumn
from batcher._core import Tree
from batcher._images.batches import BatchWork
from batcher._images.decoded import DecodedImages
from batcher._images.pipeline import Pipeline
from batcher._images.steps import Step
from batcher._images.table import StoredImages
from batcher._images.work import ImageWork
from batcher._runtime.cpus import usable_cpus
from batcher._stages.batching.padded_batch import PaddedBatch
from batcher._stages.facts import ElementSpec, Facts
from batcher._stages.images.moving import opened
from batcher._stages.images.tickets import Tickets
from batcher._stages.keys import Keys
from batcher._stages.stage import Downstream, OneToOne, Request, Stage, as_call, rebuilt_on
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block, Table
from batcher._values.arguments import optional_integer, skips_errors
from batcher._values.seeds import Seed
from batcher._values.structure import Path, find_data_column, paths

# Each image takes the GIL a few times, so more threads than this would mostly wait for it.
MOST_DEFAULT_THREADS = 16


class MapImages(OneToOne):
    """After `batch`, it runs `before_batch` if it can: the same chain with this stage moved."""

    name = "map_images"
    takes_failures = True

    def __init__(
        self,
        parent: Stage,
        steps: Sequence[Step],
        column: Any,
        seed: Seed,
        on_error: str,
        num_threads: int | None,
    ) -> None:
        super().__init__(parent)
        self.pipeline, self.column = Pipeline(steps), column
        self.skips_errors = skips_errors(on_error)
        self.num_threads = optional_integer("num_threads", num_threads)
        self.arguments = tuple(steps), column, seed, on_error, self.num_threads
        self.seed = seed if self.pipeline.is_random else None
        if self.skips_errors and self.facts.batch_axes > 1:
            raise ValueError(
                "a batch of batches cannot leave out one row; call map_images with on_error='skip' "
                "before the second batch"
            )
        self.result = self.pipeline.result_of(self._source_spec())
        self.tickets = Tickets(parent)
        self.before_batch: Stage | None = None
        self._move_before_batch()
        if self.before_batch is None:
            self._check_pairs()
        self.facts = self._with_new_images(self._with_new_rows(self.facts))
        self._unread_tables: WeakKeyDictionary[Table, Table] = WeakKeyDictionary()

    # What is known before a loop

    def _find(self, tree: Tree) -> int:
        return find_data_column(tree, self.column, self.facts.masks, self.name)[0]

    def _path(self) -> Path:
        """The way to the images in a row. With no spec, `column` has to be taken at its word."""
        if (element := self.facts.spec) is not None:
            return list(paths(element.tree))[self._find(element.tree)][self.facts.masks :]
        given = () if self.column is None else self.column
        return given if isinstance(given, tuple) else (given,)

    def _source_spec(self) -> Spec | None:
        """The spec of one image before the steps, as far as it is known."""
        if (element := self.facts.spec) is None:
            return None
        spec = element.specs[self._find(element.tree)]
        spec = spec._replace(shape=spec.shape[self.facts.batch_axes :])
        return None if spec.kind.is_array and None in spec.shape else spec

    def _move_before_batch(self) -> None:
        opening = opened(self.parent, self._path(), _as_run)
        # Images that may differ in size would be padded.
        if opening is None or (isinstance(opening.batch, PaddedBatch) and self.result is None):
            return
        threads = opening.batch.num_threads if self.num_threads is None else self.num_threads
        on_rows = self.build([opening.rows], (*self.arguments[:-1], threads))
        assert isinstance(on_rows, MapImages)
        self.tickets = on_rows.tickets
        self.before_batch = rebuilt_on(on_rows, [opening.batch, *opening.later])

    def _check_pairs(self) -> None:
        """A column that has the random steps of another is most likely its mask."""
        for other in self.parent.chain():
            if not isinstance(other, MapImages) or other.column == self.column:
                continue
            if not (self.seed and other.seed and self.pipeline.draws_like(other.pipeline)):
                continue
            columns = f"columns {other.column!r} and {self.column!r}"
            if self.seed.drawn and other.seed.drawn:
                warnings.warn(
                    f"{columns} have the same random steps but no seed, so they draw differently; "
                    "give an image and its mask one seed, and anything else two",
                    stacklevel=4,
                )
            elif self.seed.value == other.seed.value and (
                self.tickets.numbering != other.tickets.numbering
            ):
                raise ValueError(
                    f"{columns} have one seed but would draw differently, since rows change places "
                    "or are left out between the two calls; make both in a row before batch, or "
                    "give them different seeds"
                )

    def _with_new_rows(self, facts: Facts) -> Facts:
        facts = facts._replace(indexed=self.parent.facts.indexed)
        if self.seed is not None:
            facts = Keys(self, self.seed).added_to(facts, chooses_rows=False)._replace(varies=True)
        if self.skips_errors and not facts.batch_axes:
            return facts._replace(has_failures=True)
        return facts._replace(skips=facts.skips + (self.skips_errors and not facts.masks))

    def _with_new_images(self, facts: Facts) -> Facts:
        if self.before_batch is not None:
            return facts._replace(spec=self.before_batch.facts.spec)
        ragged = {at: each for at, each in facts.ragged_columns().items() if at != self._path()}
        may_be_short = facts.skips > self.parent.facts.skips
        if facts.spec is None or self.result is None or may_be_short:
            return facts._replace(spec=None, ragged=ragged)
        tree, specs = facts.spec.tree, list(facts.spec.specs)
        leading = specs[at := self._find(tree)].shape[: facts.batch_axes]
        specs[at] = self.result._replace(shape=(*leading, *self.result.shape))
        return facts._replace(spec=ElementSpec(tree, specs), ragged=ragged)

    def settings(self) -> dict[str, Any]:
        return {"steps": list(self.arguments[0])}

    def fingerprint_entry(self, downstream: Downstream) -> str:
        """No step moves a row, so a run can be resumed with others, such as at a larger size."""
        return as_call(self.name, {})

    # Running

    def blocks(self, request: Request) -> Iterator[Block]:
        if self.before_batch is not None:
            return self.before_batch.blocks(request)
        loop, threads = request.loop, self.num_threads
        if threads is None:
            # The loop's thread only waits for the images, so they get its CPU as well.
            threads = min(usable_cpus(), MOST_DEFAULT_THREADS)
        work = ImageWork(self.pipeline, self._find, self.result, self.skips_errors, threads, loop)
        seed = None if self.seed is None else loop.seeds[self.seed]
        return (
            self._table(work, block, self.tickets.of(block, seed)).whole(block.marks)
            for block in self.parent.blocks(request)
        )

    def _table(self, work: ImageWork, block: Block, tickets: Block) -> Table:
        if axes := self.facts.batch_axes:
            on_batches = BatchWork(work, axes, bool(self.facts.masks), self.tickets.share)
            return Mapped(on_batches, [block, tickets], block.table.borrowed)
        if self.pipeline.decode:
            block = Block(self._unread(block.table), block.rows)
        if self.result is None:
            return Mapped(work, [block, tickets], borrowed=False)
        if self.pipeline.decode:
            return DecodedImages(work, [block, tickets])
        return StoredImages(work, [block, tickets]).fastest()

    def _unread(self, table: Table) -> Table:
        """`table` with paths in the place of its image files, so that the threads read those."""
        if not isinstance(table, Columns):
            return table
        at, columns = self._find(table.tree), list(table.columns)
        if not isinstance(files := columns[at], FileColumn):
            return table
        if table not in self._unread_tables:
            columns[at] = files.unread()
            self._unread_tables[table] = Columns(table.tree, columns, table.numbers)
            self._unread_tables[table].stored = table.stored
        return self._unread_tables[table]


def _as_run(stage: Stage) -> Stage:
    return (stage.before_batch if isinstance(stage, MapImages) else None) or stage
