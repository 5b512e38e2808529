"""The batches of one evaluation by a `Trainer`, in which every row counts once.

A `Trainer` gathers after every step, so all processes must take the same number. One that has run
out of rows repeats a batch as a *spare* step, whose results are left out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from accelerate.utils import gather_object, recursively_apply

from batcher._frameworks.huggingface.gathering import gather_rows, total
from batcher._frameworks.huggingface.loader import ActiveLoop, Phase
from batcher._frameworks.huggingface.sharing import as_tensors, share_of
from batcher._loops.base_dataset import BaseDataset, stage_of, tracker_of
from batcher._loops.iterator import iterate
from batcher._stages.checks import known_length
from batcher._stages.stage import Stage
from batcher._values.structure import flatten


class EvaluationLoader:
    """This process's batches of one evaluation, with spare steps until all processes are done."""

    def __init__(
        self, dataset: BaseDataset, accelerator: Any, for_model: Callable[[Any], Any]
    ) -> None:
        if stage_of(dataset).facts.endless:
            raise ValueError("an endless dataset cannot be evaluated; give it an end with take()")
        self.whole, self.tracker = as_tensors(stage_of(dataset), accelerator), tracker_of(dataset)
        self.stage = share_of(stage_of(dataset), accelerator, equal_steps=False)
        self.device, self.for_model = accelerator.device, for_model
        self.own_rows = 0  # in the present step, so 0 in a spare one
        self.all_rows = 0  # of all processes, in the steps so far

    def __len__(self) -> int:
        return known_length(self.stage)

    def __iter__(self) -> Iterator[Any]:
        # Evaluation claims no epoch, so it leaves a dataset that is also trained on as it was.
        elements = iterate(self.stage, self.tracker.preview_whole, owned=True)
        batches = _unpadded(elements, self.stage)
        batch, self.all_rows = None, 0
        upcoming, rows = next(batches, (None, 0))
        all_rows = total(rows, self.device)
        with ActiveLoop(self.device).listed() as active:
            while all_rows:
                batch = upcoming or batch or self._any_batch()
                self.own_rows, self.all_rows = rows, self.all_rows + all_rows
                upcoming, rows = next(batches, (None, 0))
                all_rows = total(rows, self.device)
                active.phase = Phase.BEFORE_LAST if all_rows else Phase.AT_LAST
                yield self.for_model(batch)

    def gather(self, results: Any, use_gather_object: bool = False) -> Any:
        """The results of this step from the processes that had rows, in the rows' order."""
        if use_gather_object:
            return gather_object(results if self.own_rows else [])
        return gather_rows(results if self.own_rows else recursively_apply(_no_rows, results))

    def _any_batch(self) -> Any:
        """A batch for the spare steps of a process that has no batch of its own to repeat."""
        for element in iterate(self.whole, self.tracker.preview_whole):
            return element[0] if self.whole.facts.masks else element
        raise ValueError("this process has no rows to evaluate; leave out shard(), or add rows")


def _unpadded(elements: Iterator[Any], stage: Stage) -> Iterator[tuple[Any, int]]:
    """Each batch that has real rows, without its padding, and the number of those rows."""
    for element in elements:
        batch, rows = element[0] if stage.facts.masks else element, _real_rows(element, stage)
        check_named(batch)
        if rows and stage.facts.masks:
            # A row that has failed is masked where it stands. Not every column takes a mask.
            mask = element[1].cpu().numpy()
            real = slice(rows) if mask[:rows].all() else mask
            batch = {key: batch[key][real] for key in batch}
        if rows:
            yield batch, rows


def _real_rows(element: Any, stage: Stage) -> int:
    if stage.facts.masks:
        return int(element[1].sum())
    columns = flatten(element)[1]
    return next((len(each) for each in columns if getattr(each, "shape", ())), 1)


def _no_rows(tensor: Any) -> Any:
    return tensor.reshape(-1, *tensor.shape[1:])[:0]


def check_named(batch: Any) -> None:
    if not isinstance(batch, Mapping):
        raise TypeError(
            f"a Trainer passes a batch to its model by keyword, but got a {type(batch).__name__}; "
            "give the data as a dict, such as {'input_ids': ..., 'labels': ...}"
        )
