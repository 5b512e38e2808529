"""The stage of `map_images`, which gives each row a ticket and hands it to a pipeline.

A row's *ticket* is a number that decides its draws. It is a key of the seed and the epoch, plus the
offset in the row's mark, so it is the same however the rows are batched and shared out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from batcher._columns.column import Spec
from batcher._columns.files import FileColumn
from batcher._core import Span, Tree
from batcher._images.batches import BatchWork
from batcher._images.pipeline import Pipeline
from batcher._images.steps import Step
from batcher._images.table import Images
from batcher._images.work import ImageWork
from batcher._runtime.loop import Loop
from batcher._stages.batching.batch import Batch
from batcher._stages.batching.distribute import Distribute
from batcher._stages.facts import ElementSpec, Facts
from batcher._stages.keys import Keys
from batcher._stages.order.repeat import Repeat
from batcher._stages.order.subset import Subset
from batcher._stages.placeholders import NUMBERS
from batcher._stages.stage import Downstream, OneToOne, Request, Stage, as_call, rebuilt_on
from batcher._stages.transform.prefetch import Prefetch
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block, Table
from batcher._values.arguments import optional_integer, skips_errors, usable_cpus
from batcher._values.seeds import Seed, derive_key
from batcher._values.structure import find_data_column, paths

# Each image takes the GIL a few times, so more threads than this would mostly wait for it.
MOST_DEFAULT_THREADS = 16
# Where marks count batches, the tickets of one lie this far from those of the next.
TICKETS_PER_BATCH = 1 << 20


class MapImages(OneToOne):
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
        self.pipeline, self.column, self.skips = Pipeline(steps), column, skips_errors(on_error)
        self.num_threads = optional_integer("num_threads", num_threads)
        self.arguments = tuple(steps), column, seed, on_error, self.num_threads
        self._unread_tables: WeakKeyDictionary[Table, Table] = WeakKeyDictionary()
        self.result = self.pipeline.result_of(self._source_spec())
        self.before_batch = self._moved_before_batch()
        facts = self.facts._replace(indexed=parent.facts.indexed)
        if self.pipeline.is_random:
            self.seed = seed
            facts = Keys(self, seed).added_to(facts, chooses_rows=False)._replace(varies=True)
        if self.skips and facts.batch_axes:
            facts = facts._replace(skips_rows=facts.skips_rows or not facts.masks)
        elif self.skips:
            facts = facts._replace(has_failures=True)
        self.facts = self._with_new_images(facts)

    def _find(self, tree: Tree) -> int:
        return find_data_column(tree, self.column, self.facts.masks, self.name)[0]

    def _source_spec(self) -> Spec | None:
        """The spec of one image before the steps, as far as it is known."""
        if (element := self.facts.spec) is None:
            return None
        spec = element.specs[self._find(element.tree)]
        spec = spec._replace(shape=spec.shape[self.facts.batch_axes :])
        return None if spec.kind.is_array and None in spec.shape else spec

    def _with_new_images(self, facts: Facts) -> Facts:
        if self.before_batch is not None:
            return facts._replace(spec=self.before_batch.facts.spec)
        element, ragged = facts.spec, dict(facts.ragged_columns())
        if element is None:
            path = self.column if isinstance(self.column, tuple) else (self.column,)
            ragged.pop(() if self.column is None else path, None)
            return facts._replace(ragged=ragged)
        at, specs = self._find(element.tree), list(element.specs)
        ragged.pop(list(paths(element.tree))[at], None)
        if self.result is None or (self.skips and facts.batch_axes and not facts.masks):
            return facts._replace(spec=None, ragged=ragged)
        leading = specs[at].shape[: facts.batch_axes]
        specs[at] = self.result._replace(shape=(*leading, *self.result.shape))
        return facts._replace(spec=ElementSpec(element.tree, specs), ragged=ragged)

    def _moved_before_batch(self) -> Stage | None:
        """The same chain with this stage before its `batch`, if nothing between them looks at rows.

        That chain has the same marks and the same batches, and copies each image only once.
        """
        later: list[Stage] = []
        stage = self.parent
        while True:
            if isinstance(stage, MapImages) and stage.before_batch is not None:
                stage = stage.before_batch
            elif isinstance(stage, Distribute | Repeat | Subset | Prefetch):
                later.insert(0, stage)
                stage = stage.parent
            else:
                break
        if type(stage) is not Batch or stage.parent.facts.batch_axes or stage.parent.facts.masks:
            return None
        threads = stage.num_threads if self.num_threads is None else self.num_threads
        on_rows = self.build([stage.parent], (*self.arguments[:-1], threads))
        return rebuilt_on(on_rows, [stage, *later])

    def settings(self) -> dict[str, Any]:
        return {"steps": list(self.arguments[0])}

    def fingerprint_entry(self, downstream: Downstream) -> str:
        """No step moves a row, so a run can be resumed with others, such as at a larger size."""
        return as_call(self.name, {})

    def blocks(self, request: Request) -> Iterator[Block]:
        if self.before_batch is not None:
            return self.before_batch.blocks(request)
        threads = self.num_threads
        if threads is None:
            # The loop's thread only waits for the images, so they get its CPU as well.
            threads = min(usable_cpus(), MOST_DEFAULT_THREADS)
        work = ImageWork(self.pipeline, self._find, self.result, self.skips, threads, request.loop)
        on_block = self._on_batches if self.facts.batch_axes else self._on_rows
        return (on_block(work, block).whole(block.marks) for block in self.parent.blocks(request))

    def _tickets(self, loop: Loop, block: Block, branch: Sequence[Any], spacing: int = 1) -> range:
        """The first ticket of each element of `block`, whose offsets count for `spacing` each.

        Unlike other keys, this one leaves out how many such stages come before, so that a second
        column draws what the first does.
        """
        epoch, start, step, _ = block.marks
        seed = self.seed and loop.seeds[self.seed]
        # The key lies far enough from both ends of int64 to have any real offset added.
        key = (derive_key(self.name, seed, epoch, *branch) >> 3) + (1 << 61)
        first, step = key + start * spacing, step * spacing
        return range(first, first + step * len(block), step)

    def _on_rows(self, work: ImageWork, block: Block) -> Table:
        tickets = Block(NUMBERS, Span(self._tickets(work.loop, block, self.facts.branch)))
        sources = [Block(self._unread(block.table), block.rows), tickets]
        return Images(work, sources).fastest() if self.result else Mapped(work, sources, False)

    def _unread(self, table: Table) -> Table:
        """`table` with paths in the place of its image files, so that the threads read those."""
        if not isinstance(table, Columns) or self.pipeline.decode is None:
            return table
        at, columns = self._find(table.tree), list(table.columns)
        if not isinstance(files := columns[at], FileColumn):
            return table
        if table not in self._unread_tables:
            columns[at] = files.unread()
            self._unread_tables[table] = Columns(table.tree, columns, table.numbers)
            self._unread_tables[table].stored = table.stored
        return self._unread_tables[table]

    def _on_batches(self, work: ImageWork, block: Block) -> Table:
        """A row gets the ticket that it would have had before `batch`, if the marks count rows."""
        stage, rank, world_size = self.parent, 0, 1
        while isinstance(stage, OneToOne | Repeat):
            if isinstance(stage, Distribute):
                rank, world_size = stage.rank, stage.world_size
            stage = stage.parent
        counts_rows = isinstance(stage, Batch) and self.facts.batch_axes == 1
        spacing = 1 if counts_rows else TICKETS_PER_BATCH
        firsts = self._tickets(work.loop, block, stage.facts.branch, spacing)
        tickets = Columns.of((firsts, np.broadcast_to(firsts.step, len(block)))).whole()
        on_batches = BatchWork(
            work, self.facts.batch_axes, bool(self.facts.masks), rank, world_size
        )
        return Mapped(on_batches, [block, tickets], block.table.borrowed)
