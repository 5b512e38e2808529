"""Turns a chain that was written for one process into this process's share of it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

from accelerate.utils import gather_object

from batcher._stages.batching.batch import Batch
from batcher._stages.batching.batching import Batching
from batcher._stages.batching.distribute import Distribute
from batcher._stages.order.shuffle import BlockShuffle
from batcher._stages.order.skip_failed import SkipFailed
from batcher._stages.order.subset import Shard
from batcher._stages.sequences.pools import Pooling
from batcher._stages.stage import CountsElements, Request, Stage, UnknownLength, rebuilt_on
from batcher._stages.transform.torch import AsTorch
from batcher._tables.batches import BatchTable
from batcher._tables.table import Block


class DistributeUnevenly(Distribute):
    """A `Distribute` for evaluation, in which a rank with no row of the last batch skips it."""

    def check_last_batch(self, rows: int) -> None:
        """Accept a last batch of any number of rows."""

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in super().blocks(request):
            if isinstance(block.table, BatchTable) and block.table.smallest:
                yield block


def share_of(stage: Stage, accelerator: Any, *, equal_steps: bool) -> Stage:
    """This process's batches of `stage`, as tensors on its device. All processes must call it."""
    if not stage.facts.batch_axes and stage.facts.spec is not None:
        raise ValueError(
            "this dataset gives single rows, but batches are needed; pass "
            "Batcher(dataset, batch_size), or call batch or padded_batch"
        )
    if accelerator.num_processes > 1 and not _is_shared_already(stage, equal_steps):
        stage = _divided(stage, accelerator, equal_steps)
    return as_tensors(stage, accelerator)


def as_tensors(stage: Stage, accelerator: Any) -> Stage:
    moves = accelerator.device_placement and accelerator.device.type != "cpu"
    if isinstance(stage, AsTorch) and not moves:
        return stage
    return AsTorch(stage, accelerator.device if moves else None)


def batch_size_of(stage: Stage) -> int | None:
    """The rows in a full batch over all processes, if the chain says."""
    last = next((each for each in reversed(stage.chain()) if isinstance(each, Batching)), None)
    return last.size if isinstance(last, Batch) else None


def _is_shared_already(stage: Stage, equal_steps: bool) -> bool:
    """Whether the user has given the processes different parts."""
    seeds = [seed.value for seed in stage.facts.seeds if not seed.drawn]
    branches, all_seeds, lengths = zip(
        *gather_object([(stage.facts.branch, seeds, stage.facts.length)]), strict=True
    )
    if len(set(branches)) > 1:
        if equal_steps and len(set(lengths)) > 1:
            warnings.warn(
                f"the processes have {list(lengths)} batches, so training would hang when one "
                "runs out; leave out shard(), or even them out with take()",
                stacklevel=4,
            )
        return True
    if "distribute" in stage.facts.branch:
        raise ValueError(
            "every process was given the same rank, and so the same rows; leave out rank and "
            "world_size, which are then set for you"
        )
    if len(set(lengths)) > 1 or any(each != seeds for each in all_seeds):
        raise ValueError(
            f"the processes have seeds {list(all_seeds)} and {list(lengths)} batches, so rows "
            "would be doubled and lost; give all of them the same data and the same seed"
        )
    return False


def _divided(stage: Stage, accelerator: Any, equal_steps: bool) -> Stage:
    """The chain, built again so that this process gets only its part of the batches."""
    rank, world_size = accelerator.process_index, accelerator.num_processes
    parallelism = getattr(accelerator, "parallelism_config", None)
    if getattr(parallelism, "non_data_parallel_size", 1) > 1:
        raise ValueError(
            "under tensor or context parallelism several processes need the same rows; give "
            "the Batcher the rank and world_size of the data-parallel group"
        )
    chain = stage.chain()
    at = max((i for i, each in enumerate(chain) if isinstance(each, Batching)), default=None)
    if not equal_steps and (at is None or not _pass_batches_on(chain[at:])):
        # The processes take whole batches in turn, which keeps the rows in order.
        return Shard(stage, world_size, rank)
    if at is None or any(
        isinstance(each, UnknownLength | Pooling | SkipFailed) for each in chain[at + 1 :]
    ):
        raise ValueError(
            "processes share the rows of each batch, so the chain needs a batch, padded_batch or "
            "batch_by_length with no filter, unbatch, pack, cache, concatenate, zip or mix after "
            "it; move those earlier"
        )
    batch = chain[at]
    assert isinstance(batch, Batching)
    whole = batch.for_ranks(world_size, 1 if accelerator.split_batches else world_size)
    if equal_steps:
        strided = any(isinstance(each, BlockShuffle) for each in chain[:at])
        part = Distribute(whole, rank, world_size, False, strided)
    else:  # Results are gathered rank by rank, which keeps only contiguous parts in order.
        part = DistributeUnevenly(whole, rank, world_size)
    return rebuilt_on(part, [each for each in chain[at + 1 :] if not isinstance(each, Distribute)])


def _pass_batches_on(stages: list[Stage]) -> bool:
    """Whether the last of `stages` has one element for each of the first, in a single pass.

    It is false from `batch_by_length` on, whose whole batches are best left as they are.
    """
    chooses = any(isinstance(each, CountsElements) for each in stages)
    return not chooses and stages[-1].facts.epochs == stages[0].facts.epochs
