"""One open Parquet file: its row groups, checked and then decoded in blocks of bounded size."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from batcher._io.arrow import pa
from batcher._io.files import CHUNK_BYTES, File
from batcher._io.parquet.pages import survey_pages
from batcher._io.parquet.sizes import VALUE_BYTES, Leaf, RowGroup, Sizer, column_chunks
from batcher._io.parquet.times import misread_time
from batcher._values.foreign import arrow_leaves
from batcher.errors import DataError

BLOCK_ROWS = 1 << 16


@contextmanager
def open_parquet(file: File, int96_unit: str) -> Iterator[CheckedFile]:
    """Whatever pyarrow finds wrong with the content meanwhile becomes a `DataError`."""
    file.check()
    # It is opened twice because pyarrow 16 does not give the descriptor of a file of its own.
    with pa.OSFile(file.path) as stream, open(file.path, "rb", buffering=0) as raw:
        try:
            yield CheckedFile(file, stream, raw.fileno(), int96_unit)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if type(error) is pa.ArrowException:  # not about the content: no thread would start
                raise
            file.check()
            raise DataError(f"{file.path} is damaged, or is not Parquet: {error}") from None


class CheckedFile:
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
    def _time_decoders(self) -> list[Any]:
        units = "ns", "ms"
        return [self._decoder(metadata=self.footer, coerce_int96_timestamp_unit=u) for u in units]

    def columns_with_nulls(self, names: Collection[str]) -> set[str]:
        """Those of `names` that are integers or bools, and by the footer's statistics have any."""
        found = set()
        leaves = [each for each in self._leaves if each.path in names and each.is_whole_number]
        for number in range(self.footer.num_row_groups) if leaves else ():
            for leaf, chunk in column_chunks(self.decoder, number, leaves):
                # pyarrow aborts the process if it is asked for statistics of the wrong type.
                statistics = chunk.statistics if chunk.physical_type == leaf.stored_as else None
                if statistics is not None and statistics.null_count:
                    found.add(leaf.path)
        return found

    def blocks(self, names: Collection[str], use_threads: bool) -> Iterator[dict[str, Any]]:
        """The columns `names`, as Arrow arrays. No row comes from a group that is not whole."""
        leaves = [leaf for leaf in self._leaves if leaf.name in names]
        sizer = Sizer(self.decoder, self._decoder, self.descriptor, leaves)
        budget = sizer.budget
        for groups in self._spans(sizer):
            rows, size = sum(group.rows for group in groups), sum(group.size for group in groups)
            step = _step(rows, size, budget)
            self._check_times(groups, leaves)
            batches: Iterable[Any] = self._decode(groups, list(names), step, use_threads)
            if size <= budget:
                batches = list(batches)  # which counts all the rows before any is handed out
            else:  # a span that is too large is one group
                self._check_pages(groups[0], leaves, budget)
            for batch in batches:
                self.file.check_descriptor(self.descriptor)
                yield dict(zip(batch.schema.names, batch.columns, strict=True))

    def _spans(self, sizer: Sizer) -> Iterator[list[RowGroup]]:
        """The row groups, small ones together. An error comes after the groups before it."""
        span: list[RowGroup] = []
        size = 0
        for number in range(self.footer.num_row_groups):
            try:
                group = sizer.measure(number)
            except Exception:
                yield from filter(None, [span])
                raise
            if span and size + group.size > sizer.budget:
                yield span
                span, size = [], 0
            if group.rows:
                span.append(group)
                size += group.size
        yield from filter(None, [span])

    def _check_pages(self, group: RowGroup, leaves: list[Leaf], budget: int) -> None:
        """For a row group that is too large to hold until all its rows have been counted."""
        doubted = set()
        for leaf, chunk in column_chunks(self.decoder, group.number, leaves):
            pages = survey_pages(self.descriptor, chunk)
            fits_rows = chunk.num_values == group.rows or leaf.is_in_list
            if pages is None or pages.values != chunk.num_values or not fits_rows:
                doubted.add(leaf.name)
        for name in sorted(doubted):  # decoding decides, as writers differ in what they count
            step = _step(group.rows, group.size, budget)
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


def _step(rows: int, size: int, budget: int) -> int:
    """How many rows to decode at a time, where `rows` of them take `size` bytes."""
    return min(max(0, rows) * budget // size + 1, BLOCK_ROWS)


def _times(batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        for values in arrow_leaves(batch.column(0)):
            if pa.types.is_timestamp(values.type):
                yield np.asarray(values.drop_null().cast(pa.int64()))
