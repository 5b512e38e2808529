"""The type of a column of cells: inferring it, reading it from a default, and converting to it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._values.arguments import describe
from batcher._values.exactness import LARGEST_EXACT, beyond

MISSING_NUMBERS = ("", "NA", "N/A", "NaN", "null")
NANOSECONDS_IN_A_DAY = 86_400 * 10**9

_INTEGER = r"[+-]?\d+"
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
_BOOL = "true|false"
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_ISO_DATE = rf"{_ISO_DAY}([T ]\d\d:\d\d(:\d\d(\.\d{{1,9}})?)?{_ZONE}?)?"

# Numbers and dates as people and spreadsheets also write them.
_DIGITS = r"(\p{Nd}{1,3}([.,'\p{Zs}]\p{Nd}{3})+([.,]\p{Nd}+)?|\p{Nd}*[.,]?\p{Nd}+)(e[+-]?\d+)?"
_UNIT = r"(%|\p{Sc}|°[CF]?|[kmcµ]?[gm]|m?[sl]|km/h|mph|lbs?|oz|ft|in|sec|min|h)"
_OTHER_NUMBER = rf"[-+\x{{2212}}(]?(\p{{Sc}} ?)?-?{_DIGITS}(\p{{Zs}}?{_UNIT})?[-)]?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    r"(\d\d?[/-]\d\d?[/-]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d{4}[/.-]\d\d?[/.-]\d\d?"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})(,?[ T]\d\d?:\d\d.*)?"
)

_TOO_LARGE = "an integer too large to keep exactly; pass its type, or text, in record_defaults"


class Misfit(Exception):
    """The cell at `index` does not belong in its column."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


class CellType(NamedTuple):
    dtype: np.dtype[Any]
    fill: Any  # for a missing cell, or None if that is an error
    inferred: bool = True


TEXT = CellType(np.dtype(object), "")
INTEGER = CellType(np.dtype(np.int64), None)
FLOAT = CellType(np.dtype(np.float64), np.nan)
BOOL = CellType(np.dtype(bool), None)
# These equal FLOAT, and are told from it by identity.
INTEGER_WITH_GAPS = CellType(*FLOAT)
BOOL_WITH_GAPS = CellType(*FLOAT)


def from_default(default: Any) -> CellType:
    """As TensorFlow reads an entry of `record_defaults`."""
    given = default
    if isinstance(default, np.ndarray) and default.size <= 1:
        default = default.flat[0] if default.size else default.dtype
    elif isinstance(default, list | tuple) and len(default) <= 1:
        default = default[0] if default else np.float32
    if isinstance(default, str | bytes):
        return CellType(
            TEXT.dtype, default if isinstance(default, str) else default.decode(), False
        )
    if isinstance(default, type | np.dtype):
        dtype, default = np.dtype(default), None
    else:
        known = {bool: bool, int: np.int32, float: np.float32}.get(type(default))
        dtype = np.dtype(default.dtype if isinstance(default, np.generic) else known or "V")
    if dtype.kind not in "biufMOSUT":
        raise TypeError(f"record_defaults must hold numbers, text or dtypes, got {describe(given)}")
    if type(default) is int and not -(2**31) <= default < 2**31:
        raise ValueError(
            f"record_defaults has {default}, which is not an int32; pass np.int64 of it"
        )
    if type(default) is float and float(np.finfo(dtype).max) < abs(default) < np.inf:
        raise ValueError(
            f"record_defaults has {default}, which is not a float32; pass np.float64 of it"
        )
    return CellType(TEXT.dtype if dtype.kind in "OSUT" else dtype.newbyteorder("="), default, False)


def _matches(cells: Any, *patterns: str) -> NDArray[np.bool_]:
    """Later patterns are slower, so each sees only the cells that the earlier ones left."""
    matched = pc.match_substring_regex(cells, f"^({patterns[0]})$", ignore_case=True)
    found = np.array(matched.fill_null(False))
    if patterns[1:] and not found.all():
        found[~found] = _matches(cells.filter(pa.array(~found)), *patterns[1:])
    return found


