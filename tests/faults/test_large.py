"""More than 2**31 rows, offsets past 4 GiB, and files that are not in memory."""

import os

import numpy as np
import pytest
from helpers import assert_same, padded, ragged_rows
from resuming import loaded, saved_after
from sources import COUNT, SOURCES, numbers

from batcher import Batcher, Dataset, Permutation, Ragged, gather, read_fixed_length

SIZE = 2**33 + 2**12
EDGES = [2**31, 2**32, 2**33]


@pytest.fixture
def sparse(tmp_path):
    """A file of zeros, but for the bytes on both sides of each edge."""
    array = np.memmap(tmp_path / "sparse", "uint8", "w+", shape=SIZE)
    for edge, noise in zip(
        EDGES, np.random.default_rng(0).integers(1, 256, (3, 2048)), strict=True
    ):
        array[edge - 1024 : edge + 1024] = noise
    yield array
    os.remove(array.filename)


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("width", [1, 8, 256])
def test_rows_on_both_sides_of_an_edge(sparse, edge, width):
    array = np.asarray(sparse).reshape(-1, width)
    rows = np.arange(-4, 4) + edge // width
    assert_same(gather(array, rows), array[rows])
    dataset = Dataset.from_tensor_slices(array).skip(rows[0]).take(8)
    assert_same(dataset.shuffle(seed=0).batch(8).peek(), array[rows[Permutation(8, 0)[:]]])
    assert_same(dataset.batch(8).cast("float32").peek(), array[rows].astype("float32"))


def test_the_values_of_one_row_lie_more_than_4_gib_apart(sparse):
    array = np.asarray(sparse)[: 2**33].reshape(4, 2**31).T[-100:]
    assert_same(Batcher(array, 100, shuffle=True, seed=0).peek(), array[Permutation(100, 0)[:]])


@pytest.mark.parametrize("edge", EDGES)
def test_ragged_offsets_on_both_sides_of_an_edge(sparse, edge):
    column = Ragged(sparse, [0, edge - 9, edge - 2, edge + 3, edge + 9, SIZE])
    dataset = Dataset.from_tensor_slices(column).skip(1).take(3)
    expected = np.split(np.asarray(sparse[edge - 9 : edge + 9]), [7, 12])
    assert_same(ragged_rows(dataset.batch(3).peek()), expected)
    assert_same(dataset.padded_batch(3).peek(), padded(expected))


def test_a_file_of_more_than_2_to_the_32_records_is_sharded_and_resumed(sparse):
    def build():
        return read_fixed_length(sparse.filename, 1).shard(2**31, 5).skip(1).batch(2)

    expected = np.asarray(sparse[5 :: 2**31])[1:]
    assert_same(build().to_arrays().ravel(), expected)
    assert_same(loaded(saved_after(1, build()), build()).peek().ravel(), expected[2:])


@pytest.mark.parametrize("num_threads", [0, 2])
def test_the_end_of_a_shuffled_epoch_of_more_than_2_to_the_32_rows(num_threads):
    count, tail = 2**32 + 100_001, 200_000
    rows = Dataset.range(count).shuffle(seed=0)
    batches = rows.batch(1024, num_threads=num_threads)
    assert len(batches) == -(-count // 1024)
    with pytest.warns(UserWarning, match="split"):
        last = rows.skip(count - tail).batch(1024, num_threads=num_threads)
    assert_same(np.concatenate(list(last)), Permutation(count, 0)[-tail:])


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")
@pytest.mark.parametrize("num_threads", [0, 2])
@pytest.mark.parametrize("name", ["memmap", "fixed length"])
def test_a_file_evicted_from_the_page_cache_gives_the_right_rows(name, num_threads):
    dataset = Batcher(SOURCES[name](), 50, shuffle=True, seed=0, num_threads=num_threads)
    with open("rows.bin", "rb") as file:
        os.fsync(file.fileno())  # pages that are not yet written stay
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert numbers(dataset) == Permutation(COUNT, 0)[:].tolist()
