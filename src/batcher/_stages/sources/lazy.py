"""`from_tensor_slices` of columns of which some are `Lazy`."""

from __future__ import annotations

from functools import partial
from typing import Any, NoReturn

from batcher._columns.column import Plan, Spec
from batcher._columns.dense import DENSE, ArrayColumn, row_numbers
from batcher._stages.sources.slices import Slices
from batcher._stages.stage import Request
from batcher._tables.chunk_cache import ChunkCache
from batcher._tables.columnar import Columns
from batcher._tables.store import Chunking, side_by_side
from batcher._tables.store_rows import rows_of_store
from batcher._tables.table import Block, Table
from batcher._tables.zipped import Zipper
from batcher._values.structure import LEAF, flatten
from batcher.lazy import Lazy


class Unread(ArrayColumn):
    """Stands for a `Lazy` among the columns in memory. It is never gathered."""

    def __init__(self, lazy: Lazy) -> None:
        self.source, self.store = lazy, lazy._store  # noqa: SLF001
        # Only reading can tell whether Python objects are lists, as h5py's of varying length are.
        may_hold_lists = lazy.dtype == object and len(lazy.shape) == 1
        self.spec, self.length = Spec(lazy.shape[1:], lazy.dtype, DENSE, may_hold_lists), len(lazy)

    def plan(self) -> Plan:
        return Plan.call(_never, row_numbers(self.length))


def _never(numbers: Any) -> NoReturn:
    raise AssertionError("a Lazy column is read through its store")


class LazySlices(Slices):
    """It has the fingerprint of the same arrays in memory, so a state of one loads in the other."""

    def __init__(self, data: Any) -> None:
        tree, leaves = flatten(data)
        columns = [Unread(leaf) if isinstance(leaf, Lazy) else leaf for leaf in leaves]
        super().__init__(tree.build(columns))
        self.stores = [column.store for column in columns if isinstance(column, Unread)]
        compressed = any(store.is_compressed for store in self.stores)
        self.facts = self.facts._replace(compressed=compressed)

    def chunking(self) -> Chunking:
        return side_by_side([store.chunking for store in self.stores])

    def file_groups(self) -> list[list[str]]:
        (mapped,) = super().file_groups()
        return [mapped + [store.path for store in self.stores if store.path]]

    def whole_pass(self, request: Request) -> list[Block]:
        (block,) = super().whole_pass(request)
        key, make = (block.table, request.access), partial(self._side_by_side, request)
        return [ChunkCache.of(request.loop).table(key, make).whole()]

    def _side_by_side(self, request: Request) -> Table:
        tables = [
            rows_of_store(column.store, request.access, request.loop)
            if isinstance(column, Unread)
            else Columns(LEAF, [column])
            for column in self.table.columns
        ]
        if self.table.tree is LEAF:
            return tables[0]
        return Zipper(self.table.tree)([table.whole() for table in tables])
