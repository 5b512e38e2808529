"""Processes give what threads give.

Starting workers takes most of a second, so each test starts few, and asks much of them.
"""

import os
import pickle
import random
import threading
import time
from collections import namedtuple
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from helpers import DTYPES, as_lists, assert_same, naming, numbered, rows_of, streamed
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse
from stage_table import ALL_STAGES

from batcher import Batcher, Dataset, Ragged


def on_processes(rows, fn, **options):
    return rows.map(fn, 2, processes=True, **options)


def sequence_of(count, item):
    """A class that workers get a copy of, so that they need not import this module."""

    class Sequence:
        def __len__(self):
            return count

        def __getitem__(self, row):
            return item(row)

    return Sequence()


@pytest.fixture(scope="module")
def tripled():
    """The same rows from processes and from threads."""
    factor, rows = 3, Dataset.range(40)
    return on_processes(rows, lambda n: n * factor), rows.map(lambda n: n * factor, 2)


@pytest.mark.parametrize("stage", ALL_STAGES)
def test_every_later_stage_gives_the_same(tripled, stage):
    assert_same(*(list(ALL_STAGES[stage](rows)) for rows in tripled))


def test_ranks_get_their_rows_and_resume_at_every_step(tripled):
    def build(rows, rank):
        return Batcher(rows, 4, shuffle=True, seed=1, epochs=2, rank=rank, world_size=2)

    for rank in range(2):
        assert_same(*(list(build(rows, rank)) for rows in tripled))
    assert_resumes_at_every_step(lambda: build(tripled[0], 1))
    state = saved_after(3, build(tripled[1], 0))
    assert_same(*(list(loaded(state, build(rows, 0))) for rows in tripled))


def test_loops_that_are_open_together_or_are_left_early_do_not_mix(tripled):
    rows, _ = tripled
    loaders = [Batcher(rows, 3, shuffle=True, seed=seed) for seed in range(4)]
    expected = [rows_of(Batcher(tripled[1], 3, shuffle=True, seed=seed)) for seed in range(4)]
    for _ in range(50):
        rows.shuffle().peek()
    threaded = [each.prefetch(2) for each in loaders[2:]]
    steps = list(zip(*loaders[:2], *threaded, strict=True))
    assert [rows_of(batches) for batches in zip(*steps, strict=True)] == expected


def test_random_map_draws_the_same_also_on_a_stream_and_past_rows_that_failed():
    def build(**options):
        rows = streamed([(n, 12) for n in range(-3, 30)]).map(
            lambda a, b: (a, b % a), on_error="skip"
        )
        return rows.random_map(lambda a, b, rng: (a, b, rng.random()), seed=0, **options).batch(4)

    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        assert_same(list(build(processes=True)), list(build(num_parallel_calls=2)))


def test_values_of_every_kind_arrive_whole_and_with_their_own_types():
    point = namedtuple("point", "x y")

    @dataclass
    class Note:
        text: str

        def shout(self):
            return self.text.upper()

    arrays = [numbered((3, 2), "int8").astype(dtype) for dtype in DTYPES]
    arrays += [numbered((300, 500)), numbered((300, 500)).T, numbered((0, 2))]
    others = [Ragged.from_rows([[1], [2, 3]]), sparse.csr_array(np.eye(3)), np.float16(2), b"\0"]
    values = [*arrays, *others, {"a": (1, [2.5])}, point(1, 2)]
    method, rows = Note.shout, Dataset.from_sequence([[each] for each in [*values, Note("a")]])
    *arrived, note = (each for (each,) in on_processes(rows, lambda row: row))
    assert_same(arrived, values)
    assert all(each.flags.writeable for each in arrived[: len(arrays)])
    assert (note, Note.shout) == (Note("a"), method)


def test_a_result_that_is_written_over_the_last_is_copied():
    buffer = np.zeros(20_000, int)  # That is large enough for the workers to share it at first.

    def fill(number):
        buffer[:] = number
        return buffer

    batches = on_processes(Dataset.range(400), fill).batch(50)
    assert [row for batch in batches for row in batch[:, -1]] == [*range(400)]
    assert not buffer.any()


def test_workers_live_across_epochs_and_share_no_random_state(tmp_path):
    draw, draw_from_numpy = random.random, np.random.rand

    def meet_and_draw(row):
        (tmp_path / str(os.getpid())).touch()
        while len(os.listdir(tmp_path)) < 2:
            time.sleep(0.01)
        return os.getpid(), [draw(), random.random(), draw_from_numpy(), np.random.rand()]

    rows = Dataset.from_sequence(
        sequence_of(8, meet_and_draw), num_parallel_calls=2, processes=True
    )
    workers, draws = rows.repeat(3).to_arrays()
    assert len(set(workers)) == 2
    assert os.getpid() not in workers
    assert set(rows.to_arrays()[0]) <= set(workers)
    assert len(np.unique(draws)) == draws.size


