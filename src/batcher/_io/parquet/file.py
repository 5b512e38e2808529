"""One open Parquet file, whose row groups are checked and then decoded in bounded batches.

Small row groups are decoded together, to share the cost of a call. Such a list of
groups is called a bundle. A group that is too large for one batch is a bundle by itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from batcher._io.arrow import pa
from batcher._io.files import File, RandomAccess
from batcher._io.parquet.pages import survey_pages
from batcher._io.parquet.sizes import VALUE_BYTES, Leaf, RowGroup, Sizer, bytes_in, column_chunks
from batcher._io.parquet.times import misread_time
from batcher._runtime.runs import ErrorLast
from batcher._values.foreign import arrow_leaves
from batcher.errors import DataError

BATCH_ROWS = 1 << 16  # No batch has more rows than this.
BUFFER_BYTES = 1 << 16  # Each column has a buffer of this size, which larger pages bypass.


@contextmanager
def open_parquet(file: File, int96_unit: str, footer: Any = None) -> Iterator[CheckedFile]:
    """Open a file. While it is open, pyarrow's complaints about its content become `DataError`."""
    # A local file is opened twice because pyarrow 16 does not give the descriptor of its own.
    with (
        closing(file.open_for_random_access()) as raw,
        pa.PythonFile(raw, "r") if file.is_remote else pa.OSFile(file.path) as stream,
    ):
        try:
            yield CheckedFile(file, stream, raw, int96_unit, footer)
        except (MemoryError, DataError):
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            # The bare base class means that a thread could not start, so the file is not at fault.
            if type(error) is pa.ArrowException:
                raise
            file.check()
            raise DataError(
                f"{file.path} is damaged, or is not Parquet ({error}); write or copy it again, or "
                "pass a glob that leaves it out"
            ) from None


