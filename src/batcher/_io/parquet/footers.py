"""Going through the footers of many files, which may each be a request away."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, TypeVar

from batcher._io.files import File
from batcher._io.finding import for_each
from batcher._io.parquet.file import CheckedFile, open_parquet
from batcher._io.urls import FetchError
from batcher.errors import DataError

T = TypeVar("T")

KEPT_FOOTERS = 256


class Footers:
    """Opens files. It keeps the latest footers of remote ones, or of all if they are `reopened`."""

    def __init__(self, int96_unit: str) -> None:
        self.int96_unit, self.reopened = int96_unit, False
        self._kept = lru_cache(KEPT_FOOTERS)(_read_footer)

    def open(self, file: File) -> AbstractContextManager[CheckedFile]:
        footer = self._kept(file) if self.reopened or file.is_remote else None
        return open_parquet(file, self.int96_unit, footer)


def _read_footer(file: File) -> Any:
    with open_parquet(file, "ns") as parquet:
        return parquet.footer


def unless_damaged(function: Callable[[File], T], files: Sequence[File]) -> list[T | None]:
    """`function` of each file, or None. Damage is raised again when the file has its turn."""

    def attempt(file: File) -> T | None:
        try:
            return function(file)
        except FetchError:  # It may not come again, and the types must not depend on it.
            raise
        except DataError:
            return None

    return for_each(attempt, files)
