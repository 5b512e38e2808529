"""Batcher, and the methods that every dataset has."""

import numpy as np
import pytest
from helpers import as_lists, assert_same, numbered, rows_of

from batcher import Batcher, Dataset


def shuffled(**options):
    return Batcher(range(50), 8, shuffle=True, seed=3, **options)


def test_defaults_give_one_epoch_in_order():
    assert as_lists(Batcher(range(5), 2)) == [[0, 1], [2, 3], [4]]


def test_drop_last_drops_in_every_epoch():
    assert as_lists(Batcher(range(5), 2, drop_last=True, epochs=2)) == [[0, 1], [2, 3]] * 2


def test_pad_last_gives_every_batch_a_mask():
    data = {"x": np.array([[1.0], [2.0], [3.0]]), "y": range(4, 7)}
    expected = [
        ({"x": np.array([[1.0], [2.0]]), "y": np.array([4, 5])}, np.array([True, True])),
        ({"x": np.array([[3.0], [0.0]]), "y": np.array([6, 0])}, np.array([True, False])),
    ]
    assert_same(list(Batcher(data, 2, pad_last=True, epochs=2)), expected * 2)


@pytest.mark.parametrize("buffer_size", [None, 10])
def test_a_batcher_is_its_chain(buffer_size):
    loader = shuffled(buffer_size=buffer_size, epochs=3)
    assert isinstance(loader, Dataset)
    chain = Dataset.range(50).shuffle(buffer_size, seed=3).batch(8).repeat(3)
    assert as_lists(loader) == as_lists(chain)


@pytest.mark.parametrize("buffer_size", [None, 10])
def test_no_batch_spans_two_epochs(buffer_size):
    batches = list(shuffled(buffer_size=buffer_size, epochs=3))
    assert [len(batch) for batch in batches] == ([8] * 6 + [2]) * 3
    for start in (0, 7, 14):
        assert sorted(rows_of(batches[start : start + 7])) == list(range(50))


def test_endless_epochs():
    assert as_lists(shuffled(epochs=None).take(700)) == as_lists(shuffled(epochs=100))


def test_data_may_be_a_dataset_of_rows():
    assert as_lists(Batcher(Dataset.range(10).shard(2, 1), 3)) == [[1, 3, 5], [7, 9]]


def test_a_batch_size_far_above_the_row_count():
    assert as_lists(Batcher(range(3), 2**40)) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("options", "length"),
    [({}, 7), ({"drop_last": True}, 6), ({"pad_last": True}, 7), ({"epochs": 3}, 21)],
)
def test_len_counts_the_batches_of_a_loop(options, length):
    loader = shuffled(**options)
    assert len(loader) == len(list(loader)) == length


@pytest.mark.parametrize("dataset", [shuffled(epochs=None), shuffled().unbatch()])
def test_len_is_refused_where_unknown(dataset):
    with pytest.raises(TypeError):
        len(dataset)


def test_peek_and_to_arrays_show_the_next_loop():
    dataset = Dataset.range(50).shuffle(seed=3)
    for _ in range(3):
        first, everything = dataset.peek(), dataset.to_arrays()
        rows = as_lists(dataset)
        assert first == rows[0]
        assert everything.tolist() == rows


def test_to_arrays_joins_batches():
    assert_same(Batcher(numbered((5, 2)), 2).to_arrays(), numbered((5, 2)))


def test_to_arrays_of_nothing_keeps_shape_and_dtype():
    array = numbered((5, 2), "float32")
    assert_same(Dataset.from_tensor_slices(array).take(0).to_arrays(), array[:0])


def test_to_arrays_refuses_an_endless_dataset():
    with pytest.raises(ValueError, match=r"endless"):
        Dataset.range(3).repeat().to_arrays()


def test_repr_names_stages_shapes_and_dtypes():
    data = {"image": np.zeros((9, 28, 17), "uint8"), "label": np.zeros(9, "float32")}
    text = repr(Dataset.from_tensor_slices(data).shuffle(seed=0).batch(4).repeat(2))
    for fact in ["shuffle", "batch", "repeat", "image", "28, 17", "uint8", "label", "float32"]:
        assert fact in text


def test_set_epoch_chooses_where_the_next_loop_starts():
    counted = shuffled()
    epochs = [as_lists(counted) for _ in range(4)]
    loader = shuffled()
    loader.set_epoch(2)
    assert [as_lists(loader), as_lists(loader)] == epochs[2:]
    loader.set_epoch(0)
    assert as_lists(loader) == epochs[0]


def test_stats_describe_the_latest_loop():
    loader = shuffled()
    list(loader)
    assert loader.stats.elements == 7
    assert 0 <= loader.stats.wait_seconds <= loader.stats.total_seconds
    assert loader.stats.total_seconds > 0
    next(iter(loader))
    assert loader.stats.elements == 1
