"""TFRecord files, as bytes or as Examples."""

from __future__ import annotations

import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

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
from batcher._io.files import CHUNK_BYTES, File, check_compression, map_files
from batcher._io.reader import Reader
from batcher._io.tfrecord.features import DTYPES, Feature
from batcher._io.tfrecord.records import Records
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher._values.structure import LEAF
from batcher.errors import DataError

Data = bytes | NDArray[np.uint8]
Starts = NDArray[np.int64]

HEADER_BYTES, FRAME_BYTES = 12, 16
NAMED_FAILURES = 5  # in each block of records; the others are counted


def starts_with_record(head: bytes) -> bool:
    return len(head) >= HEADER_BYTES and scan_records(head, 0)[2] != Fault.BAD_LENGTH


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
        if on_error not in ("raise", "skip"):
            raise ValueError(f"on_error must be 'raise' or 'skip', got {describe(on_error)}")
        self.features: dict[str, Feature] = dict(features or {})
        self.skips, self.compression = on_error == "skip", check_compression(compression, "infer")
        self.arguments = self.features or None, on_error, compression

    def compression_of(self, file: File) -> str | None:
        compression = super().compression_of(file)
        # The length of a first record can look like the start of a gzip stream.
        guessed = compression and self.compression == "infer"
        return None if guessed and starts_with_record(file.head(HEADER_BYTES)) else compression

    # Framing

    def _frame(
        self, file: File, chunks: Iterator[Data], size: int | None
    ) -> Iterator[tuple[Data, Starts, int, int]]:
        """Bytes, the starts of whole records in them, their offset, and the first's number.

        `size` is that of all `chunks`, if it is known.
        """
        data: Data = b""
        base = at = number = 0  # `data` begins at byte `base`, and is scanned up to `at`
        lost_from, ended = None, False
        while True:
            if lost_from is not None:
                at = find_record(data, at)
            starts, at, fault, length = scan_records(data, at)
            if len(starts):
                if lost_from is not None:
                    _warn(f"{file.path}: skipped bytes {lost_from} to {base + starts[0]}")
                yield data, starts, base, number
                lost_from, number = None, number + len(starts)
            if fault == Fault.SOUND and at < len(data):
                continue
            end = at + (length + FRAME_BYTES if fault else 1)
            possible = not fault or size is None or base + end <= size
            if fault in (Fault.SOUND, Fault.CUT_SHORT) and possible and not ended:
                data, ended = _extend(data[at:], end - at, chunks)
                base, at = base + at, 0
                continue
            if not fault:
                break
            if lost_from is None:
                self._fail(
                    _place(file, number, base + at) + _framing_cause(fault, length, base + at)
                )
                lost_from = base + at
            at += 1
        if lost_from is not None:
            _warn(f"{file.path}: skipped bytes {lost_from} to {base + at}, the end of the file")

    def _fail(self, problem: str) -> None:
        if not self.skips:
            raise _error(problem)
        _warn(f"{problem}; it is skipped")

    def _surviving_chunks(self, file: File) -> Iterator[bytes]:
        try:
            yield from self.chunks(file)
        except DataError as error:
            file.check()
            if not self.skips:
                raise
            _warn(f"{error}; the rest of the file is skipped")

    # Decoding

    def _collator(self, data: Data, starts: Starts) -> RecordCollator:
        if not self.features:
            return RecordCollator(data, starts)
        wanted = [
            (k.encode(), f.kind, f.count, f.raw_size, f.default) for k, f in self.features.items()
        ]
        return ExampleCollator(data, starts, wanted)

    def _decode(self, data: Data, starts: Starts) -> Any:
        rows = Span(range(len(starts)))
        return next(Gather(LEAF, (self._collator(data, starts),), rows, max(1, len(rows))))

    def _rows(self, columns: list[Any], count: int | None = None) -> Any:
        """The first `count` of the sound records."""
        if not self.features:
            return columns[0][0][:count]
        stop = None if count is None else count + 1
        pairs = zip(self.features.items(), columns, strict=True)
        return {name: each.column(values, ends[:stop]) for (name, each), (values, ends) in pairs}

    def _cause(self, fault: int, column: int, found: int) -> str:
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

    def _check(
        self, file: File, data: Data, starts: Starts, base: int, number: int
    ) -> tuple[list[Any], list[int], list[str]]:
        """The sound records' columns, and the positions and problems of the others."""
        columns, failures = self._decode(data, starts)
        problems = [
            _place(file, number + at, base + starts[at]) + self._cause(*details)
            for at, *details in failures[:NAMED_FAILURES].tolist()
        ]
        if len(failures) > NAMED_FAILURES:
            problems[-1] += f", and {len(failures) - NAMED_FAILURES} records after it fail too"
        return columns, failures[:, 0].tolist(), problems

    # Reading

    def prepare(self, files: Iterable[File]) -> Columns:
        return Columns.of(self._rows(self._decode(b"", np.empty(0, np.int64))[0]))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        size = None if self.compression_of(file) else file.size
        for framed in self._frame(file, self._surviving_chunks(file), size):
            columns, failed, problems = self._check(file, *framed)
            yield self._rows(columns, failed[0] if failed and not self.skips else None)
            for problem in problems:
                self._fail(problem)

    def _index(self, file: File, content: NDArray[np.uint8]) -> Iterator[Starts]:
        for data, starts, base, number in self._frame(file, iter([content]), file.size):
            if not self.skips:
                yield starts + base
                continue
            step = max(1, CHUNK_BYTES * len(starts) // int(starts[-1] - starts[0] + 1))
            for at in range(0, len(starts), step):
                some = starts[at : at + step]
                _, failed, problems = self._check(file, data, some, base, number + at)
                for problem in problems:
                    self._fail(problem)
                yield np.delete(some, failed) + base

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        if any(map(self.compression_of, files)):
            return super().load(files, num_threads)
        data, bases = map_files(files)
        pieces, counts = [np.empty(0, np.int64)], []
        for file, base in zip(files, bases, strict=True):
            found = [starts + base for starts in self._index(file, data[base : base + file.size])]
            pieces += found
            counts.append(sum(map(len, found)))
        starts, firsts = np.concatenate(pieces), list(accumulate(counts, initial=0))

        def finish(batch: Any, rows: Order) -> tuple[Any, Exception | None]:
            columns, failures = batch
            if not len(failures):
                return self._rows(columns), None
            at, *details = failures[0].tolist()
            i = bisect_right(firsts, rows[at]) - 1
            place = _place(files[i], rows[at] - firsts[i], starts[rows[at]] - bases[i])
            return self._rows(columns, at), _error(place + self._cause(*details))

        return Records(self._collator(data, starts), finish, num_threads).whole()


def _extend(rest: Data, wanted: int, chunks: Iterator[Data]) -> tuple[Data, bool]:
    """`rest` and chunks up to `wanted` bytes or more, and whether they ran out first."""
    parts: list[Any] = [rest] if len(rest) else []
    size = len(rest)
    while size < wanted and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        size += len(chunk)
    return parts[0] if len(parts) == 1 else b"".join(parts), size < wanted


def _place(file: File, number: int, offset: int) -> str:
    return f"{file.path}: record {number} at byte {offset} "


def _framing_cause(fault: int, length: int, offset: int) -> str:
    if fault == Fault.TOO_LARGE:
        return f"has a length of {length} bytes, above the limit of {LARGEST_RECORD >> 30} GiB"
    if fault == Fault.CUT_SHORT:
        return f"is truncated: the file ends inside its {f'{length} bytes' if length else 'frame'}"
    other = "" if offset else " (is this a TFRecord file, and is `compression` right?)"
    return f"fails the checksum of its length{other}"


def _error(problem: str) -> DataError:
    return DataError(f"{problem}; on_error='skip' reads past it")


def _warn(loss: str) -> None:
    warnings.warn(loss, stacklevel=2)
