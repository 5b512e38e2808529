"""Users' functions: `map`, `random_map` and `filter`, and the errors that they raise."""

import itertools
import sys
import threading
import traceback
from collections import namedtuple

import numpy as np
import pytest
from helpers import as_lists, assert_same, naming, rows_of, streamed
from resuming import loaded, saved_after

from batcher import AUTOTUNE, Batcher, Dataset, Permutation

Pair = namedtuple("Pair", ["x", "y"])
any_threads = pytest.mark.parametrize("threads", [None, 3, AUTOTUNE])
any_source = pytest.mark.parametrize(
    "source", [Dataset.range, lambda count: streamed(range(count))], ids=["indexed", "streamed"]
)


def draw(_, rng):
    return rng.integers(2**62)


@any_source
@any_threads
def test_map_sees_rows_before_batch_and_batches_after(source, threads):
    dataset = source(500).map(lambda n: n * n, threads).batch(7).map(np.sum, threads)
    squares = [n * n for n in range(500)]
    assert as_lists(dataset) == [sum(squares[start : start + 7]) for start in range(0, 500, 7)]


@pytest.mark.parametrize(
    ("data", "fn"),
    [
        ((range(3), range(3)), lambda x, y: x + y),
        (Pair(range(3), range(3)), lambda pair: pair.x + pair.y),
        ({"x": range(3), "y": range(3)}, lambda row: row["x"] + row["y"]),
    ],
)
def test_only_a_plain_tuple_is_unpacked(data, fn):
    rows = Dataset.from_tensor_slices(data)
    assert as_lists(rows.map(fn)) == [0, 2, 4]
    assert as_lists(rows.random_map(lambda *args: fn(*args[:-1]))) == [0, 2, 4]
    assert len(list(rows.filter(fn))) == 2


def test_a_function_may_change_its_row_in_place():
    array = np.ones((4, 2))
    dataset = Dataset.from_tensor_slices(array).map(lambda row: np.add(row, 1, out=row)).repeat(2)
    assert_same((dataset.to_arrays(), array), (np.full((8, 2), 2.0), np.ones((4, 2))))


def test_mapped_rows_stay_indexed():
    dataset = Dataset.range(10**12).map(lambda n: {"negated": -n}).shuffle(seed=0).batch(4)
    assert len(dataset) == 10**12 // 4
    assert_same(dataset.peek(), {"negated": -Permutation(10**12, 0)[:4]})


@any_threads
@pytest.mark.parametrize("rank", [0, 2])
def test_map_runs_only_for_the_rows_of_this_rank(rank, threads):
    calls = []
    rows = Dataset.range(60).map(lambda n: calls.append(n) or n, threads)
    loader = Batcher(rows, 4, shuffle=True, seed=0, rank=rank, world_size=3)
    assert (len(loader), "map" in repr(loader), calls) == (5, True, [])
    assert sorted(rows_of(loader)) == sorted(calls)


def test_a_part_that_is_all_padding_has_the_shapes_of_the_others():
    rows = Dataset.range(1).map(lambda n: np.ones(3, "uint8"))
    part = Batcher(rows, 2, pad_last=True, rank=1, world_size=2).peek()
    assert_same(part, (np.zeros((2, 3), "uint8"), np.zeros(2, bool)))


@any_source
@pytest.mark.parametrize("batched", [False, True])
def test_parallel_calls_overlap(source, batched):
    together = threading.Barrier(3, timeout=10)

    def meet(n):
        if n < 3:
            together.wait()
        return n

    dataset = source(6).map(meet, 3)
    assert (rows_of(dataset.batch(3)) if batched else list(dataset)) == list(range(6))


@pytest.mark.parametrize("odd", [np.ones(3), np.ones(2, "float32")])
def test_a_result_unlike_the_others_is_named(odd):
    rows = Dataset.range(20).map(lambda n: {"image": odd if n == 13 else np.ones(2)})
    with pytest.raises((ValueError, TypeError), match=naming("image", 13)):
        list(rows.batch(5))


@any_source
def test_filter_keeps_rows_or_batches(source):
    assert as_lists(source(9).filter(lambda n: n % 3).batch(4)) == [[1, 2, 4, 5], [7, 8]]
    assert as_lists(source(5).batch(2).filter(lambda batch: 2 not in batch)) == [[0, 1], [4]]
    assert list(source(5).filter(lambda n: False).repeat()) == []


def test_filter_hides_the_length_and_the_row_numbers():
    dataset = Dataset.range(5).filter(bool)
    with pytest.raises(TypeError, match="filter"):
        len(dataset)
    with pytest.raises(ValueError, match="cache"):
        dataset.shuffle()