def test_with_a_seed_a_row_draws_by_the_seed_the_epoch_and_its_number_alone():
    draw = random.random
    sequence = sequence_of(12, lambda row: (row, [draw(), random.random(), np.random.rand()]))
    rows, others = (
        Dataset.from_sequence(sequence, num_parallel_calls=workers, processes=True, seed=5)
        for workers in (1, 2)
    )
    before = random.getstate()
    numbers, draws = rows.repeat(2).to_arrays()
    assert numbers.tolist() == [*range(12)] * 2
    assert len(np.unique(draws)) == draws.size
    assert random.getstate() == before

    def build(source, size, **ranks):
        return Batcher(source, size, shuffle=True, seed=0, epochs=2, **ranks)

    state = saved_after(2, build(rows, 4))
    rest = [loaded(state, build(others, 2, rank=rank, world_size=2)) for rank in range(2)]
    for loader in rest:
        loaded(state, loader)
        for step, (numbers, drawn) in enumerate(loader):
            assert_same(drawn, draws[numbers + 12 * (step > 0)])
    with pytest.raises(ValueError, match="seed"):
        loaded(state, build(Dataset.from_sequence(sequence, processes=True, seed=6), 4))


def test_errors_keep_their_type_and_args_and_come_after_the_rows_before_them():
    class Picky(Exception):
        def __init__(self, code, *, why):
            super().__init__(f"{code}: {why}")
            self.code = code

    class Locked(Exception):
        pass

    class Missing(OSError):
        def __new__(cls, path):
            return super().__new__(cls, 2, "gone", path)

    def act(row):
        locked = Locked("held")
        locked.lock = threading.Lock()
        errors = [KeyError("a", 1), Picky(7, why="no"), FileNotFoundError(2, "gone", "x.png")]
        errors += [locked, StopIteration(), SystemExit(3), Missing("y.png")]
        errors += [np.exceptions.AxisError(3, 1)]
        if row % 10 == 9:
            raise errors[row // 10]
        return row

    def error_in(rows, kind):
        loop = iter(rows)
        assert len(list(islice(loop, 9))) == 9
        with pytest.raises(kind) as caught:
            next(loop)
        return caught.value

    rows = on_processes(Dataset.range(80), act)
    error = error_in(rows, KeyError)
    assert (error.args, error.__notes__) == (("a", 1), ["raised in map(act), on row 9"])
    assert "raise errors[row // 10]" in str(error.__cause__)
    error = error_in(rows.skip(10), Picky)
    assert (error.args, error.code) == (("7: no",), 7)
    assert error_in(rows.skip(20), FileNotFoundError).filename == "x.png"
    assert error_in(rows.skip(30), Locked).args == ("held",)
    assert "act raised StopIteration" in str(error_in(rows.skip(40), RuntimeError))
    assert error_in(rows.skip(50), SystemExit).code == 3
    error = error_in(rows.skip(60), Missing)
    assert (error.errno, error.filename) == (2, "y.png")
    assert str(error_in(rows.skip(70), IndexError)) == str(np.exceptions.AxisError(3, 1))


def test_rows_that_raise_are_skipped_but_a_result_that_cannot_be_sent_is_an_error():
    class Unreadable:
        def __reduce__(self):
            return int, ("no number",)

    special = {6: threading.Lock, 7: Unreadable}
    rows = Dataset.range(8).map(lambda n: 6 // int(n - 1) * 0 + n, on_error="skip")
    rows = on_processes(rows, lambda n: special.get(n, lambda: 12 // int(n - 4))(), on_error="skip")
    with pytest.warns(UserWarning, match="ZeroDivisionError") as warned:
        assert as_lists(rows.take(6).batch(3)) == [[-3, -6], [-12, 12]]
    assert [str(each.message).partition(" on ")[2][:5] for each in warned] == ["row 1", "row 4"]
    for row, cause in [(6, "lock"), (7, "no number")]:
        with pytest.raises(TypeError, match=naming("result", cause, "processes")) as caught:
            list(rows.skip(row))
        assert caught.value.__notes__[0].endswith(f"on row {row}")


def test_a_function_or_an_element_that_cannot_be_pickled_is_refused():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=naming("function", "lock", "first call")):
        on_processes(Dataset.range(2), lambda n: lock.locked()).peek()
    loop = iter(on_processes(Dataset.from_sequence([*range(300), lock]), int))
    assert list(islice(loop, 300)) == [*range(300)]
    with pytest.raises(TypeError, match=naming("element", "lock", "processes")):
        next(loop)


@pytest.mark.thorough
def test_a_memory_map_goes_to_the_workers_by_its_path(tmp_path):
    np.save(tmp_path / "rows.npy", numbered((100, 1000)))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r+")
    rows = on_processes(Dataset.range(3), lambda n: mapped[n, 1])
    assert as_lists(rows) == [1, 1001, 2001]
    mapped[1, 1] = -1
    assert as_lists(rows) == [1, -1, 2001]


@pytest.mark.thorough
def test_large_views_keep_their_values_and_windows_are_not_spread_out():
    table = numbered((3000, 40))
    views = [table[:, :-1], table[::-1, ::-1], table.T, table[:, ::8], table.astype("M8[s]")]
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(50_000), 25_000)  # 5 GB
    rows = on_processes(Dataset.range(1), lambda _: (views, windows[-1], windows.strides))
    assert_same(rows.peek(), (views, windows[-1], windows.strides))


@pytest.mark.thorough
def test_a_function_that_a_worker_cannot_unpickle_is_refused():
    class Unreadable:
        def __reduce__(self):
            return int, ("no number",)

    held = Unreadable()
    with pytest.raises(TypeError, match=naming("unpickle", "no number", "module")):
        on_processes(Dataset.range(1), lambda _: held).peek()


@pytest.mark.thorough
def test_a_pickle_of_a_running_dataset_starts_workers_of_its_own():
    rows = Dataset.range(-3, 0).map(abs, 1, processes=True)
    assert as_lists(rows) == as_lists(pickle.loads(pickle.dumps(rows))) == [3, 2, 1]