def are_integers(cells: Any) -> NDArray[np.bool_]:
    return _matches(cells, _INTEGER)


class Spelling:
    """How one reader's files write missing values, decimals and dates."""

    def __init__(self, na_values: Iterable[str], decimal: str, date_format: str | None) -> None:
        self.decimal, self.date_format = decimal, date_format
        self.missing_text = ["", *na_values]
        self.missing = [*MISSING_NUMBERS, *self.missing_text]
        self._number = _NUMBER.replace(r"\.", re.escape(decimal))
        # A number among them is missing however it is written: -999, -999.00 or -9.99e2.
        dotted = [text.replace(decimal, ".") for text in self.missing_text]
        self._markers = [float(text) for text in dotted if re.fullmatch(_NUMBER, text, re.I)]

    def arrow_type(self, kind: CellType) -> Any:
        """What pyarrow can parse these cells as, by itself."""
        direct = kind.dtype.kind in "iu" or kind.dtype in (np.float32, np.float64)
        return (
            pa.from_numpy_dtype(kind.dtype)
            if direct and kind is not BOOL_WITH_GAPS
            else pa.string()
        )

    def in_doubt(self, cells: Any, kind: CellType) -> bool:
        """Whether `convert` might make something else of the text that pyarrow parsed as `cells`.

        pyarrow finds missing values by their exact spelling, rounds long integers, and overflows.
        """
        is_float = pa.types.is_floating(cells.type)
        plain = kind is FLOAT or not is_float
        if pa.types.is_string(cells.type) or (plain and not self._markers):
            return False
        values = np.asarray(cells.drop_null())
        with np.errstate(over="ignore"):
            odd = np.isin(values, np.array(self._markers, values.dtype if is_float else float))
        if kind is INTEGER_WITH_GAPS:
            odd |= np.abs(values) > LARGEST_EXACT
        elif not plain:
            odd |= ~np.isfinite(values)
        return bool(odd.any())

    def trimmed(self, cells: Any) -> Any:
        """Without surrounding spaces, and with null for a missing value."""
        cells, missing = pc.utf8_trim_whitespace(cells), self.missing
        if self._markers:
            missing = [*missing, *self._marked(pc.unique(cells))]
        return pc.if_else(pc.is_in(cells, pa.array(missing)), pa.scalar(None, cells.type), cells)

    def _marked(self, texts: Any) -> list[str]:
        """Those with the value of a marker, less long integers, which floats cannot tell apart."""
        numbers = texts.filter(pa.array(_matches(texts, self._number)))
        values = np.array([float(text.replace(self.decimal, ".")) for text in numbers.to_pylist()])
        long = are_integers(numbers) & (np.abs(values) > LARGEST_EXACT)
        return list(numbers.filter(pa.array(np.isin(values, self._markers) & ~long)).to_pylist())

    def are_numbers(self, cells: Any) -> NDArray[np.bool_]:
        """In any spelling."""
        return _matches(cells, self._number, _OTHER_NUMBER)

    def are_values(self, cells: Any) -> NDArray[np.bool_]:
        """Numbers, bools or dates, in any spelling: what a header would not hold."""
        found = _matches(cells, self._number, f"{_OTHER_NUMBER}|{_BOOL}|{_OTHER_DATE}")
        return found | self._are_formatted(cells) if self.date_format else found

    def _formatted(self, text: str | None) -> datetime | None:
        try:
            moment = datetime.strptime(text or "", self.date_format or "")
        except ValueError:
            return None
        return moment.astimezone(timezone.utc).replace(tzinfo=None) if moment.tzinfo else moment

    def _moments(self, cells: Any) -> NDArray[np.datetime64]:
        distinct = pc.unique(cells)
        moments = np.array(list(map(self._formatted, distinct.to_pylist())), "datetime64[us]")
        return moments.take(np.asarray(pc.index_in(cells, distinct), np.intp))

    def _are_formatted(self, cells: Any) -> NDArray[np.bool_]:
        return ~np.isnat(self._moments(cells))

    def infer(self, cells: Any) -> CellType:
        """The type of some strings. Raises `Misfit` if text would hide numbers or dates."""
        trimmed = self.trimmed(cells)
        values, gaps = pc.unique(trimmed).drop_null(), trimmed.null_count > 0
        if not len(values):
            return INTEGER_WITH_GAPS
        formatted = self.date_format is not None and self._are_formatted(values[:20]).any()
        if formatted and self._are_formatted(values).all():
            timed = re.search("%[HIMSXcpz]", self.date_format or "")
            return _dates("us" if "%f" in (self.date_format or "") else "s" if timed else "D")
        if are_integers(values).all():
            _check_int64(trimmed, values)
            return INTEGER_WITH_GAPS if gaps else INTEGER
        if _matches(values, self._number).all():
            return FLOAT
        if _matches(values, _BOOL).all():
            return BOOL_WITH_GAPS if gaps else BOOL
        if _matches(values, _ISO_DATE).all():
            finer = [("ns", r".*\.\d{7}.*"), ("us", r".*\..*"), ("s", ".*:.*")]
            return _dates(next((unit for unit, sign in finer if _matches(values, sign).any()), "D"))
        self._check_text(trimmed, values, bool(formatted))
        return TEXT

    def _check_text(self, cells: Any, values: Any, formatted: bool) -> None:
        present = np.asarray(cells.is_valid())
        places = np.asarray(pc.index_in(cells, values).fill_null(0))

        def first(odd: NDArray[np.bool_]) -> int:
            return int((odd[places] & present).argmax())

        as_text = 'record_defaults={name: ""} keeps the column as text'
        numbers, dates = _matches(values, self._number), _matches(values, _ISO_DATE)
        if formatted:
            dates = dates | self._are_formatted(values)
        if self.are_numbers(values).all():
            raise Misfit(
                first(~numbers),
                "a number in another spelling; pass `decimal` if that is its decimal mark, or "
                f"convert it yourself: {as_text}",
            )
        if formatted and _matches(values, _OTHER_DATE).all():
            raise Misfit(first(~dates), f"which is no date of date_format={self.date_format!r}")
        if _matches(values, _OTHER_DATE).all():
            raise Misfit(
                first(~dates),
                f"a date in another spelling; pass a date_format like '%d/%m/%Y', or {as_text}",
            )
        for kind, fits in (("numbers", numbers), ("dates", dates)):
            odd = np.count_nonzero(~fits[places] & present) / np.count_nonzero(present)
            if 0 < odd <= 0.5 and (odd < 0.05 or np.count_nonzero(~fits) <= 3):
                raise Misfit(
                    first(~fits),
                    f"among {kind}; list it in na_values if it means missing, pass skip_rows if "
                    f"it is above the table, or {as_text}",
                )

    def convert(self, cells: Any, kind: CellType) -> NDArray[Any]:
        """`cells` are strings, or of `arrow_type(kind)` already."""
        if kind.dtype == object:
            missing = np.asarray(pc.is_in(cells, pa.array(self.missing_text, cells.type)))
            values = np.asarray(cells, object)
        else:
            text = None
            if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
                text = self.trimmed(cells)
                cells = self._parse(text, kind)
            if kind is INTEGER_WITH_GAPS:
                huge = np.abs(np.asarray(cells)) > LARGEST_EXACT
                if huge.any() and (huge := huge & (text is None or are_integers(text))).any():
                    raise Misfit(int(huge.argmax()), _TOO_LARGE)
            if not cells.null_count:
                return np.asarray(cells).astype(kind.dtype, copy=False)
            missing = np.asarray(cells.is_null())
            values = np.zeros(len(cells), kind.dtype)
            values[~missing] = np.asarray(cells.drop_null())
        if missing.any():
            if kind.fill is None:
                raise Misfit(int(missing.argmax()), _unfit(kind, "a missing value, in a column of"))
            values[missing] = kind.fill
        return values

    def _parse(self, cells: Any, kind: CellType) -> Any:
        def parse(part: Any) -> Any:
            if kind.dtype.kind == "M":
                moments = self._parse_dates(part, kind.dtype)
                if beyond(np.asarray(moments.drop_null()), kind.dtype).any():
                    raise pa.ArrowInvalid
                return moments
            if kind.dtype == bool or kind is BOOL_WITH_GAPS:
                if kind.inferred and not _matches(part.drop_null(), _BOOL).all():
                    raise pa.ArrowInvalid
                return part.cast(pa.bool_())
            if kind.dtype.kind in "iu":
                if pc.any(pc.match_substring(part, "x", ignore_case=True)).as_py():
                    raise pa.ArrowInvalid
                return pc.replace_substring_regex(part, r"^\+(\d)", r"\1").cast(
                    self.arrow_type(kind)
                )
            if self.decimal != ".":
                part = pc.replace_substring(pc.replace_substring(part, ".", "?"), self.decimal, ".")
            numbers = part.cast(pa.float32() if kind.dtype == np.float32 else pa.float64())
            if kind.dtype.itemsize < 8 and _overflows(part, numbers, kind.dtype):
                raise pa.ArrowInvalid
            return numbers

        try:
            return parse(cells)
        except pa.ArrowInvalid:
            raise Misfit(_first_failure(parse, cells), _unfit(kind, "which is not")) from None

    def _parse_dates(self, cells: Any, dtype: np.dtype[Any]) -> Any:
        known = cells.drop_null()
        if self.date_format and self._are_formatted(known[:1]).any():
            moments = pa.array(self._moments(cells), from_pandas=True)
            if moments.null_count > cells.null_count:
                raise pa.ArrowInvalid
            return moments
        unit = np.datetime_data(dtype)[0]
        if unit == "D":
            return cells.cast(pa.date32())
        zoned = _matches(known[:1], f".*:.*{_ZONE}").any()
        unit = unit if unit in ("s", "ms", "us", "ns") else "us"
        moments = cells.cast(pa.timestamp(unit, "UTC" if zoned else None))
        if unit == "ns" and _have_wrapped(known, moments.drop_null()):
            raise pa.ArrowInvalid
        return moments


