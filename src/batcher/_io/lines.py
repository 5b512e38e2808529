"""The reader behind `read_lines`."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from batcher._io.compression import check_compression
from batcher._io.files import File
from batcher._io.reader import Reader
from batcher._io.text import LONGEST_LINE, check_encoding, decode, too_long
from batcher._tables.columnar import Columns
from batcher._values.arguments import integer
from batcher._values.arrays import object_array


class LinesReader(Reader):
    name = "read_lines"

    def __init__(self, skip_rows: int, encoding: str, compression: str | None) -> None:
        self.skip_rows = integer("skip_rows", skip_rows)
        self.encoding = check_encoding(encoding)
        self.compression = check_compression(compression)
        self.arguments = self.skip_rows, encoding, compression

    def settings(self) -> dict[str, Any]:
        return {"skip_rows": self.skip_rows} if self.skip_rows else {}

    def prepare(self, files: Iterable[File]) -> Columns:
        return Columns.of(object_array([]))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[NDArray[Any]]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        unfinished: list[str] = []  # These are the pieces of a line whose end has not come yet.
        line = self.skip_rows + 1
        for text in decode(self.chunks(file), file, self.encoding, self.skip_rows):
            lines = newlines.decode(text).split("\n")
            unfinished.append(lines[0])
            if sum(map(len, unfinished)) > LONGEST_LINE:
                raise too_long(file, line)
            if len(lines) > 1:
                lines[0] = "".join(unfinished)
                unfinished = [lines.pop()]
                line += len(lines)
                yield object_array(lines)
        # The last line may have no line end, or end in a "\r" that `newlines` is still holding.
        if any(unfinished) or newlines.decode("", final=True):
            yield object_array(["".join(unfinished)])
