"""The columns that a partitioned table keeps in the names of its folders, as `key=value`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from batcher._io.arrow import pa
from batcher._io.arrow.columns import LOAD_IT
from batcher._io.files import File
from batcher.errors import DataError

NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile("-?[0-9]+")


def _values_in(path: PurePath) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(key): None if value == NULL else unquote(value) for key, value in pairs}


class Partitions:
    """The keys in the paths of `files`. Those below one of `folders` are `shown`.

    A key is int32 if all its values fit, as in pyarrow, or else int64 or text. It is null in a file
    whose path lacks it.
    """

    def __init__(self, files: Sequence[File], folders: Sequence[str]) -> None:
        paths = [PurePath(file.path) for file in files]
        below = (
            path.relative_to(folder)
            for path in paths
            for folder in folders
            if path.is_relative_to(folder)
        )
        self.shown = list(dict.fromkeys(key for path in below for key in _values_in(path)))
        by_file = list(map(_values_in, paths))
        keys = dict.fromkeys(key for values in by_file for key in values)
        self.types = {key: _type_of({values.get(key) for values in by_file}) for key in keys}

    def value(self, file: File, key: str) -> Any:
        """The Arrow scalar that `key` has in every row of `file`."""
        text = _values_in(PurePath(file.path)).get(key)
        if not _fits(text, self.types[key]):
            raise DataError(
                f"{file.path}: its key {key!r} is {text!r}, which is not the {self.types[key]} "
                f"that the start of the stream has; {LOAD_IT}"
            )
        return pa.scalar(text, pa.string()).cast(self.types[key])


def _type_of(texts: set[str | None]) -> Any:
    present = [text for text in texts if text is not None]
    for each in pa.int32(), pa.int64():
        if all(_fits(text, each) for text in texts):
            # As integers, 01 and 1 would be one key.
            return each if len(set(map(int, present))) == len(present) else pa.string()
    return pa.string()


def _fits(text: str | None, arrow_type: Any) -> bool:
    if text is None or arrow_type == pa.string():
        return True
    limit = 1 << (arrow_type.bit_width - 1)
    return bool(_INTEGER.fullmatch(text)) and -limit <= int(text) < limit