class CheckedFile:
    """pyarrow's `decoder` reads `stream`. Our own checks use `raw`, for the same file."""

    def __init__(
        self, file: File, stream: Any, raw: RandomAccess, int96_unit: str, footer: Any
    ) -> None:
        self.file = file
        self.stream = stream
        self.raw = raw
        self.int96_unit = int96_unit
        self.decoder = self._decoder(metadata=footer, coerce_int96_timestamp_unit=int96_unit)
        self.footer = self.decoder.metadata
        self.schema = self.decoder.schema_arrow

    def _decoder(self, **options: Any) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(
            self.stream,
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        )

    @cached_property
    def _leaves(self) -> list[Leaf]:
        leaves = []
        for at, path in enumerate(self.decoder.reader.column_paths):
            column = self.footer.schema.column(at)
            leaf = Leaf(
                position=at,
                name=path[0],
                path=column.path,
                stored_as=column.physical_type,
                value_bytes=column.length or VALUE_BYTES,
                is_in_list=column.max_repetition_level > 0,
            )
            leaves.append(leaf)
        return leaves

    @cached_property
    def _time_decoders(self) -> list[Any]:
        """Two decoders, which read INT96 times as nanoseconds and as milliseconds."""
        units = "ns", "ms"
        return [self._decoder(metadata=self.footer, coerce_int96_timestamp_unit=u) for u in units]

    def columns_with_nulls(self, names: Collection[str]) -> set[str]:
        """The integer and bool columns among `names` that have nulls, according to the footer."""
        found: set[str] = set()
        leaves = [each for each in self._leaves if each.path in names and each.is_whole_number]
        if not leaves:
            return found
        for number in range(self.footer.num_row_groups):
            for leaf, chunk in column_chunks(self.decoder, number, leaves):
                # pyarrow aborts the process if it is asked for statistics of the wrong type.
                statistics = chunk.statistics if chunk.physical_type == leaf.stored_as else None
                if statistics is not None and statistics.null_count:
                    found.add(leaf.path)
        return found

    def batches(
        self, names: Collection[str], groups: Iterable[int], use_threads: bool
    ) -> Iterator[Any]:
        """Yield the columns `names` of the row groups with these numbers, as record batches.

        No row is handed out until its group is known to have all of its rows, because a lost page
        would shift one column against the others.
        """
        leaves = self._leaves_of(names)
        sizer = Sizer(self.decoder, self._decoder, self.raw, leaves)
        budget = sizer.budget
        for bundle in self._bundles(sizer, groups):
            rows = sum(group.rows for group in bundle)
            size = sum(group.size for group in bundle)
            batch_rows = _batch_rows(rows, size, budget)
            self._check_times(bundle, leaves)
            batches: Iterable[Any] = self._decode(bundle, list(names), batch_rows, use_threads)
            if size <= budget:
                batches = list(batches)  # Decoding to the end checks the number of rows.
            else:
                (large_group,) = bundle
                self._check_pages(large_group, leaves, budget)
            for batch in batches:
                self.raw.check()
                yield batch

    def listed_group(self, names: Collection[str], number: int) -> RowGroup:
        """A row group with the bytes that the footer gives the columns `names`."""
        chunks = column_chunks(self.decoder, number, self._leaves_of(names))
        size = sum(leaf.listed_bytes(chunk) for leaf, chunk in chunks)
        return RowGroup(number, self.footer.row_group(number).num_rows, size)

    def whole_group(self, names: Collection[str], number: int) -> list[Any]:
        """The columns `names` of one row group, in as few record batches as Arrow allows."""
        leaves, rows = self._leaves_of(names), self.footer.row_group(number).num_rows
        group = RowGroup(number, rows, 0, self.raw.fetch(bytes_in(self.decoder, number, leaves)))
        self._check_times([group], leaves)
        batches = list(self._decode([group], list(names), rows, use_threads=False))
        self.raw.check()
        return batches

    def _leaves_of(self, names: Collection[str]) -> list[Leaf]:
        return [leaf for leaf in self._leaves if leaf.name in names]

    def _bundles(self, sizer: Sizer, numbers: Iterable[int]) -> Iterator[list[RowGroup]]:
        """Yield the row groups in bundles. An error comes after the groups before it."""
        bundle: list[RowGroup] = []
        size = 0
        with ErrorLast(map(sizer.measure, numbers)) as groups:
            for group in groups:
                if bundle and size + group.size > sizer.budget:
                    yield bundle
                    bundle = []
                    size = 0
                if group.rows:
                    bundle.append(group)
                    size += group.size
            if bundle:
                yield bundle

    def _check_pages(self, group: RowGroup, leaves: list[Leaf], budget: int) -> None:
        """Count the rows of a group that is too large to hold, by the headers of its pages."""
        doubted = set()
        for leaf, chunk in column_chunks(self.decoder, group.number, leaves):
            pages = survey_pages(self.raw, chunk)
            fits_rows = chunk.num_values == group.rows or leaf.is_in_list
            if pages is None or pages.values != chunk.num_values or not fits_rows:
                doubted.add(leaf.name)
        # Writers differ in what they count, so only decoding can prove that a column is damaged.
        for name in sorted(doubted):
            batch_rows = _batch_rows(group.rows, group.size, budget)
            for _ in self._decode([group], [name], batch_rows, use_threads=False):
                pass

    def _decode(
        self, bundle: list[RowGroup], names: list[str], batch_rows: int, use_threads: bool
    ) -> Iterator[Any]:
        """Yield Arrow record batches, and then raise if their rows do not add up."""
        numbers = [group.number for group in bundle]
        expected = sum(group.rows for group in bundle)
        found, has_text = 0, any(leaf.is_text for leaf in self._leaves)
        for batch in self.decoder.iter_batches(batch_rows, numbers, names, use_threads):
            batch.validate()
            if has_text:
                _check_utf8(batch)
            found += batch.num_rows
            yield batch
        if found != expected:
            self.file.check()
            first, last = numbers[0], numbers[-1]
            place = f"group {first}" if first == last else f"groups {first} to {last}"
            raise DataError(
                f"{self.file.path} is damaged: its footer gives row {place} {expected} rows, but "
                f"{found} can be read; write or copy the file again"
            )

    def _check_times(self, bundle: list[RowGroup], leaves: list[Leaf]) -> None:
        """Refuse an INT96 time that pyarrow would silently read as a different time."""
        numbers = [group.number for group in bundle]
        for leaf in leaves:
            if leaf.stored_as != "INT96":
                continue
            fine, coarse = (_times(decoder, numbers, leaf) for decoder in self._time_decoders)
            writer = self.footer.created_by
            for nanoseconds, milliseconds in zip(fine, coarse, strict=True):
                if problem := misread_time(nanoseconds, milliseconds, self.int96_unit, writer):
                    raise DataError(f"{self.file.path}: column {leaf.name!r} holds {problem}")


def _check_utf8(batch: Any) -> None:
    """Text is not decoded until its batch is made, which would be too late to name the file."""
    for column in batch.columns:
        for values in () if pa.types.is_primitive(column.type) else arrow_leaves(column):
            if "string" in str(values.type):
                values.validate(full=True)


def _batch_rows(rows: int, size: int, budget: int) -> int:
    """How many rows take about `budget` bytes, if `rows` of them take `size` bytes."""
    return min(max(0, rows) * budget // size + 1, BATCH_ROWS)


def _times(decoder: Any, group_numbers: list[int], leaf: Leaf) -> Iterator[Any]:
    """Yield the times in `leaf` as arrays of int64, without nulls."""
    for batch in decoder.iter_batches(BATCH_ROWS, group_numbers, [leaf.path], use_threads=False):
        for values in arrow_leaves(batch.column(0)):
            if pa.types.is_timestamp(values.type):
                yield np.asarray(values.drop_null().cast(pa.int64()))
