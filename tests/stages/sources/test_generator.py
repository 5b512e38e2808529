"""`from_generator`: streamed rows behave as the rows of arrays do."""

import itertools
import sys
from collections import namedtuple

import numpy as np
import pytest
from helpers import as_lists, assert_fresh, assert_same, naming, rows_of, run_python, streamed
from resuming import assert_resumes_at_every_step, loaded, saved_after

from batcher import Batcher, Dataset

Pair = namedtuple("Pair", ["x", "y"])


def test_the_function_is_called_once_per_pass():
    passes = []

    def rows():
        passes.append(len(passes))
        yield from [passes[-1]] * 2

    dataset = Dataset.from_generator(rows).batch(2).repeat(2)
    repr(dataset)
    assert passes == []
    assert rows_of(dataset) + rows_of(dataset) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_rows_are_stacked_in_their_structure():
    rows = [{"pair": Pair(np.full(2, n, "uint8"), n / 2), "text": str(n), "n": n} for n in range(3)]
    x, text = np.uint8([[0, 0], [1, 1], [2, 2]]), np.array(["0", "1", "2"], object)
    batch = streamed(rows).batch(3).peek()
    assert_same(batch, {"pair": Pair(x, np.arange(3) / 2), "text": text, "n": np.arange(3)})
    assert_fresh(batch["pair"].x, rows[0]["pair"].x)


@pytest.mark.parametrize(
    ("count", "buffer_size"), [(0, 7), (1, 7), (50, 1), (500, 7), (50, 99), (9000, 3000)]
)
def test_a_shuffle_buffer_gives_the_order_that_it_gives_arrays(count, buffer_size):
    options = {"shuffle": True, "seed": 3, "buffer_size": buffer_size, "epochs": 2}
    expected = Batcher(np.arange(count), 64, **options)
    assert as_lists(Batcher(streamed(range(count)), 64, **options)) == as_lists(expected)


@pytest.mark.parametrize("buffer_size", [1, 5])
def test_a_generator_may_reuse_its_array(buffer_size):
    def rows():
        row = np.zeros(2, "int64")
        for row[:] in range(20):
            yield row

    dataset = Dataset.from_generator(rows).shuffle(buffer_size, seed=0).batch(8)
    assert sorted(rows_of(dataset)) == [[n, n] for n in range(20)]


def test_an_endless_generator_is_read_lazily():
    assert as_lists(Dataset.from_generator(itertools.count).batch(2).take(2)) == [[0, 1], [2, 3]]


def test_an_endless_repeat_of_an_empty_generator_ends():
    assert list(streamed([]).repeat().batch(2)) == []


def test_closing_the_loop_closes_the_generator():
    closed = []

    def rows():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    with iter(Dataset.from_generator(rows).batch(2)) as batches:
        next(batches)
    assert closed == [True]


def test_an_error_comes_after_the_batches_before_it():
    batches = iter(Dataset.from_generator(lambda: (1 // (7 - n) for n in range(9))).batch(3))
    assert len(list(itertools.islice(batches, 2))) == 2
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert list(batches) == []


def test_a_stop_iteration_from_the_function_is_not_an_empty_pass():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Dataset.from_generator(lambda: next(iter([]))))


@pytest.mark.parametrize("position", [7, 8, 5000])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ({"size": np.ones(2)}, {"size": np.ones(3)}),
        ({"size": np.ones(2)}, {"size": 1.0}),
        ({"size": np.ones(2, "float32")}, {"size": np.ones(2)}),
        ({"size": 1}, {"size": 1.5}),
        ({"size": 1}, {"size": "1"}),
        ({"size": 1}, {"size": None}),
        ({"size": 1}, {"size": 2**70}),
        ({"size": 1}, {"length": 1}),
        ({"x": 1}, {"x": 1, "size": 1}),
    ],
)
def test_a_row_unlike_the_others_is_named(usual, odd, position):
    with pytest.raises((ValueError, TypeError), match=naming("size", position)):
        list(streamed([usual] * position + [odd] + [usual] * 9).batch(6))


