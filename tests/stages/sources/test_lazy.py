"""`Lazy` gives what the array would in memory, and reads and holds little more than is due."""

import copy
import gc
import os
import pickle
import threading
import time
import tracemalloc
import weakref
from itertools import islice

import numpy as np
import pytest
from helpers import DTYPES, assert_fresh, assert_same, naming, numbered, rows_of
from pictures import noise
from resuming import assert_resumes_at_every_step, loaded, saved, saved_after
from stage_table import ALL_STAGES
from stores import Recorded, numbers, until_error

from batcher import Batcher, DataError, Dataset, Lazy, Ragged, image
from batcher._tables import chunk_cache

slices = Dataset.from_tensor_slices


def blocks(rows, buffer_size=None, block_size="chunks"):
    rows = rows if isinstance(rows, Dataset) else slices(Lazy(rows))
    return rows.shuffle(buffer_size, 0, block_size=block_size)


def eventually(holds):
    deadline = time.monotonic() + 10
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.005)
    return holds()


# The same rows


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_comes_as_it_does_from_memory(dtype):
    array = numbered((23, 2), dtype)
    options = {"shuffle": True, "seed": 0, "block_size": 4, "pad_last": True}
    batches = list(Batcher(Lazy(Recorded(array, 4)), 5, **options))
    assert_same(batches, list(Batcher(array, 5, **options)))
    assert_fresh(batches[0][0], array)


@pytest.mark.parametrize("stage", ALL_STAGES)
@pytest.mark.parametrize("room", [0, 1 << 20])
def test_every_stage_gives_what_it_gives_in_memory(stage, room, monkeypatch):
    """With no room to spare, some chunks are read for one run and let go."""
    monkeypatch.setattr(chunk_cache, "SPARE_BYTES", room)
    lazy, in_memory = (slices(data) for data in (Lazy(numbers(61, 4)), np.arange(61)))
    for order in lambda rows: rows, lambda rows: rows.shuffle(15, 1, False, block_size=5):
        assert_same(*(list(ALL_STAGES[stage](order(rows))) for rows in (lazy, in_memory)))


def test_lazy_columns_stand_beside_any_others():
    X, y = numbered((50, 3), "float32"), np.arange(50)
    others = {"text": list(map(str, y)), "tokens": Ragged.from_rows([range(n % 4) for n in y])}

    def build(X, y):
        rows = blocks(slices(((X, y, X), others)), 20, 5).cast("float64", column=(0, 0), scale=2)
        return rows.repeat(2).padded_batch(8)

    lazy = Lazy(Recorded(X, 6)), Lazy(Recorded(y))
    assert_same(list(build(*lazy)), list(build(X, y)))
    assert_resumes_at_every_step(lambda: build(*lazy))
    assert repr(build(*lazy)) == repr(build(X, y))


def test_images_are_augmented_as_they_are_in_memory():
    def augmented(pixels):
        loader = Batcher((pixels, range(30)), 4, shuffle=True, seed=0, block_size=4)
        steps = image.RandomCrop(4), image.ChannelsFirst(), image.Normalize(0.5, 0.2)
        return list(loader.map_images(*steps, column=0, seed=1))

    assert_same(augmented(Lazy(Recorded(noise(30, 6, 6), 4))), augmented(noise(30, 6, 6)))


def test_objects_that_are_lists_are_padded_and_packed_as_they_are_in_memory():
    lists = np.fromiter((np.arange(1, n % 5 + 2) for n in range(30)), object)
    both = [blocks(slices(each), 8, 4) for each in (Lazy(Recorded(lists, 4)), lists)]
    assert_same(*(list(rows.padded_batch(7, lengths=True)) for rows in both))
    assert_same(*(list(rows.pack(6)) for rows in both))


def test_an_array_that_writes_each_slice_over_the_last_gives_its_own_rows():
    class Reusing(Recorded):
        out = np.zeros(5, "int64")

        def __getitem__(self, rows):
            self.out[:] = self.values[rows]
            return self.out

    assert sorted(blocks(Reusing(np.arange(100), 5))) == list(range(100))


