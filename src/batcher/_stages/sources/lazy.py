"""`from_tensor_slices` of columns of which some are `Lazy`."""

from __future__ import annotations

from functools import partial
from typing import Any

from batcher._columns.column import Plan, Spec
from batcher._columns.dense import DENSE, ArrayColumn, row_numbers
from batcher._stages.sources.slices import Slices
from batcher._stages.stage import Request
from batcher._tables.chunk_cache import ChunkCache
from batcher._tables.chunked import chunked_table
from batcher._tables.chunks import Chunks, side_by_side
from batcher._tables.columnar import Columns
from batcher._tables.table import Block, Table
from batcher._tables.zipped import Zipper
from batcher._values.structure import LEAF, flatten
from batcher.lazy import Lazy


class Unread(ArrayColumn):
    """Stands for a `Lazy` among the columns in memory. It is never gathered."""

    def __init__(self, lazy: Lazy) -> None:
        self.source, self.store = lazy, lazy._store  # noqa: SLF001
        self.spec, self.length = Spec(lazy.shape[1:], lazy.dtype, DENSE), len(lazy)

    def plan(self) -> Plan:
        return row_numbers(self.length)


class LazySlices(Slices):
    """It has the fingerprint of the same arrays in memory, so a state of one loads in the other."""

    def __init__(self, data: Any) -> None:
        tree, leaves = flatten(data)
        columns = [Unread(leaf) if isinstance(leaf, Lazy) else leaf for leaf in leaves]
        super().__init__(tree.build(columns))
        self.stores = [column.store for column in columns if isinstance(column, Unread)]
        compressed = any(store.is_compressed for store in self.stores)
        self.facts = self.facts._replace(compressed=compressed)

    def chunks(self) -> Chunks:
        return side_by_side([store.chunks for store in self.stores])

    def file_groups(self) -> list[list[str]]:
        (mapped,) = super().file_groups()
        return [mapped + [store.path for store in self.stores if store.path]]

    def whole_pass(self, request: Request) -> list[Block]:
        (block,) = super().whole_pass(request)
        key, make = (block.table, request.access), partial(self._side_by_side, request)
        return [ChunkCache.of(request.loop).table(key, make).whole()]

    def _side_by_side(self, request: Request) -> Table:
        tables = [
            chunked_table(column.store, request.access, request.loop)
            if isinstance(column, Unread)
            else Columns(LEAF, [column])
            for column in self.table.columns
        ]
        if self.table.tree is LEAF:
            return tables[0]
        return Zipper(self.table.tree)([table.whole() for table in tables])
