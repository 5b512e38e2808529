"""The stage that streams the files which a dataset names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from typing import Any

from batcher._io.files import File, as_path
from batcher._io.finding import file_at, for_each, known_file
from batcher._io.urls import FetchError, Options
from batcher._runtime.loop import Loop
from batcher._stages.sources.generator import FromGenerator
from batcher._stages.sources.read import (
    Recipe,
    Streaming,
    make_reader,
    name_settings,
    size_settings,
)
from batcher._stages.stage import Request, Stage
from batcher._tables.table import Block
from batcher._values.structure import LEAF

# After this many passes over a list of files, even random draws from it have tried each one.
HOPELESS_PASSES = 50

Versions = dict[str, tuple[int, int]]  # The size and time of each file, by the name it was given.


class ReadPaths(Streaming):
    """Streams the file that each element of its parent names.

    A file that changes between passes is an error, so the version of each is kept. Those of
    `listed_files` are noted at once, from the lists of paths that the chain starts with. Those of
    `discovered_files`, whose names a user's function made, are noted when they are first opened.
    """

    def __init__(
        self,
        parent: Stage,
        recipe: Recipe,
        width: int,
        num_threads: int | None,
        listed_files: Versions | None = None,
        discovered_files: Versions | None = None,
        options: Options = None,
    ) -> None:
        super().__init__([parent], recipe, width, num_threads)
        if parent.facts.batch_axes:
            raise ValueError("files must be a Dataset of single paths, not of batches")
        self._sources = [stage for stage in parent.upstream() if not stage.parents]
        names = [name for source in self._sources for name in _paths_in(source)]
        if listed_files is None:
            # After a user's function there is no spec, and the names may be other ones.
            listed_files = _versions(names, options) if parent.facts.spec else {}
        self._listed = {
            name: known_file(name, *version, options) for name, version in listed_files.items()
        }
        self._discovered, self._options = discovered_files or {}, options
        self.arguments += listed_files, self._discovered, options
        # After a filter, not every listed file is read, so their sizes must not be compared.
        sizes = size_settings(self._listed.values() if parent.facts.knows_length else ())
        self._settings = sizes | name_settings(names)
        # A generator may write one file anew for each element, and may be costly to run twice.
        self._is_generated = any(isinstance(source, FromGenerator) for source in self._sources)
        self._is_prepared = False

    def settings(self) -> dict[str, Any]:
        return self._settings | super().settings()

    def file_groups(self) -> list[list[str]]:
        return [[file.path for file in self._listed.values()]]

    def whole_pass(self, request: Request) -> Iterator[Block]:
        files = self._files(request)
        first = next(files, None)
        if first is None:
            return iter(())
        files = chain([first], files)
        if not self._is_prepared:
            files, sample = self._with_sample(files, request)
            reader = make_reader(self.recipe)
            reader.prepare(_until_repeat(sample))
            self.reader, self._is_prepared = reader, True
        return self._rows_unless_all_empty(request.loop, files)

    def _files(self, request: Request) -> Iterator[File]:
        paths = chain.from_iterable(self.parent.blocks(request.with_demand(1)))
        for name in map(as_path, paths):
            yield self._checked_file(name)

    def _checked_file(self, name: str) -> File:
        if name in self._listed or name in self._discovered:
            file = self._listed.get(name) or known_file(
                name, *self._discovered[name], self._options
            )
            file.check()
            return file
        file = file_at(name, self._options)
        if not self._is_generated:
            self._discovered[name] = file.size, file.modified
        return file

    def _with_sample(
        self, files: Iterator[File], request: Request
    ) -> tuple[Iterator[File], Iterable[File]]:
        """`files` again, and the files from which the reader is to learn its columns."""
        files, ahead = tee(files)
        if self._is_generated:
            return files, islice(ahead, 1)
        if request.epoch and self.parent.facts.varies:
            # The order of epoch 0 is used, so that the types do not depend on a restart.
            return files, chain(self._files(request.at(0, None)), islice(ahead, 1))
        return files, ahead

    def _rows_unless_all_empty(self, loop: Loop, files: Iterator[File]) -> Iterator[Block]:
        """End an endless queue of files that have no rows, as an endless repeat of nothing ends."""
        facts, has_rows = self.parent.facts, False
        listed = sum(source.facts.length or 0 for source in self._sources)
        may_give_up = facts.endless and facts.knows_length and listed
        most_empty_files = self.width + HOPELESS_PASSES * listed

        def until_hopeless() -> Iterator[File]:
            for count, file in enumerate(files):
                if may_give_up and not has_rows and count > most_empty_files:
                    return
                yield file

        for block in self.rows(loop, until_hopeless()):
            has_rows = True
            yield block


def _paths_in(source: Stage) -> list[str]:
    """The rows of `source`, if it is a list of strings or paths."""
    element = source.facts.spec
    if source.facts.indexed and element and element.tree is LEAF:
        (spec,) = element.specs
        if not spec.shape and spec.dtype.kind in "OSUT":
            with suppress(TypeError):
                return list(map(as_path, chain.from_iterable(source.open(Loop()))))
    return []


def _versions(names: list[str], options: Options) -> Versions:
    def find(name: str) -> File | None:
        # A file that cannot be read is an error only in a loop that reaches it. A server that
        # cannot be reached now would give a fingerprint that no other run has.
        try:
            return file_at(name, options)
        except FetchError:
            raise
        except (OSError, ValueError):
            return None

    pairs = zip(names, for_each(find, names), strict=True)
    return {name: (file.size, file.modified) for name, file in pairs if file}


def _until_repeat(files: Iterable[File]) -> Iterator[File]:
    seen = set()
    for file in files:
        if file in seen:
            return
        seen.add(file)
        yield file
