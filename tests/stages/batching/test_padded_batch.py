"""`padded_batch`, against a fill loop in numpy."""

import numpy as np
import pytest
from helpers import (
    as_lists,
    assert_fresh,
    assert_same,
    naming,
    padded,
    shuffled_batches,
    streamed,
    uneven_rows,
)
from resuming import assert_resumes_at_every_step
from sequence_models import SOURCES, stored
from sequence_models import padded as padded_on

from batcher import Dataset, Ragged

ROWS = uneven_rows(11)


def from_map(rows):
    return Dataset.range(len(rows)).map(rows.__getitem__)


def in_fours(rows):
    return [rows[start : start + 4] for start in range(0, len(rows), 4)]


@pytest.fixture(params=[stored, from_map, streamed])
def source(request):
    return request.param


@pytest.mark.parametrize("inner", [(), (2, 3)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float64", "complex128"])
def test_each_batch_is_padded_to_its_longest_row(source, dtype, inner):
    rows = uneven_rows(11, inner, dtype)
    batches = list(source(rows).padded_batch(4))
    assert_same(batches, [padded(group) for group in in_fours(rows)])
    assert_fresh(batches[0], rows[1])


@pytest.mark.parametrize("shape", [[8], (6,), [None], [-1]])
def test_padded_shapes_and_padding_values(source, shape):
    fixed = None if shape[0] in (None, -1) else shape
    expected = [padded(group, -7, fixed) for group in in_fours(ROWS)]
    assert_same(list(source(ROWS).padded_batch(4, shape, -7)), expected)


def test_inner_axes_are_padded_too(source):
    rows = uneven_rows(4, (2,))
    assert_same(source(rows).padded_batch(4, [None, 5], 9).peek(), padded(rows, 9, (6, 5)))


@pytest.mark.parametrize("source", [from_map, streamed])
def test_rows_may_differ_in_every_axis(source):
    rows = [np.full((row % 3, row % 5, 2), row) for row in range(11)]
    assert_same(list(source(rows).padded_batch(4)), [padded(group) for group in in_fours(rows)])


def test_a_batch_of_only_empty_rows_has_no_width(source):
    batches = list(source([ROWS[0], ROWS[0], ROWS[1]]).padded_batch(2))
    assert_same(batches, [np.zeros((2, 0), "int32"), ROWS[1][None]])


@pytest.mark.parametrize(("word", "empty", "fill"), [("word", "", "<pad>"), (b"word", b"", b"#")])
def test_text_is_padded_with_empty_text(source, word, empty, fill):
    rows = source([np.array([word] * count, object) for count in (1, 2)])
    assert as_lists(rows.padded_batch(2)) == [[[word, empty], [word, word]]]
    assert as_lists(rows.padded_batch(2, padding_values=fill)) == [[[word, fill], [word, word]]]


def test_shapes_and_values_follow_the_structure():
    ragged = Ragged.from_rows(ROWS)
    rows = Dataset.from_tensor_slices({"pair": (ragged, ragged), "label": range(11)})
    shapes, values = {"label": [], "pair": ([None], [9])}, {"label": 0, "pair": (-1, -2)}
    expected = {"pair": (padded(ROWS, -1), padded(ROWS, -2, [9])), "label": np.arange(11)}
    assert_same(rows.padded_batch(11, shapes, values).peek(), expected)
    assert_same(rows.padded_batch(11, padding_values=5).peek()["pair"], (padded(ROWS, 5),) * 2)


def test_a_dense_column_is_padded_to_a_fixed_shape():
    array = np.ones((4, 2, 3))
    batch = Dataset.from_tensor_slices(array).padded_batch(4, [3, 4]).peek()
    assert_same(batch, padded(array, shape=(3, 4)))


def test_lengths_come_with_the_ragged_columns_alone():
    rows = Dataset.from_tensor_slices((Ragged.from_rows(ROWS), np.ones((11, 2))))
    expected = (padded(ROWS), np.array([len(row) for row in ROWS])), np.ones((11, 2))
    assert_same(rows.padded_batch(11, lengths=True).peek(), expected)


def test_lengths_come_with_a_shape_that_starts_with_none(source):
    expected = [(padded(group), np.array([len(row) for row in group])) for group in in_fours(ROWS)]
    assert_same(list(source(ROWS).padded_batch(4, [None], lengths=True)), expected)


def test_the_remainder_is_dropped_or_padded(source):
    assert len(list(source(ROWS).padded_batch(4, drop_remainder=True))) == 2
    *_, last = source(ROWS).padded_batch(4, [None], -1, pad_remainder=True, lengths=True)
    rows = [*ROWS[8:], ROWS[0]]
    lengths = np.array([len(row) for row in rows])
    assert_same(last, ((padded(rows, -1), lengths), np.arange(4) < 3))


@pytest.mark.parametrize("rank", [0, 1])
def test_each_rank_pads_to_its_own_longest_row(source, rank):
    parts = [np.array_split(group, 2)[rank] for group in in_fours(np.arange(11))]
    expected = [padded([ROWS[row] for row in part]) for part in parts]
    assert_same(list(source(ROWS).padded_batch(4).distribute(rank, 2)), expected)


@pytest.mark.parametrize("num_threads", [0, 2])
def test_shuffled_batches_over_many_blocks(num_threads):
    lengths = np.random.default_rng(0).integers(2000, size=3000)
    rows = [np.full(length, length) for length in lengths]
    batches = stored(rows).shuffle(seed=0).padded_batch(64, None, -1, num_threads=num_threads)
    for batch, numbers in zip(batches, shuffled_batches(3000, 64), strict=True):
        assert_same(batch, padded([rows[number] for number in numbers], -1))


@pytest.mark.parametrize("kind", ["ragged", "streamed"])
def test_a_row_longer_than_its_fixed_shape_is_never_cut(kind):
    rows = [np.ones(13 if row == 7 else 2) for row in range(9)]
    if kind == "ragged":
        dataset = Dataset.from_tensor_slices({"tokens": Ragged.from_rows(rows)})
    else:
        dataset = streamed([{"tokens": row} for row in rows])
    with pytest.raises(ValueError, match=naming("tokens", 7, 13, 12)):
        list(dataset.padded_batch(4, {"tokens": [12]}))


@pytest.mark.parametrize("shapes", [[None, None], [], [-2], {"other": [None]}])
def test_padded_shapes_must_fit_the_rows(source, shapes):
    with pytest.raises((ValueError, TypeError), match=r"padded.shape"):
        list(source(ROWS).padded_batch(4, shapes))


@pytest.mark.parametrize("value", [0.5, 2**40, np.nan, "pad", [1, 2]])
def test_a_padding_value_is_never_changed_to_fit(source, value):
    with pytest.raises((ValueError, TypeError), match=r"padding.value"):
        list(source(ROWS).padded_batch(4, padding_values=value))


def test_rows_must_have_the_same_number_of_axes():
    with pytest.raises(ValueError, match=naming("row", 3)):
        list(streamed([np.ones(2)] * 3 + [np.ones((2, 2))]).padded_batch(4))


@pytest.mark.parametrize(
    ("rows", "arguments", "expected"),
    [
        ([["a"], []], ([2],), [[["a", ""]], [["", ""]]]),
        ([[], [1, 2]], ([2], -1), [[[-1, -1]], [[1, 2]]]),
        ([[], [[1, 2]]], ([1, 2],), [[[[0, 0]]], [[[1, 2]]]]),
    ],
)
def test_a_batch_of_empty_lists_is_typed_like_the_others(rows, arguments, expected):
    batches = list(Dataset.from_generator(lambda: rows).padded_batch(1, *arguments))
    assert [batch.tolist() for batch in batches] == expected
    assert batches[0].dtype == batches[1].dtype


# Sides, multiples and truncation


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("side", "multiple", "kept", "width"),
    [("left", 1, None, None), ("right", 4, None, None), ("left", 4, 3, None), ("left", 4, 5, 5)],
)
def test_rows_are_cut_then_rounded_up_then_padded_on_one_side(source, side, multiple, kept, width):
    options = {"padding_side": side, "pad_to_multiple_of": multiple, "truncate_to": kept}
    batches = SOURCES[source](ROWS).padded_batch(4, [width], -1, **options)
    cut = in_fours([row[:kept] for row in ROWS])
    assert_same(list(batches), [padded_on(rows, -1, side, multiple, width) for rows in cut])


@pytest.mark.parametrize("dtype", ["int32", "object"])
def test_lengths_are_those_after_the_cut_and_blank_rows_have_none(dtype):
    rows = stored([np.array(row, dtype) for row in ([1, 2, 3], [4])])
    options = {"lengths": True, "pad_remainder": True, "padding_side": "left", "truncate_to": 2}
    (batch, lengths), _ = rows.padded_batch(3, **options).peek()
    assert (batch.tolist(), lengths.tolist()) == ([[1, 2], [0, 4], [0, 0]], [2, 1, 0])


def test_only_the_first_axis_is_cut_rounded_and_padded_on_the_left():
    rows = [np.ones((3, 1), int), np.ones((1, 3), int)]
    options = {"padding_side": "left", "pad_to_multiple_of": 4, "truncate_to": 2}
    batch = streamed(rows).padded_batch(2, **options).peek()
    assert batch[0].tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0], [1, 0, 0]]
    assert batch[1].tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 0], [1, 1, 1]]


