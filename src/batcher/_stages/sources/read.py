"""The sources that read files."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from batcher._io.files import File
from batcher._io.finding import for_each, known_file
from batcher._io.reader import Reader
from batcher._io.turns import read_in_turns
from batcher._io.urls import Options, shown
from batcher._pickled import find
from batcher._runtime.cpus import background_threads
from batcher._runtime.loop import Loop
from batcher._stages.facts import ElementSpec
from batcher._stages.fingerprint import digest_of_names
from batcher._stages.stage import Request, ResumesBySkipping, Stage, UnknownLength
from batcher._tables.columnar import Columns
from batcher._tables.store import Chunking
from batcher._tables.store_rows import rows_of_store
from batcher._tables.table import Block
from batcher._values.arguments import integer, optional_integer

if TYPE_CHECKING:
    from batcher._io.parquet.reader import ParquetReader

Recipe = tuple[str, tuple[Any, ...]]  # The name and the arguments of a reader.
Stamps = list[tuple[str, int, int]]  # The path, size and time of each file.


def make_reader(recipe: Recipe) -> Reader:
    """A reader is imported only now, because some need pyarrow."""
    name, arguments = recipe
    reader: Reader = find(name)(*arguments)
    return reader


def _known_files(stamps: Stamps, options: Options) -> list[File]:
    return [known_file(*stamp, options) for stamp in stamps]


def _unchanged(files: list[File]) -> list[File]:
    for_each(lambda file: file.check(), files)
    return files


def name_settings(paths: list[str]) -> dict[str, Any]:
    """A digest of the files' names, in order. The folder that they share is left out.

    So are the credentials in URLs, which may be renewed, unless only they tell two files apart.
    """
    if len(set(map(shown, paths))) == len(set(paths)):
        paths = list(map(shown, paths))
    return {"names": digest_of_names(paths)} if len(paths) > 1 else {}


def size_settings(files: Collection[File]) -> dict[str, Any]:
    """The number and size of the files, which stand in for a stream's unknown number of rows."""
    return {"files": len(files), "bytes": sum(file.size for file in files)} if files else {}


class ReadByNumber(ResumesBySkipping):
    """Files whose rows can be reached by number. A state loads however they are reached."""

    def __init__(
        self, recipe: Recipe, stamps: Stamps, num_threads: int | None, options: Options = None
    ) -> None:
        reader, num_threads = make_reader(recipe), optional_integer("num_threads", num_threads)
        self.name = reader.name
        super().__init__()
        self.arguments = (reader.name, reader.arguments), stamps, num_threads, options
        self.files = _known_files(stamps, options)
        self._settings = name_settings([path for path, *_ in stamps]) | reader.settings()
        rows, columns = self.read(reader, num_threads)
        spec = ElementSpec(columns.tree, columns.specs)
        self.facts = self.facts._replace(length=rows, indexed=True, spec=spec)

    @abstractmethod
    def read(self, reader: Any, num_threads: int | None) -> tuple[int, Columns]:
        """Make the rows reachable. Return their number, and columns of their types."""

    def settings(self) -> dict[str, Any]:
        return {"rows": self.facts.length} | self._settings

    def file_groups(self) -> list[list[str]]:
        return [[file.path for file in self.files]]


class ReadIndexed(ReadByNumber):
    """Files that are loaded or mapped."""

    def read(self, reader: Reader, num_threads: int | None) -> tuple[int, Columns]:
        self.block = reader.load(_unchanged(self.files), num_threads)
        table = self.block.table
        table.stored = True
        return len(self.block), table if isinstance(table, Columns) else reader.prepare(self.files)

    def whole_pass(self, request: Request) -> list[Block]:
        _unchanged(self.files)
        return [self.block]


class ReadLazily(ReadByNumber):
    """Parquet files, each of which is checked when one of its row groups is read."""

    def read(self, reader: ParquetReader, num_threads: int | None) -> tuple[int, Columns]:
        from batcher._io.parquet.lazy import RowGroups

        self.store = RowGroups(reader, self.files, num_threads)
        self.facts = self.facts._replace(compressed=self.store.chunking.cuts.largest > 1)
        return self.store.chunking.cuts.length, reader.converter.no_rows()

    def chunking(self) -> Chunking:
        return self.store.chunking

    def whole_pass(self, request: Request) -> list[Block]:
        return [rows_of_store(self.store, request.access, request.loop).whole()]


class Streaming(UnknownLength):
    """A stage that streams rows from `width` files in turn."""

    def __init__(
        self, parents: Sequence[Stage], recipe: Recipe, width: int, num_threads: int | None
    ) -> None:
        self.reader, self.width = make_reader(recipe), integer("num_parallel_reads", width, 1)
        self.num_threads = optional_integer("num_threads", num_threads)
        self.name = self.reader.name
        super().__init__(*parents)
        self.recipe = self.name, self.reader.arguments
        self.arguments = self.recipe, self.width, self.num_threads
        self.facts = self.facts.with_new_elements(None)

    def settings(self) -> dict[str, Any]:
        return {"num_parallel_reads": self.width} | self.reader.settings()

    def rows(self, loop: Loop, files: Iterable[File]) -> Iterator[Block]:
        # With one file open at a time, the threads that are left over help to read it.
        helpers = 0 if self.width > 1 else self.num_threads and self.num_threads - 1
        streams = (self.reader.stream(file, helpers) for file in files)
        threads = min(background_threads(self.num_threads), self.width)
        return read_in_turns(streams, self.width, threads, loop)


class ReadStream(Streaming):
    """A list of files, streamed."""

    def __init__(
        self,
        recipe: Recipe,
        width: int,
        num_threads: int | None,
        stamps: Stamps,
        options: Options = None,
    ) -> None:
        super().__init__((), recipe, width, num_threads)
        self.arguments += stamps, options
        self.files = _unchanged(_known_files(stamps, options))
        columns = self.reader.prepare(self.files)
        self.facts = self.facts._replace(spec=ElementSpec(columns.tree, columns.specs))

    def settings(self) -> dict[str, Any]:
        names = name_settings([file.stamp[0] for file in self.files])
        return size_settings(self.files) | names | super().settings()

    def file_groups(self) -> list[list[str]]:
        return [[file.path for file in self.files]]

    def whole_pass(self, request: Request) -> Iterator[Block]:
        return self.rows(request.loop, _unchanged(self.files))
