"""Elements as PyTorch tensors."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

from batcher._columns.torch import Tensors
from batcher._runtime.runs import ErrorLast
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arguments import flag


class AsTorch(OneToOne):
    name = "as_torch"

    def __init__(self, parent: Stage, device: Any, pin_memory: bool = False) -> None:
        import torch

        super().__init__(parent)
        self.device = None if device is None else torch.device(device)
        self.arguments = (
            None if device is None else str(self.device),
            flag("pin_memory", pin_memory),
        )
        to_cuda = self.device is not None and self.device.type == "cuda"
        if pin_memory and not (to_cuda or torch.cuda.is_available()):
            warnings.warn("pin_memory has no effect, since there is no CUDA device", stacklevel=3)
            pin_memory = False
        convert = Tensors(self.device, pins=to_cuda or pin_memory).converter()
        self._convert = (
            partial(_to_cuda, convert, self.device) if to_cuda else partial(map, convert)
        )

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield Mapped(self._convert, [block], block.table.borrowed).whole(block.marks)


def _to_cuda(convert: Any, device: Any, block: Block) -> Iterator[Any]:
    """Start each element's copy, on a stream of its own, before the one before it is handed out.

    torch reuses no pinned memory until its copy has ended. It does give a freed batch's memory on
    the device to a later copy, so each copy first waits for the steps that have been queued.
    """
    import torch

    copying = _copy_stream(torch.cuda.current_device() if device.index is None else device.index)
    copied: list[Any] = []
    elements: Iterable[Any] = block.iter_owned() if block.table.borrowed else block

    def copy(element: Any) -> Any:
        stepping = torch.cuda.current_stream(device)
        stepping.wait_stream(copying)  # That is for the element before, which is due now.
        copying.wait_stream(stepping)
        with torch.cuda.stream(copying):
            return convert(element)

    with ErrorLast(map(copy, elements)) as remaining:
        for element in remaining:
            copied.append(element)
            if len(copied) == 2:
                yield copied.pop(0)
        torch.cuda.current_stream(device).wait_stream(copying)
        yield from copied


@cache
def _copy_stream(device_index: int) -> Any:
    """There is one for each device, because torch keeps freed memory apart for each stream."""
    import torch

    return torch.cuda.Stream(device_index)
