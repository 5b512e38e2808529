"""The text of a file of JSON Lines, cut between rows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from batcher._io.files import File
from batcher._io.text import LONGEST_LINE, as_utf8, too_long
from batcher._values.arguments import describe
from batcher.errors import DataError

_SAVE_AS_UTF8 = "save the file as UTF-8, which JSON requires"
# Inside a row, a comma would stand between two objects. Being greedy, this finds the last.
_LAST_ROW_END = re.compile(rb"(?s).*}[ \t]*[\r\n](?=\s*{)")
_NOT_SPACE = re.compile(r"[^ \t\r\n]")


class Passage(NamedTuple):
    """Some whole rows of `file`, as UTF-8. It is passage `number` of the file, counted from 0."""

    file: File
    number: int
    first_line: int
    data: bytes

    def rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each row with its line, as Python parses it. A bad one is a `DataError`."""
        text, decoder = self.data.decode(), json.JSONDecoder()
        line, counted, end = self.first_line, 0, 0
        while found := _NOT_SPACE.search(text, end):
            line += text.count("\n", counted, found.start())
            counted = found.start()
            try:
                row, end = decoder.raw_decode(text, counted)
            except (ValueError, RecursionError) as error:
                cause = (
                    str(getattr(error, "msg", error)).removesuffix(" at").removesuffix(" starting")
                )
                raise DataError(
                    f"{self.file.path}: line {line} is not valid JSON ({cause}); mend or remove it"
                ) from None
            if not isinstance(row, dict):
                raise DataError(
                    f"{self.file.path}: line {line} holds {describe(row)}, but each row must be "
                    "a JSON object; mend or remove it"
                )
            yield line, row


def cut_passages(chunks: Iterable[bytes], file: File) -> Iterator[Passage]:
    number, line = 0, 1
    held: list[bytes] = []
    for chunk in as_utf8(chunks, file, "utf-8", 0, _SAVE_AS_UTF8):
        if not number and not held:
            _check_start(chunk, file)
        end = _last_row_start(chunk)
        if end:
            data = b"".join([*held, memoryview(chunk)[:end]])
            yield Passage(file, number, line, data)
            # numpy counts several times as fast as `bytes` does.
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            number, held = number + 1, []
        held.append(chunk[end:])
        if sum(map(len, held)) > LONGEST_LINE:
            raise too_long(file, line)
    yield Passage(file, number, line, b"".join(held))


def _last_row_start(chunk: bytes) -> int:
    """Where the last row starts, or 0. A damaged file is cut at any line that starts an object."""
    found = _LAST_ROW_END.match(chunk)
    return found.end() if found else chunk.rfind(b"\n{") + 1


def _check_start(chunk: bytes, file: File) -> None:
    """Refuse another format at once, where no row's end might be found in all the file."""
    if re.match(rb"\s*\[\s*{", chunk):
        raise DataError(
            f"{file.path}: line 1 starts one JSON array, but each line must be a JSON object; "
            "load it with pandas.read_json, and pass that to Dataset.from_table"
        )
    if not chunk.lstrip().startswith(b"{"):
        next(Passage(file, 0, 1, chunk).rows(), None)