def test_the_order_of_keys_may_change():
    batch = streamed([{"a": 1, "b": 2}, {"b": 4, "a": 3}]).batch(2).peek()
    assert_same(batch, {"a": np.array([1, 3]), "b": np.array([2, 4])})


def test_a_generator_object_is_refused():
    with pytest.raises(TypeError, match=r"function|callable"):
        Dataset.from_generator(n for n in range(3))


def test_the_length_is_unknown():
    with pytest.raises(TypeError, match="cache"):
        len(streamed(range(3)))


@pytest.mark.parametrize("stage", [Dataset.shuffle, Dataset.sample, lambda ds: ds.split([1, 2])])
def test_what_needs_row_numbers_names_cache(stage):
    with pytest.raises(ValueError, match="cache"):
        stage(streamed(range(3)))


def test_a_last_batch_too_small_to_share_fails_on_every_rank():
    for rank in range(2):
        with pytest.raises(ValueError, match=r"(?s)drop.*pad|pad.*drop"):
            list(streamed(range(5)).batch(4).distribute(rank, 2))


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_an_endless_generator_runs_in_bounded_memory():
    program = """
import itertools, pathlib, re
import numpy as np
from batcher import Dataset

rows = Dataset.from_generator(lambda: ((np.ones(128), n) for n in itertools.count()))
batches = iter(rows.shuffle(10_000).batch(64).prefetch(4))
for steps in (800, 2000):
    assert sum(1 for _ in itertools.islice(batches, steps)) == steps
    print(re.search(r"VmHWM:\\s+(\\d+) kB", pathlib.Path("/proc/self/status").read_text())[1])
"""
    settled, later = map(int, run_python("-c", program).split())
    streamed_kilobytes = 2000 * 64  # a row is one kilobyte
    assert later - settled < streamed_kilobytes / 10


@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_batches_keep_the_byte_order_of_their_rows(step):
    row = np.arange(4, dtype=">i4")[::step]
    assert_same(streamed([row, row]).batch(2).peek(), np.array([row, row], ">i4"))
    batches = streamed([row, row, row, row[:1]]).padded_batch(2)
    assert [batch.dtype for batch in batches] == [row.dtype] * 2


# Generators that are told their epoch


def rolled(epoch):
    return np.roll(np.arange(5), epoch)


def test_each_pass_is_told_its_epoch():
    epochs = []
    rows = Dataset.from_generator(lambda epoch: epochs.append(epoch) or [0], with_epoch=True)
    for loop in (rows, rows.batch(1), rows.repeat(2)):
        list(loop)
    rows.peek()
    rows.set_epoch(9)
    list(rows)
    assert epochs == [0, 1, 2, 3, 4, 9]
    assert set(map(type, epochs)) == {int}


def test_a_generator_with_epochs_resumes_at_every_step():
    assert_resumes_at_every_step(
        lambda: Dataset.from_generator(rolled, with_epoch=True).repeat(2).batch(3)
    )


def test_a_resume_replays_only_the_pass_that_was_under_way():
    epochs = []

    def build():
        noting = Dataset.from_generator(lambda n: epochs.append(n) or rolled(n), with_epoch=True)
        return noting.repeat()

    state = saved_after(5 * 40 + 2, build())
    epochs.clear()
    assert (loaded(state, build()).peek(), epochs) == (rolled(40)[2], [40])
    with pytest.raises(ValueError, match="with_epoch"):
        Dataset.from_generator(list).repeat().load_state_dict(state)


def test_an_endless_repeat_goes_past_an_epoch_that_is_empty():
    rows = Dataset.from_generator(lambda epoch: [epoch] * (epoch % 2), with_epoch=True)
    assert list(rows.repeat().take(3)) == [1, 3, 5]
