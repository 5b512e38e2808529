"""Datasets inside the worker processes of PyTorch's DataLoader."""

import numpy as np
import pytest
from helpers import rows_of, wide_rows
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from batcher import Dataset, Permutation, read_fixed_length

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
