"""Checks of the arguments that many calls share."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

AUTOTUNE = -1
LARGEST = 2**63 - 1


def describe(value: object) -> str:
    """A short account of a wrong value, for an error."""
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"


def integer(name: str, value: Any, lowest: int = 0, highest: int = LARGEST) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {describe(value)}") from None
    if number < lowest:
        raise ValueError(f"{name} must be at least {lowest}, got {number}")
    if number > highest:
        raise ValueError(f"{name} must be at most {highest}, got {number}")
    return number


def optional_integer(name: str, value: Any, lowest: int = 0, highest: int = LARGEST) -> int | None:
    return None if value is None else integer(name, value, lowest, highest)


def flag(name: str, value: Any) -> bool:
    if isinstance(value, int | np.bool_ | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, got {describe(value)}")


def choice(name: str, value: Any, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {describe(value)}")
    return value


def skips_errors(on_error: Any) -> bool:
    return choice("on_error", on_error, "raise", "skip") == "skip"


def function(name: str, value: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {describe(value)}")
    return value
