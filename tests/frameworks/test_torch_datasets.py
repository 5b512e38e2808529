"""A torch `Dataset` and its collate function under `Batcher`, in this process and in workers."""

import pytest
import torch
from helpers import naming, run_python
from resuming import loaded, saved
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils import data

from batcher import Batcher, Dataset, Permutation


class Texts(data.Dataset):
    def __len__(self):
        return 30

    def __getitem__(self, row):
        return {"tokens": torch.arange(row % 5 + 1) + row, "label": row % 2, "name": str(row)}


def padding(rows):
    tokens = pad_sequence([row.pop("tokens") for row in rows], batch_first=True)
    return {"tokens": tokens, **data.default_collate(rows)}


class Augmented(data.Dataset):
    def __init__(self):
        self.images = torch.arange(20 * 40_000.0).reshape(20, 200, 200)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        image = self.images[row]
        return image.T, image[0].bfloat16(), torch.rand(2, dtype=torch.float64), torch.tensor(row)


@pytest.mark.parametrize("options", [{}, {"num_parallel_calls": 2}, {"processes": True}])
def test_it_gives_the_batches_of_a_dataloader_with_the_same_order(options):
    rows = Dataset.from_sequence(Texts(), **options)
    loader = Batcher(rows, 4, shuffle=True, seed=0, collate_fn=padding).as_torch()
    for epoch in range(2):
        order = list(Permutation(30, 0, epoch))
        expected = data.DataLoader(Texts(), 4, sampler=order, collate_fn=padding)
        for ours, theirs in zip(loader, expected, strict=True):
            assert ours.pop("name") == theirs.pop("name")
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_draws_from_torchs_generator_resume_exactly_and_tensors_arrive_whole():
    def build(workers):
        rows = Dataset.from_sequence(
            Augmented(), num_parallel_calls=workers, processes=True, seed=0
        )
        return Batcher(rows, 4, shuffle=True, seed=0, epochs=2, collate_fn=data.default_collate)

    loader, batches, images = build(2), [], Augmented().images
    for batch in loader:
        batches.append(batch)
        if len(batches) == 7:
            state = saved(loader)
        assert torch.equal(batch[0], images[batch[3]].mT)
        assert torch.equal(batch[1], images[batch[3], 0].bfloat16())
    torch.testing.assert_close(list(loaded(state, build(1))), batches[7:], rtol=0, atol=0)
    assert len(torch.cat([batch[2] for batch in batches]).unique()) == 80


def test_workers_keep_the_default_dtype_and_tensors_that_share_memory():
    series = torch.arange(100_000, dtype=torch.bfloat16)
    windows, scratch = series.unfold(0, 50_000, 1), torch.zeros(4)  # The windows would take 5 GB.
    start = scratch[:2]

    def item(row):
        scratch.fill_(row)
        return start, windows[row, :3], torch.ones(1), windows.stride()

    torch.set_default_dtype(torch.float64)
    try:
        ours, threads = (list(Dataset.range(3).map(item, 1, processes=p)) for p in (True, False))
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(ours, threads, rtol=0, atol=0)
    assert len(scratch.resize_(1000)) == 1000


def test_a_packed_sequence_moves_as_it_would_by_itself():
    rows = Dataset.from_sequence([torch.ones(2), torch.ones(1)])
    loader = Batcher(rows, 2, collate_fn=lambda rows: [pack_sequence(rows)]).as_torch("meta")
    (packed,) = loader.peek()
    assert (packed.data.device.type, packed.batch_sizes.tolist()) == ("meta", [2, 1])


def test_a_row_that_is_the_first_to_import_torch_is_seeded_too():
    script = """
from batcher import Dataset
class Rows:
    def __len__(self): return 1
    def __getitem__(self, row):
        import torch
        return torch.rand(()).item()
rows = Dataset.from_sequence(Rows(), num_parallel_calls=1, processes=True, seed=0)
print(rows.peek(), rows.peek())
"""
    first, second = run_python("-c", script).split()
    assert first == second


def test_the_seed_of_torchs_generator_for_a_row_never_changes():
    class Seeds(list):
        def __getitem__(self, row):
            return torch.initial_seed()

    rows = Dataset.from_sequence(Seeds([0]), num_parallel_calls=1, processes=True, seed=0)
    assert list(rows.repeat(2)) == [9046088144449582978, 13388187159964611302]


def test_a_dataset_that_is_passed_in_the_wrong_way_is_told_the_right_one():
    class Stream(data.IterableDataset):
        def __iter__(self):
            yield 0

        def __len__(self):
            return 1

    for dataset in (Texts(), data.TensorDataset(torch.ones(3))):
        with pytest.raises(TypeError, match=naming("from_sequence")):
            Batcher(dataset, 2)
    with pytest.raises(TypeError, match=naming("from_generator")):
        Dataset.from_sequence(Stream())
