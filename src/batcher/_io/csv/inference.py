"""Choosing the type of a column from the forms of its cells."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np

from batcher._io.arrow import pa, pc
from batcher._io.arrow.chunks import Chunk
from batcher._io.csv.conversion import CellType, convert, misfit
from batcher._io.csv.spelling import ISO_DATE, NUMBERS, ZONE, Form, Spelling, matches
from batcher.errors import DataError

# A column takes the first form here whose set has the forms of all its cells, gaps aside.
TYPES = {
    Form.INTEGER: ({Form.INTEGER}, np.int64, None),
    Form.FLOAT: ({Form.INTEGER, Form.FLOAT}, np.float64, np.nan),
    Form.BOOL: ({Form.BOOL}, np.bool_, None),
}
# Dates get the first unit whose pattern one of them has, or that their `date_format` has.
UNITS = {"ns": r".*:\d\d\.\d{7}.*", "us": r".*:\d\d\..*", "s": ".*:.*", "D": ".*"}
FORMAT_UNITS = {"us": "%f", "s": "%[HIMSXcpz]", "D": ""}
MAY_BE_THOUSANDS = r"[+-]?[1-9]\d?\d?,\d{3}|[^,]*"

# Words among numbers or dates are strays, and so an error, if they fill at most half of the cells,
# and either fill less than this share or have at most this many different spellings.
STRAY_SHARE, STRAY_SPELLINGS = 0.05, 3
SAMPLED_RUNS, RUN_CELLS = 50, 20


def infer_and_convert(chunk: Chunk, spelling: Spelling) -> tuple[CellType, Chunk]:
    """A sample gives the type of a long column, unless parsing the other cells disproves it."""
    cells, step = chunk.values, len(chunk.values) // SAMPLED_RUNS
    if step > RUN_CELLS:
        runs = [cells[start : start + RUN_CELLS] for start in range(0, len(cells), step)]
        sample = pa.concat_arrays([each for run in runs for each in run.chunks])
        with suppress(DataError):
            cell_type = infer_type(chunk.holding(sample), spelling)
            is_word = spelling.forms(spelling.trimmed(sample)) == Form.WORD
            # Any cell passes as text, and any float as an integer with gaps, so those prove little.
            is_open = cell_type.form is Form.INTEGER and cell_type.dtype == np.float64
            if not is_open and (cell_type.form is not Form.WORD or is_word.mean() > 2 / 3):
                return cell_type, convert(chunk, cell_type, spelling)
    cell_type = infer_type(chunk, spelling)
    return cell_type, convert(chunk, cell_type, spelling)


def infer_type(chunk: Chunk, spelling: Spelling) -> CellType:
    """The type of some strings. It is an error if reading them as text would hide other values."""
    cells = spelling.trimmed(chunk.values)
    forms, values, date_format = spelling.forms(cells), cells.drop_null(), spelling.date_format
    found = set(map(Form, np.unique(forms))) - {Form.GAP}
    # `date_format` is slow to apply, so one value is tried before all of them.
    trials = (spelling.formatted_dates(some) for some in (values[:1], values))
    if date_format and found and not any(np.isnat(dates).any() for dates in trials):
        unit = next(unit for unit in FORMAT_UNITS if re.search(FORMAT_UNITS[unit], date_format))
        return CellType(Form.DATE, np.dtype(f"datetime64[{unit}]"), "NaT")
    for form, (allowed, dtype, fill) in TYPES.items():
        if found <= allowed:
            cell_type = CellType(form, np.dtype(dtype), fill)
            return cell_type.with_gaps() if cells.null_count or not found else cell_type
    if found == {Form.DATE}:
        unit = next(unit for unit in UNITS if matches(values, UNITS[unit]).any())
        are_plain = matches(values, ISO_DATE) & ~matches(values, f".*:.*{ZONE}")
        is_plain = unit != "ns" and not date_format and bool(are_plain.all())
        return CellType(Form.DATE, np.dtype(f"datetime64[{unit}]"), "NaT", is_plain)
    _check_is_text(chunk, cells, forms, found)
    return CellType(Form.WORD, np.dtype(object), "")


def has_decimal_commas(cells: Any, with_commas: Spelling, delimiter: str | None) -> bool:
    """Whether a column is numbers with commas, of which one cannot be thousands.

    Lists of ids, such as 3 and 1,20, look alike, so most cells need a comma unless ; parts them.
    """
    if not (commas := pc.sum(pc.match_substring(cells, ",")).as_py()):
        return False
    values = with_commas.trimmed(cells).drop_null()
    are_floats = matches(values, with_commas.float_pattern).all()
    are_usual = delimiter == ";" or 2 * commas > len(values)
    return bool(are_floats and are_usual and not matches(values, MAY_BE_THOUSANDS).all())


def _check_is_text(chunk: Chunk, cells: Any, forms: Any, found: set[Form]) -> None:
    """Refuse a column that fits no other type, but was evidently meant as numbers or dates."""
    as_text = f'record_defaults={{{chunk.key!r}: ""}} keeps the column as text'
    if found <= set(NUMBERS):
        remedy = f"pass `decimal` if only its decimal mark differs, or {as_text}"
        raise misfit(chunk, forms.argmax(), f"a number in another spelling; {remedy}")
    if found <= {Form.DATE, Form.OTHER_DATE}:
        remedy = f"pass its date_format, such as '%d/%m/%Y', or mend it, or {as_text}"
        raise misfit(chunk, forms.argmax(), f"a date in another spelling; {remedy}")
    for name, fitting in ("numbers", [Form.INTEGER, Form.FLOAT]), ("dates", [Form.DATE]):
        is_stray = ~np.isin(forms, [Form.GAP, *fitting])
        share = is_stray.sum() / (len(cells) - cells.null_count)
        spellings = len(pc.unique(cells.filter(pa.array(is_stray)))) if share <= 0.5 else np.inf
        if share < STRAY_SHARE or spellings <= STRAY_SPELLINGS:
            remedy = "list it in na_values if it means missing, pass skip_rows if it is above the"
            raise misfit(chunk, is_stray.argmax(), f"among {name}; {remedy} table, or {as_text}")
