"""One open Parquet file: its row groups, checked and then decoded in blocks of bounded size."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher.errors import DataError
from batcher.foreign import arrow_leaves
from batcher.readers.arrow import pa, pc
from batcher.readers.files import CHUNK_BYTES, File
from batcher.readers.parquet_pages import Pages, survey_pages
from batcher.readers.parquet_times import misread_time

# A block has this many bytes when decoded. In a wide table it has so many for each column, or the
# cost of making its columns would grow with the square of their number.
BLOCK_BYTES = 4 << 20
COLUMN_BYTES = 16 << 10
BLOCK_ROWS = 1 << 16
VALUE_BYTES = 8  # a number, or a reference to an object
# A block of nothing but a column's longest text may be this many times too large.
WORST_EXCESS = 8
STRETCH_VALUES = 1 << 14
PROBED_PREFIXES = 16
UNPROBED_BYTES = 1 << 20  # a column that cannot grow beyond this is not looked into


class Leaf(NamedTuple):
    """A column as it is stored: a field of a struct and the items of a list are one each."""

    position: int
    name: str  # of the column that it is in
    path: str
    stored_as: str
    value_bytes: int
    is_in_list: bool

    @property
    def is_text(self) -> bool:
        return self.stored_as == "BYTE_ARRAY"


class RowGroup(NamedTuple):
    number: int
    rows: int
    size: int  # bytes when decoded, roughly


@contextmanager
def open_parquet(file: File, int96_unit: str) -> Iterator[ParquetFile]:
    """Whatever pyarrow finds wrong with the content meanwhile becomes a `DataError`."""
    file.check()
    # It is opened twice because pyarrow 16 does not give the descriptor of a file of its own.
    with pa.OSFile(file.path) as stream, open(file.path, "rb", buffering=0) as raw:
        try:
            yield ParquetFile(file, stream, raw.fileno(), int96_unit)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if type(error) is pa.ArrowException:  # not about the content: no thread would start
                raise
            file.check()
            raise DataError(f"{file.path} is damaged, or is not Parquet: {error}") from None


class ParquetFile:
    def __init__(self, file: File, stream: Any, descriptor: int, int96_unit: str) -> None:
        self.file, self.stream, self.descriptor = file, stream, descriptor
        self.int96_unit = int96_unit
        self.decoder = self._decoder(coerce_int96_timestamp_unit=int96_unit)
        self.footer, self.schema = self.decoder.metadata, self.decoder.schema_arrow

    def _decoder(self, **options: Any) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(
            self.stream,
            buffer_size=CHUNK_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        )

    @cached_property
    def _leaves(self) -> list[Leaf]:
        leaves = []
        for at, path in enumerate(self.decoder.reader.column_paths):
            column = self.footer.schema.column(at)
            layout = column.length or VALUE_BYTES, column.max_repetition_level > 0
            leaves.append(Leaf(at, path[0], column.path, column.physical_type, *layout))
        return leaves

    @cached_property
    def _dictionary_decoder(self) -> Any:
        """Gives the whole of a dictionary with any row."""
        texts = [each.path for each in self._leaves if each.is_text]
        return self._decoder(metadata=self.footer, read_dictionary=texts)

    @cached_property
    def _time_decoders(self) -> list[Any]:
        units = "ns", "ms"
        return [self._decoder(metadata=self.footer, coerce_int96_timestamp_unit=u) for u in units]

    def columns_with_nulls(self) -> set[str]:
        """By the statistics in the footer."""
        groups = map(self.footer.row_group, range(self.footer.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        return {
            each.path_in_schema for each in chunks if each.statistics and each.statistics.null_count
        }

    def blocks(self, names: Collection[str], use_threads: bool) -> Iterator[dict[str, Any]]:
        """The columns `names`, as Arrow arrays. No row comes from a group that is not whole."""
        leaves = [leaf for leaf in self._leaves if leaf.name in names]
        budget = max(BLOCK_BYTES, COLUMN_BYTES * len(leaves))
        for groups in self._spans(leaves, budget):
            rows, size = sum(group.rows for group in groups), sum(group.size for group in groups)
            step = min(rows * budget // size + 1, BLOCK_ROWS)
            self._check_times(groups, leaves)
            batches: Iterable[Any] = self._decode(groups, list(names), step, use_threads)
            if size <= budget:
                batches = list(batches)  # which counts all the rows before any is handed out
            else:  # a span that is too large is one group
                self._check_pages(groups[0], leaves)
            for batch in batches:
                self.file.check_descriptor(self.descriptor)
                yield dict(zip(batch.schema.names, batch.columns, strict=True))

    def _spans(self, leaves: list[Leaf], budget: int) -> Iterator[list[RowGroup]]:
        """The row groups, small ones together. An error comes after the groups before it."""
        span: list[RowGroup] = []
        size = 0
        for number in range(self.footer.num_row_groups):
            try:
                group = self._measure(number, leaves)
            except Exception:
                yield from filter(None, [span])
                raise
            if span and size + group.size > budget:
                yield span
                span, size = [], 0
            if group.rows:
                span.append(group)
                size += group.size
        yield from filter(None, [span])

    def _measure(self, number: int, leaves: list[Leaf]) -> RowGroup:
        entry, size = self.footer.row_group(number), 1
        for leaf in leaves:
            chunk = entry.column(leaf.position)
            size += max(0, chunk.total_uncompressed_size, chunk.num_values * leaf.value_bytes)
            if leaf.is_text and (pages := survey_pages(self.descriptor, chunk)):
                size += self._repeated_bytes(number, leaf, chunk, pages)
        return RowGroup(number, entry.num_rows, size)

    def _repeated_bytes(self, number: int, leaf: Leaf, chunk: Any, pages: Pages) -> int:
        """The room to allow for the texts that are stored as references to others.

        It is as if all came as densely as they do where they are densest.
        """
        repeats = pages.references - pages.distinct
        if repeats * pages.largest <= UNPROBED_BYTES:
            return max(0, repeats) * pages.largest // WORST_EXCESS
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # which cannot be decoded as references
            decoder, stretches, values = self.decoder, 1, PROBED_PREFIXES
        else:
            decoder, stretches = self._dictionary_decoder, pages.references // STRETCH_VALUES + 1
            values = pages.references // stretches
        step = max(1, values * self.footer.row_group(number).num_rows // max(1, pages.values))
        room = 0
        for batch in islice(decoder.iter_batches(step, [number], [leaf.path], False), stretches):
            lengths = _text_lengths(batch.column(0))
            room = max(room, int(lengths.sum()) // values)
            if lengths.sum() > BLOCK_BYTES * WORST_EXCESS:
                room = max(room, int(lengths.max()) // WORST_EXCESS)
        return repeats * room

    def _check_pages(self, group: RowGroup, leaves: list[Leaf]) -> None:
        """For a row group that is too large to hold until all its rows have been counted."""
        entry = self.footer.row_group(group.number)
        doubted = set()
        for leaf in leaves:
            chunk = entry.column(leaf.position)
            pages = survey_pages(self.descriptor, chunk)
            fits_rows = chunk.num_values == group.rows or leaf.is_in_list
            if pages is None or pages.values != chunk.num_values or not fits_rows:
                doubted.add(leaf.name)
        for name in sorted(doubted):  # decoding decides, as writers differ in what they count
            step = min(max(0, group.rows) * BLOCK_BYTES // group.size + 1, BLOCK_ROWS)
            for _ in self._decode([group], [name], step, use_threads=False):
                pass

    def _decode(
        self, groups: list[RowGroup], names: list[str], step: int, use_threads: bool
    ) -> Iterator[Any]:
        numbers, found = [group.number for group in groups], 0
        for batch in self.decoder.iter_batches(step, numbers, names, use_threads):
            batch.validate()
            found += batch.num_rows
            yield batch
        if found != (rows := sum(group.rows for group in groups)):
            self.file.check()
            place = (
                f"group {numbers[0]}"
                if len(groups) == 1
                else f"groups {numbers[0]} to {numbers[-1]}"
            )
            raise DataError(
                f"{self.file.path} is damaged: its footer gives row {place} {rows} rows, but "
                f"{found} can be read; write or copy the file again"
            )

    def _check_times(self, groups: list[RowGroup], leaves: list[Leaf]) -> None:
        for leaf in (leaf for leaf in leaves if leaf.stored_as == "INT96"):
            choice = BLOCK_ROWS, [group.number for group in groups], [leaf.path], False
            fine, coarse = (_times(each.iter_batches(*choice)) for each in self._time_decoders)
            for times in zip(fine, coarse, strict=True):
                if problem := misread_time(*times, self.int96_unit, self.footer.created_by):
                    raise DataError(f"{self.file.path}: column {leaf.name!r} holds {problem}")


def _text_lengths(column: Any) -> NDArray[np.int64]:
    """The bytes in each text of a column, without decoding its dictionary."""
    found = [np.zeros(0, np.int64)]
    for leaf in arrow_leaves(column, open_dictionaries=False):
        texts = getattr(leaf, "dictionary", leaf)
        if not (pa.types.is_primitive(texts.type) or pa.types.is_decimal(texts.type)):
            lengths = np.asarray(pc.binary_length(texts.cast(pa.large_binary())).fill_null(0))
            found.append(
                lengths if texts is leaf else lengths[np.asarray(leaf.indices.drop_null())]
            )
    return np.concatenate(found)


def _times(batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        for values in arrow_leaves(batch.column(0)):
            if pa.types.is_timestamp(values.type):
                yield np.asarray(values.drop_null().cast(pa.int64()))
