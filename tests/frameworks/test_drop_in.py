"""`batcher.torch.DataLoader` against torch's own: the same batches, and the same draws."""

import inspect
import itertools
import multiprocessing
import pickle
import random
import sys

import numpy as np
import pytest
import torch
from helpers import run_python
from torch.utils import data

from batcher.torch import DataLoader

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork.*", "ignore:This DataLoader will create", "ignore:.*pin_memory.*"
)

ROWS = 23


def pair(rows=ROWS, first=0):
    numbers = torch.arange(first, first + rows)
    return data.TensorDataset(numbers[:, None] * torch.tensor([1.0, 0.5, -2.0]), numbers)


def of_every_dtype():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.uint16]
    dtypes += [torch.uint64, torch.float16, torch.bfloat16, torch.float64, torch.complex64]
    dtypes += [torch.complex128, torch.float8_e4m3fn]
    values = torch.arange(ROWS * 2).reshape(ROWS, 2)
    return data.TensorDataset(
        *[each.to(dtype) for dtype in dtypes for each in (values, values[:, 1])]
    )


def of_every_layout():
    cube = torch.arange(2 * ROWS * 24).reshape(2 * ROWS, 2, 3, 4)
    return data.TensorDataset(
        cube[::2],
        cube[ROWS:].permute(0, 3, 1, 2),
        cube[:ROWS].contiguous(memory_format=torch.channels_last),
        cube[:1].expand(ROWS, -1, -1, -1),
        cube.reshape(-1, ROWS).T,
        cube[:ROWS, :0],
    )


class Doubling(data.TensorDataset):
    def __getitem__(self, row):
        return tuple(2 * each + torch.randint(9, ()) for each in super().__getitem__(row))


class Reversed(data.Subset):
    def __getitems__(self, rows):
        return super().__getitems__(list(rows)[::-1])


class Tagged(torch.Tensor):
    pass


GATHERED = {
    "pair": pair,
    "one column": lambda: data.TensorDataset(torch.arange(ROWS)),
    "dtypes": of_every_dtype,
    "layouts": of_every_layout,
    "random_split": lambda: data.random_split(pair(30), [ROWS, 7])[0],
    "subset of a subset": lambda: data.Subset(
        data.Subset(pair(60), np.arange(-30, 20)), torch.arange(2 * ROWS, 0, -2)
    ),
    "concatenation": lambda: pair(10) + pair(0) + data.Subset(pair(40, 100), range(0, 39, 3)),
    "stack": lambda: data.StackDataset(pair(), pair(20, 50) + pair(3)),
    "stacks by name": lambda: data.ConcatDataset(
        [data.StackDataset(b=pair(n), a=data.Subset(pair(), [5] * n)) for n in (20, 3)]
    ),
}
LEFT_TO_TORCH = {
    "subclass": lambda: Doubling(*pair().tensors),
    "subclass inside": lambda: data.Subset(Doubling(*pair().tensors), range(ROWS)),
    "subclass of Subset": lambda: Reversed(pair(), range(ROWS)),
    "gradients": lambda: data.TensorDataset(torch.ones(ROWS, 2, requires_grad=True)),
    "tensor subclass": lambda: data.TensorDataset(torch.arange(ROWS).as_subclass(Tagged)),
    "conjugate": lambda: data.TensorDataset((torch.arange(ROWS) * 1j).conj()),
    "mixed dtypes": lambda: (
        data.TensorDataset(torch.arange(20)) + data.TensorDataset(torch.ones(3))
    ),
    "clips, channels last": lambda: data.TensorDataset(
        torch.arange(ROWS * 120).reshape(ROWS, 2, 4, 5, 3).permute(0, 1, 4, 2, 3)
    ),
    "subset of lists": lambda: data.Subset(pair(), [[row, 0] for row in range(ROWS)]),
    "stack of tensors": lambda: data.StackDataset(*pair().tensors),
    "list": lambda: [{"name": str(row), "value": [row, 0.5]} for row in range(ROWS)],
}