def test_columns_that_do_not_vary_are_left_whole():
    rows = Dataset.from_tensor_slices((Ragged.from_rows(ROWS), np.ones((11, 5)), np.ones((11, 5))))
    options = {"pad_to_multiple_of": 2, "truncate_to": 3, "padding_side": "left"}
    batches = rows.padded_batch(4, (None, None, [None]), **options)
    assert repr(batches).endswith("(int32[None, None], float64[None, 5], float64[None, 4])>")
    mapped = rows.map(lambda *row: row).padded_batch(4, (None, [5], None), **options)
    assert_same(list(mapped), list(batches))
    assert batches.peek()[2].tolist() == [[0, 1, 1, 1]] * 4


@pytest.mark.parametrize(
    "option", [{"padding_side": "start"}, {"pad_to_multiple_of": 0}, {"truncate_to": -1}], ids=str
)
def test_a_bad_option_is_refused_at_once(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        stored(ROWS).padded_batch(2, **option)


@pytest.mark.parametrize("source", SOURCES)
def test_rows_are_cut_to_less_than_their_fixed_length(source):
    batches = SOURCES[source](ROWS).padded_batch(4, [5], truncate_to=2)
    expected = [padded_on(rows, width=5) for rows in in_fours([row[:2] for row in ROWS])]
    assert_same(list(batches), expected)


@pytest.mark.parametrize("stage", ["padded_batch", "batch_by_length"])
@pytest.mark.parametrize("beside_tokens", [False, True])
def test_what_is_cut_does_not_depend_on_the_rows_that_a_process_sees_first(stage, beside_tokens):
    """Some rows have just the padded length, as a vector has."""
    texts = [np.full(length, length) for length in (6, 6, 5, 3, 6, 6, 6, 2)]
    shapes = {"x": [6], "ids": [None]} if beside_tokens else {"x": [6]}
    options = {"padded_shapes": shapes, "truncate_to": 4}
    if stage == "batch_by_length":
        options |= {"pool_size": 2, "size_multiple": 2}

    def build():
        rows = Dataset.range(8).map(lambda row: dict.fromkeys(shapes, texts[row]))
        return getattr(rows, stage)(2, **options)

    expected = padded_on(texts if beside_tokens else [text[:4] for text in texts], width=6)
    assert_same(np.concatenate([batch["x"] for batch in build()]), expected)
    assert_resumes_at_every_step(build)
    for rank in range(2):
        own = [batch["x"] for batch in build().distribute(rank, 2)]
        assert_same(np.concatenate(own), expected[rank::2])


def test_fixed_lengths_of_which_any_could_be_a_vector_are_refused():
    rows = streamed([{"ids": np.ones(7), "vector": np.ones(9)}])
    with pytest.raises(ValueError, match=naming("truncate_to=4", "ids", "vector", "None or 4")):
        rows.padded_batch(1, {"ids": [8], "vector": [9]}, truncate_to=4).peek()
    batch = rows.padded_batch(1, {"ids": [4], "vector": [9]}, truncate_to=4).peek()
    assert_same(batch, {"ids": np.ones((1, 4)), "vector": np.ones((1, 9))})


def test_a_few_rows_may_have_a_first_length_of_one():
    rows = streamed([np.ones(shape) for shape in [(3, 2), (2, 4), (1, 2), (1, 3)]])
    batches = rows.padded_batch(2, pad_to_multiple_of=2)
    assert [(batch.shape, batch.sum()) for batch in batches] == [((2, 4, 4), 14), ((2, 2, 3), 5)]


@pytest.mark.parametrize("tokenize", ["map", "padded_batch", "cast"])
def test_rows_out_of_batches_of_different_widths_vary(tokenize):
    wide = [np.full(6 if n < 4 else 10, n + 1, "int32") for n in range(8)]
    batches = Dataset.range(2).map(lambda n: np.stack(wide[4 * n : 4 * n + 4]))
    rows = (stored(wide).padded_batch(4) if tokenize == "padded_batch" else batches).unbatch()
    rows = rows.cast("int32") if tokenize == "cast" else rows
    for then in (
        lambda each: each.padded_batch(3, truncate_to=3),
        lambda each: each.padded_batch(3, pad_to_multiple_of=4),
        lambda each: each.batch_by_length(2, pool_size=3, lengths=True),
        lambda each: each.pack(16, pool_size=3),
        lambda each: each.pack(7, split=True, pool_size=3),
    ):
        assert_same(list(then(rows)), list(then(stored(wide))))
