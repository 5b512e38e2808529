"""A passage of JSON Lines as Arrow arrays.

pyarrow parses it if it can. Python's `json` takes over where pyarrow fails or may have rounded a
number, because it knows the line, takes NaN, and can pass over a column that nobody selected.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pyarrow import json as pa_json

from batcher._io.arrow import pa
from batcher._io.arrow.chunks import Chunk
from batcher._io.arrow.objects import from_objects
from batcher._io.jsonl.passages import Passage
from batcher._values.exactness import LARGEST_EXACT
from batcher._values.foreign import arrow_leaves
from batcher.errors import DataError

Path = tuple[str, ...]


class Parsed(NamedTuple):
    """The `columns` that some `rows` have. Those with `faults` hold nulls in their stead."""

    rows: int
    columns: dict[str, Any]
    faults: dict[Path, str]
    place: Callable[[int], str]

    def chunk(self, key: str, name: str, path: Path) -> Chunk:
        """The field at `path` of the column `name`, which errors call `key`."""
        for faulty, message in self.faults.items():
            if all(ours == theirs for ours, theirs in zip((name, *path), faulty, strict=False)):
                raise DataError(message)
        values = self.columns[name] if name in self.columns else pa.nulls(self.rows)
        return Chunk(values, key, self.place).field(path)


def parse(passage: Passage, text_names: Sequence[str], place: Callable[[int], str]) -> Parsed:
    """`text_names` are known to hold text, which saves a second try if they look like dates."""
    table = _parse_with_pyarrow(passage.data, text_names)
    if table is not None:
        arrays = [
            column.combine_chunks() if column.num_chunks != 1 else column.chunk(0)
            for column in table.columns
        ]
        return Parsed(len(table), dict(zip(table.column_names, arrays, strict=True)), {}, place)
    rows = [row for _, row in passage.rows()]
    faults: dict[Path, str] = {}
    return Parsed(len(rows), _fields_of(rows, (), place, faults), faults, place)


def _parse_with_pyarrow(data: bytes, text_names: Sequence[str]) -> Any:
    def read(schema: Any) -> Any:
        options = pa_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        return pa_json.read_json(pa.BufferReader(data), options, pa_json.ParseOptions(schema))

    # Older pyarrow crashes on a first row that is no object.
    if not data[:1024].lstrip().startswith(b"{"):
        return None
    try:
        table = read(pa.schema([(name, pa.string()) for name in text_names]))
        schema = pa.schema(_without_dates(pa.struct(table.schema)))
        table = table if schema == table.schema else read(schema)
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return None if any(map(_may_be_rounded, table.columns)) else table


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
    arrays = {}
    for name in dict.fromkeys(name for each in objects if each for name in each):
        values = [each.get(name) if each else None for each in objects]
        inner = *path, name
        if any(values) and all(isinstance(value, dict | None) for value in values):
            fields = _fields_of(values, inner, place, faults)
            is_null = pa.array([value is None for value in values])
            arrays[name] = pa.StructArray.from_arrays(fields.values(), fields, mask=is_null)
            continue
        try:
            arrays[name] = from_objects(Chunk(values, ".".join(inner), place)).values
        except DataError as error:
            arrays[name], faults[inner] = pa.nulls(len(values)), str(error)
    return arrays
