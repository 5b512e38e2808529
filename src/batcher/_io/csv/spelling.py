"""The forms in which cells are written. Throughout, `cells` is an Arrow array of strings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timezone
from enum import IntEnum, auto
from itertools import compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._values.exactness import LARGEST_EXACT


class Form(IntEnum):
    GAP = auto()  # This is a missing value.
    INTEGER = auto()
    FLOAT = auto()
    BOOL = auto()
    DATE = auto()
    # These two are never converted, but are recognized so that they are not mistaken for text.
    OTHER_DATE = auto()
    OTHER_NUMBER = auto()
    WORD = auto()


NUMBERS = Form.INTEGER, Form.FLOAT, Form.OTHER_NUMBER
# These are gaps in any column but one of text, where "NA" may be a real value.
GAPS = ["NaN"]
for _word in "na", "n/a", "null":
    GAPS += map("".join, product(*({letter, letter.upper()} for letter in _word)))

MONTHS = ["jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?"]
MONTHS += ["aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"]
_MONTH = rf"(?:{'|'.join(MONTHS)})\.?"
ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
ISO_DATE = rf"\d{{4}}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{{1,9}})?)?{ZONE}?)?"
# The days that have one meaning, each with its year, month and day in the order of ISO 8601.
DAYS = {
    rf"(\d{{4}})[/.-](\d\d?|{_MONTH})[/.-](\d\d?)": r"\1-\2-\3",
    rf"(\d\d?)[ /-]({_MONTH}),?[ /-](\d{{4}})": r"\3-\2-\1",
    rf"({_MONTH})[ -](\d\d?),?[ -](\d{{4}})": r"\3-\1-\2",
}
_DAY = "|".join(DAYS)
_OTHER_DAY = rf"\d\d?([/-]\d\d?[/-]|[ -]{_MONTH}[ -])\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}"
_DIGITS = r"(\d{1,3}([.,'\s]\d{3})+([.,]\d+)?|(\d*[.,])?\d+)(e[+-]?\d+)?"
_MONEY = "[$¢-¥֏؋৳฿៛\u20a0-\u20cf﷼\uff04\uffe0-\uffe6]"
_UNIT = rf"(%|{_MONEY}|°[CF]?|[kmcµ]?[gm]|m?[sl]|km/h|mph|lbs?|oz|ft|in|sec|min|h)"

# A cell has the first form whose pattern it matches in any case, and is a word if there is none.
PATTERNS = {
    Form.INTEGER: r"[+-]?\d+",
    Form.FLOAT: r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)",
    Form.BOOL: "true|false",
    Form.DATE: rf"({_DAY})(,?[T ]\d\d?:\d\d(:\d\d(\.\d{{1,9}})?)?( ?{ZONE})?)?",
    Form.OTHER_DATE: rf"({_DAY}|{_OTHER_DAY}|\d\d\.\d\d\.\d\d)(,?[T ]\d\d?:\d\d.*)?",
    Form.OTHER_NUMBER: rf"(?u:[-+\u2212(]?({_MONEY} ?)?-?{_DIGITS}(\s?{_UNIT})?[-)]?)",
}
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")


def matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    """Which cells match a pattern in full, in any case. A null matches nothing."""
    matched = pc.match_substring_regex(cells, f"^({pattern})$", ignore_case=True)
    return np.asarray(matched.fill_null(False))


def as_iso_dates(cells: Any) -> Any:
    """Rewrite cells of the form DATE as ISO 8601."""
    steps = {f"^{day}": in_order for day, in_order in DAYS.items()}
    steps |= {rf"-{month}\.?-": f"-{number}-" for number, month in enumerate(MONTHS, 1)}
    steps |= {r"^(\d+)-(\d)-": r"\1-0\2-", r"^(\d+-\d+)-(\d)(\D|$)": r"\1-0\2\3"}
    steps |= {r",?[T ](\d:)": r" 0\1", ", ": " ", rf" {ZONE}$": r"\1"}
    for pattern, replacement in steps.items():
        cells = pc.replace_substring_regex(cells, f"(?i){pattern}", replacement)
    return cells


class Spelling:
    """How some cells write missing values, decimals and dates."""

    def __init__(self, na_values: Iterable[str], decimal: str, date_format: str | None) -> None:
        self.na_values, self.decimal, self.date_format = list(na_values), decimal, date_format
        self.gaps = ["", *self.na_values, *GAPS]
        self.float_pattern = PATTERNS[Form.FLOAT].replace(r"\.", re.escape(decimal))
        patterns = PATTERNS | {Form.FLOAT: self.float_pattern}
        named = "|".join(f"(?P<{form.name}>{pattern})" for form, pattern in patterns.items())
        self._match = re.compile(named, re.IGNORECASE | re.ASCII).fullmatch
        # A marker is a number in `na_values`, and is a gap however it is spelled.
        dotted = [text.replace(decimal, ".") for text in self.na_values]
        self.markers = [float(n) for n in dotted if re.fullmatch(PATTERNS[Form.FLOAT], n, re.I)]

    def trimmed(self, cells: Any) -> Any:
        """The cells without surrounding spaces, and with null for each gap."""
        cells = pc.utf8_trim_whitespace(cells)
        gaps = self.gaps + (self._spellings_of_markers(pc.unique(cells)) if self.markers else [])
        return pc.if_else(pc.is_in(cells, pa.array(gaps)), pa.scalar(None, cells.type), cells)

    def _spellings_of_markers(self, cells: Any) -> list[str]:
        numbers = cells.filter(pa.array(matches(cells, self.float_pattern)))
        values = np.array([float(text.replace(self.decimal, ".")) for text in numbers.to_pylist()])
        # Different long integers round to the same float, so they must match by spelling alone.
        is_long = matches(numbers, PATTERNS[Form.INTEGER]) & (np.abs(values) > LARGEST_EXACT)
        return list(compress(numbers.to_pylist(), np.isin(values, self.markers) & ~is_long))

    def forms(self, cells: Any) -> NDArray[np.uint8]:
        """The form of each trimmed cell. Those that differ only in digits are matched just once."""
        if isinstance(cells, pa.ChunkedArray):
            return np.concatenate([np.zeros(0, np.uint8), *map(self.forms, cells.chunks)])
        *bounds, text = cells.buffers()
        zeroed = pa.py_buffer(bytes(text or b"").translate(_DIGITS_TO_ZERO))
        shapes = pa.Array.from_buffers(
            cells.type, len(cells), [*bounds, zeroed], offset=cells.offset
        )
        shapes = shapes.dictionary_encode(null_encoding="encode")
        forms = np.fromiter(map(self.form, shapes.dictionary.to_pylist()), np.uint8)[shapes.indices]
        if self.date_format and len(left := np.flatnonzero(forms >= Form.OTHER_DATE)):
            forms[left[~np.isnat(self.formatted_dates(cells.take(left)))]] = Form.DATE
        return np.asarray(forms)

    def form(self, cell: str | None) -> Form:
        found = self._match(cell or "")
        return Form[str(found.lastgroup)] if found else Form.WORD if cell else Form.GAP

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
