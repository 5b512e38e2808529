"""Recognizing how a file spells its numbers, bools, dates and missing values.

Throughout, `cells` is an Arrow array of strings, and an `are_` function gives one bool for each.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._values.exactness import LARGEST_EXACT

# These mean "missing" in any column but one of text, where "NA" may be a real value.
MISSING_NUMBERS = ("", "NA", "N/A", "NaN", "null")

# These spellings can be converted.
_INTEGER = r"[+-]?\d+"
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
_BOOL = "true|false"
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_ISO_DATE = rf"{_ISO_DAY}([T ]\d\d:\d\d(:\d\d(\.\d{{1,9}})?)?{_ZONE}?)?"

# People and spreadsheets also write numbers and dates in these ways, such as "$1,200" or "3 May
# 2020". They are not converted, but are recognized so that they are not mistaken for text.
_DIGITS = r"(\p{Nd}{1,3}([.,'\p{Zs}]\p{Nd}{3})+([.,]\p{Nd}+)?|\p{Nd}*[.,]?\p{Nd}+)(e[+-]?\d+)?"
_UNIT = r"(%|\p{Sc}|°[CF]?|[kmcµ]?[gm]|m?[sl]|km/h|mph|lbs?|oz|ft|in|sec|min|h)"
_OTHER_NUMBER = rf"[-+\x{{2212}}(]?(\p{{Sc}} ?)?-?{_DIGITS}(\p{{Zs}}?{_UNIT})?[-)]?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    r"(\d\d?[/-]\d\d?[/-]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d{4}[/.-]\d\d?[/.-]\d\d?"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})(,?[ T]\d\d?:\d\d.*)?"
)


def matches(cells: Any, pattern: str, slower: str | None = None) -> NDArray[np.bool_]:
    """Which cells match a pattern in full, in upper or lower case. A null matches nothing.

    The pattern `slower` is tried only on the cells that the first one does not match.
    """
    matched = pc.match_substring_regex(cells, f"^({pattern})$", ignore_case=True)
    found = np.array(matched.fill_null(False))
    if slower is not None and not found.all():
        found[~found] = matches(cells.filter(pa.array(~found)), slower)
    return found


def are_integers(cells: Any) -> NDArray[np.bool_]:
    return matches(cells, _INTEGER)


def are_bools(cells: Any) -> NDArray[np.bool_]:
    return matches(cells, _BOOL)


def are_iso_dates(cells: Any) -> NDArray[np.bool_]:
    return matches(cells, _ISO_DATE)


def are_other_dates(cells: Any) -> NDArray[np.bool_]:
    return matches(cells, _OTHER_DATE)


def are_zoned_times(cells: Any) -> NDArray[np.bool_]:
    return matches(cells, f".*:.*{_ZONE}")


class Spelling:
    """How one reader's files write missing values, decimals and dates."""

    def __init__(self, na_values: Iterable[str], decimal: str, date_format: str | None) -> None:
        self.decimal = decimal
        self.date_format = date_format
        # The first list applies to columns of text, and the second to all other columns.
        self.missing_text = ["", *na_values]
        self.missing = [*MISSING_NUMBERS, *self.missing_text]
        # A marker is a number in `na_values`. It means "missing" however it is spelled, so -999
        # also stands for -999.00 and -9.99e2.
        dotted = [text.replace(decimal, ".") for text in self.missing_text]
        self.markers = [float(text) for text in dotted if re.fullmatch(_NUMBER, text, re.I)]
        self._number = _NUMBER.replace(r"\.", re.escape(decimal))

    def trimmed(self, cells: Any) -> Any:
        """The cells without surrounding spaces, and with null for each missing value."""
        cells = pc.utf8_trim_whitespace(cells)
        missing = self.missing
        if self.markers:
            missing = [*missing, *self._spellings_of_markers(pc.unique(cells))]
        return pc.if_else(pc.is_in(cells, pa.array(missing)), pa.scalar(None, cells.type), cells)

    def _spellings_of_markers(self, cells: Any) -> list[str]:
        numbers = cells.filter(pa.array(self.are_numbers(cells)))
        values = np.array([float(text.replace(self.decimal, ".")) for text in numbers.to_pylist()])
        # Different long integers round to the same float, so they must match by spelling alone.
        is_long = are_integers(numbers) & (np.abs(values) > LARGEST_EXACT)
        is_marker = np.isin(values, self.markers) & ~is_long
        return list(numbers.filter(pa.array(is_marker)).to_pylist())

    def are_numbers(self, cells: Any) -> NDArray[np.bool_]:
        """Which cells are numbers that can be converted."""
        return matches(cells, self._number)

    def look_like_numbers(self, cells: Any) -> NDArray[np.bool_]:
        """Which cells are numbers in any spelling, whether or not it can be converted."""
        return matches(cells, self._number, _OTHER_NUMBER)

    def look_like_values(self, cells: Any) -> NDArray[np.bool_]:
        """Which cells are numbers, bools or dates in any spelling. A header seldom holds these."""
        found = matches(cells, self._number, f"{_OTHER_NUMBER}|{_BOOL}|{_OTHER_DATE}")
        return found | self.are_formatted_dates(cells) if self.date_format else found

    def are_formatted_dates(self, cells: Any) -> NDArray[np.bool_]:
        return ~np.isnat(self.formatted_dates(cells))

    def formatted_dates(self, cells: Any) -> NDArray[np.datetime64]:
        """The cells as read by `date_format`, with NaT for those that it does not fit."""
        distinct = pc.unique(cells)  # `strptime` is slow, and dates tend to repeat.
        dates = np.array([self._read_date(text) for text in distinct.to_pylist()], "datetime64[us]")
        return dates.take(np.asarray(pc.index_in(cells, distinct), np.intp))

    def _read_date(self, text: str | None) -> datetime | None:
        try:
            date = datetime.strptime(text or "", self.date_format or "")
        except ValueError:
            return None
        return date.astimezone(timezone.utc).replace(tzinfo=None) if date.tzinfo else date
