"""What the stages that make batches have in common, which is what `distribute` asks of them."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._core import Tree
from batcher._runtime.marks import Mark
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Request, Stage
from batcher._values.arguments import flag, optional_integer
from batcher._values.structure import LEAF


class Batching(Stage):
    """A stage whose blocks are all of a `BatchTable`."""

    def __init__(self, parent: Stage, drop: bool, pad: bool, num_threads: int | None) -> None:
        super().__init__(parent)
        self.drop, self.pad = flag("drop_remainder", drop), flag("pad_remainder", pad)
        if self.drop and self.pad:
            raise ValueError("pass drop_remainder or pad_remainder, not both")
        self.num_threads = optional_integer("num_threads", num_threads)
        facts = self.facts.with_new_elements(None, self.facts.masks + self.pad)
        self.facts = facts._replace(batch_axes=facts.batch_axes + 1)

    def batched(self, row: ElementSpec, size: int | None) -> ElementSpec:
        """The spec of a batch of such rows."""
        specs = [spec._replace(shape=(size, *spec.shape)) for spec in row.specs]
        if self.pad:
            mask = Spec((size,), np.dtype(bool), DENSE)
            return ElementSpec(Tree((row.tree, LEAF)), [*specs, mask])
        return ElementSpec(row.tree, specs)

    def of_rows(self, request: Request) -> Request:
        """With `num_threads=0`, a store is read in the caller too."""
        if self.num_threads != 0:
            return request
        return request.with_access(request.access._replace(uses_threads=False))

    def remainder_settings(self) -> dict[str, bool]:
        rules = {"drop_remainder": self.drop, "pad_remainder": self.pad}
        return {rule: True for rule, is_on in rules.items() if is_on}

    @abstractmethod
    def check_world_size(self, world_size: int) -> None:
        """Raise unless so many ranks can share every batch but a short last one."""

    @abstractmethod
    def leftover_rows(self, position: tuple[int, Mark] | None = None) -> int:
        """The rows too few for a batch at the end of a pass, or of its rest. 0 if unknown."""

    @abstractmethod
    def for_ranks(self, world_size: int, scale: int) -> Batching:
        """This stage, with batches `scale` times as large that so many ranks can share."""