class Drawing(data.Sampler):
    """Draws as it starts, for each index and as it ends, so that any change of timing shows."""

    def __iter__(self):
        random.random()
        return self.indices()

    def indices(self):
        for _ in range(ROWS):
            yield int(torch.randint(ROWS, ()))
        np.random.rand()

    def __len__(self):
        return ROWS


class Uneven:
    def __iter__(self):
        rows = torch.randperm(ROWS)
        return iter(
            [rows[:1], rows[1:9].numpy().copy(), rows[9:].tolist(), (3, -1), range(4), list(rows)]
        )


class Backwards(data.RandomSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


def sampling(make):
    return lambda dataset, generator: {"batch_size": 4, "sampler": make(dataset, generator)}


SAMPLING = {
    "default": lambda *_: {},
    "in order": lambda *_: {"batch_size": 5},
    "shuffled": lambda *_: {"batch_size": 5, "shuffle": True},
    "own generator": lambda _, g: {"batch_size": 5, "shuffle": True, "generator": g},
    "dropped": lambda _, g: {"batch_size": 5, "shuffle": True, "generator": g, "drop_last": True},
    "one batch": lambda _, g: {"batch_size": ROWS, "shuffle": True, "generator": g},
    "no batch": lambda _, g: {"batch_size": 99, "shuffle": True, "generator": g, "drop_last": True},
    "fewer samples": sampling(lambda d, g: data.RandomSampler(d, num_samples=8)),
    "more samples": sampling(lambda d, g: data.RandomSampler(d, num_samples=60, generator=g)),
    "global generator": sampling(
        lambda d, _: data.RandomSampler(d, num_samples=4 * ROWS, generator=torch.default_generator)
    ),
    "replacement": sampling(lambda d, g: data.RandomSampler(d, True, 70, g)),
    "weighted": sampling(lambda *_: data.WeightedRandomSampler(range(ROWS), 30)),
    "some rows": sampling(lambda _, g: data.SubsetRandomSampler(torch.arange(3, 20), g)),
    "distributed": sampling(lambda d, _: data.DistributedSampler(d, 2, 1, seed=3)),
    "subclass": sampling(lambda d, g: Backwards(d, generator=g)),
    "drawing": sampling(lambda *_: Drawing()),
    "plain list": sampling(lambda *_: [3, -2, np.int64(7), 0, np.uint8(1)]),
    "batch sampler": lambda *_: {"batch_sampler": data.BatchSampler(Drawing(), 6, True)},
    "uneven batches": lambda *_: {"batch_sampler": Uneven()},
}
OTHER_OPTIONS = {
    "unbatched": lambda *_: {"batch_size": None, "shuffle": True},
    "collate_fn": lambda *_: {"batch_size": 5, "shuffle": True, "collate_fn": tuple},
    "pinned": lambda *_: {"batch_size": 5, "pin_memory": True},
}
WORKERS = {
    "two": {"num_workers": 2},
    "persistent": {"num_workers": 1, "persistent_workers": True, "prefetch_factor": 3},
}


def described(batch):
    if isinstance(batch, torch.Tensor):
        values = batch.detach().resolve_conj().contiguous().reshape(-1).view(torch.uint8).tolist()
        strides = [step for step, n in zip(batch.stride(), batch.shape, strict=True) if n > 1]
        layout = batch.shape, batch.numel() and strides
        return type(batch), batch.dtype, layout, batch.requires_grad, values
    if isinstance(batch, dict):
        return type(batch), [(key, described(each)) for key, each in batch.items()]
    return (type(batch), list(map(described, batch))) if isinstance(batch, list | tuple) else batch


def history(loader_class, make_dataset, make_options, between=lambda dataset: None, **more):
    """The batches of a look and of two epochs, and the generators after each. Steps draw too."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    dataset, generator, events = make_dataset(), torch.Generator().manual_seed(1), []
    loader = loader_class(dataset, **make_options(dataset, generator), **more)

    def step():
        of_torch = [torch.rand((), generator=each).item() for each in (None, generator)]
        events.append((of_torch, random.random(), np.random.rand()))

    for epoch, steps in enumerate([1, None, None]):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        loop = iter(loader)
        step()
        for batch in itertools.islice(loop, steps):
            events.append(described(batch))
            step()
        step()
        between(dataset)
    return events


def assert_as_in_torch(*arguments, **options):
    assert history(DataLoader, *arguments, **options) == history(
        data.DataLoader, *arguments, **options
    )


@pytest.mark.parametrize("options", SAMPLING | OTHER_OPTIONS)
@pytest.mark.parametrize("dataset", GATHERED | LEFT_TO_TORCH)
def test_batches_and_generators_are_torchs(dataset, options):
    assert_as_in_torch((GATHERED | LEFT_TO_TORCH)[dataset], (SAMPLING | OTHER_OPTIONS)[options])


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("options", SAMPLING)
def test_indices_are_drawn_when_torch_draws_them_for_its_workers(options, workers):
    assert_as_in_torch(pair, SAMPLING[options], **WORKERS[workers])


@pytest.mark.parametrize("workers", WORKERS)
def test_torchs_own_workers_serve_a_subclass(workers):
    assert_as_in_torch(LEFT_TO_TORCH["subclass"], SAMPLING["shuffled"], **WORKERS[workers])


@pytest.mark.parametrize("dataset", GATHERED)
def test_it_starts_no_worker_and_asks_for_no_row(dataset, monkeypatch):
    before = multiprocessing.active_children()
    monkeypatch.delattr(data.TensorDataset, "__getitem__")
    loader = DataLoader(GATHERED[dataset](), 5, True, num_workers=2, worker_init_fn=sys.exit)
    loop = iter(loader)
    assert set(multiprocessing.active_children()) <= set(before)
    assert len(list(loop)) == len(loop) == len(loader) == 5


def replace_tensors(dataset):
    dataset.tensors = pair(first=int(dataset.tensors[1][0]) + 100).tensors


def write_through_numpy(dataset):
    dataset.tensors[0].numpy()[:] += 1


def swap_data(dataset):
    dataset.tensors[0].data = dataset.tensors[0][:, 1:].double() + 1


def grow(dataset):
    for tensor in dataset.tensors:
        tensor.resize_(4 * len(tensor), *tensor.shape[1:]).fill_(len(tensor))


CHANGES = {
    "in place": lambda dataset: dataset.tensors[0].mul_(2),
    "through numpy": write_through_numpy,
    "replaced": replace_tensors,
    "swapped": swap_data,
    "narrowed": lambda dataset: setattr(dataset, "tensors", (dataset.tensors[0][:, :-1],)),
    "reshaped": lambda dataset: dataset.tensors[0].unsqueeze_(1),
    "shared": lambda dataset: dataset.tensors[0].share_memory_().add_(1),
    "gradients": lambda dataset: dataset.tensors[0].requires_grad_(),
}


@pytest.mark.parametrize("change", [*CHANGES, "grown"])
def test_a_change_between_epochs_shows_as_in_torch(change):
    assert_as_in_torch(pair, SAMPLING["shuffled"], CHANGES.get(change, grow))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steps_shows_as_in_torch(change):
    def batches(loader_class):
        dataset = pair()
        for batch in loader_class(data.Subset(dataset, range(1, ROWS)), 8):
            yield described(batch)
            CHANGES[change](dataset)

    assert list(batches(DataLoader)) == list(batches(data.DataLoader))


def test_persistent_workers_see_the_present_indices_of_a_subset():
    subset = data.Subset(pair(), [1, 2])
    loader = DataLoader(subset, 2, **WORKERS["persistent"])
    assert next(iter(loader))[1].tolist() == [1, 2]
    subset.indices[0] = 7
    assert next(iter(loader))[1].tolist() == [7, 2]
    loader._iterator._shutdown_workers()


@pytest.mark.parametrize("change", ["swapped", "shared", "replaced"])
def test_a_change_to_one_of_many_parts_shows_as_in_torch(change):
    def batches(loader_class):
        torch.manual_seed(0)
        parts = [pair(4, first) for first in range(0, 160, 4)]
        halves = data.ConcatDataset(parts[:20]), data.ConcatDataset(parts[20:])
        dataset = data.Subset(data.StackDataset(*halves), range(79, 3, -1))
        for step, batch in enumerate(loader_class(dataset, 1, shuffle=True)):
            yield described(batch)
            if step < len(parts):
                CHANGES[change](parts[step * 7 % len(parts)])

    assert list(batches(DataLoader)) == list(batches(data.DataLoader))


def test_batches_can_be_kept_and_written_to():
    dataset = pair(5000)
    batches = list(DataLoader(dataset, 64))
    for _, numbers in batches:
        numbers += 1
    assert torch.equal(torch.cat([numbers for _, numbers in batches]), dataset.tensors[1] + 1)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_sampler": [[0], [ROWS], [1]]},
        {"batch_sampler": [[], [-ROWS - 1], [2**70], [0.5], ["a"], [True], [2]]},
        {"batch_sampler": [torch.tensor([True]), np.array([False]), [torch.tensor([1])]]},
        {"timeout": 1},
        {"num_workers": 1, "prefetch_factor": 0},
    ],
)
@pytest.mark.parametrize("dataset", ["pair", "concatenation", "random_split"])
def test_unusual_indices_and_options_give_torchs_batches_or_errors(dataset, options, monkeypatch):
    def outcomes(loader_class):
        torch.manual_seed(0)
        loader, loop = loader_class(GATHERED[dataset](), **options), None
        for _ in range(8):
            try:
                loop = iter(loader) if loop is None else loop
                yield described(next(loop))
            except Exception as error:
                yield type(error), str(error)

    # torch's half-made iterator would complain as it is freed.
    monkeypatch.setattr(data.dataloader._MultiProcessingDataLoaderIter, "__del__", lambda _: None)
    assert list(outcomes(DataLoader)) == list(outcomes(data.DataLoader))


def test_a_changed_default_collate_is_honoured(monkeypatch):
    collators = data._utils.collate.default_collate_fn_map
    monkeypatch.setitem(collators, tuple, lambda rows, **_: len(rows))
    assert list(DataLoader(pair(), 20)) == [20, 3]


@pytest.mark.parametrize("workers", [{}, *WORKERS.values()])
def test_a_seeded_run_ends_with_the_same_weights(workers):
    def trained(loader_class):
        torch.manual_seed(0)
        dataset = data.TensorDataset(torch.randn(500, 8), torch.randint(3, (500,)))
        model = torch.nn.Sequential(
            torch.nn.Linear(8, 9), torch.nn.Dropout(), torch.nn.Linear(9, 3)
        )
        optimizer = torch.optim.Adam(model.parameters())
        loader = loader_class(data.random_split(dataset, [0.9, 0.1])[0], 32, True, **workers)
        for inputs, targets in itertools.chain(*[loader] * 5):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
        return described(dict(model.state_dict()))

    assert trained(DataLoader) == trained(data.DataLoader)


def test_it_is_torchs_class_to_all_appearances():
    loader = pickle.loads(pickle.dumps(DataLoader[tuple](pair(), 5)))
    assert isinstance(loader, data.DataLoader)
    assert described(list(loader)) == described(list(data.DataLoader(pair(), 5)))
    assert inspect.signature(DataLoader) == inspect.signature(data.DataLoader)


def test_only_its_module_imports_torch():
    script = """
import sys, batcher
from batcher import *
Batcher(Dataset.from_sequence([1]), 1, collate_fn=list).peek()
print("torch" in sys.modules, "torch" in dir(), batcher.torch.DataLoader.__name__)
"""
    assert run_python("-c", script) == "False False DataLoader\n"
