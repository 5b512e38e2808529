"""The indices of each batch, drawn from the generators exactly when torch would draw them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    WeightedRandomSampler,
)

from batcher._core import Listed, Order, Span, list_orders

# torch takes bools and bytes for masks, so those are no integers here.
_INTEGERS = frozenset({int, np.int64, np.int32})
_INTEGER_DTYPES = torch.int64, torch.int32


def index_batches(batch_sampler: Any) -> Iterator[Any]:
    """What `batch_sampler` gives. A batch is an `Order` if it is plainly one of row numbers."""
    if type(batch_sampler) is BatchSampler and (draws := _draws_of(batch_sampler.sampler)):
        return _in_batches(draws, batch_sampler.batch_size, batch_sampler.drop_last)
    return map(_as_order, batch_sampler)


def as_integers(indices: Any) -> NDArray[np.int64] | None:
    """A copy of `indices`. None unless each of them picks one row and nothing more."""
    if type(indices) is torch.Tensor:
        is_plain = indices.dim() == 1 and indices.dtype in _INTEGER_DTYPES
        return np.array(indices.numpy(force=True), np.int64) if is_plain else None
    if type(indices) is np.ndarray:
        is_plain = indices.ndim == 1 and np.can_cast(indices.dtype, np.int64)
        return indices.astype(np.int64) if is_plain and indices.dtype != bool else None
    if type(indices) not in (list, tuple, range):
        return None
    if not (_INTEGERS.issuperset(map(type, indices)) or all(map(_is_integer_tensor, indices))):
        return None
    try:
        return np.fromiter(indices, np.int64, len(indices))
    except OverflowError:
        return None


def _is_integer_tensor(index: Any) -> bool:
    return type(index) is torch.Tensor and not index.dim() and index.dtype in _INTEGER_DTYPES


def _as_order(indices: Any) -> Any:
    rows = as_integers(indices)
    try:
        return indices if rows is None else Listed(rows)
    except IndexError:  # Some are negative.
        return list(indices)


def _in_batches(draws: Iterable[Order], size: int, drop_last: bool) -> Iterator[Order]:
    """As `BatchSampler` does, it asks for the next draw only when a batch needs more indices."""
    left: Order = Span(range(0))
    for drawn in draws:
        rows = list_orders([left, drawn]) if left else drawn
        whole = len(rows) - len(rows) % size
        yield from map(rows.slice, range(0, whole, size), range(size, whole + 1, size))
        left = rows.slice(whole, None)
    if left and not drop_last:
        yield left


def _draws_of(sampler: Any) -> Iterator[Order] | None:
    """The indices of one of torch's own samplers, with no Python int made for each."""
    kind = type(sampler)
    if kind is RandomSampler and not sampler.replacement and _permutes_as_torch_does():
        return _permutations(sampler)
    if kind in (SequentialSampler, DistributedSampler, WeightedRandomSampler):
        return _drawn_at_once(sampler)
    return None


def _drawn_at_once(sampler: Any) -> Iterator[Order]:
    """For a sampler that has made all its draws by the time it gives its first index."""
    if type(sampler) is SequentialSampler:
        yield Span(range(len(sampler)))
    else:
        yield Listed(np.fromiter(sampler, np.int64))


def _permutations(sampler: Any) -> Iterator[Order]:
    rows, generator = len(sampler.data_source), sampler.generator
    if generator is None:
        seed = int(torch.empty((), dtype=torch.int64).random_())
        generator = torch.Generator().manual_seed(seed)
    whole, rest = divmod(sampler.num_samples, rows)
    for _ in range(whole):
        yield Listed(torch.randperm(rows, generator=generator).numpy(force=True))
    # torch draws once more even if it needs no index of that, which shows in a user's generator.
    if rest or sampler.generator is not None:
        yield Listed(torch.randperm(rows, generator=generator)[:rest].numpy(force=True))


@cache
def _permutes_as_torch_does() -> bool:
    """Whether this release of torch still draws as `_permutations` does."""

    def outcome(draw: Any, samples: int) -> tuple[list[int], list[int]]:
        sampler = RandomSampler(range(7), num_samples=samples, generator=torch.Generator())
        return draw(sampler), sampler.generator.get_state().tolist()

    def in_bulk(sampler: Any) -> Any:
        return list_orders(list(_permutations(sampler))).to_array().tolist()

    with torch.device("cpu"):
        return all(outcome(in_bulk, samples) == outcome(list, samples) for samples in (7, 17))
