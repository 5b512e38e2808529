"""Checking the arguments that only `read_csv` has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batcher._values.arguments import describe, flag


def check_header(header: Any) -> bool | None:
    """Return None if the header is to be inferred."""
    if isinstance(header, str) and header == "infer":
        return None
    # Integers are refused, because header=0 would be False here but means True in pandas.
    if not isinstance(header, bool | np.bool_):
        raise ValueError(f"header must be True, False or 'infer', got {describe(header)}")
    return flag("header", header)


def check_character(name: str, value: Any) -> str:
    if not (
        isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n\0'
    ):
        raise ValueError(f"{name} must be one ASCII character, not a quote, got {describe(value)}")
    return value


def check_date_format(date_format: Any) -> None:
    if not isinstance(date_format, str | None):
        raise TypeError(f"date_format must be like '%d/%m/%Y', got {describe(date_format)}")


def check_na_values(na_values: Any) -> list[str]:
    """Return the texts that stand for a missing value."""
    if na_values is None:
        return []
    if isinstance(na_values, str | int | float | np.number):
        na_values = [na_values]
    if isinstance(na_values, Mapping | bytes) or not isinstance(na_values, Iterable):
        raise TypeError(f"na_values must be a str or a list of them, got {describe(na_values)}")
    values = list(na_values)
    # Text and long integers are matched by spelling, so a whole number is listed as 9 and as 9.0.
    numbers: list[Any] = [n for n in values if isinstance(n, int | float | np.number)]
    whole = [int(n) for n in numbers if abs(float(n)) < 2**64 and n == int(n)]
    return [*map(str, values), *map(str, whole), *(f"{n}.0" for n in whole)]
