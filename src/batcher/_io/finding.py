"""From the paths, globs and URLs that a user gives to files."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, combinations, filterfalse
from pathlib import PurePath
from typing import Any, TypeVar

from batcher._io.files import File, as_path
from batcher._io.remote import RemoteFile
from batcher._io.urls import REQUESTS_AT_ONCE, Options, Url, is_url, shown
from batcher._runtime.loop import Loop
from batcher._runtime.runs import in_lists
from batcher._runtime.threads import parallel_map
from batcher._values.arguments import describe

T = TypeVar("T", str, File)
R = TypeVar("R")

PATTERNS_AT_ONCE = 1024


def file_at(path: str, options: Options = None) -> File:
    """The file as it is now."""
    return RemoteFile.at_url(Url(path, options)) if is_url(path) else File.at(path)


def known_file(path: str, size: int, modified: int, options: Options = None) -> File:
    """The file as it was when it had this `stamp`."""
    if is_url(path):
        return RemoteFile(shown(path), size, modified, Url(path, options))
    return File(os.path.abspath(path), size, modified)


def for_each(function: Callable[[T], R], files: Sequence[T]) -> list[R]:
    """`function` of each file or path. Remote ones are asked together, since each has to wait."""
    remote = sum(each.is_remote if isinstance(each, File) else is_url(each) for each in files)
    if remote < 2:
        return list(map(function, files))
    return list(parallel_map(function, files, min(remote, REQUESTS_AT_ONCE), Loop()))


def find_paths(patterns: Any, required: bool = True, options: Options = None) -> list[str]:
    """A path that exists is taken as it is. Any other is a glob, whose files come sorted."""
    if isinstance(patterns, str | bytes | os.PathLike):
        patterns = [patterns]
    elif isinstance(patterns, set | frozenset):
        patterns = sorted(map(as_path, patterns))
    elif not isinstance(patterns, Iterable) or hasattr(patterns, "read"):
        raise TypeError(
            f"files must be a path, a glob or a list of paths, got {describe(patterns)}"
        )
    find = partial(_paths_of, required=required, options=options)
    paths: list[str] = []
    # A range of shards may be far too long, so its first missing file has to end the search.
    for some in in_lists(map(as_path, patterns), PATTERNS_AT_ONCE):
        paths += chain.from_iterable(for_each(find, some))
    if required and not paths:
        raise ValueError("the list of files is empty")
    return paths


def _paths_of(pattern: str, required: bool, options: Options) -> list[str]:
    if is_url(pattern):
        paths = Url(pattern, options).matches()
    else:
        paths = [pattern] if os.path.exists(pattern) else _glob_files(pattern)
    if required and not paths:
        raise FileNotFoundError(f"no file matches {shown(pattern)!r}")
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