def _have_wrapped(cells: Any, moments: Any) -> bool:
    """pyarrow 17 to 21 move a time that nanoseconds cannot hold by centuries, with no error."""
    written = np.asarray(pc.utf8_slice_codeunits(cells, 0, len("1970-01-01")).cast(pa.date32()))
    days = np.asarray(moments.cast(pa.int64())) // NANOSECONDS_IN_A_DAY
    return bool((np.abs(days - written.view(np.int64)) > 1).any())  # a zone may change the day


def _dates(unit: str) -> CellType:
    return CellType(np.dtype(f"datetime64[{unit}]"), "NaT")


def _check_int64(cells: Any, values: Any) -> None:
    for text in values.filter(pc.greater(pc.binary_length(values), 18)).to_pylist():
        if len(text) > 40 or not -(2**63) <= int(text) < 2**63:
            raise Misfit(pc.index(cells, text).as_py(), _TOO_LARGE)


def _overflows(cells: Any, numbers: Any, dtype: np.dtype[Any]) -> bool:
    with np.errstate(over="ignore"):
        infinite = np.isinf(np.asarray(numbers).astype(dtype, copy=False))
    return bool(
        infinite.any() and not _matches(cells.filter(pa.array(infinite)), "[+-]?inf.*").all()
    )


def _unfit(kind: CellType, opening: str) -> str:
    dtype = "text" if kind.dtype == object else kind.dtype
    if kind.inferred:
        return f"{opening} {dtype} as inferred; set its type in record_defaults, or pass na_values"
    return f"{opening} {dtype} as record_defaults requires; change that, or pass na_values"


def _first_failure(parse: Callable[[Any], Any], cells: Any) -> int:
    """By bisection, as pyarrow does not say which cell it was."""
    good, bad = 0, len(cells)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            parse(cells[:middle])
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    return good
