"""Abandoned loops leave nothing behind, and a lack of memory or threads is survived."""

import contextlib
import ctypes
import gc
import mmap
import resource
import tempfile
import threading
import weakref
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from helpers import wide_rows
from process import (
    MEBIBYTE,
    descriptors,
    eventually,
    isolated,
    memory,
    on_linux,
    status,
    threads,
)
from resuming import loaded, saved
from sources import COUNT, THREADED, batches_of, numbers

from batcher import (
    Batcher,
    DataError,
    Dataset,
    Ragged,
    read_fixed_length,
    read_lines,
    read_tfrecord,
    write_tfrecord,
)

pytestmark = on_linux


def abandon(dataset, count):
    for _ in range(count):
        next(iter(dataset))


@pytest.mark.parametrize("name", [*THREADED, "csv stream", "parquet stream"])
@isolated
def test_abandoned_loops_leave_no_threads_or_descriptors(name):
    dataset = batches_of(name)
    numbers(dataset)  # pyarrow starts its own threads, once
    gc.disable()
    before = threads(), descriptors()
    abandon(dataset, 10)
    assert eventually(lambda: threads() <= before[0] and descriptors() <= before[1])


@pytest.mark.parametrize("use", [iter, Dataset.to_arrays, Dataset.count, Dataset.cache])
@pytest.mark.parametrize("stream", [False, True])
@isolated
def test_a_kept_error_of_a_reader_holds_no_descriptor(stream, use, tmp_path):
    (tmp_path / "lines").write_bytes(b"caf\xe9 au lait\n")
    before = descriptors()
    with pytest.raises(DataError) as kept:
        list(use(read_lines(tmp_path / "lines", stream=stream, num_threads=0)))
    assert descriptors() == before, kept


FAILING_AHEAD = {
    "prefetch": lambda rows, fn: rows.filter(fn).prefetch(2),
    "threaded map": lambda rows, fn: rows.batch(1).map(fn, 2),
    "before a threaded map": lambda rows, fn: rows.filter(fn).map(np.absolute, 2),
}


@pytest.mark.parametrize("name", FAILING_AHEAD)
@isolated
def test_an_error_that_the_loop_never_reached_does_not_hold_the_data(name):
    failed = threading.Event()

    def fail_on_the_second(data, row):
        if row == data[1]:
            failed.set()
            raise KeyError(row)
        return True

    gc.disable()
    data = np.arange(100)
    alive = weakref.ref(data)
    fn = partial(fail_on_the_second, data)
    with iter(FAILING_AHEAD[name](Dataset.from_tensor_slices(data), fn)) as rows:
        next(rows)
        assert eventually(failed.is_set)
    del data, fn, rows
    assert eventually(lambda: alive() is None)


class Trainer:
    """Holds an iterator whose function holds it."""

    def __init__(self, build):
        self.batches = iter(build(self.augment))
        next(self.batches)

    def augment(self, *batch):
        return batch


CYCLES = {
    "prefetch": lambda fn: Dataset.range(1000).map(fn).prefetch(2),
    "threaded map": lambda fn: Dataset.range(1000).map(fn, 2),
    "stream": lambda fn: batches_of("tfrecord stream").map(fn),
}


@pytest.mark.parametrize("name", CYCLES)
@isolated
def test_a_loop_abandoned_in_a_reference_cycle_is_collected(name):
    before = threads(), descriptors()
    trainers = [weakref.ref(Trainer(CYCLES[name])) for _ in range(5)]

    def all_gone():
        gc.collect()
        return not any(each() for each in trainers) and (threads(), descriptors()) == before

    assert eventually(all_gone)


@pytest.mark.memory
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("dense", 2000),
        pytest.param("dense", 10_000, marks=pytest.mark.thorough),
        ("threaded map", 200),
        pytest.param("ragged", 200, marks=pytest.mark.thorough),
        pytest.param("prefetch", 100, marks=pytest.mark.thorough),
        pytest.param("tfrecord stream", 50, marks=pytest.mark.thorough),
    ],
)
@isolated
def test_abandoned_loops_leave_no_memory(name, count):
    dataset = batches_of(name)
    gc.disable()
    abandon(dataset, 20)
    bytes_before, objects_before = memory(), len(gc.get_objects())
    abandon(dataset, count)
    assert memory() - bytes_before < 16 * MEBIBYTE
    assert len(gc.get_objects()) - objects_before < count


