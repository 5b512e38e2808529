"""The sources that read files."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from batcher._core import Listed
from batcher._io.files import File
from batcher._io.reader import Reader
from batcher._pickled import find
from batcher._runtime.loop import Loop
from batcher._runtime.threads import ThreadPool
from batcher._stages.stage import ElementSpec, ResumesBySkipping, Stage, UnknownLength
from batcher._tables.columnar import Columns
from batcher._tables.objects import join
from batcher._tables.table import Block
from batcher._values.arguments import background_threads, integer, optional_integer
from batcher._values.seeds import digest

Recipe = tuple[str, tuple[Any, ...]]
Stamps = list[tuple[str, int, int]]


def make_reader(recipe: Recipe) -> Reader:
    """Readers are imported when used, as some need pyarrow."""
    name, arguments = recipe
    reader: Reader = find(name)(*arguments)
    return reader


def _unchanged(files: list[File]) -> list[File]:
    for file in files:
        file.check()
    return files


def name_settings(paths: list[str]) -> dict[str, Any]:
    """Which files come in which order, by their names below the folder that they share."""
    if len(paths) < 2:
        return {}
    paths = list(map(os.path.abspath, paths))
    folder = os.path.commonpath(paths)
    names = "\0".join(path.removeprefix(folder).lstrip(os.sep) for path in paths)
    return {"names": digest(os.fsencode(names))}


def size_settings(files: Collection[File]) -> dict[str, Any]:
    """What stands in for the number of rows, which a stream does not know."""
    return {"files": len(files), "bytes": sum(file.size for file in files)} if files else {}


class ReadIndexed(ResumesBySkipping):
    def __init__(self, recipe: Recipe, stamps: Stamps, num_threads: int | None) -> None:
        super().__init__(None)
        reader, num_threads = make_reader(recipe), optional_integer("num_threads", num_threads)
        self.name, self.arguments = (
            reader.name,
            ((reader.name, reader.arguments), stamps, num_threads),
        )
        self.files = _unchanged([File(*stamp) for stamp in stamps])
        self._settings = name_settings([file.path for file in self.files]) | reader.settings()
        self.block = reader.load(self.files, num_threads)
        self.length, self.indexed = len(self.block), True
        table = self.block.table
        table.stored = True
        columns = table if isinstance(table, Columns) else reader.prepare(self.files)
        self.form = ElementSpec(columns.tree, columns.specs)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.length} | self._settings

    def select(self, loop: Loop, epoch: int) -> list[Block]:
        _unchanged(self.files)
        return [self.block]


class Streaming(UnknownLength):
    """Rows from `width` files in turn. A file that ends loses its turn, as in tf.data."""

    def __init__(
        self, parent: Stage | None, recipe: Recipe, width: int, num_threads: int | None
    ) -> None:
        super().__init__(parent)
        self.reader, self.width = make_reader(recipe), integer("num_parallel_reads", width, 1)
        self.num_threads = optional_integer("num_threads", num_threads)
        self.name, self.form = self.reader.name, None
        self.arguments = (self.name, self.reader.arguments), self.width, self.num_threads

    def settings(self) -> dict[str, Any]:
        return {"num_parallel_reads": self.width} | self.reader.settings()

    def rows(self, loop: Loop, files: Iterator[File]) -> Iterator[Block]:
        with ThreadPool(loop, min(background_threads(self.num_threads), self.width)) as pool:
            # Threads that the files do not need help with each file.
            helpers = 0 if self.width > 1 else self.num_threads and self.num_threads - 1
            slots: list[_OpenFile | None] = []
            while True:
                turn, ended = [], False
                try:
                    for i in range(self.width):
                        if i == len(slots) or slots[i] is None:
                            file = next(files, None)
                            if file is None and i == len(slots):
                                break
                            slots[i : i + 1] = [
                                file and _OpenFile(self.reader.stream(file, helpers), pool)
                            ]
                        if (slot := slots[i]) is not None and slot.has_rows():
                            turn.append(slot)
                        elif slot is not None:
                            slots[i], ended = None, True
                except Exception:
                    yield from (slot.take(1) for slot in turn)
                    raise
                if turn:
                    yield _in_turns(turn, 1 if ended else min(len(slot.block) for slot in turn))
                elif not ended:
                    return
                loop.check_open()


class _OpenFile:
    """A file whose next block is being read ahead."""

    def __init__(self, stream: Iterator[Any], pool: ThreadPool) -> None:
        self.blocks, self.pool = _blocks_of(stream), pool
        self.pending = pool.submit(next, self.blocks, None)
        self.block: Any = ()

    def has_rows(self) -> bool:
        if not len(self.block):
            self.block = self.pool.result(self.pending)
            if self.block is None:
                return False
            self.pending = self.pool.submit(next, self.blocks, None)
        return True

    def take(self, count: int) -> Block:
        taken: Block = self.block.slice(0, count)
        self.block = self.block.slice(count)
        return taken


def _blocks_of(stream: Iterator[Any]) -> Iterator[Block]:
    count = 0
    for data in stream:
        if block := Columns.of(data, first_row=count).whole():
            count += len(block)
            yield block


def _in_turns(files: list[_OpenFile], count: int) -> Block:
    block = join([file.take(count) for file in files])
    if len(files) == 1:
        return block
    return block.pick(Listed(np.arange(len(block)).reshape(len(files), count).T.ravel()))


class ReadStream(Streaming):
    def __init__(self, recipe: Recipe, width: int, num_threads: int | None, stamps: Stamps) -> None:
        super().__init__(None, recipe, width, num_threads)
        self.arguments += (stamps,)
        self.files = _unchanged([File(*stamp) for stamp in stamps])
        columns = self.reader.prepare(self.files)
        self.form = ElementSpec(columns.tree, columns.specs)

    def settings(self) -> dict[str, Any]:
        names = name_settings([file.path for file in self.files])
        return size_settings(self.files) | names | super().settings()

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        return self.rows(loop, iter(_unchanged(self.files)))
