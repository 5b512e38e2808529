"""A passage of JSON Lines as Arrow arrays.

pyarrow parses it if it can. Python's `json` takes over where pyarrow fails or may have misread,
because it knows the line, takes NaN, and can pass over a column that nobody selected.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from pyarrow import json as pa_json

from batcher._io.arrow import pa
from batcher._io.arrow.chunks import LEAVE_IT_OUT, Chunk
from batcher._io.arrow.objects import from_objects
from batcher._io.files import File
from batcher._io.jsonl.passages import Passage
from batcher._values.exactness import LARGEST_EXACT
from batcher._values.foreign import arrow_leaves
from batcher.errors import DataError

Path = tuple[str, ...]

PROBED_ROWS = 300
# Objects may have more keys than this between them only if each has this share of those.
MOST_FREE_KEYS, FILLED_SHARE = 1000, 0.05


class Parsed(NamedTuple):
    """The `columns` that some `rows` have. Those with `faults` hold nulls in their stead."""

    rows: int
    columns: dict[str, Any]
    faults: dict[Path, str]
    place: Callable[[int], str]
    bad_line: str | None = None  # This is the error about the line that ended the rows.

    def chunk(self, key: str, name: str, path: Path) -> Chunk:
        """The field at `path` of the column `name`, which errors call `key`."""
        for faulty, message in self.faults.items():
            if all(ours == theirs for ours, theirs in zip((name, *path), faulty, strict=False)):
                raise DataError(message)
        values = self.columns[name] if name in self.columns else pa.nulls(self.rows)
        return Chunk(values, key, self.place).field(path)


class Parser:
    """Parses the passages of some files, in the way that their `first` rows show to be best.

    `place(file, passage, row)` says where a row is.
    """

    def __init__(self, first: Passage, place: Callable[[File, int, int], str]) -> None:
        self.place = place
        rows, _ = _rows_of(first, PROBED_ROWS)
        self.has_free_keys = _has_free_keys(rows)
        self.first_row = rows[0] if rows else {}

    def parse(self, passage: Passage) -> Parsed:
        place = partial(self.place, passage.file, passage.number)
        table = None if self.has_free_keys else _parse_with_pyarrow(passage.data, self.first_row)
        if table is not None:
            # Columns that pyarrow was told of come first, so the first row's order is restored.
            names = dict.fromkeys([*self.first_row, *table.column_names])
            arrays = dict(zip(table.column_names, table.combine_chunks().columns, strict=True))
            columns = {name: arrays[name].chunk(0) for name in names if name in arrays}
            return Parsed(len(table), columns, {}, place)
        rows, bad_line = _rows_of(passage)
        faults: dict[Path, str] = {}
        return Parsed(len(rows), _fields_of(rows, (), place, faults), faults, place, bad_line)


def _rows_of(passage: Passage, most: int | None = None) -> tuple[list[Any], str | None]:
    """The rows before any bad line, and the error about that."""
    rows = []
    try:
        for _, row in islice(passage.rows(), most):
            rows.append(row)
    except DataError as error:
        return rows, str(error)
    return rows, None


def _are_keys_free(objects: list[Any], fewest: int) -> bool:
    """Whether dicts use keys as data, as counts of words do. Arrow would make a column of each."""
    dicts = [each for each in objects if isinstance(each, dict)]
    names = set().union(*dicts)
    return len(names) > fewest and sum(map(len, dicts)) < FILLED_SHARE * len(names) * len(dicts)


def _has_free_keys(objects: list[Any]) -> bool:
    inner: dict[str, list[Any]] = {}
    for name, value in (item for each in objects for item in each.items()):
        if isinstance(value, dict):
            inner.setdefault(name, []).append(value)
    return _are_keys_free(objects, PROBED_ROWS // 2) or any(map(_has_free_keys, inner.values()))


def _parse_with_pyarrow(data: bytes, first_row: dict[str, Any]) -> Any:
    def read(schema: Any) -> Any:
        options = pa_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        return pa_json.read_json(pa.BufferReader(data), options, pa_json.ParseOptions(schema))

    # Older pyarrow crashes on a first row that is no object.
    if not data[:1024].lstrip().startswith(b"{"):
        return None
    try:
        # Saying which columns hold text saves a second try if it looks like dates.
        texts = [name for name, value in first_row.items() if isinstance(value, str)]
        table = read(pa.schema([(name, pa.string()) for name in texts]))
        schema = pa.schema(_without_dates(pa.struct(table.schema)))
        table = table if schema == table.schema else read(schema)
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError):
        return None
    return None if _has_blank_row(table) or any(map(_may_be_rounded, table.columns)) else table


def _has_blank_row(table: Any) -> bool:
    """Older pyarrow takes the bad line `null` for a row that has no values."""
    if not all(column.null_count for column in table.columns):
        return False
    return bool(np.all([np.asarray(column.is_null()) for column in table.columns], axis=0).any())


def _without_dates(arrow_type: Any) -> Any:
    """The type with text for each timestamp, which is what pyarrow takes some strings for."""
    if pa.types.is_struct(arrow_type):
        return pa.struct([(field.name, _without_dates(field.type)) for field in arrow_type])
    if pa.types.is_list(arrow_type):
        return pa.list_(_without_dates(arrow_type.value_type))
    return pa.string() if pa.types.is_timestamp(arrow_type) else arrow_type


def _may_be_rounded(column: Any) -> bool:
    """pyarrow makes a float of any integer that is beside floats, or is beyond int64."""
    floats = (leaf for leaf in arrow_leaves(column) if pa.types.is_floating(leaf.type))
    return any((np.abs(np.asarray(leaf)) > LARGEST_EXACT).any() for leaf in floats)


def _fields_of(
    objects: list[Any], path: Path, place: Callable[[int], str], faults: dict[Path, str]
) -> dict[str, Any]:
    """An array for each key of `objects`, which are dicts or None. This adds to `faults`."""
    if _are_keys_free(objects, MOST_FREE_KEYS):
        name = repr(".".join(path)) if path else "the rows"
        raise DataError(
            f"{place(0)}: from here on, {name} has over {MOST_FREE_KEYS} keys that few rows share; "
            f"save them as text or as a list of pairs, or {LEAVE_IT_OUT}"
        )
    arrays = {}
    for name in dict.fromkeys(name for each in objects if each for name in each):
        values = [each.get(name) if each else None for each in objects]
        inner = *path, name
        try:
            if any(values) and all(isinstance(value, dict | None) for value in values):
                fields = _fields_of(values, inner, place, faults)
                is_null = pa.array([value is None for value in values])
                arrays[name] = pa.StructArray.from_arrays(fields.values(), fields, mask=is_null)
            else:
                arrays[name] = from_objects(Chunk(values, ".".join(inner), place)).values
        except (DataError, UnicodeError) as error:
            arrays[name], faults[inner] = pa.nulls(len(values)), str(error)
    return arrays
