"""Ten times the elements cost ten times the work and no more memory, by counts, not clocks."""

import itertools
import json
import pickle
import random
import sys
import threading
import tracemalloc
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from helpers import DTYPES, assert_same, numbered, run_python
from numpy.lib.stride_tricks import sliding_window_view
from resuming import loaded, saved_after
from stage_table import ALL_STAGES, INDEXED_STAGES, NUMERIC_STAGES, STAGES, same

from batcher import Batcher, Dataset, Permutation, read_fixed_length, read_lines
from batcher._core import Listed, Span
from batcher._runtime.loop import Loop

FEW, MANY = 120, 1200
ROW_BYTES = 1024
SMALL_CHUNK_BYTES = 16 << 10  # so that a small file is many blocks


def write_lines(path, count, size=ROW_BYTES):
    path.write_text("".join(f"{n:0{size - 1}}\n" for n in range(count)))
    return path


def new_rows(count):
    return (np.full(ROW_BYTES, n % 256, "uint8") for n in range(count))


def interleaved(count, folder):
    paths = [write_lines(folder / f"{n}-of-{count}", count // 3) for n in range(3)]
    return read_fixed_length(paths, ROW_BYTES, num_parallel_reads=3)


SOURCES = {
    "array": lambda count, _: Dataset.from_tensor_slices(np.zeros((count, ROW_BYTES), "uint8")),
    "generator": lambda count, _: Dataset.from_generator(partial(new_rows, count)),
    "lines": lambda count, folder: read_lines(write_lines(folder / f"{count}", count), stream=True),
    "interleaved": interleaved,
}
QUICK_SOURCES = ["array", "generator"]


def first_stages(source):
    numeric = NUMERIC_STAGES if source != "lines" else ()
    return [*STAGES, *numeric, *(INDEXED_STAGES if source == "array" else ()), "cache"]


def random_pairs(count, seed):
    rng = random.Random(seed)
    sources = rng.choices(list(SOURCES), k=count)
    return [(each, rng.choice(first_stages(each)), rng.choice(list(STAGES))) for each in sources]


def chains():
    for source in SOURCES:
        marks = () if source in QUICK_SOURCES else pytest.mark.thorough
        for stage in first_stages(source):
            yield pytest.param((source, stage), marks=marks)
    for chain in random_pairs(30, seed=0):
        yield pytest.param(chain, marks=pytest.mark.thorough)


class Cost(NamedTuple):
    depth: int
    calls: int
    peak_bytes: int


def calls_in(work):
    counter = itertools.count()

    def count(_frame, event, _):
        if event in ("call", "c_call"):
            next(counter)

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return next(counter)


def fill_tuple_free_lists():
    """CPython keeps 2,000 freed tuples of each small size, which would otherwise pass as growth."""
    tuples = [(None,) * size for size in range(1, 20) for _ in range(2000)]
    tuples.clear()


def peak_bytes_in(work):
    fill_tuple_free_lists()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def drain(dataset):
    deque(dataset, maxlen=0)


def cost_of(count, folder, source, *stages):
    dataset, depths, calls = SOURCES[source](count, folder), set(), []
    for stage in stages:
        dataset = ALL_STAGES[stage](dataset)

    def loop():
        # Nothing public shows how deep an order is, short of a crash.
        for block in dataset._stage.open(Loop()):
            depths.update([block.rows.depth, block.numbers.depth])
            drain(block)

    peak_bytes = peak_bytes_in(lambda: calls.append(calls_in(loop)))
    return Cost(max(depths), *calls, peak_bytes)


@pytest.fixture
def _small_steady_blocks(monkeypatch):
    """Every buffer of the engine is full well before FEW rows, and no clock sizes one."""
    monkeypatch.setattr("batcher._io.files.CHUNK_BYTES", SMALL_CHUNK_BYTES)
    monkeypatch.setattr("batcher._tables.columnar.UNBATCH_BYTES", SMALL_CHUNK_BYTES)
    monkeypatch.setattr("batcher._runtime.runs.RUN_SECONDS", 1000)
    monkeypatch.setattr("batcher._stages.collecting.RUN_ELEMENTS", 16)
    monkeypatch.setattr("batcher._runtime.runs.RUN_ELEMENTS", 16)


@pytest.mark.memory
@pytest.mark.usefixtures("_small_steady_blocks")
@pytest.mark.parametrize("chain", list(chains()), ids=", ".join)
def test_ten_times_the_elements(chain, tmp_path):
    cost_of(24, tmp_path, *chain)  # for its imports
    few, many = (cost_of(count, tmp_path, *chain) for count in (FEW, MANY))
    assert many.depth <= few.depth + 1
    assert many.calls <= 15 * few.calls
    assert many.peak_bytes <= 1.5 * few.peak_bytes + (128 << 10)


def test_every_stage_of_a_dataset_is_among_those_measured():
    own = {name for name in vars(Dataset) if not name.startswith("_")}
    stages = {
        name
        for name in own
        if "Dataset" in getattr(vars(Dataset)[name], "__annotations__", {}).get("return", "")
        and not isinstance(vars(Dataset)[name], staticmethod)
        and not name.endswith("iterator")
    }
    measured = {name.split()[-1] for name in ALL_STAGES}
    assert stages - measured == {"as_torch"}  # which is the machinery of cast, and needs torch


# Orders


@pytest.mark.parametrize("seed", range(5))
def test_an_order_stays_shallow_and_right_however_often_it_is_cut_and_shuffled(seed):
    rng = np.random.default_rng(seed)
    order, expected = Span(range(3000)), np.arange(3000)
    for _ in range(300):
        if rng.random() < 0.6:
            cut = [(2, None, 1), (None, -1, 1), (None, None, -1)][rng.integers(3)]
            order, expected = order.slice(*cut), expected[slice(*cut)]
        else:
            positions = rng.permutation(len(expected))
            order, expected = order.pick(Listed(positions)), expected[positions]
        assert order.depth <= 32
        assert_same(order.to_array(), expected)


def test_an_order_that_was_sliced_again_and_again_can_be_freed():
    program = """
from batcher._core import Span
order = Span(range(5, 10**7, 2))
for _ in range(10**5):
    order = order.slice(1, None)
print(order[0], order.depth)
del order
"""
    assert run_python("-c", program).split() == [str(5 + 2 * 10**5), "1"]


def test_a_prefetched_loop_of_a_million_steps_ends():
    program = """
from batcher import Batcher
batches = Batcher(range(8_000_000), 8, shuffle=True, seed=0).prefetch(2)
print(*batches.peek(), sum(1 for _ in batches))
"""
    first = np.asarray(Permutation(8_000_000, 0)[:8]).tolist()
    assert list(map(int, run_python("-c", program).split())) == [*first, 10**6]


# Rows that are held


def one_in_a_hundred(line):
    return line.endswith("00")


@pytest.mark.memory
@pytest.mark.usefixtures("_small_steady_blocks")
@pytest.mark.parametrize(
    "thin",
    [
        lambda rows: rows.filter(one_in_a_hundred),
        lambda rows: rows.shard(100, 0),
        lambda rows: rows.map(same).shard(100, 0),
        lambda rows: rows.batch(1).shard(100, 0),
    ],
    ids=["filter", "shard", "map, shard", "batch, shard"],
)
@pytest.mark.parametrize(
    "hold",
    [
        lambda rows: drain(rows.shuffle(100, seed=0)),
        lambda rows: drain(rows.batch(100)),
        lambda rows: drain(rows.prefetch(100).batch(100)),
        Dataset.cache,
        Dataset.to_arrays,
        list,
    ],
    ids=["shuffle", "batch", "prefetch", "cache", "to_arrays", "list"],
)
def test_rows_that_are_held_do_not_keep_the_rest_of_their_blocks(thin, hold, tmp_path):
    path = write_lines(tmp_path / "lines", 2000, 2000)
    rows = thin(read_lines(path, stream=True))
    hold(rows.take(1))  # for its imports
    assert peak_bytes_in(partial(hold, rows)) < path.stat().st_size / 5


@pytest.mark.memory
@pytest.mark.parametrize("hold", [lambda rows: drain(rows.shuffle(50, seed=0)), Dataset.cache])
def test_lists_that_are_held_do_not_keep_the_rest_of_their_arrow_arrays(hold):
    def chunks():
        for _ in range(50):
            yield pa.ListArray.from_arrays(range(0, 50_001, 1000), np.zeros(50_000)), np.arange(50)

    rows = Dataset.from_generator(chunks).unbatch().filter(lambda _, n: n == 0)
    hold(rows.take(1))  # for its imports
    assert peak_bytes_in(partial(hold, rows)) < 10 * 50_000 * 8


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("source", ["array", "lines"])
def test_prefetch_counts_elements(source, size, tmp_path):
    made, enough = [], threading.Event()

    def note(row):
        made.append(row)
        if len(made) > size:
            enough.set()
        return row

    with iter(SOURCES[source](FEW, tmp_path).map(note).prefetch(size)) as rows:
        next(rows)
        assert enough.wait(60)
        threading.Event().wait(0.05)
        assert size < len(made) <= size + 2


@pytest.mark.memory
@pytest.mark.usefixtures("_small_steady_blocks")
def test_prefetch_does_not_take_a_block_of_a_file_for_an_element(tmp_path):
    path = write_lines(tmp_path / "lines", 8000, 1000)

    def wait_after_one():
        with iter(read_lines(path, stream=True).prefetch(200)) as rows:
            next(rows)
            threading.Event().wait(0.3)

    wait_after_one()
    assert peak_bytes_in(wait_after_one) < path.stat().st_size / 5


# States and pickles


def cached_again_and_again(times):
    rows = Dataset.range(20)
    for _ in range(times):
        rows = rows.cast("int16").map(abs).cache()
    return rows


def test_a_state_and_a_pickle_grow_with_the_chain_and_no_faster():
    short, long = map(cached_again_and_again, (3, 30))
    assert len(json.dumps(long.state_dict())) < 10 * len(json.dumps(short.state_dict()))
    assert len(pickle.dumps(long)) < 10 * len(pickle.dumps(short))


def test_a_state_tells_how_often_the_rows_were_cached():
    state = saved_after(15, cached_again_and_again(30))
    assert list(loaded(state, cached_again_and_again(30))) == [15, 16, 17, 18, 19]
    with pytest.raises(ValueError, match="another chain"):
        loaded(state, cached_again_and_again(29))


WINDOWS = {
    "of rows": lambda series: sliding_window_view(series, 40, axis=0),
    "with a hop": lambda series: sliding_window_view(series, 40, axis=0)[::3],
    "backwards": lambda series: sliding_window_view(series[::-1], 40, axis=0)[::-1, ::-1],
    "transposed": lambda series: sliding_window_view(series, 40, axis=0).transpose(0, 2, 1),
    "of a few columns": lambda series: sliding_window_view(series[:, 1:4:2], 40, axis=0),
    "in two axes": lambda series: sliding_window_view(series, (20, 3)),
    "of Fortran order": lambda series: sliding_window_view(np.asfortranarray(series), 40, axis=0),
    "broadcast": lambda series: np.broadcast_to(sliding_window_view(series[:, 0], 9), (4, 592, 9)),
}


@pytest.mark.parametrize("dtype", [each for each in DTYPES if np.dtype(each).kind != "T"], ids=str)
@pytest.mark.parametrize("view", WINDOWS)
def test_a_pickle_of_overlapping_windows_holds_each_value_once(view, dtype):
    series = numbered((600, 5), dtype)
    windows = WINDOWS[view](series)
    stored = pickle.dumps(Dataset.from_tensor_slices(windows))
    assert len(stored) < len(pickle.dumps(Dataset.from_tensor_slices(series))) + 500
    assert_same(pickle.loads(pickle.dumps(pickle.loads(stored))).to_arrays(), np.array(windows))


def test_a_pickle_of_dilated_windows_holds_each_value_once():
    series = np.arange(20_000.0)
    windows = sliding_window_view(series, 300)[::2, ::3]
    stored = pickle.dumps(Batcher(windows, 4))
    assert len(stored) < 1.1 * series.nbytes
    assert_same(pickle.loads(stored).to_arrays(), np.array(windows))