@contextlib.contextmanager
def room_for(size):
    """Let the address space grow by `size` bytes at most."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1024 * status("VmSize") + size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def long_rows():
    return Dataset.from_tensor_slices(Ragged(np.zeros(2**20), [0, 2**20])).repeat(1000)


TOO_LARGE = {
    "dense": lambda: Batcher(wide_rows(10**5), 10**5, num_threads=2),
    "ragged": lambda: long_rows().batch(500, num_threads=2),
    "padded": lambda: long_rows().padded_batch(500, num_threads=2),
    "prefetch": lambda: long_rows().batch(500).prefetch(2),
    "threaded map": lambda: long_rows().batch(500).map(len, num_parallel_calls=2),
    "shuffle buffer": lambda: Dataset.range(10**10).shuffle(10**9),
}


@pytest.mark.memory
@pytest.mark.parametrize("name", TOO_LARGE)
@isolated
def test_what_does_not_fit_is_a_memory_error(name):
    elements = iter(TOO_LARGE[name]())
    with room_for(256 * MEBIBYTE):
        with pytest.raises(MemoryError):
            next(elements)
        assert list(elements) == []
        assert sorted(numbers(batches_of("dense"))) == [*range(COUNT)]


@pytest.mark.memory
@pytest.mark.parametrize("name", ["dense", "ragged", "prefetch", "tfrecord", "tfrecord stream"])
@isolated
def test_memory_that_runs_out_in_a_loop_loses_no_row(name):
    dataset, kept = batches_of(name).repeat(), []
    with pytest.raises(MemoryError), room_for(48 * MEBIBYTE):
        kept.extend(dataset)
    resumed = loaded(saved(dataset), batches_of(name).repeat())
    kept.append(next(iter(resumed)))
    assert numbers(kept) == numbers(batches_of(name).repeat().take(len(kept)))


def forbid_threads():
    """Make every new thread ask for a stack that there is no room for."""
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**60))
    assert libc.pthread_setattr_default_np(attributes) == 0
    with pytest.raises(RuntimeError):
        threading.Thread().start()


@pytest.mark.memory
@pytest.mark.parametrize(
    "name",
    [
        "parquet stream",
        pytest.param(
            "csv stream",
            marks=pytest.mark.skipif(
                int(version("pyarrow").split(".")[0]) < 27,
                reason="older pyarrow aborts when its CSV reader cannot start a thread",
            ),
        ),
    ],
)
@isolated
def test_a_lack_of_threads_for_pyarrow_is_not_blamed_on_the_file(name):
    dataset = batches_of(name)
    forbid_threads()
    try:
        batches = list(dataset)
    except Exception as error:
        assert "thread" in str(error)
        assert not isinstance(error, DataError)
    else:
        assert sorted(numbers(batches)) == [*range(COUNT)]


@pytest.mark.memory
@pytest.mark.parametrize("name", THREADED)
@isolated
def test_a_loop_that_can_start_no_thread_gives_the_same_rows(name):
    dataset = batches_of(name)
    forbid_threads()
    before, batches = threads(), iter(dataset)
    first = next(batches)
    assert threads() <= before
    rows = numbers([first, *batches])
    assert sorted(rows) == [*range(COUNT)]
    assert rows == numbers(batches_of(name))


def all_maps_but(count):
    """Memory maps that leave this process `count` more."""
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    used = len(Path("/proc/self/maps").read_text().splitlines())
    return [mmap.mmap(-1, 1) for _ in range(limit - used - count)]


@pytest.mark.memory
@pytest.mark.parametrize(
    "reader", ["fixed length", pytest.param("tfrecord", marks=pytest.mark.thorough)]
)
@isolated
def test_the_advice_at_the_limit_of_memory_maps_works_while_the_error_is_handled(reader):
    read = partial(read_fixed_length, record_bytes=2) if reader != "tfrecord" else read_tfrecord
    with tempfile.TemporaryDirectory() as folder:
        write_tfrecord(f"{folder}/0", {"number": [7, 7]})
        expected, paths = len(read(f"{folder}/0")), 600 * [f"{folder}/0"]
        held = all_maps_but(400)
        try:
            read(paths)
        except OSError as error:
            assert "stream=True" in str(error)
            batches = read(paths, stream=True).batch(expected).prefetch(2)
            assert sum(1 for _ in batches) == len(paths)
        else:
            pytest.fail(f"{len(held)} maps did not reach the limit")
