"""The block shuffle: its order is a promise, and it mixes as well as it can."""

import itertools
from collections import Counter

import numpy as np
import pytest
from helpers import naming, streamed
from reference_order import block_shuffle, derive_key
from resuming import loaded, saved_after
from scipy.stats import chisquare
from stores import Recorded, numbers

from batcher import Batcher, Dataset, Lazy


def order_of(rows, *arguments, **options):
    return rows.shuffle(*arguments, **options).to_arrays().tolist()


def even(count, size):
    return [min(size, count - start) for start in range(0, count, size)]


def lazy(count, chunks):
    return Dataset.from_tensor_slices(Lazy(numbers(count, chunks)))


@pytest.mark.parametrize(
    ("count", "size", "buffer_size", "lanes"),
    [
        (1, 1, None, 1),
        (10, 3, None, 4),
        (10, 3, 2, 1),
        (10, 99, None, 1),
        (1000, 7, None, 64),
        (1001, 100, 399, 3),
        (4200, 1, 5, 5),
        (9000, 5000, 10**9, 2),
    ],
)
def test_even_blocks_equal_the_reference(count, size, buffer_size, lanes):
    rows = Dataset.range(count).shuffle(buffer_size, 5, block_size=size)
    for epoch in range(2):
        expected = block_shuffle(even(count, size), lanes, derive_key("shuffle", 0, 5, epoch))
        assert list(rows) == expected
    assert sorted(expected) == list(range(count))


