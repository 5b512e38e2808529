"""Turning a column of cells into a numpy array of a known type.

On the fast path, pyarrow parses numbers as `arrow_type` while it splits the rows. If that fails, or
if `needs_text` doubts the result, the cells arrive here as strings and are parsed with more checks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._io.csv.cells import TOO_LARGE, CellType, Kind, Misfit
from batcher._io.csv.spelling import Spelling, are_bools, are_integers, are_zoned_times, matches
from batcher._values.exactness import LARGEST_EXACT, beyond

NANOSECONDS_IN_A_DAY = 86_400 * 10**9


def arrow_type(cell_type: CellType) -> Any:
    """The type that pyarrow can parse these cells as by itself, or else string."""
    dtype = cell_type.dtype
    is_number = dtype.kind in "iu" or dtype in (np.float32, np.float64)
    if is_number and cell_type.kind is not Kind.BOOL_WITH_GAPS:
        return pa.from_numpy_dtype(dtype)
    return pa.string()


def needs_text(cells: Any, cell_type: CellType, spelling: Spelling) -> bool:
    """Whether the numbers that pyarrow parsed may differ from what `convert` makes of their text.

    pyarrow finds missing values only by their exact spelling, rounds long integers, and lets floats
    overflow to infinity.
    """
    if pa.types.is_string(cells.type):
        return False
    is_float = pa.types.is_floating(cells.type)
    has_limits = is_float and cell_type.kind is not Kind.FLOAT
    if not has_limits and not spelling.markers:
        return False
    values = np.asarray(cells.drop_null())
    with np.errstate(over="ignore"):
        markers = np.array(spelling.markers, values.dtype if is_float else float)
        doubtful = np.isin(values, markers)
    if cell_type.kind is Kind.INTEGER_WITH_GAPS:
        doubtful |= np.abs(values) > LARGEST_EXACT
    elif has_limits:
        doubtful |= ~np.isfinite(values)
    return bool(doubtful.any())


def convert(cells: Any, cell_type: CellType, spelling: Spelling) -> NDArray[Any]:
    """Make an array of `cells`, which are strings or already have `arrow_type(cell_type)`.

    Raises `Misfit` for a cell that the type cannot hold.
    """
    if cell_type.dtype == object:
        is_missing = np.asarray(pc.is_in(cells, pa.array(spelling.missing_text, cells.type)))
        return _fill_gaps(np.asarray(cells, object), is_missing, cell_type)
    text = None
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        text = spelling.trimmed(cells)
        cells = _parse_or_blame(text, cell_type, spelling)
    if cell_type.kind is Kind.INTEGER_WITH_GAPS:
        _check_exact(cells, text)
    if not cells.null_count:
        return np.asarray(cells).astype(cell_type.dtype, copy=False)
    is_missing = np.asarray(cells.is_null())
    values = np.zeros(len(cells), cell_type.dtype)
    values[~is_missing] = np.asarray(cells.drop_null())
    return _fill_gaps(values, is_missing, cell_type)


def _fill_gaps(
    values: NDArray[Any], is_missing: NDArray[np.bool_], cell_type: CellType
) -> NDArray[Any]:
    if is_missing.any():
        if cell_type.fill is None:
            problem = f"a missing value, in a column of {_type_and_remedy(cell_type)}"
            raise Misfit(int(is_missing.argmax()), problem)
        values[is_missing] = cell_type.fill
    return values


def _check_exact(numbers: Any, text: Any | None) -> None:
    """Refuse integers that float64 would round. A cell such as 1e300 makes no claim to be exact."""
    is_rounded = np.abs(np.asarray(numbers)) > LARGEST_EXACT
    if text is not None and is_rounded.any():
        is_rounded &= are_integers(text)
    if is_rounded.any():
        raise Misfit(int(is_rounded.argmax()), TOO_LARGE)


def _type_and_remedy(cell_type: CellType) -> str:
    name = "text" if cell_type.dtype == object else cell_type.dtype
    if cell_type.kind is Kind.DECLARED:
        return f"{name} as record_defaults requires; change that, or pass na_values"
    return f"{name} as inferred; set its type in record_defaults, or pass na_values"


def _parse_or_blame(text: Any, cell_type: CellType, spelling: Spelling) -> Any:
    """Parse trimmed strings, or raise `Misfit` for the first one that cannot be parsed."""
    parse = partial(_parse, cell_type=cell_type, spelling=spelling)
    try:
        return parse(text)
    except pa.ArrowInvalid:
        problem = f"which is not {_type_and_remedy(cell_type)}"
        raise Misfit(_first_failure(parse, text), problem) from None


def _first_failure(parse: Callable[[Any], Any], text: Any) -> int:
    """Find the first bad cell by bisection, because pyarrow does not say which one it was."""
    good, bad = 0, len(text)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            parse(text[:middle])
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    return good


def _parse(text: Any, cell_type: CellType, spelling: Spelling) -> Any:
    """Our own checks raise `ArrowInvalid` as pyarrow's do, so one search finds either failure."""
    dtype = cell_type.dtype
    if dtype.kind == "M":
        return _parse_dates(text, dtype, spelling)
    if dtype == bool or cell_type.kind is Kind.BOOL_WITH_GAPS:
        return _parse_bools(text, cell_type)
    if dtype.kind in "iu":
        return _parse_integers(text, cell_type)
    return _parse_floats(text, dtype, spelling.decimal)


