"""The reader behind `read_tfrecord`, which gives records as bytes or decodes them as Examples.

Framing finds where records start, and checks only their lengths. Decoding checks their content.
"""

from __future__ import annotations

import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._core import (
    LARGEST_RECORD,
    ExampleCollator,
    Fault,
    Gather,
    Order,
    RecordCollator,
    Span,
    find_record,
    scan_records,
)
from batcher._io.compression import check_compression
from batcher._io.files import CHUNK_BYTES, File, map_files
from batcher._io.reader import Reader
from batcher._io.tfrecord.features import DTYPES, Feature
from batcher._io.tfrecord.records import Records
from batcher._io.urls import FetchError
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import describe, skips_errors
from batcher._values.structure import LEAF
from batcher.errors import DataError

Data = bytes | NDArray[np.uint8]
Starts = NDArray[np.int64]

HEADER_BYTES = 12  # A record starts with its length and the checksum of that length.
FRAME_BYTES = 16  # The frame is the header, and the checksum that follows the content.
NAMED_FAILURES = 5  # Of the bad records in one chunk, this many are described and the rest counted.


class _Framed(NamedTuple):
    """Some bytes of a file, and where whole records start in them."""

    data: Data
    starts: Starts
    base: int  # This is the offset of `data` in the file.
    first_number: int  # This many records of the file come before these.


def starts_with_record(head: bytes) -> bool:
    if len(head) < HEADER_BYTES:
        return False
    _, _, fault, _ = scan_records(head, 0)
    return fault != Fault.BAD_LENGTH


