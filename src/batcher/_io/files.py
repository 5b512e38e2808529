"""A file, noticing that it has changed, and mapping it."""

from __future__ import annotations

import io
import mmap
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, BinaryIO, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from batcher._core import AddressSpace
from batcher._values.arguments import describe
from batcher.errors import DataError

CHUNK_BYTES = 1 << 20


class RandomAccess(Protocol):
    """An open file that is read out of order."""

    def read_at(self, position: int, size: int) -> bytes: ...

    def fetch(self, ranges: Iterable[range]) -> object:
        """Make these bytes quick to read, for as long as the result is kept."""

    def check(self) -> None:
        """Raise if what was read may be of another version of the file."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class File:
    """A file as it was when it was found. `path` is what errors call it."""

    path: str
    size: int
    modified: int
    is_remote: ClassVar[bool] = False

    @property
    def stamp(self) -> tuple[str, int, int]:
        """What a pickle holds of it."""
        return self.path, self.size, self.modified

    @staticmethod
    def at(path: Any) -> File:
        path = os.path.abspath(as_path(path))
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(f"{path} is a folder; pass a pattern such as {path + '/*'!r}")
        if not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{path} is not a regular file, so it cannot be read more than once")
        return File(path, status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        """Raise `DataError` if the path no longer leads to a file of this size and time."""
        try:
            change = None if File.at(self.path) == self else "has changed"
        except FileNotFoundError:
            change = "has been removed"
        if change:
            raise self.outdated(change)

    def outdated(self, change: str) -> DataError:
        return DataError(f"{self.path} {change} since the reader was made; make the reader again")

    def head(self, size: int) -> bytes:
        with open(self.path, "rb") as stream:
            return stream.read(size)

    def open(self) -> BinaryIO:
        self.check()
        return open(self.path, "rb")

    def open_for_random_access(self) -> RandomAccess:
        self.check()
        return _LocalStream(self)


class _LocalStream(io.FileIO):
    def __init__(self, file: File) -> None:
        super().__init__(file.path)
        self._file = file

    def read_at(self, position: int, size: int) -> bytes:
        return os.pread(self.fileno(), size, position)

    def fetch(self, ranges: Iterable[range]) -> None:
        """The system reads ahead by itself."""

    def check(self) -> None:
        """Check the open file itself, which stays readable if its path is removed or reused."""
        status = os.fstat(self.fileno())
        if (status.st_size, status.st_mtime_ns) != (self._file.size, self._file.modified):
            raise self._file.outdated("has changed")


def as_path(value: Any) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"a path must be a str or a Path, got {describe(value)}")
    return os.path.expanduser(os.fsdecode(value))


def map_files(files: Sequence[File]) -> tuple[NDArray[np.uint8], list[int]]:
    """Map all of `files` into one array, and return it with the offset at which each begins."""
    # A mapping must start on a page boundary, so each size is rounded up to whole pages.
    padded_sizes = (file.size + -file.size % mmap.PAGESIZE for file in files)
    *starts, size = accumulate(padded_sizes, initial=0)
    space = AddressSpace(size)
    for file, start in zip(files, starts, strict=True):
        with open(file.path, "rb") as stream:
            file.check()
            try:
                space.place(stream.fileno(), start, file.size)
            except OSError as error:
                # The traceback would keep the mappings alive, and a retry could then fail too.
                del space
                raise OSError(
                    error.errno, f"{error.strerror} on mapping it; pass stream=True", file.path
                ) from None
    return space.array(), starts
