"""The stage that streams the files which a dataset names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, tee
from typing import Any

from batcher._io.files import File, as_path
from batcher._runtime.loop import Loop
from batcher._stages.sources.generator import FromGenerator
from batcher._stages.sources.read import (
    Recipe,
    Streaming,
    make_reader,
    name_settings,
    size_settings,
)
from batcher._stages.stage import Stage
from batcher._tables.table import Block
from batcher._values.structure import LEAF

# Enough passes over a list of files that even random draws from it have tried each.
HOPELESS_PASSES = 50

Versions = dict[str, tuple[int, int]]  # the size and time of each file, by the name it was given


class ReadPaths(Streaming):
    """`listed` are the files of the parent's source, and `met` those that a function named."""

    parent: Stage

    def __init__(
        self,
        parent: Stage,
        recipe: Recipe,
        width: int,
        num_threads: int | None,
        listed: Versions | None = None,
        met: Versions | None = None,
    ) -> None:
        super().__init__(parent, recipe, width, num_threads)
        if parent.batch_axes:
            raise ValueError("files must be a Dataset of single paths, not of batches")
        names = _names_in(parent.chain()[0])
        if listed is None:
            listed = _versions(names) if parent.form else {}  # a map leaves no form
        self.listed = {name: File(os.path.abspath(name), *each) for name, each in listed.items()}
        self.met = met or {}
        self.arguments += listed, self.met
        # After a filter, not every listed file is one that is read.
        self._settings = size_settings(self.listed.values() if parent.counted else ())
        self._settings |= name_settings(names)
        # A generator may well rewrite one file. Any other name means the same file each time.
        self._repeatable = not isinstance(parent.chain()[0], FromGenerator)
        self._prepared = False

    def settings(self) -> dict[str, Any]:
        return self._settings | super().settings()

    def demand(self, elements: int) -> int:
        return 1

    def _files(self, loop: Loop, epoch: int) -> Iterator[File]:
        for name in map(as_path, chain.from_iterable(self.parent.blocks(loop, epoch, None))):
            file = self.listed.get(name)
            if file is None and name in self.met:
                file = File(os.path.abspath(name), *self.met[name])
            if file is not None:
                file.check()
            else:
                file = File.at(name)
                if self._repeatable:
                    self.met[name] = file.size, file.modified
            yield file

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        files = self._files(loop, epoch)
        first = next(files, None)
        if first is None:
            return iter(())
        if not self._prepared:
            sample: Iterable[File] = [first]
            if self._repeatable and epoch and self.parent.varies:
                # From epoch 0, so that the types do not depend on a restart.
                sample = chain(self._files(loop, 0), sample)
            elif self._repeatable:
                files, ahead = tee(files)
                sample = chain(sample, ahead)
            reader = make_reader(self.arguments[0])
            reader.prepare(_until_repeat(sample))
            self.reader, self._prepared = reader, True
        return self._unless_all_empty(loop, chain([first], files))

    def _unless_all_empty(self, loop: Loop, files: Iterator[File]) -> Iterator[Block]:
        """An endless queue of files with no rows ends, as an endless repeat of nothing does."""
        known = self.chain()[0].length if self.endless and self.parent.counted else None
        any_rows = False

        def while_hopeful() -> Iterator[File]:
            for count, file in enumerate(files):
                if known and not any_rows and count > self.width + HOPELESS_PASSES * known:
                    return
                yield file

        for block in self.rows(loop, while_hopeful()):
            any_rows = True
            yield block


def _names_in(source: Stage) -> list[str]:
    """The rows of `source`, if it is a list of strings or paths."""
    if source.indexed and source.form and source.form.tree is LEAF:
        (spec,) = source.form.specs
        if not spec.shape and spec.dtype.kind in "OSUT":
            with suppress(TypeError):
                return list(map(as_path, chain.from_iterable(source.blocks(Loop(), 0, None))))
    return []


def _versions(names: list[str]) -> Versions:
    versions = {}
    for name in names:
        with suppress(OSError, ValueError):  # a loop that gets there says so
            file = File.at(name)
            versions[name] = file.size, file.modified
    return versions


def _until_repeat(files: Iterable[File]) -> Iterator[File]:
    seen = set()
    for file in files:
        if file in seen:
            return
        seen.add(file)
        yield file
