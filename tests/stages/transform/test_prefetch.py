"""`prefetch` changes when work is done, and nothing else."""

import itertools
import threading

import pytest
from helpers import as_lists, run_python
from resuming import loaded, saved_after

from batcher import AUTOTUNE, Batcher, Dataset, Ragged


def loader():
    return Batcher(range(50), 4, shuffle=True, seed=0)


@pytest.mark.parametrize("buffer_size", [0, 1, 100, AUTOTUNE])
def test_elements_length_and_epochs_are_kept(buffer_size):
    plain, prefetched = loader(), loader().prefetch(buffer_size)
    assert len(prefetched) == len(plain)
    for _ in range(2):
        assert as_lists(prefetched) == as_lists(plain)
    assert prefetched.stats.elements == len(plain)


def test_work_runs_ahead_of_the_loop_but_not_into_its_state():
    reached = threading.Event()

    def note(batch):
        if 6 in batch:
            reached.set()
        return batch

    def build():
        return Dataset.range(12).batch(2).map(note).prefetch(4)

    dataset = build()
    with iter(dataset) as batches:
        next(batches)
        assert reached.wait(timeout=10)
        state = dataset.state_dict()
    assert as_lists(loaded(state, build())) == as_lists(build())[1:]


def test_a_state_loads_with_or_without_prefetch():
    rest = as_lists(loader())[3:]
    assert as_lists(loaded(saved_after(3, loader().prefetch(2)), loader())) == rest
    assert as_lists(loaded(saved_after(3, loader()), loader().prefetch(5))) == rest


@pytest.mark.parametrize("ending", ["closed", "exhausted", "dropped"])
def test_the_thread_ends_with_the_loop(ending):
    threads = set()

    def note(n):
        threads.add(threading.current_thread())
        return n

    rows = iter(Dataset.range(5000).map(note).prefetch(2))
    next(rows)
    if ending == "closed":
        rows.close()
    elif ending == "exhausted":
        list(rows)
    else:
        del rows
    (thread,) = threads
    thread.join(timeout=10)
    assert not thread.is_alive()


@pytest.mark.parametrize(("values", "threads"), [([1, 2], 0), (["a", "b"], 1)])
def test_only_padding_that_python_does_needs_a_thread(values, threads):
    texts = Dataset.from_tensor_slices(Ragged.from_rows([values, values[:1]] * 50))
    before = set(threading.enumerate())
    with iter(texts.padded_batch(2).prefetch(2)) as batches:
        assert next(batches)[0].tolist() == values
        assert len(set(threading.enumerate()) - before) == threads


def test_a_loop_can_be_closed_while_a_filter_finds_nothing():
    searching = threading.Event()

    def only_zero(n):
        if n:
            searching.set()
        return n == 0

    with iter(Dataset.from_generator(itertools.count).filter(only_zero).prefetch(2)) as rows:
        assert next(rows) == 0
        assert searching.wait(timeout=10)
    assert list(rows) == []


def test_the_interpreter_exits_with_a_loop_open():
    program = """
from batcher import Dataset
batches = iter(Dataset.range(100).repeat().map(abs, 2).batch(3).prefetch(2))
print(len(next(batches)))
"""
    assert run_python("-c", program) == "3\n"


@pytest.mark.parametrize(("size", "error"), [(-2, ValueError), (1.5, TypeError)])
def test_buffer_size_must_be_a_count(size, error):
    with pytest.raises(error, match="buffer_size"):
        loader().prefetch(size)
