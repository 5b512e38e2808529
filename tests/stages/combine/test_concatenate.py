"""`concatenate` against numpy's, and what it and `mix` need of their inputs."""

import pickle
import tracemalloc
from collections import namedtuple
from functools import reduce

import numpy as np
import pytest
from helpers import DTYPES, LAYOUTS, as_lists, assert_same, naming, numbered, streamed, uneven_rows
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse

from batcher import (
    Batcher,
    DataError,
    Dataset,
    Permutation,
    Ragged,
    read_fixed_length,
    read_lines,
    read_tfrecord,
    write_tfrecord,
)

slices = Dataset.from_tensor_slices
Point, Swapped = namedtuple("Point", "x y"), namedtuple("Swapped", "y x")


def joined(parts):
    return Dataset.concatenate(*map(slices, parts))


def assert_shuffles_as(dataset, whole, size=7, **options):
    """Its batches are those that one source of all the rows gives."""
    expected = Batcher(whole, size, shuffle=True, seed=0, **options)
    assert_same(list(Batcher(dataset, size, shuffle=True, seed=0, **options)), list(expected))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    array = numbered((40, 3), dtype)
    shards = joined(part.copy() for part in np.split(array, [1, 1, 17, 39]))
    assert_same(shards.to_arrays(), array)
    assert_shuffles_as(shards, array, pad_last=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_inputs_of_different_layouts(layout):
    view = LAYOUTS[layout](numbered((60, 3, 4)))
    parts = [view, view.copy() + 1000, view[:5]]
    assert_shuffles_as(joined(parts), np.concatenate(parts))


@pytest.mark.parametrize("width", [1, 2, 7, 48, 64, 65, 1500, 20_000])
@pytest.mark.parametrize("size", [1, 10, 3000])
def test_many_uneven_shards_on_threads(width, size):
    rng = np.random.default_rng(width)
    array = rng.integers(256, size=(min(60_000, 6_000_000 // width), width), dtype="uint8")
    bounds = np.sort([*rng.integers(len(array), size=200), *range(100, 200)])
    shards = joined(part.copy() for part in np.split(array, bounds))
    batches = shards.shuffle(seed=0).batch(size, num_threads=2)
    assert_same(np.concatenate(list(batches)), array[Permutation(len(array), 0)])


@pytest.mark.parametrize("count", [2, 6, 7, 600])
def test_each_input_keeps_its_own_order_under_a_shuffle(count):
    shards = [Dataset.range(9 * at, 9 * at + 9).shuffle(seed=at) for at in range(count)]
    in_turn = np.concatenate([9 * at + Permutation(9, at)[:] for at in range(count)])
    shuffled = Dataset.concatenate(*shards).sample(5000, seed=1)
    positions = Dataset.range(9 * count).sample(5000, seed=1).to_arrays()
    assert_same(shuffled.to_arrays(), in_turn[positions])


def test_ragged_and_sparse_rows():
    rows, matrix = uneven_rows(30), sparse.csr_array(numbered((30, 4)) % 3)
    parts = [slice(1), slice(1, 12), slice(12, 30)]
    shards = joined((Ragged.from_rows(rows[at], "int32"), matrix[at]) for at in parts)
    whole = slices((Ragged.from_rows(rows), matrix))
    assert_shuffles_as(shards, whole, pad_last=True)
    for options in ({"lengths": True}, {"padding_values": (-1, None)}):
        padded = (each.shuffle(seed=0).padded_batch(4, **options) for each in (shards, whole))
        assert_same(*map(list, padded))
    cast = (each.cast("float32", column=0, scale=2).batch(4) for each in (shards, whole))
    assert_same(*map(list, cast))


def test_each_input_keeps_its_own_cast_and_a_later_cast_applies_to_all():
    pixels = numbered((50, 3), "uint8")
    inputs = slices(pixels).cast("float32", scale=2), slices(pixels).cast("float32", offset=1)
    expected = np.concatenate([pixels * np.float32(2), pixels + np.float32(1)])
    assert_shuffles_as(Dataset.concatenate(*inputs), expected)
    for parts in ([pixels, pixels[::-2] + 1], [pixels, np.asfortranarray(pixels)]):
        halved = joined(parts).cast("float64", scale=0.5)
        assert_shuffles_as(halved, np.concatenate(parts) / 2)


def test_files_that_are_read_in_place(tmp_path):
    array = numbered((30, 2), "uint16")
    for at, part in enumerate(np.split(array, 3)):
        part.tofile(tmp_path / f"{at}.bin")
    two_files = read_fixed_length(tmp_path / "[01].bin", 4, dtype="uint16")
    mapped = np.memmap(tmp_path / "2.bin", "uint16", "r", shape=(10, 2))
    assert_shuffles_as(two_files.concatenate(slices(mapped)), array)


def test_lists_of_files_can_be_joined_and_then_read(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(f"{name}1\n{name}2\n")
    first = Dataset.list_files(tmp_path / "[ab]").shuffle(seed=0)
    paths = first.concatenate(Dataset.list_files(tmp_path / "c"))
    assert sorted(read_lines(paths)) == ["a1", "a2", "b1", "b2", "c1", "c2"]


def test_the_batches_before_a_damaged_record_arrive(tmp_path):
    write_tfrecord(path := tmp_path / "records", {"n": np.arange(10)})
    content = bytearray(path.read_bytes())
    content[len(content) // 10 * 7 + 14] ^= 1
    path.write_bytes(content)
    batches = iter(slices([b"a", b"b", b"c"]).concatenate(read_tfrecord(path)).batch(2))
    assert [len(next(batches)) for _ in range(5)] == [2] * 5
    with pytest.raises(DataError, match="record 7"):
        next(batches)


@pytest.mark.memory
@pytest.mark.parametrize(
    "combine", [lambda each: Dataset.concatenate(*each), Dataset.mix, Dataset.zip]
)
def test_no_row_is_copied_before_its_batch(combine):
    tokens = Ragged(np.zeros(400_000, "int32"), np.arange(0, 400_001, 2))
    inputs = tuple(slices((np.zeros((200_000, 2)), tokens)).shuffle(seed=at) for at in range(5))
    combine(inputs).batch(8).peek()  # for its imports
    tracemalloc.start()
    try:
        combine(inputs).shuffle(seed=9).batch(8).peek()
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_change_to_an_array_between_loops_shows():
    numbers, words = np.zeros(2), np.array(["a", "b"], object)
    both = joined([(numbers, words), (numbers + 1, words.copy())])
    both.to_arrays()
    numbers[0], words[0] = 5, "z"
    assert as_lists(both.to_arrays()) == [[5, 0, 1, 1], ["z", "b", "a", "b"]]


def test_a_thousand_shards_can_be_added_one_at_a_time():
    shards = reduce(Dataset.concatenate, (Dataset.range(at, at + 1) for at in range(1100)))
    twin = pickle.loads(pickle.dumps(shards.shuffle(seed=0)))
    assert_same(twin.to_arrays(), Permutation(1100, 0)[:])
    assert len(repr(shards)) < 300


def test_a_cache_that_grows_again_and_again_keeps_a_small_state():
    replay = Dataset.range(1)
    for step in range(1, 40):
        replay = replay.concatenate(Dataset.range(step, step + 1)).cache()
    assert as_lists(replay) == list(range(40))
    assert len(str(replay.state_dict())) < 300


def test_inputs_with_different_functions_keep_their_own_in_one_batch():
    doubled, negated = Dataset.range(3).map(lambda n: 2 * n), Dataset.range(3).map(lambda n: -n)
    both = doubled.repeat(1).concatenate(negated.repeat(1))
    assert as_lists(both.batch(6)) == [[0, 2, 4, 0, -1, -2]]


def test_a_rank_calls_functions_only_for_its_own_rows():
    called = []
    noted = [Dataset.range(at, at + 8).map(lambda n: called.append(n) or n) for at in (0, 8)]
    batches = as_lists(
        Batcher(Dataset.concatenate(*noted), 2, shuffle=True, seed=0, rank=1, world_size=4)
    )
    assert sorted(called) == sorted(row for batch in batches for row in batch)


def test_an_input_is_opened_only_when_its_turn_comes_and_not_again_on_resume():
    opened = []

    def build():
        inputs = (
            Dataset.from_generator(lambda at=at: opened.append(at) or [at] * 3) for at in range(3)
        )
        return Dataset.concatenate(*inputs)

    state = saved_after(4, build())
    assert opened == [0, 1]
    assert list(loaded(state, build())) == [1, 1, 2, 2, 2]
    assert opened == [0, 1, 1, 2]


def test_batches_of_different_sizes_and_an_endless_last_input():
    def build():
        warm_up, rest = (
            Batcher(range(5), 2, shuffle=True, seed=0),
            Batcher(range(4), 4, epochs=None),
        )
        return warm_up.concatenate(rest).take(5)

    assert list(map(len, build())) == [2, 2, 1, 4, 4]
    assert "int64[None]" in repr(build())
    assert_resumes_at_every_step(build)


def test_only_the_last_input_may_be_endless():
    with pytest.raises(ValueError, match=naming("input 1", "endless", "take")):
        Dataset.concatenate(Dataset.range(2), Dataset.range(2).repeat(), Dataset.range(2))
    with pytest.raises(TypeError, match="endless"):
        len(Dataset.range(2).concatenate(Dataset.range(2).repeat()))


def test_a_stream_among_the_inputs_is_named_when_a_full_shuffle_refuses():
    with pytest.raises(ValueError, match=naming("from_generator", "cache")):
        Dataset.range(2).concatenate(streamed([1])).shuffle()


def test_an_error_numbers_the_rows_of_the_sources_end_to_end():
    both = Dataset.range(10).concatenate(Dataset.range(100, 110)).shuffle(seed=0)
    with pytest.raises(ZeroDivisionError) as caught:
        list(both.map(lambda n: 1 // int(n != 103)))
    assert caught.value.__notes__[0].endswith("on row 13")


def test_combinations_as_deep_as_is_allowed_run_on_threads():
    dataset, expected = Dataset.range(1), np.arange(1)
    for level in range(64):
        new = np.arange(2000) + 10_000 * level
        dataset = dataset.concatenate(slices(new)).shuffle(seed=level)
        expected = np.r_[expected, new]
    twin = pickle.loads(pickle.dumps(dataset.batch(1000, num_threads=2)))
    assert repr(twin).count("concatenate") == 64
    assert_same(np.sort(np.concatenate(list(twin))), np.sort(expected))


@pytest.mark.parametrize("reader", ["indexed", "streamed", "mapped"])
def test_a_state_is_refused_if_files_of_one_size_have_changed_places(tmp_path, reader):
    def build(*names):
        for name in names:
            np.full(4, ord(name), "uint8").tofile(tmp_path / name)
        paths = [tmp_path / name for name in names]
        if reader == "mapped":
            return joined(np.memmap(path, "uint8", "r") for path in paths)
        return Dataset.concatenate(
            *(read_fixed_length(p, stream=reader == "streamed") for p in paths)
        )

    state = saved_after(5, build("p", "q"))
    with pytest.raises(ValueError, match="another order"):
        build("q", "p").load_state_dict(state)
    assert as_lists(loaded(state, build("s", "r"))) == [ord("r")] * 3


@pytest.mark.parametrize(
    "join",
    [
        Dataset.concatenate,
        lambda *each: Dataset.concatenate(*each).cache(),
        lambda *each: Dataset.concatenate(*map(Dataset.cache, each)),
    ],
)
def test_a_swap_shows_through_a_cache_and_a_file_that_is_used_twice(tmp_path, join):
    for name in "ab":
        (tmp_path / name).write_text(f"{name}\n")

    def build(names):
        return join(*(read_lines(tmp_path / name) for name in names))

    state = saved_after(2, build("aab"))
    assert list(loaded(state, build("aab"))) == ["b"]
    with pytest.raises(ValueError, match="another order"):
        build("aba").load_state_dict(state)


def test_the_order_of_the_mapped_columns_of_one_input_has_no_say(tmp_path):
    for name in "xyz":
        np.save(tmp_path / name, np.arange(3))

    def build(keys):
        inputs = ({k: np.load(tmp_path / f"{k}.npy", "r") for k in each} for each in (keys, "z"))
        return Dataset.zip(*map(slices, inputs))

    assert len(list(loaded(saved_after(1, build("xy")), build("yx")))) == 2


# What the inputs of concatenate and mix must share

either = pytest.mark.parametrize(
    "combine",
    [Dataset.concatenate, lambda *each: Dataset.mix(each, [1] * len(each))],
    ids=["concatenate", "mix"],
)
COLUMN = np.zeros((2, 3))


@either
@pytest.mark.parametrize(
    ("first", "other", "facts"),
    [
        ({"x": COLUMN}, {"x": COLUMN.astype("float32")}, ["x", "float64", "float32", "cast"]),
        ({"x": COLUMN}, {"x": COLUMN[:, :2]}, ["x", "3", "2", "shape"]),
        ({"x": COLUMN}, {"x": COLUMN[:, 0]}, ["x", "shape"]),
        ({"x": COLUMN}, {"y": COLUMN}, ["x", "y", "keys"]),
        ({"x": COLUMN}, {"x": Ragged.from_rows(COLUMN)}, ["x", "ragged", "from_rows"]),
        ({"x": COLUMN}, {"x": sparse.csr_array(COLUMN)}, ["x", "sparse"]),
        ((COLUMN, COLUMN), {0: COLUMN, 1: COLUMN}, ["nesting"]),
        ((COLUMN,), COLUMN, ["nesting"]),
        (Point(COLUMN, COLUMN), Swapped(COLUMN, COLUMN), ["Point", "Swapped"]),
        (["a", "b"], [1, 2], ["object", "int64"]),
    ],
)
def test_inputs_that_differ_are_refused_at_once(combine, first, other, facts):
    with pytest.raises(ValueError, match=naming("input 0", "input 2", *facts)):
        combine(slices(first), slices(first), slices(other))


@either
@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    ("row", "fact"),
    [
        ({"x": np.zeros(3, "int8")}, "int8"),
        ({"x": np.zeros(4)}, "shape"),
        ({"y": np.zeros(3)}, "y"),
    ],
)
def test_an_input_that_a_function_makes_is_refused_at_its_first_element(
    combine, is_indexed, row, fact
):
    other = Dataset.range(2).map(lambda _: row) if is_indexed else streamed([row] * 2)
    with pytest.raises(ValueError, match=naming("input 0", "input 1", fact)):
        list(combine(slices({"x": COLUMN}), other))


@either
def test_two_generators_are_compared_with_each_other_but_not_in_their_lengths(combine):
    short, long = streamed([np.arange(1)]), streamed([np.arange(3)])
    assert as_lists(combine(short, long).padded_batch(2)) == [[[0, 0, 0], [0, 1, 2]]]
    with pytest.raises(ValueError, match=naming("input 0", "input 1", "float64")):
        list(combine(short, streamed([np.zeros(1)])))


@either
def test_keys_in_another_order_and_text_of_another_width_fit(combine):
    first = {"a": [1], "b": [-1], "word": np.array(["x"])}
    other = {"word": np.array(["longer"]), "b": [-2], "a": [2]}
    expected = {"a": np.array([1, 2]), "b": np.array([-1, -2]), "word": np.array(["x", "longer"])}
    assert_same(combine(slices(first), slices(other)).batch(2).peek(), expected)


@either
@pytest.mark.parametrize(
    "make",
    [
        lambda rows: rows.batch(1),
        lambda rows: rows.batch(1, pad_remainder=True),
        lambda rows: rows.padded_batch(1),
        lambda rows: rows.map(dict),
        lambda rows: rows.map(dict).repeat(1).batch(1),
    ],
)
def test_every_element_has_its_keys_in_one_order(combine, make):
    first, other = slices({"x": [1, 2], "y": [-1, -2]}), slices({"y": [-3, -4], "x": [3, 4]})
    for element in combine(make(first), make(other)):
        x, y = (element[0] if isinstance(element, tuple) else element).values()
        assert x == -y > 0


@either
def test_a_ragged_column_stays_ragged_beside_a_generator(combine):
    stored, made = slices(Ragged.from_rows([[1], [2]])), streamed([[3], [4, 5]])
    batches = list(combine(stored, made).batch(2))
    assert [type(batch) for batch in batches] == [Ragged, Ragged]
    assert sorted(row for batch in batches for row in as_lists(batch)) == [[1], [2], [3], [4, 5]]


def test_a_ragged_column_keeps_its_kind_and_dtype_through_empty_rows_and_a_cache():
    both = streamed([[], [], [1.5], [2.5]]).concatenate(
        slices(Ragged.from_rows([[1.0], [2.0, 3.0]]))
    )
    for rows in (both, both.cache()):
        assert [(type(batch), batch.values.dtype) for batch in rows.batch(2)] == [
            (Ragged, float)
        ] * 3
        assert [batch.dtype for batch in rows.padded_batch(2)] == [float] * 3


def test_columns_are_paired_by_key_even_where_their_order_was_not_known():
    first, other = slices({"a": [1, 2], "b": [-1, -2]}), slices({"b": [-3, -4], "a": [3, 4]})
    rows = Dataset.concatenate(other.batch(2), first.batch(2)).unbatch()
    mixed = Dataset.mix([rows, other.repeat(2)], [1, 1]).to_arrays()
    assert (mixed["a"].tolist(), mixed["b"].tolist()) == (
        [3, 3, 4, 4, 1, 3, 2, 4],
        [-3, -3, -4, -4, -1, -3, -2, -4],
    )


@pytest.mark.parametrize(
    ("call", "error", "facts"),
    [
        (lambda a: Dataset.concatenate(), ValueError, ["at least one"]),
        (lambda a: Dataset.concatenate([a, a]), TypeError, ["input 0", "unpack"]),
        (lambda a: a.concatenate(np.arange(3)), TypeError, ["input 1", "from_tensor_slices"]),
        (lambda a: Dataset.range(2**62).concatenate(Dataset.range(2**62)), ValueError, ["63"]),
        (lambda a: Dataset.mix([Dataset.range(2**62)] * 3), ValueError, ["63"]),
        (
            lambda a: reduce(lambda b, _: b.concatenate(a).skip(1), range(65), a),
            ValueError,
            ["64", "cache"],
        ),
        (lambda a: Dataset.zip(), ValueError, ["at least one"]),
        (lambda a: Dataset.zip({"x": a, "y": [1]}), TypeError, ["input 1", "from_tensor_slices"]),
        (lambda a: a.zip(a, strict="no"), TypeError, ["strict"]),
        (lambda a: Dataset.mix([]), ValueError, ["at least one"]),
        (lambda a: a.mix([a]), TypeError, ["list of datasets"]),
        (lambda a: Dataset.mix({"web": a}), TypeError, ["list of datasets"]),
    ],
)
def test_wrong_calls(call, error, facts):
    with pytest.raises(error, match=naming(*facts)):
        call(Dataset.range(3))
