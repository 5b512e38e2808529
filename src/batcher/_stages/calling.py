"""Calls of users' functions, whose errors get a note that says where they arose."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, repeat
from typing import Any

from batcher._core import call
from batcher._stages.stage import Stage
from batcher._tables.failures import Failure
from batcher._tables.table import Block
from batcher._values.notes import add_note

# An element, its block, and its position in that block.
Located = tuple[Any, Block, int]


def located(elements: Iterable[Any], block: Block) -> Iterator[Located]:
    """Pair each element of `block` with where it stands, which is what a `caller` takes."""
    return zip(elements, repeat(block), count())


def caller(stage: Stage, fn: Callable[..., Any], skips: bool = False) -> Callable[..., Any]:
    """A function that calls `fn` on a located element, and notes the row on any error.

    If it `skips`, the error becomes a `Failure`. An element that has failed before is passed on.
    """
    naming = origin(stage, fn), "batch" if stage.facts.batch_axes else "row"
    calling = partial(call, fn, partial(_note_element, *naming))
    if skips:
        calling = partial(_or_failure, calling, *naming)
    return partial(_unless_failed, calling) if stage.facts.has_failures else calling


def origin(stage: Stage, fn: Callable[..., Any]) -> str:
    """How a note names a stage and its function. The second of a kind gets a number."""
    ordinal = sum(each.name == stage.name for each in stage.upstream())
    number = f", {stage.name} number {ordinal}" if ordinal > 1 else ""
    return f"{stage.name}({_name_of(fn)}){number}"


def named_as(original: Any, wrapper: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """`wrapper` with its first `arguments`, which errors call by the name of `original`."""
    named = partial(wrapper, *arguments)
    vars(named)["__name__"] = _name_of(original)
    return named


def _name_of(fn: Any) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))


def note_origin(error: BaseException, origin: str, place: str) -> None:
    add_note(error, f"raised in {origin}, on {place}")


def _note_element(
    origin: str, noun: str, error: BaseException, block: Block, position: int
) -> None:
    note_origin(error, origin, block.describe(position, noun))


def _unless_failed(call: Callable[..., Any], located: Located, *more: Any) -> Any:
    return located[0] if isinstance(located[0], Failure) else call(located, *more)


def _or_failure(
    call: Callable[..., Any], origin: str, noun: str, located: Located, *more: Any
) -> Any:
    try:
        return call(located, *more)
    except Exception as error:
        _, block, position = located
        return Failure(error, f"{origin} raised {error!r} on {block.describe(position, noun)}")