class TFRecordReader(Reader):
    name = "read_tfrecord"

    def __init__(self, features: Any, on_error: str, compression: str | None) -> None:
        if features is not None:
            if not isinstance(features, Mapping) or not all(
                isinstance(name, str) and isinstance(each, Feature)
                for name, each in features.items()
            ):
                raise TypeError(
                    "features must be a dict from names to batcher's FixedLenFeature, "
                    f"VarLenFeature or RawFeature, got {describe(features)}"
                )
            if not features:
                raise ValueError("features is empty; pass None to read the records as bytes")
        self.features: dict[str, Feature] = dict(features or {})
        self.skips = skips_errors(on_error)
        self.compression = check_compression(compression)
        self.arguments = self.features or None, on_error, compression

    def compression_of(self, file: File) -> str | None:
        compression = super().compression_of(file)
        # The length of a first record can look like the start of a gzip stream.
        guessed = compression and self.compression == "infer"
        return None if guessed and starts_with_record(file.head(HEADER_BYTES)) else compression

    # Framing

    def _frame(self, file: File, chunks: Iterator[Data], size: int | None) -> Iterator[_Framed]:
        """Find the records in `chunks`, whose total `size` may be unknown.

        After a damaged frame, if errors are skipped, this searches onward for a sound header.
        """
        data: Data = b""
        base = 0  # `data` begins at this offset in the file.
        at = 0  # `data` has been scanned up to here.
        number = 0
        lost_from = None  # During a search, this is the offset at which the damage began.
        ended = False
        while True:
            if lost_from is not None:
                at = find_record(data, at)
            starts, at, fault, length = scan_records(data, at)
            if len(starts):
                if lost_from is not None:
                    _warn(f"{file.path}: skipped bytes {lost_from} to {base + starts[0]}")
                yield _Framed(data, starts, base, number)
                lost_from = None
                number += len(starts)
            if fault == Fault.SOUND and at < len(data):  # The scan only paused.
                continue

            needed = length + FRAME_BYTES if fault else 1
            # A record that would end beyond the file is damaged, so nothing is read in for it.
            fits_file = size is None or base + at + needed <= size
            wants_more = fault == Fault.SOUND or (fault == Fault.CUT_SHORT and fits_file)
            if wants_more and not ended:
                data, ended = _extend(data[at:], needed, chunks)
                base += at
                at = 0
                continue
            if fault == Fault.SOUND:
                break

            if lost_from is None:
                lost_from = base + at
                place = _place(file, number, lost_from)
                self._fail(place + _framing_cause(fault, length, lost_from))
            at += 1
        if lost_from is not None:
            _warn(f"{file.path}: skipped bytes {lost_from} to {base + at}, the end of the file")

    def _fail(self, problem: str) -> None:
        if not self.skips:
            raise _error(problem)
        _warn(f"{problem}; it is skipped")

    def _surviving_chunks(self, file: File) -> Iterator[bytes]:
        """If errors are skipped, damaged compression ends the file. Other faults still raise."""
        try:
            yield from self.chunks(file)
        except DataError as error:
            file.check()
            if not self.skips or isinstance(error, FetchError):
                raise
            _warn(f"{error}; the rest of the file is skipped")

    # Decoding

    def _collator(self, data: Data, starts: Starts) -> RecordCollator:
        if not self.features:
            return RecordCollator(data, starts)
        wanted = [
            (name.encode(), feature.kind, feature.count, feature.raw_size, feature.default)
            for name, feature in self.features.items()
        ]
        return ExampleCollator(data, starts, wanted)

    def decode(self, data: Data, starts: Starts) -> Any:
        """Decode the records at `starts`, and return `(columns, failures)`.

        Each column is `(values, offsets)` over the sound records. `failures` has a row for each
        other record: its index in `starts`, and then the arguments of `_cause`.
        """
        rows = Span(range(len(starts)))
        return next(Gather(LEAF, (self._collator(data, starts),), rows, max(1, len(rows))))

    def _rows(self, columns: list[Any], count: int | None = None) -> Any:
        """Make data of the first `count` sound records, or of all of them."""
        if not self.features:
            records, _ = columns[0]
            return records[:count]
        stop = None if count is None else count + 1
        pairs = zip(self.features.items(), columns, strict=True)
        return {name: each.column(values, ends[:stop]) for (name, each), (values, ends) in pairs}

    def _cause(self, fault: int, column: int, found: int) -> str:
        """Describe a fault. `found` is the kind, count or size that feature `column` had."""
        if fault <= Fault.BAD_CHECKSUM:
            return "fails its checksum"
        if fault == Fault.NOT_AN_EXAMPLE:
            return "is not a tf.train.Example (without features, records are read as bytes)"
        name, feature = list(self.features.items())[column]
        if fault == Fault.MISSING_FEATURE:
            return f"has no feature {name!r}, and {feature} in `features` has no default_value"
        if fault == Fault.WRONG_KIND:
            held = f"{np.dtype(DTYPES[found]).name} values"
        else:
            held = f"{found} {'values' if fault == Fault.WRONG_COUNT else 'bytes'}"
        return f"has {held} in feature {name!r}, which does not fit {feature} in `features`"

    def _check(self, file: File, framed: _Framed) -> tuple[list[Any], list[int], list[str]]:
        """Return the columns of the sound records, the indices of the others, and what is wrong."""
        columns, failures = self.decode(framed.data, framed.starts)
        problems = []
        for at, *details in failures[:NAMED_FAILURES].tolist():
            place = _place(file, framed.first_number + at, framed.base + framed.starts[at])
            problems.append(place + self._cause(*details))
        if len(failures) > NAMED_FAILURES:
            problems[-1] += f", and {len(failures) - NAMED_FAILURES} records after it fail too"
        return columns, failures[:, 0].tolist(), problems

    # Reading

    def prepare(self, files: Iterable[File]) -> Columns:
        columns, _ = self.decode(b"", np.empty(0, np.int64))
        return Columns.of(self._rows(columns))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        size = None if self.compression_of(file) else file.size
        for framed in self._frame(file, self._surviving_chunks(file), size):
            columns, failed, problems = self._check(file, framed)
            yield self._rows(columns, failed[0] if failed and not self.skips else None)
            for problem in problems:
                self._fail(problem)

    def _index(self, file: File, content: NDArray[np.uint8]) -> Iterator[Starts]:
        """Yield the offsets of a file's records.

        If errors are skipped, every record is decoded now, so that bad ones get no row number.
        """
        for data, starts, base, number in self._frame(file, iter([content]), file.size):
            if not self.skips:
                yield starts + base
                continue
            # About one chunk is decoded at a time, to bound the memory that this takes.
            step = max(1, CHUNK_BYTES * len(starts) // int(starts[-1] - starts[0] + 1))
            for at in range(0, len(starts), step):
                some = starts[at : at + step]
                _, failed, problems = self._check(file, _Framed(data, some, base, number + at))
                for problem in problems:
                    self._fail(problem)
                yield np.delete(some, failed) + base

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        if not self.can_map(files):
            return super().load(files, num_threads)
        data, bases = map_files(files)
        pieces = [np.empty(0, np.int64)]
        counts = []
        for file, base in zip(files, bases, strict=True):
            found = [starts + base for starts in self._index(file, data[base : base + file.size])]
            pieces += found
            counts.append(sum(map(len, found)))
        starts = np.concatenate(pieces)
        first_rows = list(accumulate(counts, initial=0))

        def finish(batch: Any, rows: Order) -> tuple[Any, Exception | None]:
            """Return the data before the first bad record of `rows`, and that record's error."""
            columns, failures = batch
            if not len(failures):
                return self._rows(columns), None
            at, *details = failures[0].tolist()
            row = rows[at]
            i = bisect_right(first_rows, row) - 1
            place = _place(files[i], row - first_rows[i], starts[row] - bases[i])
            return self._rows(columns, at), _error(place + self._cause(*details))

        return Records(self._collator(data, starts), finish, num_threads).whole()


def _extend(rest: Data, wanted: int, chunks: Iterator[Data]) -> tuple[Data, bool]:
    """Add chunks to `rest` until it has `wanted` bytes. Also return whether they ran out first."""
    parts: list[Any] = [rest] if len(rest) else []
    size = len(rest)
    while size < wanted and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        size += len(chunk)
    # A lone part may be a whole mapped file, which must not be copied.
    data = parts[0] if len(parts) == 1 else b"".join(parts)
    return data, size < wanted


def _place(file: File, number: int, offset: int) -> str:
    return f"{file.path}: record {number} at byte {offset} "


def _framing_cause(fault: int, length: int, offset: int) -> str:
    if fault == Fault.TOO_LARGE:
        return f"has a length of {length} bytes, above the limit of {LARGEST_RECORD >> 30} GiB"
    if fault == Fault.CUT_SHORT:
        part = f"{length} bytes" if length else "frame"
        return f"is truncated: the file ends inside its {part}"
    other = "" if offset else " (is this a TFRecord file, and is `compression` right?)"
    return f"fails the checksum of its length{other}"


def _error(problem: str) -> DataError:
    return DataError(f"{problem}; on_error='skip' reads past it")


def _warn(loss: str) -> None:
    warnings.warn(loss, stacklevel=2)
