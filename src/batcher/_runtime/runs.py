"""Gathering elements into lists, such that an error never costs the elements before it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from time import monotonic
from typing import Generic, TypeVar

from batcher._values.arguments import LARGEST

T = TypeVar("T")

# Cheap elements are handled in runs, to share the cost of a block. Slow ones are not held back.
RUN_SECONDS = 0.002
RUN_ELEMENTS = 512


class ErrorLast(Generic[T]):
    """Makes `items` end quietly at an error, and raises that error after the `with` block.

    Code that holds items back can then hand them over as it does at a normal end:

    >>> def pairs(numbers):
    ...     with ErrorLast(numbers) as remaining:
    ...         while pair := list(islice(remaining, 2)):
    ...             yield pair
    >>> loop = pairs(map(int, "123?"))
    >>> next(loop), next(loop)
    ([1, 2], [3])
    >>> next(loop)
    Traceback (most recent call last):
    ValueError: invalid literal for int() with base 10: '?'
    """

    def __init__(self, items: Iterable[T]) -> None:
        self._errors: list[Exception] = []
        self._items = _until_error(items, self._errors)

    @property
    def has_failed(self) -> bool:
        return bool(self._errors)

    def __enter__(self) -> Iterator[T]:
        return self._items

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # The error's traceback refers to this list, so it is emptied to leave no cycle.
        if kind is not None:
            self._errors.clear()
        elif self._errors:
            raise self._errors.pop()


def _until_error(items: Iterable[T], errors: list[Exception]) -> Iterator[T]:
    try:
        yield from items
    except Exception as error:
        errors.append(error)


def in_lists(elements: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` elements, and a shorter last one. No element is taken early."""
    with ErrorLast(elements) as remaining:
        while made := list(islice(remaining, min(size, LARGEST))):
            yield made


def in_runs(elements: Iterable[T], size: int = 1) -> Iterator[list[T]]:
    """Lists of whole groups of `size`, which grow for as long as elements come quickly.

    The last group may be short. One that an error cuts short is left out.
    """
    source, longest = ErrorLast(elements), size
    with source as remaining:
        while run := _timed_run(remaining, size, longest):
            if len(run) == longest < RUN_ELEMENTS:
                longest *= 2
            if source.has_failed:
                del run[len(run) - len(run) % size :]
            if run:
                yield run


def _timed_run(elements: Iterator[T], size: int, longest: int) -> list[T]:
    run: list[T] = []
    deadline = monotonic() + RUN_SECONDS
    for wanted in range(size, longest + 1, size):
        run += islice(elements, size)
        if len(run) < wanted or monotonic() > deadline:
            break
    return run
