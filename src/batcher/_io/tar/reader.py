"""The reader behind `read_tar`, which makes a row of the neighbouring files that share a key."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._columns.dense import PickedColumn
from batcher._columns.text import TextColumn
from batcher._core import Offsets, Span
from batcher._io import files as file_sizes
from batcher._io.compression import check_compression
from batcher._io.files import File, map_files
from batcher._io.reader import Reader
from batcher._io.tar.members import Member, Members, members_in_place, members_of
from batcher._runtime.runs import ErrorLast
from batcher._tables.columnar import KEY, Columns
from batcher._tables.table import Block
from batcher._values.arguments import LARGEST
from batcher._values.arrays import object_array
from batcher.errors import DataError

Sample = dict[str, Any]

# The extension starts at the first dot of a file's own name. Hidden files do not match.
_NAME = re.compile(r"(?s)((?:.*/)?[^./]+)\.([^/]*)")
_METADATA = re.compile(r"__[^/]*__($|/)|(.*/)?(__MACOSX|\.ipynb_checkpoints)/")


class TarReader(Reader):
    name = "read_tar"

    def __init__(self, compression: str | None) -> None:
        self.compression = check_compression(compression)
        self.arguments = (compression,)
        self.extensions: list[str] = []  # Those of the first sample, which all must have.

    def prepare(self, files: Iterable[File]) -> Columns:
        self.extensions = []
        for file in files:
            samples = self._samples(file, members_of(file, self.chunks(file)), lambda *_: None)
            if (first := next(samples, None)) is not None:
                self.extensions = [each for each in first if each != KEY]
                break
        return Columns.of(self._rows([]))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        held: list[Sample] = []
        size = 0
        with ErrorLast(self._samples(file, members_of(file, self.chunks(file)), _value)) as samples:
            for sample in samples:
                held.append(sample)
                size += sum(len(each) for each in sample.values() if not isinstance(each, int))
                if size >= file_sizes.CHUNK_BYTES:
                    yield self._rows(held)
                    held, size = [], 0
            if held:
                yield self._rows(held)

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        if not self.can_map(files):
            return super().load(files, num_threads)
        self.prepare(files)
        data, bases = map_files(files)
        keys: list[str] = []
        # A class is kept as its number, and any other file as its start and end in `data`.
        numbers = {extension: array("q") for extension in self.extensions}
        for file, base in zip(files, bases, strict=True):
            for sample in self._samples(file, members_in_place(file), _value_or_member):
                keys.append(sample.pop(KEY))
                for extension, each in sample.items():
                    is_file = isinstance(each, Member)
                    start = base + each.start if is_file else each
                    numbers[extension].extend((start, start + each.size) if is_file else (each,))
        columns = {name: _column(name, np.asarray(each), data) for name, each in numbers.items()}
        return Columns.of({KEY: object_array(keys), **columns}).whole()

    def _rows(self, samples: list[Sample]) -> dict[str, NDArray[Any]]:
        values = {name: [sample[name] for sample in samples] for name in (KEY, *self.extensions)}
        return {
            name: np.array(each, np.int64) if _kind(name) == "cls" else object_array(each)
            for name, each in values.items()
        }

    def _samples(
        self, file: File, members: Members, take: Callable[[File, str, Member], Any]
    ) -> Iterator[Sample]:
        """Each sample has what `take` makes of its members, by extension."""
        sample: Sample = {}
        with closing(members):
            for member in members:
                if _METADATA.match(member.name) or not (found := _NAME.fullmatch(member.name)):
                    continue
                key, extension = found[1], found[2].lower()
                if sample and key != sample[KEY]:
                    yield self._complete(file, sample)
                    sample = {}
                sample.setdefault(KEY, key)
                if extension in sample:
                    raise DataError(f"{file.path} holds {member.name} twice; pack it again")
                sample[extension] = take(file, extension, member)
        if sample:
            yield self._complete(file, sample)

    def _complete(self, file: File, sample: Sample) -> Sample:
        if self.extensions and sample.keys() != {KEY, *self.extensions}:
            found = [each for each in sample if each != KEY]
            raise DataError(
                f"{file.path}: the sample {sample[KEY]!r} has the extensions {found}, but the "
                f"first sample has {self.extensions}; give all the same, and keep the files of "
                "each together, as tar --sort=name does"
            )
        return sample


def _kind(extension: str) -> str:
    """The part that decides the type, as `txt` does in `caption.txt`."""
    return extension.rpartition(".")[2]


def _value(file: File, extension: str, member: Member) -> Any:
    content, kind = member.read(), _kind(extension)
    try:
        if kind == "cls" and abs(label := int(content.decode("utf-8-sig"))) > LARGEST:
            raise ValueError
        return label if kind == "cls" else content.decode() if kind == "txt" else content
    except ValueError:
        wanted = "an int64 in digits" if kind == "cls" else "text in UTF-8"
        raise DataError(
            f"{file.path}: {member.name} must hold {wanted}, but starts with {content[:20]!r}; "
            "give it another extension to read its bytes"
        ) from None


def _value_or_member(file: File, extension: str, member: Member) -> Any:
    """Text is only checked now, and is read in place when its row is due."""
    kind = _kind(extension)
    value = _value(file, extension, member) if kind in ("cls", "txt") else None
    return value if kind == "cls" else member


def _column(
    extension: str, numbers: NDArray[Any], data: NDArray[np.uint8]
) -> Column | NDArray[Any]:
    if _kind(extension) == "cls":
        return numbers.astype(np.int64)
    # Between every two files lies a row of what separates them, which is never picked.
    offsets = Offsets([np.concatenate([[0], numbers], dtype=np.int64)], [len(data)])
    text = TextColumn([data], offsets, is_binary=_kind(extension) != "txt")
    return PickedColumn(text, Span(range(1, len(numbers), 2)))
