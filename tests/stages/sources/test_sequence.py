"""`from_sequence` in the loop's own process. tests/processes has it in workers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import as_lists, assert_same, naming, rows_of, shuffled_batches
from resuming import assert_resumes_at_every_step, loaded, saved_after
from stage_table import ALL_STAGES

from batcher import Batcher, Dataset


class Squares:
    def __init__(self, count, bad=()):
        self.count, self.bad, self.asked = count, bad, []

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        self.asked.append(row)
        if row in self.bad:
            raise KeyError("unreadable", row)
        return row * row


@pytest.mark.parametrize("threads", [None, 2])
@pytest.mark.parametrize("stage", ALL_STAGES)
def test_every_stage_gives_what_it_gives_of_an_array(stage, threads):
    rows = Dataset.from_sequence(Squares(24), num_parallel_calls=threads)
    expected = Dataset.from_tensor_slices(np.arange(24) ** 2)
    actual, expected = (list(ALL_STAGES[stage](each.map(np.int64))) for each in (rows, expected))
    assert_same(actual, expected)


def test_a_row_is_asked_for_by_a_python_int_and_only_when_it_is_due_on_this_rank():
    squares = Squares(40)
    loader = Batcher(Dataset.from_sequence(squares), 4, shuffle=True, seed=0, rank=1, world_size=2)
    assert (len(loader), loader.count(), squares.asked) == (5, 5, [])
    assert repr(loader).startswith("<Batcher from_sequence(rows=40).shuffle(seed=0)")
    own = [int(row) for batch in shuffled_batches(40, 8) for row in batch[4:]]
    assert rows_of(loader) == [row * row for row in own]
    assert squares.asked == own
    assert set(map(type, squares.asked)) == {int}


def test_resuming_asks_for_no_earlier_row():
    def build(sequence):
        return Batcher(Dataset.from_sequence(sequence), 4, shuffle=True, seed=0, epochs=2)

    assert_resumes_at_every_step(lambda: build(Squares(10)))
    squares = Squares(40)
    list(loaded(saved_after(19, build(Squares(40))), build(squares)))
    assert len(squares.asked) == 4
    with pytest.raises(ValueError, match=naming("from_sequence")):
        loaded(saved_after(1, build(Squares(40))), build(Squares(41)))


def test_an_item_that_is_written_over_the_last_is_copied():
    class Reusing(Squares):
        buffer = np.zeros(2, int)

        def __getitem__(self, row):
            self.buffer[:] = row
            return self.buffer

    rows = Dataset.from_sequence(Reusing(3))
    assert as_lists(rows.batch(3)) == [[[0, 0], [1, 1], [2, 2]]]


def test_a_list_in_a_row_is_one_array_and_a_tuple_is_columns():
    batch = Dataset.from_sequence([([1, 2], "a"), ([3, 4], "b")]).batch(2).peek()
    assert_same(batch, (np.array([[1, 2], [3, 4]]), np.array(["a", "b"], object)))


def test_a_pickle_has_the_same_rows():
    loader = Batcher(Dataset.from_sequence(Squares(9)), 2, shuffle=True)
    assert_same(list(pickle.loads(pickle.dumps(loader))), list(loader))


def test_an_error_keeps_its_type_and_names_the_row():
    with pytest.raises(KeyError) as caught:
        list(Dataset.from_sequence(Squares(9, bad=[7])).shuffle(seed=0).batch(2))
    assert caught.value.args == ("unreadable", 7)
    assert caught.value.__notes__ == ["raised in from_sequence(Squares), on row 7"]


def test_a_skipped_row_leaves_its_batch_short_or_masked():
    rows = Dataset.from_sequence(Squares(6, bad=[1]), on_error="skip")
    with pytest.warns(UserWarning, match=naming("Squares", "row 1")):
        assert as_lists(rows.batch(3)) == [[0, 4], [9, 16, 25]]
    with pytest.warns(UserWarning, match="skipped"):
        assert as_lists(rows.batch(3, pad_remainder=True).peek()) == [[0, 0, 4], [1, 0, 1]]


def test_a_sequence_whose_length_has_changed_is_refused():
    values = [1, 2]
    rows = Dataset.from_sequence(values)
    values.append(3)
    with pytest.raises(ValueError, match=naming("2", "3", "from_sequence")):
        list(rows)


def test_an_empty_sequence_has_no_batches():
    assert list(Batcher(Dataset.from_sequence([]), 2, shuffle=True)) == []


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Dataset.from_sequence(iter([1])), TypeError, ["from_generator"]),
        (lambda: Dataset.from_sequence({1, 2}), TypeError, ["__getitem__"]),
        (lambda: Dataset.from_sequence(pd.DataFrame(np.eye(2))), TypeError, ["from_table"]),
        (lambda: Dataset.from_sequence([1], seed=0), ValueError, ["seed", "processes"]),
        (lambda: Dataset.from_sequence([1], processes=2), TypeError, ["processes"]),
        (lambda: Dataset.from_sequence([1], num_parallel_calls=0), ValueError, ["AUTOTUNE"]),
        (lambda: Batcher(Squares(3), 2), TypeError, ["from_sequence"]),
        (lambda: Batcher([{"x": 1}, {"x": 2}], 2), TypeError, ["from_sequence"]),
        (lambda: Batcher([(np.ones(2), 0), (np.ones(2), 1)], 2), TypeError, ["from_sequence"]),
    ],
)
def test_a_refusal_names_the_remedy(call, error, words):
    with pytest.raises(error, match=naming(*words)):
        call()
