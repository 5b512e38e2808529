"""Finding files, noticing that they changed, and mapping them."""

from __future__ import annotations

import glob
import mmap
import os
import re
import stat
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations, filterfalse
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._core import AddressSpace
from batcher._values.arguments import describe
from batcher.errors import DataError

CHUNK_BYTES = 1 << 20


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
        """Raise `DataError` if the path no longer leads to a file of this size and time."""
        try:
            change = None if File.at(self.path) == self else "has changed"
        except FileNotFoundError:
            change = "has been removed"
        if change:
            raise self._outdated(change)

    def check_descriptor(self, descriptor: int) -> None:
        """Check the open file itself, which stays readable if its path is removed or reused."""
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


def with_ranges_expanded(patterns: Any) -> Any:
    """The paths that a WebDataset name such as `shard-{000..099}.tar` stands for.

    Any other `patterns` are left as they are.
    """
    if not isinstance(patterns, str | os.PathLike) or os.path.exists(path := as_path(patterns)):
        return patterns
    if not (found := re.fullmatch(r"(.*)\{(\d+)\.\.(\d+)\}(.*)", path)):
        return patterns
    before, first, last, after = found.groups()
    return (f"{before}{n:0{len(first)}}{after}" for n in range(int(first), int(last) + 1))


def _glob_files(pattern: str) -> list[str]:
    """Folders are left out. A broken link or a pipe is an error, since skipping it loses rows."""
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
    checked_folder = None
    for path in glob.iglob(pattern, recursive=True):
        if "**" in pattern and (folder := os.path.dirname(path)) != checked_folder:
            checked_folder = folder
            _check_no_link_cycle(path, pattern)
        yield path


def _check_no_link_cycle(path: str, pattern: str) -> None:
    """Under `**`, `glob` follows a cycle of links 40 times, and finds the same files each time."""
    links = list(filter(os.path.islink, PurePath(path).parents))
    for inner, outer in combinations(links, 2):
        if os.path.samestat(os.lstat(inner), os.lstat(outer)):
            raise ValueError(
                f"{outer} is a link that leads back to itself, so {pattern!r} would give "
                "the same files many times; remove the link, or narrow the pattern"
            )


def _check_folder_links(pattern: str) -> None:
    """Report a broken link in the place of a folder, which `glob` would silently skip."""
    for folder in map(str, PurePath(pattern).parents):
        for path in filterfalse(os.path.exists, sorted(glob.glob(folder, recursive=True))):
            if not os.path.islink(path):
                continue
            if not folder.endswith("**"):
                raise FileNotFoundError(_broken_link(path, pattern))
            # This only warns, because `**` matches every name and few of them were folders.
            warnings.warn(_broken_link(path, pattern), stacklevel=2)


def _broken_link(path: str, pattern: str) -> str:
    return (
        f"{path} is a link to {os.readlink(path)}, which cannot be reached, so {pattern!r} may "
        "lack files; restore the target, remove the link, or narrow the pattern"
    )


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
