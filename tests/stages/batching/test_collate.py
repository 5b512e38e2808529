"""`collate_fn`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from helpers import as_lists, assert_same, naming, shuffled_batches, streamed
from resuming import loaded, saved_after

from batcher import Batcher, Dataset, Ragged, image

SOURCES = {
    "array": lambda: Dataset.range(23),
    "sequence": lambda: Dataset.from_sequence(range(23)),
    "stream": lambda: streamed(range(23)),
    "two epochs": lambda: Dataset.range(23).shuffle(seed=0).repeat(2),
    "concatenation": lambda: Dataset.range(10).concatenate(Dataset.range(10, 23).map(abs)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("part", [(0, 1, False), (0, 3, False), (2, 3, False), (1, 3, True)])
def test_it_gets_the_rows_that_would_have_been_stacked(source, drop, part):
    def batches(**options):
        whole = SOURCES[source]().batch(7 if drop else 20, drop, **options)
        return whole.distribute(*part[:2], strided=part[2])

    assert list(batches(collate_fn=lambda rows: rows)) == as_lists(batches())


def test_rows_are_as_they_were_made_and_the_result_is_the_batch():
    rows = [(Fraction(1, 3), [1], None), {"other": "nesting"}, "text"]
    loader = Batcher(Dataset.from_sequence(rows), 2, collate_fn=lambda rows: {"got": rows})
    assert list(loader) == [{"got": rows[:2]}, {"got": rows[2:]}]
    assert loader.peek()["got"][0][0] is rows[0][0]


@pytest.mark.parametrize("base", [list, tuple])
def test_a_row_may_be_a_sequence_of_a_class_with_its_own_constructor(base):
    class Named(base):
        def __new__(cls, name, values):
            return base.__new__(cls, values)

        def __init__(self, name, values):
            self.name = name
            if base is list:
                self.extend(values)

    ((row,),) = Batcher(Dataset.from_sequence([Named("a", [1, 2])]), 1, collate_fn=list)
    assert (type(row), row.name, list(row)) == (Named, "a", [1, 2])


def test_rows_of_columns_have_their_structure():
    data = {"tokens": Ragged.from_rows([[1], [2, 3]]), "name": ["a", "b"]}
    (batch,) = Batcher(data, 2, collate_fn=list)
    assert [(row["tokens"].tolist(), row["name"]) for row in batch] == [([1], "a"), ([2, 3], "b")]


def test_buffers_that_are_reused_for_rows_or_for_batches_are_copied_before_they_are_held():
    row, batch = np.zeros(1, int), np.zeros(2, int)

    def into_row(number):
        row[:] = number
        return row

    batches = (
        Dataset.range(6).map(into_row).batch(2, collate_fn=lambda r: np.concatenate(r, out=batch))
    )
    assert as_lists(list(batches.prefetch(3))) == [[0, 1], [2, 3], [4, 5]]
    assert as_lists(batches.batch(3)) == [[[0, 1], [2, 3], [4, 5]]]


def test_later_stages_see_its_result_and_not_the_rows():
    negated = Dataset.range(4).batch(2, collate_fn=lambda rows: -np.array(rows))
    assert as_lists(negated.unbatch()) == [0, -1, -2, -3]
    assert negated.to_arrays().tolist() == [0, -1, -2, -3]
    assert as_lists(negated.cast("float32", scale=2, offset=1)) == [[1, -1], [-3, -5]]
    assert as_lists(negated.prefetch(2)) == as_lists(negated.cache()) == [[0, -1], [-2, -3]]

    pictures = Dataset.from_tensor_slices(np.arange(8).reshape(2, 2, 2))
    turned = pictures.batch(2, collate_fn=lambda rows: np.stack(rows).transpose(0, 2, 1))
    flipped = turned.map_images(image.RandomHorizontalFlip(p=1), seed=0)
    assert_same(flipped.peek(), turned.peek()[:, :, ::-1])


def test_it_runs_only_for_batches_that_are_due():
    calls = []
    batches = Dataset.range(20).batch(2, collate_fn=calls.append)
    assert (len(batches), batches.count(), calls) == (10, 10, [])
    list(batches.skip(7).take(1))
    assert calls == [[14, 15]]


def test_a_state_loads_under_another_batch_size_world_size_or_function():
    state = saved_after(2, Batcher(range(20), 4, shuffle=True, seed=0))
    ranks = [
        Batcher(range(20), 3, shuffle=True, seed=0, rank=rank, world_size=2, collate_fn=list)
        for rank in range(2)
    ]
    steps = zip(*(loaded(state, pickle.loads(pickle.dumps(each))) for each in ranks), strict=True)
    assert [row for a, b in steps for row in a + b] == shuffled_batches(20, 20)[0][8:].tolist()


def test_rows_that_fail_are_left_out_and_a_batch_of_none_is_an_error():
    rows = Dataset.range(6).map(lambda n: [0, 10, 20][n] // int(n), on_error="skip")
    loop = iter(rows.batch(3, collate_fn=list))
    with pytest.warns(UserWarning, match=naming("ZeroDivisionError", "row 0")):
        assert next(loop) == [10, 10]
    with pytest.raises(IndexError):
        next(loop)


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_names_the_batch_and_its_rows(raised, seen):
    def collate(rows):
        if 4 in rows:
            raise raised

    with pytest.raises(seen) as caught:
        list(Dataset.range(9).batch(3, collate_fn=collate))
    assert caught.value.__notes__ == [
        "raised in batch(collate), on batch 1, which has rows 3, 4, 5"
    ]


def test_padding_and_what_is_no_function_are_refused():
    with pytest.raises(ValueError, match=naming("collate_fn", "pad_last")):
        Batcher(range(3), 2, pad_last=True, collate_fn=list)
    with pytest.raises(TypeError, match=naming("collate_fn", "function")):
        Batcher(range(3), 2, collate_fn="stack")
