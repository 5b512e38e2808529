"""The source that streams a user's generator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batcher._columns.snapshot import snapshot
from batcher._core import Span
from batcher._runtime.runs import in_lists
from batcher._stages.calling import note_origin, origin
from batcher._stages.stage import Request, UnknownLength
from batcher._tables.objects import Objects
from batcher._tables.table import Block
from batcher._values.arguments import describe, flag


class FromGenerator(UnknownLength):
    name = "from_generator"

    def __init__(self, fn: Callable[..., Iterable[Any]], with_epoch: bool = False) -> None:
        super().__init__()
        if not callable(fn):
            raise TypeError(
                "from_generator takes a function that starts a new pass, such as "
                f"`lambda: rows(path)`, got {describe(fn)}"
            )
        self.fn, self.with_epoch = fn, flag("with_epoch", with_epoch)
        self.arguments = fn, self.with_epoch
        self.facts = self.facts._replace(varies=self.with_epoch, reorders=self.with_epoch)
        self._used_up: Iterator[Any] | None = None

    def settings(self) -> dict[str, Any]:
        return {"with_epoch": True} if self.with_epoch else {}

    def whole_pass(self, request: Request) -> Iterator[Block]:
        count = 0
        try:
            rows = iter(self.fn(request.epoch) if self.with_epoch else self.fn())
            for run in in_lists(map(snapshot, rows), request.demand):
                yield Objects(run, Span(range(count, count + len(run)))).whole()
                count += len(run)
        except Exception as error:
            note_origin(error, origin(self, self.fn), f"row {count}")
            raise
        if count:
            self._used_up = rows
        elif rows is self._used_up:
            raise ValueError(
                "the function of from_generator returned the iterator that an earlier pass used "
                "up; return a new one each time"
            )
