"""Parsing a column of cells whose type is known.

pyarrow parses a column as its `native_type` while it splits the rows. If that fails, or if the
result `is_doubtful`, the cells arrive here as strings and are parsed with more checks.
"""

from __future__ import annotations

import re
import reprlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batcher._io.arrow import pa, pc
from batcher._io.arrow.chunks import Chunk, first_failure
from batcher._io.arrow.types import ColumnType
from batcher._io.csv.spelling import ISO_DATE, PATTERNS, ZONE, Form, Spelling, as_iso_dates, matches
from batcher._values.exactness import LARGEST_EXACT, beyond
from batcher.errors import DataError

TOO_LARGE = "an integer too large to keep exactly; pass its type, or text, in record_defaults"
INTEGER = PATTERNS[Form.INTEGER]
NANOSECONDS_IN_A_DAY = 86_400 * 10**9


class CellType(NamedTuple):
    """Integers and bools with gaps are float64, so only `form` says how they are written."""

    form: Form | None  # This is None if `record_defaults` gave the dtype.
    dtype: np.dtype[Any]
    fill: Any  # This replaces a gap. If it is None, a gap is an error.
    are_plain_dates: bool = False  # True for ISO 8601 with no zone and no nanoseconds.

    def with_gaps(self) -> CellType:
        needs_nan = self.form is not None and self.fill is None
        return self._replace(dtype=np.dtype(np.float64), fill=np.nan) if needs_nan else self

    def native_type(self) -> Any:
        """The type that pyarrow can parse these cells as by itself, or else string."""
        if self.form in (Form.BOOL, Form.INTEGER):
            return pa.bool_() if self.form is Form.BOOL else pa.int64()
        is_number = self.dtype.kind in "iu" or self.dtype in (np.float32, np.float64)
        return pa.from_numpy_dtype(self.dtype) if is_number or self.are_plain_dates else pa.string()

    def __str__(self) -> str:
        name = "text" if self.dtype == object else self.dtype
        if self.form is None:
            return f"{name} as record_defaults requires; change that, or pass na_values"
        also = " or date_format" * (self.form is Form.DATE)
        return f"{name} as inferred; set its type in record_defaults, or pass na_values{also}"


def is_doubtful(cells: Any, cell_type: CellType, markers: list[float]) -> bool:
    """pyarrow knows gaps only by their exact spelling, and lets a declared float overflow."""
    is_float = pa.types.is_floating(cells.type)
    if is_float and cell_type.form is None and not np.isfinite(cells.drop_null()).all():
        return True
    if not (markers and (is_float or pa.types.is_integer(cells.type))):
        return False
    values = np.asarray(cells.drop_null())
    with np.errstate(over="ignore"):
        return bool(np.isin(values, np.array(markers, values.dtype if is_float else float)).any())


def misfit(chunk: Chunk, row: Any, problem: str) -> DataError:
    cell = chunk.values[int(row)].as_py()
    return chunk.error(row, f"{'nothing' if cell is None else reprlib.repr(cell)}, {problem}")


def convert(chunk: Chunk, cell_type: CellType, spelling: Spelling) -> Chunk:
    """The cells as values of their type, in Arrow or numpy. They are strings, or parsed already."""
    cells, dtype, fill = chunk.values, cell_type.dtype, cell_type.fill
    if dtype == object:
        if fill == "" and not spelling.na_values:
            return chunk
        is_gap = pc.is_in(cells, pa.array(["", *spelling.na_values]))
        cells = pc.if_else(is_gap, pa.scalar(fill, cells.type), cells)
    elif pa.types.is_string(cells.type):
        text = spelling.trimmed(cells)
        parse = partial(_parse, cell_type=cell_type, spelling=spelling)
        try:
            cells = parse(text)
        except pa.ArrowInvalid:
            row = first_failure(lambda n: parse(text[:n]), len(text), pa.ArrowInvalid)
            is_long = cell_type.form is Form.INTEGER and re.fullmatch(INTEGER, text[row].as_py())
            problem = TOO_LARGE if is_long else f"which is not {cell_type}"
            raise misfit(chunk, row, problem) from None
    if cells.null_count and fill is None:
        raise misfit(chunk, np.argmax(cells.is_null()), f"a missing value, among {cell_type}")
    if cell_type.form is Form.INTEGER and dtype.kind == "f":
        _check_exact(chunk, cells)
    if dtype == object or (not cells.null_count and ColumnType.of(cells).dtype == dtype):
        return chunk.holding(cells)
    values = np.zeros(len(cells), dtype) if fill is None else np.full(len(cells), fill, dtype)
    values[np.asarray(cells.is_valid())] = np.asarray(cells.drop_null())
    return chunk.holding(values)


