"""TensorFlow 1's input queues: the same batches, arguments and errors, without TensorFlow."""

import cProfile
import itertools
import pickle
import pstats
from collections import deque
from functools import partial

import numpy as np
import pytest
from helpers import (
    TENSORFLOW_CASES,
    as_lists,
    assert_same,
    naming,
    numbered,
    padded,
    rows_of,
    streamed,
    uneven_rows,
)
from resuming import assert_resumes_at_every_step, loaded, saved_after

from batcher import Dataset, OutOfRangeError, Permutation, Ragged, read_lines, tf1

X, Y = numbered((6, 2), "float32"), np.arange(6)
NAMES = list("abcdef")

PRODUCERS = {
    "slice": partial(tf1.slice_input_producer, [Y]),
    "range": partial(tf1.range_input_producer, len(Y)),
    "string": partial(tf1.string_input_producer, NAMES),
}
BATCHERS = {
    "batch": tf1.batch,
    "shuffle_batch": partial(tf1.shuffle_batch, capacity=4, min_after_dequeue=2, seed=0),
}
each_producer = pytest.mark.parametrize("producer", PRODUCERS.values(), ids=PRODUCERS)
each_batcher = pytest.mark.parametrize("batcher", BATCHERS.values(), ids=BATCHERS)


def in_order(*arrays, num_epochs=1):
    return tf1.slice_input_producer(list(arrays), num_epochs, shuffle=False)


def first(count, dataset):
    return list(itertools.islice(dataset, count))


def row_numbers(queue):
    """The rows of any of `PRODUCERS`."""
    return [NAMES.index(row) if row in NAMES else row for row in rows_of(tf1.batch(queue, 1))]


@pytest.mark.parametrize("case", TENSORFLOW_CASES["queues"])
def test_batches_recorded_from_tensorflow(case):
    many = case["enqueue_many"]
    queue = in_order(
        numbered((case["rows"], 2) if many else case["rows"]), num_epochs=case["num_epochs"]
    )
    options = {key: case[key] for key in ("enqueue_many", "allow_smaller_final_batch")}
    assert as_lists(tf1.batch(queue, case["batch_size"], **options)) == case["batches"]


@pytest.mark.parametrize(("options", "count"), [({}, 7), ({"allow_smaller_final_batch": True}, 8)])
def test_two_epochs_of_eighteen_rows(options, count):
    batches = tf1.batch(in_order(np.arange(18), num_epochs=2), 5, **options)
    assert len(batches) == count
    iterator = batches.make_one_shot_iterator()
    for start in range(0, 5 * count, 5):
        assert_same(iterator.get_next(), np.arange(36)[start : start + 5] % 18)
    with pytest.raises(OutOfRangeError):
        iterator.get_next()


# Producers


@each_producer
def test_a_producer_shuffles_each_epoch_by_its_seed(producer):
    expected = np.concatenate([Permutation(6, 7, epoch) for epoch in range(3)])
    assert row_numbers(producer(num_epochs=3, seed=7)) == expected.tolist()


@each_producer
def test_a_producer_is_endless_by_default(producer):
    assert row_numbers(producer(shuffle=False).take(600)) == Y.tolist() * 100
    with pytest.raises(TypeError):
        len(producer())


@each_producer
def test_capacity_and_graph_arguments_leave_a_producer_unchanged(producer):
    queue = producer(2, False, capacity=1, shared_name="shared", name="input")
    assert row_numbers(queue) == Y.tolist() * 2


@each_producer
@pytest.mark.parametrize("options", [{"num_epochs": 0}, {"num_epochs": -1}, {"capacity": 0}])
def test_a_producer_refuses_a_count_below_one(producer, options):
    with pytest.raises(ValueError, match=naming(*options)):
        producer(**options)


def test_the_rows_of_each_producer():
    assert_same(list(in_order(X, Y)), list(zip(X, Y, strict=True)))
    assert_same(list(in_order(Y)), list(zip(Y, strict=True)))
    assert_same(list(tf1.range_input_producer(6, 1, False)), list(Y))
    assert list(tf1.range_input_producer(0)) == []
    assert list(tf1.string_input_producer([b"a", b"b"], 1, False, cancel_op=None)) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("producer", "argument", "error", "fact"),
    [
        (tf1.slice_input_producer, [], ValueError, "tensor_list"),
        (tf1.slice_input_producer, X, TypeError, "tensor_list"),
        (tf1.slice_input_producer, [X, Y[:5]], ValueError, "5"),
        (tf1.range_input_producer, -1, ValueError, "limit"),
        (tf1.range_input_producer, 2.5, TypeError, "limit"),
        (tf1.string_input_producer, [], ValueError, "empty"),
        (tf1.string_input_producer, "a.csv", TypeError, "list"),
        (tf1.string_input_producer, [1], TypeError, "int"),
    ],
)
def test_a_producer_refuses_bad_input(producer, argument, error, fact):
    with pytest.raises(error, match=naming(fact)):
        producer(argument)


