"""numpy's `.npy` files, whose rows are read in place."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from batcher._columns.dense import ChunkedColumn, DenseColumn
from batcher._io import files as file_sizes
from batcher._io.files import File, map_files
from batcher._io.reader import Reader
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher.errors import DataError

LONGEST_HEADER = 1 << 20


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    size: int

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def view(self, data: Any, start: int, rows: int) -> NDArray[Any]:
        shape = (rows, *self.shape[1:])
        return np.ndarray(shape, self.dtype, data, start, order="F" if self.is_fortran else "C")


class NpyReader(Reader):
    name = "read_npy"
    arguments = ()

    first: tuple[File, Header] | None = None

    def prepare(self, files: Iterable[File]) -> Columns:
        self.first = None
        return Columns.of(self._header_of(next(iter(files))).view(b"", 0, 0))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        with file.open() as stream:
            header = self._read_header(file, stream)
            rows, step = header.shape[0], file_sizes.CHUNK_BYTES // max(1, header.row_bytes)
            step = max(1, rows if header.is_fortran else step)
            for start in range(0, rows, step):
                count = min(step, rows - start)
                content = stream.read(count * header.row_bytes)
                if len(content) < count * header.row_bytes:
                    raise file.outdated("has changed")
                yield header.view(content, 0, count)
        file.check()

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        if not self.can_map(files):
            return super().load(files, num_threads)
        headers = list(map(self._header_of, files))
        data, starts = map_files(files)
        arrays = [
            header.view(data, start + header.size, header.shape[0])
            for header, start in zip(headers, starts, strict=True)
        ]
        return Columns.of(ChunkedColumn(arrays) if arrays[1:] else DenseColumn(arrays[0])).whole()

    def _header_of(self, file: File) -> Header:
        with file.open() as stream:
            return self._read_header(file, stream)

    def _read_header(self, file: File, stream: BinaryIO) -> Header:
        header = _parse_header(file, stream)
        _check_content(file, header)
        first, expected = self.first = self.first or (file, header)
        if (header.dtype, header.shape[1:]) != (expected.dtype, expected.shape[1:]):
            raise DataError(
                f"{file.path} has rows of {header.dtype} and shape {header.shape[1:]}, but "
                f"{first.path} has {expected.dtype} and {expected.shape[1:]}; save all alike, or "
                "read them apart"
            )
        return header


def _parse_header(file: File, stream: BinaryIO) -> Header:
    try:
        major, minor = npy.read_magic(stream)
        length = int.from_bytes(stream.read(2 if major == 1 else 4), "little")
        if major not in (1, 2, 3) or minor or length > LONGEST_HEADER:
            raise ValueError(f"its header has version {major}.{minor} and {length} bytes")
        # numpy offers no parser for version 3, whose text is UTF-8. Escaped, it is that of 2.
        text = stream.read(length).decode("utf-8" if major == 3 else "latin-1")
        escaped = text.encode("latin-1", "backslashreplace")
        as_version_2 = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
        return Header(*npy.read_array_header_2_0(as_version_2, LONGEST_HEADER), stream.tell())
    except DataError:
        raise
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise DataError(
            f"{file.path} is damaged, or is not a .npy file ({str(error)[:200]}); save it again "
            "with np.save, and unpack a .npz first"
        ) from None


def _check_content(file: File, header: Header) -> None:
    if header.dtype.hasobject or not header.dtype.itemsize:
        raise DataError(
            f"{file.path} holds Python objects or empty values, which cannot be mapped; load it "
            "with np.load, and pass the array"
        )
    if not header.shape or min(header.shape) < 0:
        raise DataError(f"{file.path} has shape {header.shape}, and so no rows; give it an axis")
    needed = header.size + header.shape[0] * header.row_bytes
    if file.size != needed:
        cause = "it was cut short" if file.size < needed else "it may hold several arrays"
        raise DataError(
            f"{file.path} has {file.size} bytes, where its header gives {needed}, so {cause}; "
            "save it again, with one array to a file"
        )
