"""What every reader offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from batcher._io.compression import infer_compression, read_chunks
from batcher._io.files import CHUNK_BYTES, File
from batcher._runtime.cpus import background_threads
from batcher._tables.columnar import Columns, concatenate
from batcher._tables.table import Block

INFERRED_ROWS = 10_000  # A stream of text takes the types of its columns from this many rows.


class Reader(ABC):
    """One format with its options. `arguments` make it again from a pickle."""

    name: str
    arguments: tuple[Any, ...]
    compression: str | None = None

    @abstractmethod
    def prepare(self, files: Iterable[File]) -> Columns:
        """Settle the columns, from as few of `files` as will do, and give them with no rows."""

    @abstractmethod
    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        """The file as data of those columns, in pieces of bounded size.

        An error comes after the rows before it. `num_threads` more threads may help the caller.
        """

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        """Every row, reachable by number."""
        empty = self.prepare(files)
        return concatenate(empty, [data for file in files for data in self.stream(file)]).whole()

    def settings(self) -> dict[str, Any]:
        """The options that decide where rows begin, less those at their defaults."""
        return {}

    def compression_of(self, file: File) -> str | None:
        return infer_compression(file) if self.compression == "infer" else self.compression

    def can_map(self, files: Sequence[File]) -> bool:
        return not any(file.is_remote or self.compression_of(file) for file in files)

    def chunks(self, file: File) -> Iterator[bytes]:
        return read_chunks(file, self.compression_of(file))


def parsing_threads(num_threads: int | None, files: Sequence[File]) -> int:
    """How many threads parse the chunks of `files`, for a format that is slow to parse."""
    if max(file.size for file in files) <= CHUNK_BYTES:
        return 0
    # The calling thread mostly waits for the parsers, so by default they get its CPU as well.
    return background_threads(None) + 1 if num_threads is None else num_threads
