"""`pack`, against a plain-Python model."""

import random

import numpy as np
import pytest
from helpers import assert_same, naming, streamed
from resuming import assert_resumes_at_every_step, loaded, saved_after
from sequence_models import SOURCES, packed_rows, random_texts, stored, texts_of

from batcher import Dataset, Ragged

TEXTS = random_texts(43, 9)
both_ways = pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])


def batches_of(rows, size):
    groups = (rows[at : at + size] for at in range(0, len(rows), size))
    return [tuple(map(np.stack, zip(*group, strict=True))) for group in groups]


@both_ways
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("seed", range(4))
def test_every_source_gives_the_rows_of_the_model(source, split, seed):
    rng = random.Random(seed)
    length, pool_size, kept = rng.choice(
        [(1, 3, 1), (8, 1, 8), (12, 5, None), (40, 7, 9), (12, 999, None)][seed:]
    )
    texts = random_texts(rng.randrange(40, 90), 30 if split else 12, seed)
    packed = SOURCES[source](texts).pack(
        length, split=split, pool_size=pool_size, padding_values=-7, truncate_to=kept
    )
    expected = packed_rows([text[:kept] for text in texts], length, split, pool_size, -7)
    assert_same(list(packed), expected)
    assert_same(list(packed.batch(3)), batches_of(expected, 3))
    assert packed.count() == len(expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_large_pool_is_fitted_as_by_best_fit_decreasing(seed):
    texts = random_texts(400, [20, 100, 3000, 64, 7][seed], seed)
    length = [20, 128, 4096, 64, 16][seed]
    assert_same(list(stored(texts).pack(length)), packed_rows(texts, length))


@both_ways
@pytest.mark.parametrize("threads", [0, 3])
def test_a_long_pass_has_every_token_once_in_its_place(split, threads):
    lengths = np.random.default_rng(0).lognormal(2, 1, 80_000).astype(int).clip(0, 128)
    offsets = np.cumsum([0, *lengths])
    tokens = Ragged(np.arange(1, offsets[-1] + 1, dtype="int32"), offsets)
    packed = Dataset.from_tensor_slices(tokens).shuffle(seed=0).pack(128, split=split)
    data, segments, positions = map(
        np.concatenate, zip(*packed.batch(50, num_threads=threads), strict=True)
    )
    assert np.array_equal(np.sort(data[segments > 0]), tokens.values)
    assert not data[segments == 0].any()
    assert (segments > 0).mean() > 0.998
    begins = np.isin(data, offsets + 1)
    begins[:, 0] |= split
    assert np.array_equal(segments, begins.cumsum(axis=1) * (data > 0))
    assert np.array_equal(positions == 0, begins | (data == 0))
    goes_on = positions[:, 1:] > 0
    assert (np.diff(data)[goes_on] == 1).all()
    assert (np.diff(positions)[goes_on] == 1).all()


@both_ways
@pytest.mark.parametrize("is_stored", [True, False])
def test_columns_keep_their_structure_dtypes_and_padding(split, is_stored):
    columns = {
        "ids": TEXTS,
        "labels": [text.astype("int16") for text in TEXTS],
        "weights": [text / 2 for text in TEXTS],
        "words": [text.astype(str).astype(object) for text in TEXTS],
    }
    rows = streamed(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )
    if is_stored:
        rows = Dataset.from_tensor_slices({k: Ragged.from_rows(v) for k, v in columns.items()})
    packed = rows.pack(16, split=split, pool_size=9, padding_values={"labels": -100})
    data = packed.to_arrays()[0]
    for (key, texts), fill in zip(columns.items(), [0, -100, 0, ""], strict=True):
        assert_same(data[key], np.stack([row[0] for row in packed_rows(texts, 16, split, 9, fill)]))


@pytest.mark.parametrize("source", ["stored", "cast by numpy"])
def test_later_stages_take_packed_rows_as_any_others(source):
    def packed():
        return SOURCES[source](TEXTS).pack(16, pool_size=6, padding_values=-1)

    rows = packed_rows(TEXTS, 16, pool_size=6, fill=-1)
    for then in (
        lambda each: each.shuffle(5, seed=0).batch(4),
        lambda each: each.batch(100, pad_remainder=True),
        lambda each: each.cast("float32", column=0, scale=2).batch(4),
        lambda each: each.shard(3, 1).cache().shuffle(seed=0),
        lambda each: Dataset.mix([each, each.skip(2)], [1, 2]).batch(5),
        lambda each: each.concatenate(each.cache()).batch(4),
        lambda each: each.zip(Dataset.range(3).repeat()).batch(4).prefetch(2),
    ):
        assert_same(
            list(then(packed())), list(then(Dataset.from_tensor_slices(batches_of(rows, 99)[0])))
        )


def test_packed_rows_of_other_widths_or_padding_are_not_joined_as_one_kind():
    rows = stored(TEXTS)
    first, second = (rows.pack(16, padding_values=fill) for fill in (-1, -2))
    expected = [row for fill in (-1, -2) for row in packed_rows(TEXTS, 16, fill=fill)]
    assert_same(list(first.concatenate(second).batch(5)), batches_of(expected, 5))


def mixed():
    corpora = [stored(TEXTS[:9]), stored(TEXTS[9:])]
    return Dataset.mix([each.shuffle(seed=0).repeat() for each in corpora], [2, 1])


CHAINS = {
    "shuffled": lambda split: stored(TEXTS).shuffle(seed=0).pack(16, split=split, pool_size=7),
    "repeated": lambda split: CHAINS["shuffled"](split).batch(3).repeat(2),
    "mixed": lambda split: mixed().pack(12, split=split, pool_size=10).batch(2).take(15),
    "streamed": lambda split: streamed(TEXTS).pack(30, split=split, pool_size=4),
    "drawn": lambda split: CHAINS["shuffled"](split).random_map(
        lambda *row: row[-1].random(), seed=0
    ),
    "empty pools": lambda split: stored(texts_of([3, 0, 0, 0, 0, 4, 4, 0, 0, 0])).pack(
        4, split=split, pool_size=2
    ),
}


@both_ways
@pytest.mark.parametrize("chain", CHAINS)
def test_it_resumes_at_every_step(chain, split):
    assert_resumes_at_every_step(lambda: CHAINS[chain](split))


@pytest.mark.parametrize("source", ["stored", "generated"])
def test_it_resumes_inside_a_row_that_fills_many_and_under_another_pool_size(source):
    texts = texts_of([2, 37, 0, 1, 24, 3])
    assert_resumes_at_every_step(lambda: SOURCES[source](texts).pack(4, split=True, pool_size=2))
    state = saved_after(5, SOURCES[source](texts).pack(4, split=True, pool_size=2))
    resumed = loaded(state, SOURCES[source](texts).pack(4, split=True))
    assert_same(list(resumed), packed_rows(texts, 4, split=True)[5:])


def test_one_row_of_a_trillion_tokens_is_split_without_being_read():
    corpus = Ragged(np.broadcast_to(np.uint16(7), 10**12), [0, 10**12])
    packed = Dataset.from_tensor_slices(corpus).pack(1000, split=True)
    assert packed.count() == 10**9
    assert packed.skip(10**9 - 1).peek()[0].tolist() == [7] * 1000


@both_ways
def test_ranks_resume_on_another_world_size_and_batch_size(split):
    def ranks(world_size, size):
        def whole():
            return mixed().pack(12, split=split, pool_size=10).batch(size)

        return [whole().distribute(rank, world_size) for rank in range(world_size)]

    def rows(datasets, steps):
        return [
            row.tolist()
            for step in zip(*datasets, range(steps), strict=False)
            for batch in step[:-1]
            for row in batch[0]
        ]

    expected = rows(ranks(1, 1), 60)
    assert rows(ranks(4, 4), 15) == expected
    for step in range(1, 10):
        state = saved_after(step, ranks(4, 4)[3])
        assert rows([loaded(state, each) for each in ranks(3, 6)], 4) == expected[4 * step :][:24]


@both_ways
@pytest.mark.parametrize("source", ["stored", "generated"])
def test_columns_of_different_lengths_are_named_after_the_rows_before(split, source):
    first, second = (texts_of([2] * 13 + [length] + [2] * 9) for length in (3, 4))
    rows, seen = SOURCES[source](first).zip(SOURCES[source](second)), []
    if source == "stored":
        rows = Dataset.from_tensor_slices((Ragged.from_rows(first), Ragged.from_rows(second)))
    with pytest.raises(ValueError, match=r"row 13 data\[0\] has 3 values and data\[1\] has 4"):
        seen.extend(rows.pack(4, split=split, pool_size=4, truncate_to=2))
    assert len(seen) == 6


def test_a_row_that_is_too_long_is_named_by_its_number_in_the_source():
    rows = stored(texts_of([2, 3, 9, 1])).shuffle(seed=3)
    with pytest.raises(ValueError, match=naming("row 2", "9", "8", "split=True", "truncate_to")):
        list(rows.pack(8))


@both_ways
@pytest.mark.parametrize(
    "other",
    [np.arange(43), np.ones((43, 2)), Ragged(np.ones((43, 2)), range(44))],
    ids=["scalar", "dense", "two axes"],
)
def test_a_column_that_is_not_of_tokens_is_refused(other, split):
    rows = Dataset.from_tensor_slices({"ids": Ragged.from_rows(TEXTS), "other": other})
    with pytest.raises(ValueError, match=naming("other", "leave out labels")):
        rows.pack(16, split=split)
    with pytest.raises(ValueError, match=naming("other", "leave")):
        list(rows.map(dict).pack(16, split=split))


@both_ways
@pytest.mark.parametrize("before", [[], [[1]]], ids=["alone", "after a token"])
def test_an_endless_input_of_empty_rows_is_refused(before, split):
    empty = Dataset.from_tensor_slices(Ragged(np.zeros(0, int), np.zeros(5001, int))).repeat()
    rows = stored(before).concatenate(empty) if before else empty
    with pytest.raises(ValueError, match=naming("empty rows", "without end")):
        list(rows.pack(32, split=split))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"length": 0}, ValueError),
        ({"length": 2**31}, ValueError),
        ({"split": "yes"}, TypeError),
        ({"pool_size": 0}, ValueError),
        ({"truncate_to": 0}, ValueError),
    ],
    ids=str,
)
def test_bad_arguments_are_refused_at_once(options, error):
    with pytest.raises(error, match=next(iter(options))):
        stored(TEXTS).pack(**{"length": 16} | options)


@both_ways
def test_it_has_a_spec_but_no_len_and_nothing_for_no_tokens(split):
    packed = stored(TEXTS).pack(16, split=split)
    assert repr(packed).endswith("of (int32[16], int32[16], int32[16])>")
    with pytest.raises(TypeError, match=naming("pack", "count")):
        len(packed)
    assert list(stored(texts_of([0, 0])).pack(4, split=split)) == []
    assert list(streamed([[], []]).pack(4, split=split)) == []
    late = streamed([[], [], [5, 6], [], [], [7]]).pack(4, split=split, pool_size=2)
    assert [token for row in late for token in row[0].tolist() if token] == [5, 6, 7]
