"""Parquet files as a store, whose chunks are their row groups."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from batcher._core import Cuts, Span
from batcher._io.arrow.converter import Chunks
from batcher._io.files import File
from batcher._io.finding import for_each
from batcher._io.parquet.reader import ParquetReader
from batcher._io.urls import REQUESTS_AT_ONCE
from batcher._runtime.cpus import background_threads
from batcher._tables.columnar import Columns
from batcher._tables.concatenated import concatenated
from batcher._tables.store import Chunking, Store
from batcher._tables.table import Table


class Place(NamedTuple):
    """Row group `number` of `file`, in which `first_row` rows come before it."""

    file: File
    number: int
    first_row: int


class RowGroups(Store):
    def __init__(self, reader: ParquetReader, files: Sequence[File], threads: int | None) -> None:
        self.reader, reader.footers.reopened = reader, True
        reader.settle_types(files)
        by_file = for_each(reader.row_groups, files)
        self.places = [
            Place(file, group.number, first_row)
            for file, groups in zip(files, by_file, strict=True)
            for group, first_row in zip(
                groups, accumulate((each.rows for each in groups), initial=0), strict=False
            )
        ]
        groups = [group for groups in by_file for group in groups]
        cuts = Cuts.of_sizes([group.rows for group in groups])
        self.chunking = Chunking(cuts, max((group.size for group in groups), default=0))
        if threads is None:
            is_remote = any(file.is_remote for file in files)
            threads = REQUESTS_AT_ONCE if is_remote else background_threads(None) + 1
        self.threads = threads
        if self.places:
            self._find_widths()

    def _find_widths(self) -> None:
        """A list in a vector is as wide as its type says, or else as its first row is."""
        converter = self.reader.converter
        vectors = [leaf for leaf in converter.selection.leaves if isinstance(leaf, list)]
        lists = [at for vector in vectors for at in vector if converter.types[at].is_list]
        for at in lists:
            if (size := converter.types[at].list_size) is not None:
                converter.list_lengths[at] = size
        if unknown := sorted(set(lists) - converter.list_lengths.keys()):
            converter.observe(self.reader.read_group(*self.places[0], unknown))

    def read(self, number: int) -> Columns:
        converter = self.reader.converter
        chunks = self.reader.read_group(*self.places[number], converter.selection.positions)
        self._refuse_unforeseen_nulls(chunks)
        columns = [converter.column(leaf, chunks) for leaf in converter.selection.leaves]
        return Columns(converter.selection.tree, columns, Span(self.chunking.cuts.part(number)))

    def table(self, numbers: Sequence[int], chunks: Sequence[Columns]) -> Table:
        return concatenated(chunks)

    def _refuse_unforeseen_nulls(self, chunks: Chunks) -> None:
        converter = self.reader.converter
        for at, column in chunks.items():
            for chunk in column:
                if converter.lacks_room_for_nulls(at, [chunk]):
                    values = chunk.open_lists()[1] if converter.types[at].is_list else chunk
                    raise values.error(
                        values.first_null(),
                        "a null, of which the footers gave no sign; pass lazy=False, or write the "
                        "column as floats or without nulls",
                    )
