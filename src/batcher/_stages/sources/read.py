"""The sources that read files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from batcher._io.files import File
from batcher._io.reader import Reader
from batcher._io.turns import read_in_turns
from batcher._pickled import find
from batcher._runtime.loop import Loop
from batcher._stages.facts import ElementSpec
from batcher._stages.fingerprint import digest_of_names
from batcher._stages.stage import Request, ResumesBySkipping, Stage, UnknownLength
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import background_threads, integer, optional_integer

Recipe = tuple[str, tuple[Any, ...]]  # The name and the arguments of a reader.
Stamps = list[tuple[str, int, int]]  # The path, size and time of each file.


def make_reader(recipe: Recipe) -> Reader:
    """A reader is imported only now, because some need pyarrow."""
    name, arguments = recipe
    reader: Reader = find(name)(*arguments)
    return reader


def _unchanged(files: list[File]) -> list[File]:
    for file in files:
        file.check()
    return files


def name_settings(paths: list[str]) -> dict[str, Any]:
    """A digest of the files' names, in order. The folder that they share is left out."""
    return {"names": digest_of_names(paths)} if len(paths) > 1 else {}


def size_settings(files: Collection[File]) -> dict[str, Any]:
    """The number and size of the files, which stand in for a stream's unknown number of rows."""
    return {"files": len(files), "bytes": sum(file.size for file in files)} if files else {}


class ReadIndexed(ResumesBySkipping):
    """Files whose rows can be reached by number, because they are loaded or mapped."""

    def __init__(self, recipe: Recipe, stamps: Stamps, num_threads: int | None) -> None:
        reader, num_threads = make_reader(recipe), optional_integer("num_threads", num_threads)
        self.name = reader.name
        super().__init__()
        self.arguments = (reader.name, reader.arguments), stamps, num_threads
        self.files = _unchanged([File(*stamp) for stamp in stamps])
        self._settings = name_settings([file.path for file in self.files]) | reader.settings()
        self.block = reader.load(self.files, num_threads)
        table = self.block.table
        table.stored = True
        columns = table if isinstance(table, Columns) else reader.prepare(self.files)
        spec = ElementSpec(columns.tree, columns.specs)
        self.facts = self.facts._replace(length=len(self.block), indexed=True, spec=spec)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.facts.length} | self._settings

    def file_groups(self) -> list[list[str]]:
        return [[file.path for file in self.files]]

    def whole_pass(self, request: Request) -> list[Block]:
        _unchanged(self.files)
        return [self.block]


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

    def __init__(self, recipe: Recipe, width: int, num_threads: int | None, stamps: Stamps) -> None:
        super().__init__((), recipe, width, num_threads)
        self.arguments += (stamps,)
        self.files = _unchanged([File(*stamp) for stamp in stamps])
        columns = self.reader.prepare(self.files)
        self.facts = self.facts._replace(spec=ElementSpec(columns.tree, columns.specs))

    def settings(self) -> dict[str, Any]:
        names = name_settings([file.path for file in self.files])
        return size_settings(self.files) | names | super().settings()

    def file_groups(self) -> list[list[str]]:
        return [[file.path for file in self.files]]

    def whole_pass(self, request: Request) -> Iterator[Block]:
        return self.rows(request.loop, _unchanged(self.files))
