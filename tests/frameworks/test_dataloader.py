"""Datasets inside the worker processes of PyTorch's DataLoader."""

import pickle
import re
import warnings

import numpy as np
import pytest
from helpers import rows_of, wide_rows
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from batcher import Batcher, Dataset, Permutation, read_fixed_length

COUNT = 400


class Parts(IterableDataset):
    """Each worker takes its part of every batch of each source."""

    def __init__(self, sources):
        self.sources = sources

    def __iter__(self):
        worker = get_worker_info()
        for rows in self.sources:
            batches = rows.batch(8, num_threads=2).distribute(worker.id, worker.num_workers)
            yield from batches.map(lambda batch: batch[:, -1].copy()).prefetch(2).as_torch()


@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_each_epoch_while_the_parent_has_live_loops(method, tmp_path):
    array, path = wide_rows(COUNT), tmp_path / "rows"
    array.tofile(path)
    indexed = [
        Dataset.from_tensor_slices(array),
        Dataset.from_tensor_slices(array).map(np.absolute, num_parallel_calls=2),
        read_fixed_length(path, array[0].nbytes, dtype="int64"),
    ]
    stream = read_fixed_length(path, array[0].nbytes, dtype="int64", stream=True)
    live = [iter(rows.batch(1, num_threads=2).prefetch(2)) for rows in [*indexed, stream]]
    assert [next(batches)[0, 0] for batches in live] == [0] * len(live)

    loader = DataLoader(
        Parts([*(rows.shuffle(seed=0) for rows in indexed), stream]),
        batch_size=None,
        num_workers=2,
        multiprocessing_context=method,
        persistent_workers=True,
        timeout=120,
    )
    for epoch in range(2):
        shuffled = Permutation(COUNT, 0, epoch)[:].tolist()
        assert rows_of(loader) == shuffled * len(indexed) + [*range(COUNT)]
    for batches in live:
        assert [batch[0, 0] for batch in batches] == [*range(1, COUNT)]


class Looping(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        """What the loop warns of."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            list(self.loader)
        yield " ".join(str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("loader", "workers", "warns"),
    [
        (Batcher(range(8), 2), 2, True),
        (pickle.loads(pickle.dumps(Batcher(range(8), 2).prefetch(1).as_torch())), 2, True),
        (Batcher(range(8), 2), 1, False),
        (Batcher(range(8), 2), 0, False),
        (Batcher(range(8), 2, world_size=1), 2, False),
        (Batcher(range(8), 2, world_size=2), 2, False),
        (Batcher(Dataset.range(8).shard(2, 0).cache(), 2), 2, False),
        (Batcher(range(8), 2).shard(2, 1), 2, False),
        (Dataset.range(8).batch(2), 2, False),
    ],
)
def test_workers_that_would_each_give_every_row_are_reported(loader, workers, warns):
    for said in DataLoader(Looping(loader), None, num_workers=workers):
        assert bool(re.search("2 DataLoader workers.*world_size=1", said)) == warns
        assert warns or not said


@pytest.mark.parametrize("dataset", [Batcher(range(8), 2), Dataset.range(8).filter(bool)])
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": None}, {"shuffle": True}, {"batch_sampler": [[0, 1]]}]
)
def test_a_dataset_given_to_a_dataloader_says_what_to_do(dataset, options):
    with pytest.raises(TypeError, match=r"takes the place of a DataLoader.*as_torch"):
        next(iter(DataLoader(dataset, **options)))


def test_a_dataset_may_still_be_the_sampler_of_a_dataloader():
    for options in [{"batch_sampler": Batcher(range(4), 2)}, {"sampler": Dataset.range(4)}]:
        loader = DataLoader([5, 6, 7, 8], **options)
        assert (len(loader), rows_of(loader)) == (
            2 if "batch_sampler" in options else 4,
            [5, 6, 7, 8],
        )
