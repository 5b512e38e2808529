"""Finding files, noticing that they changed, and getting at their bytes."""

from __future__ import annotations

import glob
import mmap
import os
import stat
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations, filterfalse
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._core import AddressSpace
from batcher._values.arguments import describe
from batcher.errors import DataError

CHUNK_BYTES = 1 << 20
WINDOW_BITS = {"gzip": 31, "zlib": 15}
GZIP_MAGIC = b"\x1f\x8b\x08"


class File(NamedTuple):
    """A file as it was when it was found."""

    path: str
    size: int
    modified: int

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
        try:
            change = None if File.at(self.path) == self else "has changed"
        except FileNotFoundError:
            change = "has been removed"
        if change:
            raise self._outdated(change)

    def check_descriptor(self, descriptor: int) -> None:
        """What is open stays whole if its name is removed, or given to another file."""
        status = os.fstat(descriptor)
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise self._outdated("has changed")

    def _outdated(self, change: str) -> DataError:
        return DataError(f"{self.path} {change} since the reader was made; make the reader again")

    def head(self, size: int) -> bytes:
        with open(self.path, "rb") as stream:
            return stream.read(size)


def as_path(value: Any) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"a path must be a str or a Path, got {describe(value)}")
    return os.path.expanduser(os.fsdecode(value))


def find_paths(patterns: Any, required: bool = True) -> list[str]:
    """A path that exists is taken as it is. Any other is a glob, whose files come sorted."""
    if isinstance(patterns, str | bytes | os.PathLike):
        patterns = [patterns]
    elif isinstance(patterns, set | frozenset):
        patterns = sorted(map(as_path, patterns))
    elif not isinstance(patterns, Iterable) or hasattr(patterns, "read"):
        raise TypeError(
            f"files must be a path, a glob or a list of paths, got {describe(patterns)}"
        )
    paths = []
    for pattern in map(as_path, patterns):
        matches = [pattern] if os.path.exists(pattern) else _glob_files(pattern)
        if required and not matches:
            raise FileNotFoundError(f"no file matches {pattern!r}")
        paths += matches
    if required and not paths:
        raise ValueError("the list of files is empty")
    return paths


def _glob_files(pattern: str) -> list[str]:
    """Folders are left out. Any other match that is no file may stand for rows, so is an error."""
    files = []
    for path in sorted(_matches(pattern)):
        if os.path.isfile(path):
            files.append(path)
        elif not os.path.exists(path):
            raise FileNotFoundError(_broken_link(path, pattern))
        elif not os.path.isdir(path):
            raise ValueError(
                f"{path} matches {pattern!r} but is not a regular file, so it cannot be read more "
                "than once; save its content to a file, or narrow the pattern"
            )
    _check_folder_links(pattern)
    return files


def _matches(pattern: str) -> Iterator[str]:
    """Under `**`, `glob` goes round a circle of links 40 times, and finds its files each time."""
    checked_folder = None
    for path in glob.iglob(pattern, recursive=True):
        if "**" in pattern and (folder := os.path.dirname(path)) != checked_folder:
            checked_folder = folder
            links = list(filter(os.path.islink, PurePath(path).parents))
            for inner, outer in combinations(links, 2):
                if os.path.samestat(os.lstat(inner), os.lstat(outer)):
                    raise ValueError(
                        f"{outer} is a link that leads back to itself, so {pattern!r} would give "
                        "the same files many times; remove the link, or narrow the pattern"
                    )
        yield path


def _check_folder_links(pattern: str) -> None:
    """`glob` passes over a broken link where it looks for a folder."""
    for folder in map(str, PurePath(pattern).parents):
        for path in filterfalse(os.path.exists, sorted(glob.glob(folder, recursive=True))):
            if not os.path.islink(path):
                continue
            if not folder.endswith("**"):
                raise FileNotFoundError(_broken_link(path, pattern))
            # `**` takes in every name in a tree, and most such links never led to a folder.
            warnings.warn(_broken_link(path, pattern), stacklevel=2)


def _broken_link(path: str, pattern: str) -> str:
    return (
        f"{path} is a link to {os.readlink(path)}, which cannot be reached, so {pattern!r} may "
        "lack files; restore the target, remove the link, or narrow the pattern"
    )


def check_compression(compression: Any, *also: str) -> Any:
    choices = (*also, None, *WINDOW_BITS)
    if not isinstance(compression, str | None) or compression not in choices:
        raise ValueError(f"compression must be one of {choices}, got {describe(compression)}")
    return compression


def read_chunks(file: File, compression: str | None) -> Iterator[bytes]:
    """The file's content, in pieces of at most CHUNK_BYTES."""
    file.check()
    with open(file.path, "rb") as stream:
        if compression is None:
            yield from iter(lambda: stream.read(CHUNK_BYTES), b"")
        else:
            yield from _inflate(stream, file, compression)
    file.check()


def _inflate(stream: BinaryIO, file: File, compression: str) -> Iterator[bytes]:
    pending = stream.read(CHUNK_BYTES)
    while pending:  # gzip files may be concatenated, and padded with zeros
        inflater = zlib.decompressobj(WINDOW_BITS[compression])
        while not inflater.eof:
            pending = pending or stream.read(CHUNK_BYTES)
            try:
                chunk = inflater.decompress(pending, CHUNK_BYTES)
            except zlib.error as error:
                raise DataError(
                    f"{file.path}: the {compression} stream is damaged between bytes "
                    f"{stream.tell() - len(pending)} and {stream.tell()} ({error}); if the file "
                    "is not compressed that way, pass another `compression`"
                ) from None
            if chunk:
                yield chunk
            elif not pending and not inflater.eof:
                raise DataError(
                    f"{file.path}: the {compression} stream is truncated at byte {file.size}"
                )
            pending = inflater.unconsumed_tail
        pending = inflater.unused_data.lstrip(b"\0")
        while not pending and (more := stream.read(CHUNK_BYTES)):
            pending = more.lstrip(b"\0")


def map_files(files: Sequence[File]) -> tuple[NDArray[np.uint8], list[int]]:
    """One array over all of `files`, and where each begins in it."""
    *starts, size = accumulate((f.size + -f.size % mmap.PAGESIZE for f in files), initial=0)
    space = AddressSpace(size)
    for file, start in zip(files, starts, strict=True):
        with open(file.path, "rb") as stream:
            file.check()
            try:
                space.place(stream.fileno(), start, file.size)
            except OSError as error:
                del space  # or the traceback would keep the maps, and leave the remedy none
                raise OSError(
                    error.errno, f"{error.strerror} on mapping it; pass stream=True", file.path
                ) from None
    return space.array(), starts
