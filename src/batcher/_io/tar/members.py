"""The files in a tar archive. Left alone, `tarfile` would take most damage for its end."""

from __future__ import annotations

import io
import tarfile
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import IO, Any, NamedTuple, cast

from batcher._core import LARGEST_RECORD
from batcher._io.files import File
from batcher.errors import DataError


class Member(NamedTuple):
    """A regular file of `size` bytes at `start`. `read` works until the next member is taken."""

    name: str
    start: int
    size: int
    read: Callable[[], bytes]


Members = Generator[Member, None, None]


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, (tarfile.EOFHeaderError, tarfile.EmptyHeaderError)):  # type: ignore[attr-defined]
                raise
            raise tarfile.TarError(str(error)) from None


class _Chunks(io.RawIOBase):
    """A series of chunks as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def read(self, size: int = -1) -> bytes:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        taken, self._rest = self._rest[:size], self._rest[size:]
        return bytes(taken)


def members_in_place(file: File) -> Members:
    """The members of a plain archive. Content that is not asked for is not read."""
    with file.open() as stream:
        yield from _members(file, stream, "r:")


def members_of(file: File, chunks: Iterator[bytes]) -> Members:
    with closing(cast(Any, chunks)):
        yield from _members(file, _Chunks(chunks), "r|")


def _members(file: File, stream: Any, mode: Any) -> Iterator[Member]:
    end = 0  # Of the last member, with its padding.
    try:
        # Zeros are read past, so that archives that were joined with `cat` are read whole.
        with tarfile.open(fileobj=stream, mode=mode, tarinfo=_Header, ignore_zeros=True) as archive:
            while (header := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                _check_zeros(file, end, header.offset)
                end = archive.offset
                if not header.isdir():
                    _check(file, header)
                    read = partial(_read, file, archive, header)
                    yield Member(header.name, header.offset_data, header.size, read)
            if archive.offset == end:
                raise tarfile.TarError("it lacks the zeros that end one, so it was cut short")
            _check_zeros(file, end, archive.offset)
    except DataError:
        raise
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise _damaged(file, end, error) from None


def _check_zeros(file: File, start: int, end: int) -> None:
    """An archive ends with two blocks of zeros, and is usually filled up to a whole record."""
    if end - start > tarfile.RECORDSIZE + tarfile.BLOCKSIZE:
        warnings.warn(
            f"{file.path} has only zeros from byte {start} to {end}, as after a download that "
            "broke off; if samples are missing, fetch it again",
            stacklevel=2,
        )


def _check(file: File, header: tarfile.TarInfo) -> None:
    if not header.isreg() or header.issparse():
        raise DataError(
            f"{file.path}: {header.name} is a link or a special file, whose content the archive "
            "lacks; pack it again with tar --dereference --hard-dereference"
        )
    if not 0 <= header.size <= LARGEST_RECORD:
        raise DataError(
            f"{file.path}: {header.name} has {header.size} bytes, outside the limit of "
            f"{LARGEST_RECORD >> 30} GiB"
        )


def _read(file: File, archive: tarfile.TarFile, header: tarfile.TarInfo) -> bytes:
    content: IO[bytes] | None = archive.extractfile(header)
    assert content is not None
    try:
        return content.read()
    except tarfile.TarError as error:
        raise _damaged(file, header.offset_data, error) from None


def _damaged(file: File, offset: int, error: Exception) -> DataError:
    remedy = "fetch or pack it again" if offset else "is it one, and is `compression` right?"
    return DataError(
        f"{file.path}: the tar archive is damaged at byte {offset} ({error}); {remedy}"
    )