@pytest.mark.parametrize("sizes", [(3, 200, 1, 0, 70, 9), (4, 4, 5), (5, 5, 4), (1,) * 70 + (90,)])
@pytest.mark.parametrize("buffer_size", [None, 1, 450])
def test_a_stores_own_chunks_equal_the_reference(sizes, buffer_size):
    blocks = list(filter(None, sizes))
    lanes = min(len(blocks), max(1, (buffer_size or 64 * max(sizes)) // max(sizes)))
    order = order_of(lazy(sum(sizes), sizes), buffer_size, 2, block_size="chunks")
    assert order == block_shuffle(blocks, lanes, derive_key("shuffle", 0, 2, 0))


@pytest.mark.parametrize(
    ("count", "size", "buffer_size", "seed", "epoch", "first_rows"),
    [
        (12, 3, 6, 0, 0, [3, 1, 5, 0, 4, 2, 8, 11, 6, 10, 7, 9]),
        (60_000, 128, None, 42, 1, [12526, 35373, 29762, 42508, 15544]),
        (10**12, 1000, None, 0, 3, [113938426333, 526471441398, 492419751927]),
        (2**63 - 1, 2**40, None, 7, 0, [1201077719974146824, 7288273138107516247]),
    ],
)
def test_known_answers(count, size, buffer_size, seed, epoch, first_rows):
    rows = Dataset.range(count).shuffle(buffer_size, seed, block_size=size)
    rows.set_epoch(epoch)
    assert rows.take(len(first_rows)).to_arrays().tolist() == first_rows


def test_rows_come_from_the_open_blocks_in_turn():
    blocks = np.array(order_of(Dataset.range(240), 40, 0, block_size=10)) // 10
    by_turn = blocks.reshape(6, 10, 4)
    assert (by_turn == by_turn[:, :1]).all()
    assert sorted(by_turn[:, 0].ravel()) == list(range(24))


def test_every_order_within_a_block_is_equally_likely():
    rows = Dataset.range(4 * 24_000).shuffle(4, 0, block_size=4).to_arrays()
    counts = Counter(map(tuple, rows.reshape(-1, 4) % 4))
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_every_order_of_the_blocks_is_equally_likely_and_the_short_one_moves_too():
    epochs = Dataset.range(7).shuffle(2, 0, block_size=2).repeat(1200).to_arrays() // 2
    counts = Counter(tuple(dict.fromkeys(epoch)) for epoch in epochs.reshape(-1, 7).tolist())
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_it_can_keep_one_order_and_is_indexed():
    rows = Dataset.range(50).shuffle(8, 1, False, block_size=4)
    order = list(rows)
    assert list(rows) == order
    assert (len(rows), list(rows.select([7, 3]))) == (50, [order[7], order[3]])


def test_the_widest_lazy_column_gives_the_blocks():
    wide = Lazy(Recorded(np.zeros((100, 8)), 10))
    rows = Dataset.from_tensor_slices((Lazy(numbers(100, 25)), wide, np.zeros((100, 99))))
    found = rows.shuffle(30, 0, block_size="chunks").to_arrays()[0]
    assert found.tolist() == order_of(Dataset.range(100), 30, 0, block_size=10)


@pytest.mark.parametrize(("megabytes", "lanes"), [(15, 64), (16, 32), (100, 8), (2000, 1)])
def test_the_default_is_halved_until_the_open_chunks_take_under_a_gibibyte(megabytes, lanes):
    rows = Recorded(np.broadcast_to(np.uint8(0), (1000, megabytes << 18)), 4)
    shuffled = Dataset.from_tensor_slices(Lazy(rows)).shuffle(seed=0, block_size="chunks")
    assert f"block_size=4, open_blocks={lanes}," in repr(shuffled)
    assert not rows.reads


SUBSETS = {
    "split": lambda rows: rows.split([0.7, 0.3])[0],
    "skip and take": lambda rows: rows.skip(13).take(70),
    "shard": lambda rows: rows.shard(3, 1),
    "select": lambda rows: rows.select([1, 1, 2, 35, 36, 90, 99]),
    "windows": lambda rows: rows.windows(3, 2).map(lambda window: window[0]),
    "zip": lambda rows: Dataset.range(55).zip(rows, strict=False).map(lambda _, row: row),
    "concatenate": lambda rows: rows.concatenate(Dataset.range(100, 125)).cast("int32"),
}


@pytest.mark.parametrize("name", SUBSETS)
def test_chunks_are_known_through_stages_that_keep_the_order(name):
    rows = SUBSETS[name](lazy(100, 10))
    kept = rows.to_arrays()
    sizes = [len(list(same)) for _, same in itertools.groupby(kept // 10)]
    positions = block_shuffle(sizes, len(sizes), derive_key("shuffle", 0, 3, 0))
    assert order_of(rows, seed=3, block_size="chunks") == kept[positions].tolist()


def test_a_state_needs_the_same_blocks_however_they_are_named():
    state = saved_after(7, lazy(100, 10).shuffle(30, 0, block_size="chunks"))
    in_memory = Dataset.from_tensor_slices(np.arange(100))
    rest = list(loaded(state, in_memory.shuffle(39, 0, block_size=10)))
    assert rest == order_of(in_memory, 30, 0, block_size=10)[7:]
    for other in [
        in_memory.shuffle(40, 0, block_size=10),
        in_memory.shuffle(30, 0),
        lazy(100, (10,) * 8 + (5, 5, 10)).shuffle(30, 0, block_size="chunks"),
    ]:
        with pytest.raises(ValueError, match="another chain"):
            other.load_state_dict(state)


def test_nothing_shuffles_to_nothing():
    assert order_of(Dataset.range(0), block_size=3) == []
    assert order_of(lazy(0, 3), block_size="chunks") == []


@pytest.mark.parametrize(
    ("build", "error", "facts"),
    [
        (lambda: Dataset.range(9).shuffle(block_size=0), ValueError, ["block_size"]),
        (lambda: Dataset.range(9).shuffle(block_size=2.5), TypeError, ["block_size"]),
        (lambda: Dataset.range(9).shuffle(block_size="rows"), ValueError, ["chunks"]),
        (lambda: Dataset.range(9).shuffle(block_size="chunks"), ValueError, ["Lazy", "number"]),
        (lambda: streamed([1]).shuffle(block_size=2), ValueError, ["from_generator", "cache"]),
        (lambda: lazy(9, 3).sample().shuffle(block_size="chunks"), ValueError, ["sample"]),
        (lambda: lazy(9, 3).select([5, 1]).shuffle(block_size="chunks"), ValueError, ["select"]),
        (lambda: Batcher(range(9), 2, block_size=3), ValueError, ["block_size", "shuffle"]),
    ],
)
def test_mistakes_are_named(build, error, facts):
    with pytest.raises(error, match=naming(*facts)):
        build()
