"""What the stages that turn each element into one other have in common."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batcher.tables.base import Block
from batcher.tables.objects import Objects


def remake(
    blocks: Iterable[Block], make: Callable[[Iterator[Block]], Iterable[list[Any]]]
) -> Iterator[Block]:
    """Give the elements that `make` yields, in lists, the marks of those that it took.

    `make` may take blocks early, and on another thread.
    """
    taken: deque[Block] = deque()

    def watched() -> Iterator[Block]:
        for block in blocks:
            taken.append(block)
            yield block

    for made in make(watched()):
        while made:
            block = taken.popleft()
            part, made = made[: len(block)], made[len(block) :]
            if len(part) < len(block):
                taken.appendleft(block.slice(len(part)))
            yield Objects(part, block.slice(0, len(part)).numbers).whole(block.marks)
