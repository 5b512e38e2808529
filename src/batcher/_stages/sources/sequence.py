"""The source whose rows are the items of any object with `__len__` and `__getitem__`."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

from batcher._stages.calling import named_as
from batcher._stages.calls import UserFunction
from batcher._stages.keys import Keys
from batcher._stages.stage import Request, ResumesBySkipping
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher._values.foreign import is_instance, is_sequence
from batcher._values.seeds import Seed, derive_key


class FromSequence(ResumesBySkipping):
    name = "from_sequence"

    def __init__(
        self,
        sequence: Any,
        parallel_calls: int | None,
        processes: bool,
        seed: Seed | None,
        on_error: str,
    ) -> None:
        super().__init__()
        _check(sequence)
        self.sequence, self.seed = sequence, seed
        item = named_as(sequence, _item if seed is None else _seeded_item, sequence)
        self.function = function = UserFunction(self, item, parallel_calls, processes, on_error)
        self.arguments = sequence, function.parallel_calls, function.in_processes, seed, on_error
        self.numbers = Columns.of(range(len(sequence)))
        self.numbers.stored = True
        self.facts = self.facts._replace(
            length=len(self.numbers.numbers), indexed=True, has_failures=function.skips
        )
        self.keys = seed and Keys(self, seed)
        if self.keys:
            if not function.in_processes:
                raise ValueError(
                    "seed needs processes=True: in this process, seeding the global generators "
                    "for each row would change the draws of the training step; or use random_map"
                )
            self.facts = self.keys.added_to(self.facts, chooses_rows=False)._replace(varies=True)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.facts.length}

    def whole_pass(self, request: Request) -> list[Block]:
        rows = len(self.sequence)
        if rows != self.facts.length:
            raise ValueError(
                f"the sequence had {self.facts.length} rows when the dataset was made, and now has "
                f"{rows}; call from_sequence again"
            )
        sources = [self.numbers.whole()]
        if self.keys:
            key = np.uint64(self.keys.key(request.loop, request.epoch))
            sources.append(Columns.of(np.broadcast_to(key, rows)).whole())
        return [self.function.calls(request, may_borrow=True).table(sources).whole()]


def _check(sequence: Any) -> None:
    if is_instance(sequence, "pandas", "DataFrame"):
        raise TypeError("a DataFrame gives columns by number, and not rows; use Dataset.from_table")
    if not is_sequence(sequence):
        raise TypeError(
            "from_sequence takes an object that has __len__ and gives its rows by __getitem__, "
            f"got {describe(sequence)}; for one that can only be iterated, use "
            "Dataset.from_generator(lambda: iter(rows))"
        )


def _item(sequence: Any, row: np.int64) -> Any:
    return sequence[int(row)]


def _seeded_item(sequence: Any, row: np.int64, key: np.uint64) -> Any:
    """The item, with each global generator seeded for it alone. The seeds may never change."""
    torch = sys.modules.get("torch")
    random.seed(derive_key("random", key, row))
    np.random.seed(divmod(derive_key("numpy", key, row), 1 << 32))
    if torch:
        torch.default_generator.manual_seed(derive_key("torch", key, row))
    item = sequence[int(row)]
    # If this call was the first to import torch, then its draws from torch were not seeded.
    return _seeded_item(sequence, row, key) if not torch and sys.modules.get("torch") else item
