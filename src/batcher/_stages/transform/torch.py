"""Elements as PyTorch tensors."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any

from batcher._columns.torch import Tensors, pinned
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arguments import flag


class AsTorch(OneToOne):
    name = "as_torch"

    def __init__(self, parent: Stage, device: Any, pin_memory: bool = False) -> None:
        import torch

        super().__init__(parent)
        device = None if device is None else torch.device(device)
        self.arguments = None if device is None else str(device), flag("pin_memory", pin_memory)
        self._convert: Callable[[Block], Iterator[Any]]
        if device is not None and device.type == "cuda":
            from batcher._stages.transform.cuda import on_device

            self._convert = partial(on_device, device)
        elif pin_memory and torch.cuda.is_available() and (device is None or device.type == "cpu"):
            self._convert = partial(map, Tensors(pinned, pins_objects=True).converter())
        else:
            if pin_memory:
                warnings.warn("pin_memory has no effect without a CUDA device", stacklevel=3)
            place = None if device is None else methodcaller("to", device)
            self._convert = partial(map, Tensors(place).converter())

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield Mapped(self._convert, [block], block.table.borrowed).whole(block.marks)