def _parse_bools(text: Any, cell_type: CellType) -> Any:
    # pyarrow also takes 0 and 1, which only a column that was declared as bool may hold.
    if cell_type.kind is not Kind.DECLARED and not are_bools(text.drop_null()).all():
        raise pa.ArrowInvalid
    return text.cast(pa.bool_())


def _parse_integers(text: Any, cell_type: CellType) -> Any:
    # pyarrow takes hexadecimal, which it lets wrap around, and it refuses a leading plus sign.
    if pc.any(pc.match_substring(text, "x", ignore_case=True)).as_py():
        raise pa.ArrowInvalid
    return pc.replace_substring_regex(text, r"^\+(\d)", r"\1").cast(arrow_type(cell_type))


def _parse_floats(text: Any, dtype: np.dtype[Any], decimal: str) -> Any:
    if decimal != ".":
        # A dot may then separate thousands, so it is replaced by something that cannot be parsed.
        text = pc.replace_substring(text, ".", "?")
        text = pc.replace_substring(text, decimal, ".")
    numbers = text.cast(pa.float32() if dtype == np.float32 else pa.float64())
    if dtype.itemsize < 8 and _overflows(text, numbers, dtype):
        raise pa.ArrowInvalid
    return numbers


def _overflows(text: Any, numbers: Any, dtype: np.dtype[Any]) -> bool:
    """Whether a number becomes infinite in `dtype` although its cell does not spell infinity."""
    with np.errstate(over="ignore"):
        is_infinite = np.isinf(np.asarray(numbers).astype(dtype, copy=False))
    if not is_infinite.any():
        return False
    return not matches(text.filter(pa.array(is_infinite)), "[+-]?inf.*").all()


def _parse_dates(text: Any, dtype: np.dtype[Any], spelling: Spelling) -> Any:
    """The first value decides whether the column follows `date_format` or ISO 8601."""
    present = text.drop_null()
    if spelling.date_format and spelling.are_formatted_dates(present[:1]).any():
        dates = pa.array(spelling.formatted_dates(text), from_pandas=True)
        if dates.null_count > text.null_count:
            raise pa.ArrowInvalid
    else:
        unit, _ = np.datetime_data(dtype)
        dates = _parse_iso_dates(text, present, unit)
    if beyond(np.asarray(dates.drop_null()), dtype).any():
        raise pa.ArrowInvalid
    return dates


def _parse_iso_dates(text: Any, present: Any, unit: str) -> Any:
    """`present` is `text` without its nulls."""
    if unit == "D":
        return text.cast(pa.date32())
    if unit not in ("s", "ms", "us", "ns"):  # Arrow's timestamps have no other units.
        unit = "us"
    zone = "UTC" if are_zoned_times(present[:1]).any() else None
    dates = text.cast(pa.timestamp(unit, zone))
    if unit == "ns" and _have_wrapped(present, dates.drop_null()):
        raise pa.ArrowInvalid
    return dates


def _have_wrapped(text: Any, dates: Any) -> bool:
    """pyarrow 17 to 21 move a time that nanoseconds cannot hold by centuries, with no error."""
    written = np.asarray(pc.utf8_slice_codeunits(text, 0, len("1970-01-01")).cast(pa.date32()))
    days = np.asarray(dates.cast(pa.int64())) // NANOSECONDS_IN_A_DAY
    # A time zone can account for a difference of one day.
    return bool((np.abs(days - written.view(np.int64)) > 1).any())