def _check_exact(chunk: Chunk, numbers: Any) -> None:
    """Refuse integers that float64 would round. A cell such as 1e300 makes no claim to be exact."""
    for row in np.flatnonzero(np.abs(np.asarray(numbers, float)) > LARGEST_EXACT):
        if re.fullmatch(INTEGER, str(chunk.values[row].as_py()).strip()):
            raise misfit(chunk, row, TOO_LARGE)


def _require(condition: Any) -> None:
    """Our own checks raise as pyarrow's do, so that one search finds either failure."""
    if not np.all(condition):
        raise pa.ArrowInvalid


def _parse(text: Any, cell_type: CellType, spelling: Spelling) -> Any:
    dtype, decimal = cell_type.dtype, spelling.decimal
    if dtype.kind == "M":
        dates = _parse_dates(text, dtype, spelling)
        _require(~beyond(np.asarray(dates.drop_null()), dtype))
        return dates
    if dtype == bool or cell_type.form is Form.BOOL:
        # pyarrow also takes 0 and 1, which only a column that was declared as bool may hold.
        _require(cell_type.form is None or matches(text.drop_null(), PATTERNS[Form.BOOL]))
        return text.cast(pa.bool_())
    if dtype.kind in "iu":
        # pyarrow takes hexadecimal, which it lets wrap around, and it refuses a leading plus sign.
        _require(not pc.any(pc.match_substring(text, "x", ignore_case=True)).as_py())
        return pc.replace_substring_regex(text, r"^\+(\d)", r"\1").cast(pa.from_numpy_dtype(dtype))
    if decimal != ".":
        # A dot may then separate thousands, so it is replaced by something that cannot be parsed.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), decimal, ".")
    numbers = text.cast(pa.float32() if dtype == np.float32 else pa.float64())
    if dtype.itemsize < 8:
        with np.errstate(over="ignore"):
            is_infinite = np.isinf(np.asarray(numbers).astype(dtype, copy=False))
        _require(matches(text.filter(pa.array(is_infinite)), "[+-]?inf.*"))
    return numbers


def _parse_dates(text: Any, dtype: np.dtype[Any], spelling: Spelling) -> Any:
    """The first date decides whether the column follows `date_format`, and whether it has zones."""
    first, (unit, _) = text.drop_null()[:1], np.datetime_data(dtype)
    if spelling.date_format and not np.isnat(spelling.formatted_dates(first)).all():
        dates = pa.array(spelling.formatted_dates(text), from_pandas=True)
        _require(dates.null_count == text.null_count)
        return dates
    if not matches(text.drop_null(), ISO_DATE).all():
        text = as_iso_dates(text)
    if unit == "D":
        return text.cast(pa.date32())
    zone = "UTC" if matches(first, f".*:.*{ZONE}").any() else None
    dates = text.cast(pa.timestamp(unit if unit in ("s", "ms", "ns") else "us", zone))
    if unit == "ns":
        # pyarrow 17 to 21 move a time that does not fit by centuries. A zone moves it by a day.
        written = pc.utf8_slice_codeunits(text.drop_null(), 0, len("1970-01-01")).cast(pa.date32())
        days = np.asarray(dates.drop_null().cast(pa.int64())) // NANOSECONDS_IN_A_DAY
        _require(np.abs(days - np.asarray(written).view(np.int64)) <= 1)
    return dates
