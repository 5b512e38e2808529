"""Turning the chunks of the selected columns into data, nested as `columns` asks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from batcher._columns.column import Column
from batcher._io.arrow.chunks import Chunk
from batcher._io.arrow.columns import make_column
from batcher._io.arrow.selection import Pick, Selection
from batcher._io.arrow.types import ColumnType
from batcher._io.arrow.vectors import Member, make_vectors
from batcher._tables.columnar import Columns

Chunks = dict[int, list[Chunk]]  # The chunks of each selected column, by its position.


def collect(runs: Iterable[Mapping[int, Chunk]], selection: Selection) -> Chunks:
    """Sort runs of rows, which have a chunk of each column, into the chunks of each column."""
    chunks: Chunks = {at: [] for at in selection.positions}
    for run in runs:
        for at, chunk in run.items():
            chunks[at] += chunk.split()
    return chunks


class Converter:
    """The columns of `selection`, which have `types`. Every run of rows gets the same dtypes."""

    def __init__(self, selection: Selection, types: Mapping[int, ColumnType]) -> None:
        self.selection, self.types = selection, dict(types)
        self.list_lengths: dict[int, int] = {}

    def observe(self, chunks: Chunks) -> None:
        """Learn what only rows can tell: which columns have nulls, and how long lists are."""
        for at, column in chunks.items():
            if self.lacks_room_for_nulls(at, column):
                self.allow_nulls(at)
            if self.types[at].is_list and column:
                offsets, _ = column[0].holding(column[0].values[:1]).open_lists()
                self.list_lengths.setdefault(at, int(offsets[1] - offsets[0]))

    def lacks_room_for_nulls(self, at: int, column: list[Chunk]) -> bool:
        """Whether its dtype must change. A null list does not count, since it is an empty one."""
        if self.types[at].holds_nulls:
            return False
        is_list = self.types[at].is_list
        return any((chunk.open_lists()[1] if is_list else chunk).has_nulls() for chunk in column)

    def allow_nulls(self, at: int) -> None:
        self.types[at] = self.types[at].with_nulls()

    def convert(self, chunks: Chunks) -> Any:
        """The columns, nested."""
        return self.selection.tree.build(
            [self.column(leaf, chunks) for leaf in self.selection.leaves]
        )

    def column(self, leaf: Pick, chunks: Chunks) -> Column:
        if not isinstance(leaf, list):
            return make_column(chunks[leaf], self.types[leaf])
        members = []
        for at in leaf:
            width = self.list_lengths.get(at, 0) if self.types[at].is_list else 1
            members.append(Member(self.selection.keys[at], self.types[at], width, chunks[at]))
        return make_vectors(members, self.selection.source)

    def no_rows(self) -> Columns:
        return Columns.of(self.convert(collect([], self.selection)))