def test_match_filenames_once_gives_a_sorted_list(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.csv", "b.txt", "c.csv")]
    for path in reversed(paths):
        open(path, "w").close()
    assert tf1.match_filenames_once(str(tmp_path / "*.csv"), name="files") == paths[::2]
    assert tf1.match_filenames_once([tmp_path / "*.txt", tmp_path / "*.csv"]) == paths
    assert tf1.match_filenames_once(tmp_path / "*.bin") == []


@pytest.mark.parametrize("queue", [in_order(X, Y), PRODUCERS["string"](), tf1.batch([X, Y], 2)])
def test_indexing_a_queue_shows_the_loop_to_write(queue):
    assert isinstance(queue, Dataset)
    with pytest.raises(TypeError, match=r"for x, y in tf1\.batch"):
        queue[0]


# Batches


@each_batcher
def test_batches_have_the_structure_of_the_rows(batcher):
    rows = batcher(in_order(Y), 6).peek()
    assert_same(np.sort(rows), Y)
    assert_same(batcher(in_order(X, Y), 6).peek(), (X[rows], rows))
    assert_same(batcher(streamed([(y,) for y in Y]), 6).peek(), rows)
    assert_same(batcher(streamed([{"y": y} for y in Y]), 6).peek(), {"y": rows})
    assert_same(batcher([tf1.range_input_producer(6, 1, False)], 6).peek(), rows)


@each_batcher
@pytest.mark.parametrize(("allow", "sizes"), [(False, [5, 5]), (True, [5, 5, 2])])
def test_the_last_short_batch_comes_only_if_allowed(batcher, allow, sizes):
    batches = batcher(in_order(Y, num_epochs=2), 5, allow_smaller_final_batch=allow)
    assert list(map(len, batches)) == sizes


@each_batcher
@pytest.mark.parametrize("options", [{"num_threads": 4}, {"shared_name": "q", "name": "batch"}])
def test_threads_and_graph_arguments_leave_batches_unchanged(batcher, options):
    queue = in_order(np.arange(1000), num_epochs=3)
    assert_same(list(batcher(queue, 7, **options)), list(batcher(queue, 7)))


def test_a_capacity_below_the_batch_size_works():
    assert as_lists(tf1.batch(in_order(Y), 6, capacity=1)) == [Y.tolist()]
    assert sorted(rows_of(tf1.shuffle_batch(in_order(Y), 6, 2, 1))) == Y.tolist()


def test_plain_arrays_repeat_as_rows_with_enqueue_many():
    batches = first(30, tf1.batch({"x": X, "y": Y}, 4, enqueue_many=True))
    assert_same(batches, [{"x": X[rows], "y": rows} for rows in numbered((30, 4)) % 6])


@each_batcher
def test_plain_arrays_repeat_as_one_example_without(batcher):
    expected = np.stack([X] * 4), np.full(4, 3), np.full(4, "text", object)
    assert_same(first(30, batcher([X, 3, "text"], 4)), [expected] * 30)


@each_batcher
def test_enqueue_many_takes_each_element_of_a_queue_apart(batcher):
    assert sorted(rows_of(batcher(in_order(X), 4, enqueue_many=True))) == X.ravel().tolist()
    with pytest.raises(ValueError, match=r"axis|scalar|dimension"):
        list(batcher(in_order(Y), 4, enqueue_many=True))


@pytest.mark.parametrize("min_after_dequeue", [0, 49])
def test_shuffle_batch_draws_from_a_buffer_of_capacity_rows(min_after_dequeue):
    rows = rows_of(tf1.shuffle_batch(in_order(np.arange(2000)), 10, 50, min_after_dequeue, seed=3))
    assert sorted(rows) == list(range(2000))
    assert max(row - place for place, row in enumerate(rows)) == 49
    assert rows == as_lists(Dataset.range(2000).shuffle(50, seed=3))


@pytest.mark.parametrize("capacity", [9, 10])
def test_capacity_must_exceed_min_after_dequeue(capacity):
    with pytest.raises(ValueError, match=naming("capacity", capacity, "min_after_dequeue", 10)):
        tf1.shuffle_batch(in_order(Y), 2, capacity, 10)


@each_batcher
@pytest.mark.parametrize("argument", ["batch_size", "num_threads", "capacity"])
def test_batching_refuses_a_count_below_one(batcher, argument):
    with pytest.raises(ValueError, match=argument):
        batcher(in_order(Y), **{"batch_size": 2, argument: 0})


@each_batcher
@pytest.mark.parametrize(
    ("tensors", "error"), [([], ValueError), (X, TypeError), ([in_order(X), Y], TypeError)]
)
def test_batching_refuses_bad_tensors(batcher, tensors, error):
    with pytest.raises(error, match="tensors"):
        batcher(tensors, 2)


@each_batcher
@pytest.mark.parametrize("queue", [in_order(X, Y), streamed(list(zip(X, Y, strict=True)))])
def test_shapes_must_fit_the_rows(batcher, queue):
    assert_same(list(batcher(queue, 2, shapes=[[2], []])), list(batcher(queue, 2)))
    for shapes in ([[3], []], [[2], [1]], [[2, 1], []], [[None], []], [[2]], [[2], [], []]):
        with pytest.raises(ValueError, match="shapes"):
            list(batcher(queue, 2, shapes=shapes))


@each_batcher
def test_one_array_takes_one_shape(batcher):
    with pytest.raises(ValueError, match="shapes"):
        batcher(in_order(X), 2, shapes=[[2], [2]])


@each_batcher
def test_shapes_leave_out_the_axis_that_enqueue_many_takes(batcher):
    tensors = {"y": Y, "x": X}  # a list of shapes follows the sorted keys
    assert batcher(tensors, 4, enqueue_many=True, shapes=[[2], []]).peek()["x"].shape == (4, 2)
    with pytest.raises(ValueError, match="shapes"):
        batcher(tensors, 4, enqueue_many=True, shapes=[[6, 2], [6]])


@pytest.mark.parametrize("shapes", [None, [[None]]])
@pytest.mark.parametrize("source", [streamed, lambda rows: in_order(Ragged.from_rows(rows))])
def test_dynamic_pad_fills_each_batch_to_its_longest_row(source, shapes):
    rows = uneven_rows(7)
    batches = tf1.batch(source(rows), 3, shapes=shapes, dynamic_pad=True)
    assert_same(list(batches), [padded(rows[:3]), padded(rows[3:6])])


def test_shapes_are_checked_before_padding():
    with pytest.raises(ValueError, match="shapes"):
        list(tf1.batch(streamed([np.ones(3), np.ones(1)]), 2, shapes=[[3]], dynamic_pad=True))


def test_batches_with_shapes_can_be_distributed():
    batches = tf1.batch(in_order(X).map(np.negative), 2, shapes=[[2]]).distribute(1, 2)
    assert_same(batches.to_arrays(), -X[1::2])


def test_a_range_is_an_example_like_any_sequence():
    assert tf1.batch([range(3)], 2).peek().tolist() == [[0, 1, 2]] * 2


# The engine beneath


def python_calls(batches):
    with cProfile.Profile() as profile:
        deque(itertools.islice(batches, 10), maxlen=0)
    return pstats.Stats(profile).total_calls


@each_batcher
@pytest.mark.parametrize(
    ("source", "many"),
    [
        (lambda rows: in_order(rows), False),
        (lambda rows: tf1.slice_input_producer([rows, rows], seed=0), False),
        (lambda rows: tf1.range_input_producer(len(rows)), False),
        (lambda rows: in_order(rows.reshape(-1, 2)), True),
        (lambda rows: [rows, rows], True),
        (lambda rows: [rows[:2]], False),
    ],
    ids=["in order", "shuffled", "range", "queue of many", "plain rows", "one example"],
)
def test_arrays_cost_no_python_call_per_row(batcher, source, many):
    rows = np.arange(100_000)
    assert python_calls(batcher(source(rows), 10_000, enqueue_many=many)) < len(rows) / 20


@each_producer
@each_batcher
def test_a_loop_resumes(producer, batcher):
    assert_resumes_at_every_step(
        lambda: batcher(producer(num_epochs=3, seed=1), 4, allow_smaller_final_batch=True)
    )


@each_batcher
def test_an_endless_loop_resumes(batcher):
    build = partial(batcher, [X, Y], 4, enqueue_many=True)
    assert_same(first(5, loaded(saved_after(20, build()), build())), first(25, build())[20:])


@each_producer
@each_batcher
def test_a_pickled_queue_gives_the_same_batches(producer, batcher):
    batches = batcher(producer(num_epochs=3), 4, shapes=[[]])
    assert_same(list(pickle.loads(pickle.dumps(batches))), list(batches))


def test_the_pickle_of_one_repeated_example_is_small():
    batches = tf1.batch([X], 4)
    pickled = pickle.dumps(batches)
    assert len(pickled) < 10_000
    assert_same(first(3, pickle.loads(pickled)), first(3, batches))


def test_a_tuple_in_the_list_is_an_array():
    queue = tf1.slice_input_producer([("a", "b"), (1, 2)], 1, shuffle=False)
    ((names, numbers),) = tf1.batch(queue, 2)
    assert (names.tolist(), numbers.tolist()) == (["a", "b"], [1, 2])


def test_batches_of_one_array_can_be_distributed():
    queue = tf1.slice_input_producer([np.arange(8)], 1, shuffle=False)
    assert [part.tolist() for part in tf1.batch(queue, 4).distribute(1, 2)] == [[2, 3], [6, 7]]


def test_an_endless_queue_of_empty_files_ends(tmp_path):
    (tmp_path / "empty").touch()
    assert list(read_lines(tf1.string_input_producer([tmp_path / "empty"]))) == []