RANDOM_CHAINS = {
    "rows": lambda rows, draws, rank: draws(rows).batch(4).distribute(rank, 2),
    "repeated rows": lambda rows, draws, rank: draws(rows.repeat(2)).batch(4).distribute(rank, 2),
    "repeated draws": lambda rows, draws, rank: draws(rows).batch(4).distribute(rank, 2).repeat(2),
    "parts": lambda rows, draws, rank: draws(rows.batch(4).distribute(rank, 2)).batch(1),
    "shards": lambda rows, draws, rank: draws(rows.shard(2, rank)).batch(2),
    "sampled rows": lambda rows, draws, rank: draws(rows.cache().sample(seed=0).shard(2, rank)),
}


@any_source
@pytest.mark.parametrize("chain", RANDOM_CHAINS)
def test_random_streams_are_distinct_and_do_not_depend_on_threads(source, chain):
    def numbers(seed, threads):
        def draws(dataset):
            return dataset.random_map(draw, seed=seed, num_parallel_calls=threads)

        ranks = [RANDOM_CHAINS[chain](source(12), draws, rank) for rank in range(2)]
        return np.ravel([list(dataset) for dataset in ranks for _epoch in range(3)]).tolist()

    drawn = numbers(0, None) + numbers(1, None)
    assert len(set(drawn)) == len(drawn) > 0
    assert numbers(0, 3) + numbers(1, AUTOTUNE) == drawn


def test_two_random_maps_with_one_seed_are_unrelated():
    first = Dataset.range(9).random_map(draw, seed=0)
    both = first.random_map(lambda n, rng: (n, draw(n, rng)), seed=0)
    assert len(np.unique(both.to_arrays())) == 18


def test_a_generator_that_is_kept_keeps_its_stream():
    rows, kept = Dataset.range(9), []
    list(rows.random_map(lambda n, rng: kept.append(rng) or n, seed=0))
    assert all(type(rng) is np.random.Generator for rng in kept)
    assert [draw(None, rng) for rng in kept] == as_lists(rows.random_map(draw, seed=0))


def test_a_drawn_seed_differs_between_stages_and_travels_with_the_state():
    def build():
        return Dataset.range(9).random_map(draw).batch(2)

    dataset = build()
    drawn = dataset.to_arrays().tolist()
    assert not set(drawn) & set(rows_of(build()))
    assert rows_of(loaded(saved_after(2, dataset), build())) == drawn[4:]


STAGES = {
    "map": Dataset.map,
    "parallel map": lambda rows, fn: rows.map(fn, 3),
    "random_map": lambda rows, fn: rows.random_map(lambda n, rng: fn(n), num_parallel_calls=2),
    "filter": Dataset.filter,
    "prefetched map": lambda rows, fn: rows.map(fn).prefetch(4),
}


@any_source
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("batch_size", [None, 5])
@pytest.mark.parametrize("error", [KeyError, StopIteration])
def test_an_error_arrives_after_the_elements_before_it(source, stage, batch_size, error):
    def fail_at_23(n):
        if n == 23:
            raise error
        return n + 1

    dataset = STAGES[stage](source(99), fail_at_23)
    elements = iter(dataset.batch(batch_size) if batch_size else dataset)
    completed = 23 // (batch_size or 1)
    assert len(list(itertools.islice(elements, completed))) == completed
    with pytest.raises(RuntimeError if error is StopIteration else error) as caught:
        next(elements)
    assert "in fail_at_23" in "".join(traceback.format_exception(caught.value))
    assert list(elements) == []


@any_source
@pytest.mark.parametrize("stage", STAGES)
def test_an_exit_on_any_thread_reaches_the_loop(source, stage):
    with pytest.raises(SystemExit):
        list(STAGES[stage](source(99), sys.exit).batch(5))


@any_threads
def test_a_state_saved_after_an_error_resumes_the_rest(threads):
    broken = Dataset.range(12).map(list(range(7)).__getitem__, threads).batch(3)
    with pytest.raises(IndexError):
        list(broken)
    mended = loaded(broken.state_dict(), Dataset.range(12).map(int).batch(3))
    assert rows_of(mended) == list(range(6, 12))


@pytest.mark.parametrize("stage", [Dataset.map, Dataset.random_map, Dataset.filter])
def test_fn_must_be_callable(stage):
    with pytest.raises(TypeError, match="fn"):
        stage(Dataset.range(3), 5)


@pytest.mark.parametrize(("count", "error"), [(-2, ValueError), (1.5, TypeError)])
def test_num_parallel_calls_must_be_a_count(count, error):
    with pytest.raises(error, match="num_parallel_calls"):
        Dataset.range(3).map(int, count)
