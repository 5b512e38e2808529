"""Copies to a CUDA device, each of which runs beside the step before it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from batcher._columns.torch import Tensors, can_be_pinned, pinned
from batcher._runtime.runs import ErrorLast
from batcher._tables.table import Block


def on_device(device: Any, block: Block) -> Iterator[Any]:
    """An element is handed out only when its copy has ended, so any stream may read it."""
    elements = block.iter_owned() if block.table.borrowed else block
    started: deque[tuple[Any, Any]] = deque()
    with ErrorLast(map(partial(_start_copy, device), elements)) as copies:
        for copy in copies:
            started.append(copy)
            if len(started) == 2:
                yield _when_copied(*started.popleft())
        if started:
            yield _when_copied(*started.popleft())


def _start_copy(device: Any, element: Any) -> tuple[Any, Any]:
    """The element on the device, and the event after which its values are there."""
    import torch

    stepping = torch.cuda.current_stream(device)
    copying = _copy_stream(stepping.device)
    with torch.cuda.stream(copying):
        moved = Tensors(partial(_moved, device, stepping)).converter()(element)
    return moved, copying.record_event()


def _when_copied(element: Any, event: Any) -> Any:
    event.synchronize()
    return element


def _moved(device: Any, stepping: Any, value: Any) -> Any:
    import torch

    if not can_be_pinned(value):
        with torch.cuda.stream(stepping):
            return value.to(device)
    # torch reuses no pinned memory before its copy has ended. Unless it is told of the steps, it
    # would reuse a freed batch's memory on the device while a queued step has yet to read it.
    moved = pinned(value).to(device, non_blocking=True)
    moved.record_stream(stepping)
    return moved


@cache
def _copy_stream(device: Any) -> Any:
    """There is one for each device, because torch keeps freed memory apart for each stream."""
    import torch

    return torch.cuda.Stream(device)
