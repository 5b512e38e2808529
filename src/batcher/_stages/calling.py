"""Calls of users' functions, whose errors get a note that says where they arose."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count, repeat
from typing import Any

from batcher._core import call
from batcher._stages.stage import Stage
from batcher._tables.table import Block

# An element, its block, and its position in that block.
Located = tuple[Any, Block, int]

ROWS_SHOWN = 8


def located(elements: Iterable[Any], block: Block) -> Iterator[Located]:
    """Pair each element of `block` with where it stands, which is what a `caller` takes."""
    return zip(elements, repeat(block), count())


def caller(stage: Stage, fn: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls `fn` on a located element, and notes the row on any error."""
    noun = "batch" if stage.facts.batch_axes else "row"
    return partial(call, fn, partial(_note_element, origin(stage, fn), noun))


def origin(stage: Stage, fn: Callable[..., Any]) -> str:
    """How a note names a stage and its function. The second of a kind gets a number."""
    ordinal = sum(each.name == stage.name for each in stage.upstream())
    name = getattr(fn, "__name__", type(fn).__name__)
    return f"{stage.name}({name})" + (f", {stage.name} number {ordinal}" if ordinal > 1 else "")


def note_origin(error: BaseException, origin: str, place: str) -> None:
    note = f"raised in {origin}, on {place}"
    # Python 3.10 has no `add_note`, and a frozen exception takes no attribute.
    with suppress(AttributeError):
        notes = getattr(error, "__notes__", [])
        if note not in notes:
            error.__notes__ = [*notes, note]


def _note_element(
    origin: str, noun: str, error: BaseException, block: Block, position: int
) -> None:
    place = f"{noun} {block.numbers[position]}"
    if rows := block.table.rows_in(block.rows.slice(position, position + 1)):
        shown = ", ".join(map(str, rows.slice(0, ROWS_SHOWN).to_array()))
        more = f" and {len(rows) - ROWS_SHOWN} more" if len(rows) > ROWS_SHOWN else ""
        place += f", which has rows {shown}{more}"
    note_origin(error, origin, place)
