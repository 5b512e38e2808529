"""Elements as PyTorch tensors."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from batcher._columns.torch import Tensors
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block


class AsTorch(OneToOne):
    name = "as_torch"

    def __init__(self, parent: Stage, device: Any) -> None:
        import torch

        super().__init__(parent)
        device = None if device is None else torch.device(device)
        self.arguments = (None if device is None else str(device),)
        self._convert = partial(map, Tensors(device).converter())

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield Mapped(self._convert, [block], block.table.borrowed).whole(block.marks)
