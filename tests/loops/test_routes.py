"""Later loops reuse what the first worked out, and must give what a new dataset would."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from helpers import assert_same, numbered, uneven_rows, wide_rows
from resuming import loaded, saved

from batcher import Batcher, Dataset, Permutation, Ragged

ROWS = 23

HEADS = {
    "rows": lambda rows: rows,
    "shuffle": lambda rows: rows.shuffle(seed=1),
    "two shuffles": lambda rows: rows.shuffle(seed=1).shuffle(seed=2, block_size=4),
    "a split": lambda rows: rows.split([19, 4])[0].shuffle(seed=1),
    "take": lambda rows: rows.shuffle(seed=1).take(17),
    "shard": lambda rows: rows.shuffle(seed=1).shard(2, 0),
    "a few draws": lambda rows: rows.sample(13, seed=1),
    "more draws than rows": lambda rows: rows.sample(41, seed=1),
    "cast": lambda rows: rows.shuffle(seed=1).cast("float64", column="x"),
}
QUICK_HEADS = "shuffle", "a split", "shard", "more draws than rows"
TAILS = {
    "short": lambda rows: rows.batch(5),
    "one short batch": lambda rows: rows.batch(50),
    "even": lambda rows: rows.batch(1),
    "dropped": lambda rows: rows.batch(5, True),
    "all dropped": lambda rows: rows.batch(50, True),
    "masked": lambda rows: rows.batch(5, pad_remainder=True),
    "padded rows": lambda rows: rows.padded_batch(5, lengths=True),
    "cast": lambda rows: rows.batch(5).cast("float32", column="x", scale=0.5),
    "cast padding": lambda rows: rows.batch(5, pad_remainder=True).cast("f4", column="x", offset=1),
    "first rank": lambda rows: rows.batch(7).distribute(0, 2),
    "last rank": lambda rows: rows.batch(7).distribute(1, 2),
    "strided": lambda rows: rows.batch(7).distribute(1, 2, strided=True),
    "masked rank": lambda rows: rows.batch(10, pad_remainder=True).distribute(1, 3),
    "blank rank": lambda rows: rows.batch(10, pad_remainder=True).distribute(2, 3),
    "batches of batches": lambda rows: rows.padded_batch(2, {"tokens": 6}, None, True).batch(3),
    "collated": lambda rows: rows.batch(5, collate_fn=len),
}


def build(head, tail):
    data = {"x": numbered((ROWS, 2)), "tokens": Ragged.from_rows(uneven_rows(ROWS))}
    return TAILS[tail](HEADS[head](Dataset.from_tensor_slices(data)))


def with_states(dataset):
    return [(element, saved(dataset)) for element in dataset]


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    "head", [pytest.param(h, marks=() if h in QUICK_HEADS else pytest.mark.thorough) for h in HEADS]
)
def test_each_loop_has_the_elements_and_states_of_a_first_one(head, tail):
    reused, every_element = build(head, tail), []
    for epoch in range(3):
        new = build(head, tail)
        new.set_epoch(epoch)
        reused.set_epoch(epoch)
        expected, found = with_states(new), with_states(reused)
        assert [state for _, state in found] == [state for _, state in expected]
        assert_same([each for each, _ in found], [each for each, _ in expected])
        every_element += [each for each, _ in expected]
    assert_same(list(build(head, tail).repeat(3)), every_element)
    endless = build(head, tail).repeat()
    assert_same(list(itertools.islice(endless, len(every_element))), every_element)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_rank_on_threads_gets_its_rows_of_every_epoch_and_resumes(rank):
    def loader():
        options = {"shuffle": True, "seed": 3, "epochs": 4, "num_threads": 2}
        return Batcher(wide_rows(1000), 9, rank=rank, world_size=3, drop_last=True, **options)

    orders = [np.asarray(Permutation(1000, 3, epoch))[:999] for epoch in range(4)]
    expected = np.reshape(orders, (-1, 3, 9))[:, rank].tolist()
    first = loader()
    rows = [batch[:, -1].tolist() for batch in itertools.islice(first, 50)]
    rows += [batch[:, -1].tolist() for batch in loaded(saved(first), loader())]
    assert rows == expected


def test_a_later_loop_sees_a_write_and_the_seed_of_a_loaded_state():
    data = np.arange(ROWS)
    loader, other = (Batcher(data, 5, shuffle=True) for _ in range(2))
    for _ in range(3):
        list(loader)
    data += 100
    assert sorted(np.concatenate(list(loader))) == [*range(100, 100 + ROWS)]
    loader.load_state_dict(other.state_dict())
    for _ in range(2):
        assert_same(list(loader), list(other))


def test_the_data_goes_with_its_dataset():
    data = np.arange(ROWS)
    loader, gone = Batcher(data, 5, shuffle=True, epochs=2), weakref.ref(data)
    list(loader), list(loader)
    gc.disable()
    try:
        del data, loader
        assert gone() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("tail", ["short", "masked", "cast", "last rank", "padded rows"])
def test_a_later_loop_asks_no_batching_stage(tail, monkeypatch):
    dataset = build("a split", tail)
    first_two = len(list(dataset)), len(list(dataset))
    monkeypatch.setattr("batcher._stages.batching.batch.Batch.blocks", None)
    assert (len(list(dataset)),) * 2 == first_two
