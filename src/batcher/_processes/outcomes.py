"""What a call in a worker returned or raised, on its way to the loop."""

from __future__ import annotations

import io
import pickle
import traceback
from typing import IO, Any

from batcher._columns.memmap import Call
from batcher._processes.pickling import InboundPickler, plain_pickler

REMEDY = "return arrays, numbers, text or other objects that pickle takes, or leave out processes"
# An `OSError` keeps these outside its `__dict__`.
OS_ERROR_FIELDS = "errno", "strerror", "filename", "filename2"


class Outcome:
    """Unless it `has_arrived`, its error is not the function's, and says why a value was lost."""

    __slots__ = ("_errors", "_value", "has_arrived")

    def __init__(self, value: Any, error: BaseException | None, has_arrived: bool) -> None:
        self._value, self.has_arrived = value, has_arrived
        self._errors = [] if error is None else [error]

    def result(self) -> Any:
        """It lets go of the error as it raises it, since the traceback will hold this object."""
        if self._errors:
            raise self._errors.pop()
        return self._value


class WorkerTraceback(Exception):
    """The cause of an error from a worker, which shows where it was raised there."""


def read_outcome(file: IO[bytes]) -> Outcome:
    try:
        value, error, where = pickle.load(file)
    except Exception as problem:
        error = TypeError(f"a result from a worker cannot be unpickled ({problem!r}); {REMEDY}")
        value = where = None
    if where is not None:
        error.__cause__ = WorkerTraceback(f"\n{where}")
    return Outcome(value, error, has_arrived=error is None or where is not None)


def write_value(value: Any, out: IO[bytes]) -> None:
    start = out.tell()
    for pickler in (plain_pickler, InboundPickler):
        try:
            pickler(out).dump((value, None, None))
            return
        except Exception as problem:
            out.seek(start)
            error = TypeError(f"a result cannot be pickled in its worker ({problem}); {REMEDY}")
    InboundPickler(out).dump((None, error, None))


def write_error(error: BaseException, out: IO[bytes]) -> None:
    """An error keeps its type, even if pickle cannot make it again or cannot take all it holds."""
    where = "".join(traceback.format_exception(error))
    sendable: object = error
    if _text_after_pickling(error) != traceback.format_exception_only(error):
        sendable = Call(_rebuild, type(error), _sendable_attributes(error))
        if _text_after_pickling(sendable) is None:
            sendable = RuntimeError(repr(error))
    InboundPickler(out).dump((None, sendable, where))


def _text_after_pickling(error: Any) -> list[str] | None:
    copies = _copies_of(error)
    return traceback.format_exception_only(copies[0]) if copies else None


def _copies_of(value: Any) -> list[Any]:
    """`value` as it would arrive, or nothing if it would not."""
    try:
        InboundPickler(file := io.BytesIO()).dump(value)
        return [pickle.loads(file.getbuffer())]
    except Exception:
        return []


def _sendable_attributes(error: BaseException) -> dict[str, Any]:
    fields = OS_ERROR_FIELDS if isinstance(error, OSError) else ()
    held = {name: getattr(error, name) for name in fields if getattr(error, name) is not None}
    attributes = {name: each for name, each in (vars(error) | held).items() if _copies_of(each)}
    attributes["args"] = tuple(each if _copies_of(each) else repr(each) for each in error.args)
    return attributes


def _rebuild(kind: type[BaseException], attributes: dict[str, Any]) -> BaseException:
    """The error, with no call of its own constructor, which may take other arguments."""
    built_in: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = built_in.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(error, name, value)
    return error