def test_a_pickle_holds_a_mapped_array_by_its_path(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(100_000))
    lazy = Lazy(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    dataset = Batcher(copy.copy(lazy), 9, shuffle=True, seed=0, block_size=100)
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 5000
    assert_same(pickle.loads(pickled).peek(), dataset.peek())
    os.truncate(tmp_path / "rows.npy", 1000)
    with pytest.raises(DataError, match="shrunk"):
        dataset.peek()


# What is read


def test_nothing_is_read_until_rows_are_due_and_then_only_whole_chunks():
    array = numbers(10_005, 10)
    dataset = slices(Lazy(array)).skip(9990).batch(4)
    assert (len(dataset), dataset.count(), array.reads) == (4, 4, [])
    assert rows_of(dataset) == list(range(9990, 10_005))
    assert array.reads == [range(9990, 10_000), range(10_000, 10_005)]


CHAINS = {
    "batch": lambda rows: rows.batch(32),
    "rows": lambda rows: rows,
    "map": lambda rows: rows.map(int).batch(32),
    "filter": lambda rows: rows.filter(lambda row: row % 3).batch(32),
    "prefetch": lambda rows: rows.batch(32).prefetch(2),
    "buffer": lambda rows: rows.shuffle(100, 0).batch(32),
    "pools": lambda rows: rows.map(np.atleast_1d).batch_by_length(8, pool_size=64),
    "mix": lambda rows: Dataset.mix([rows, Dataset.range(99).repeat()], [3, 1]).batch(32),
    "mix with a stream": lambda rows: Dataset.mix(
        [rows, Dataset.range(10**6).filter(bool)], [3, 1]
    ).batch(32),
    "short blocks": lambda rows: (
        Dataset.range(10**6).filter(bool).zip(rows, strict=False).batch(700)
    ),
    "zip": lambda rows: rows.zip(Dataset.range(len(rows)).shuffle(seed=1)).batch(32),
    "cache": lambda rows: rows.map(int).cache(),
}


@pytest.mark.parametrize("name", CHAINS)
def test_an_epoch_reads_each_chunk_once_but_for_those_that_two_lanes_share(name):
    array = numbers(5003, 50)
    for _ in CHAINS[name](blocks(array, 8 * 50)):
        pass
    assert 101 <= len(array.reads) <= 101 + 8


def test_blocks_of_many_chunks_and_a_plain_buffer_read_few_twice():
    array = numbers(40_000, 20)
    assert len(rows_of(blocks(array, 2000, 500).batch(32))) == array.rows_read == 40_000
    array = numbers(40_000, 20)
    rows_of(slices(Lazy(array)).shuffle(500, 0).batch(32))
    assert array.rows_read < 1.2 * 40_000


@pytest.mark.parametrize(("size", "step"), [(8, 8), (9, 8), (40, 2)])
def test_windows_in_blocks_read_a_chunk_for_its_own_block_and_the_one_before(size, step):
    array = numbers(20_000, 80)
    windows = blocks(slices(Lazy(array)).windows(size, step), 1000).batch(16).to_arrays()
    assert sorted(windows[:, 0]) == list(range(0, 20_001 - size, step))
    assert array.rows_read < (1.5 if size == step else 2.5) * 20_000


@pytest.mark.parametrize("order", [Dataset.shuffle, Dataset.sample])
def test_a_store_that_fits_in_the_cache_is_read_once_in_any_order(order):
    array = numbers(20_000, 10)
    assert len(rows_of(order(slices(Lazy(array)), seed=0).batch(32))) == 20_000
    assert array.rows_read <= 20_000


@pytest.mark.parametrize("chunks", [10, None])
def test_a_rank_reads_its_own_blocks_and_one_more_for_each_of_its_lanes(chunks):
    array, seen = numbers(10_000, chunks), []
    for rank in range(8):
        array.reads.clear()
        options = {"block_size": 10, "rank": rank, "world_size": 8}
        seen += rows_of(Batcher(Lazy(array), 10, shuffle=True, seed=0, **options))
        assert array.rows_read <= 10_000 / 8 + 2 * 8 * 10
    assert sorted(seen) == list(range(10_000))


@pytest.mark.parametrize("steps", [1, 3000, 6000])
def test_resuming_reads_only_the_open_blocks(steps):
    state = saved_after(steps, blocks(Dataset.from_tensor_slices(range(10**5)), 1600, 100).batch(8))
    array = numbers(10**5, 100)
    loaded(state, blocks(array, 1600).batch(8)).peek()
    assert 8 <= len(array.reads) <= 16


def test_chunks_are_read_on_another_thread_before_they_are_due():
    array = numbers(10_000, 100)
    with iter(slices(Lazy(array)).batch(50)) as loop:
        list(islice(loop, 20))
        assert eventually(lambda: array.rows_read > 1000)
        assert array.rows_read <= 2000
    assert len(array.threads) == 1
    assert threading.get_ident() not in array.threads


def test_with_no_threads_the_caller_reads():
    array = numbers(100, 10)
    assert rows_of(Batcher(Lazy(array), 7, num_threads=0)) == list(range(100))
    assert array.threads == {threading.get_ident()}


# What is held


def peak_bytes(loop):
    tracemalloc.start()
    try:
        for _ in loop:
            pass
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def wide(count):
    """Chunks of 256 KB, which take no memory until they are read."""
    return Recorded(np.broadcast_to(np.zeros(512), (count, 512)), 64)


@pytest.mark.parametrize("shards", [1, 20])
def test_a_loop_holds_under_three_times_the_open_blocks_and_nothing_afterwards(shards):
    parts = [slices((Lazy(wide(20_000 // shards)), range(20_000 // shards))) for _ in range(shards)]
    dataset = blocks(Dataset.concatenate(*parts), 16 * 64).batch(16)
    after, peak = peak_bytes(dataset)
    assert 16 << 18 < peak < 3 * 16 << 18
    assert after < 1 << 19


def test_a_full_shuffle_stays_within_the_cache(monkeypatch):
    monkeypatch.setattr(chunk_cache, "SPARE_BYTES", 2 << 20)
    _, peak = peak_bytes(slices(Lazy(wide(20_000))).shuffle(seed=0).batch(64).take(8))
    assert peak < 5 << 20


@pytest.mark.parametrize("damaged", [(), [500]])
def test_a_loop_that_is_dropped_or_fails_leaves_no_thread_and_no_reference(damaged):
    array, before = numbers(1000, 10, damaged=damaged), set(threading.enumerate())
    dataset, alive = blocks((slices((Lazy(array), range(1000)))), 80).batch(8), weakref.ref(array)
    gc.disable()
    try:
        until_error(dataset, DataError) if damaged else list(islice(dataset, 5))
        assert eventually(lambda: set(threading.enumerate()) <= before)
        del array, dataset
        assert damaged or alive() is None
    finally:
        gc.enable()


# What goes wrong


@pytest.mark.parametrize("threads", [0, None])
def test_a_damaged_chunk_comes_after_the_batches_before_it_and_the_rest_can_be_resumed(threads):
    def build(array):
        return blocks(slices((Lazy(array), range(2000))), 80).batch(8, num_threads=threads)

    whole, dataset = list(build(numbers(2000, 10))), build(numbers(2000, 10, damaged=[1234]))
    first_bad = next(at for at, (batch, _) in enumerate(whole) if 123 in batch // 10)
    before, error = until_error(dataset, DataError)
    assert_same(before, whole[:first_bad])
    assert "Recorded of shape (2000,): rows 1230 to 1239" in str(error)
    assert isinstance(error.__cause__, OSError)
    assert_same(list(loaded(saved(dataset), build(numbers(2000, 10)))), whole[first_bad:])


def test_a_failure_of_any_kind_reaches_each_branch_that_waits_for_the_chunk():
    class Exhausted(Recorded):
        def __getitem__(self, rows):
            time.sleep(0.05)  # Both branches ask for the chunk in this time.
            raise MemoryError

    rows = slices(Lazy(Exhausted(np.arange(10), 10))).map(int).prefetch(2)
    with pytest.raises(MemoryError):
        list(Dataset.mix([rows, rows]))


@pytest.mark.parametrize(
    ("attribute", "value", "fact"),
    [
        ("values", np.arange(15), "shape"),
        ("values", np.arange(20.0), "float64"),
        ("values", np.ma.masked_equal(np.arange(20), 12), "masked"),
        ("shape", (30,), "changed"),
    ],
)
def test_an_array_that_is_not_what_it_said_is_an_error(attribute, value, fact):
    dataset = slices(Lazy(array := numbers(20, 10)))
    setattr(array, attribute, value)
    with pytest.raises(DataError, match=naming("Recorded", fact)):
        list(dataset)


@pytest.mark.parametrize(
    ("value", "error"), [([1, 2], TypeError), ("a.h5", TypeError), (np.array(3), ValueError)]
)
def test_what_is_no_array_is_refused(value, error):
    with pytest.raises(error, match="Lazy needs"):
        Lazy(value)


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="differ in length"):
        slices((Lazy(numbers(5)), range(6)))


def test_a_full_shuffle_of_compressed_chunks_warns_and_works():
    array = numbers(100, 10)
    array.compression = "gzip"
    rows = slices(Lazy(array)).concatenate(Dataset.range(100, 110))
    with pytest.warns(UserWarning, match="block_size"):
        assert list(rows.shuffle(seed=0)) == list(Dataset.range(110).shuffle(seed=0))
    assert len(rows.cache().shuffle(seed=0)) == 110
    with pytest.warns(UserWarning, match="block_size") as caught:
        Batcher(rows, 4, shuffle=True)
    assert caught[0].filename == __file__


def test_a_large_array_that_is_passed_bare_warns_before_it_is_loaded():
    class Loadable(Recorded):
        def __array__(self, dtype=None, copy=None):
            self.reads.append("all")
            return self.values

    huge = np.broadcast_to(np.uint8(0), (257, 1 << 20))
    with pytest.raises(UserWarning, match=naming("Lazy", "257 MB")):  # Warnings are errors here.
        slices(array := Loadable(huge))
    assert not array.reads
    assert len(slices(huge)) == len(slices(Loadable(huge[1:]))) + 1
