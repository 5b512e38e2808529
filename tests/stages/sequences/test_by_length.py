"""`batch_by_length`, against a plain-Python model."""

import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_fresh, assert_same, naming, streamed
from resuming import assert_resumes_at_every_step, loaded, saved_after
from sequence_models import SOURCES, groups_by_length, padded, random_texts, stored, texts_of

from batcher import Dataset, Ragged, read_parquet

TEXTS = random_texts(43, 9)


def numbered(texts):
    return Dataset.from_tensor_slices((range(len(texts)), Ragged.from_rows(texts)))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("seed", range(6))
def test_every_source_gives_the_batches_of_the_model(source, seed):
    rng = random.Random(seed)
    texts = random_texts(rng.randrange(30, 90), rng.choice([1, 5, 20]), seed)
    multiple, rounding = rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 4])
    side, kept = rng.choice(["left", "right"]), rng.choice([None, 7])
    limits = rng.choice([(7, None), (None, 64), (5, 60)])
    pooling = {"pool_size": rng.choice([1, 8, 25, 1000]), "size_multiple": multiple}
    batches = SOURCES[source](texts).batch_by_length(
        limits[0],
        max_tokens=limits[1],
        **pooling,
        padding_values=-1,
        lengths=True,
        padding_side=side,
        pad_to_multiple_of=rounding,
        truncate_to=kept,
    )
    cut = [text[:kept] for text in texts]
    lengths = np.array(list(map(len, cut)))
    groups, rest = groups_by_length(lengths, *limits, **pooling, width=lambda n: n + -n % rounding)
    expected = [
        (padded([cut[row] for row in rows], -1, side, rounding), lengths[rows])
        for rows in filter(None, [*groups, rest])
    ]
    assert_same(list(batches), expected)
    assert batches.count() == len(expected)


@pytest.mark.parametrize("threads", [0, 3])
def test_a_long_pass_has_every_row_once_within_its_limits(threads):
    """It is long enough for threads, and its lengths have two digits in the radix sort."""
    lengths = np.random.default_rng(0).lognormal(2, 1.5, 70_000).astype(int).clip(0, 3000)
    tokens = Ragged(np.arange(1, lengths.sum() + 1, dtype="int32"), np.cumsum([0, *lengths]))
    wide = np.arange(len(tokens) * 9.0).reshape(-1, 9)
    rows = Dataset.from_tensor_slices((range(len(tokens)), tokens, wide)).shuffle(seed=0)
    seen = []
    for numbers, batch, beside in rows.batch_by_length(
        500, max_tokens=6000, pool_size=5000, num_threads=threads
    ):
        assert len(batch) <= 500
        assert batch.size <= 6000
        assert (np.diff(lengths[numbers]) <= 0).all()
        assert np.array_equal(batch, tokens[numbers].to_dense())
        assert np.array_equal(beside, wide[numbers])
        assert_fresh(beside, wide)
        seen += numbers.tolist()
    assert sorted(seen) == list(range(len(tokens)))


def test_a_shuffle_before_it_shuffles_the_batches():
    batches = stored(texts_of([n % 50 + 1 for n in range(500)])).shuffle(seed=0).batch_by_length(10)
    first, second = ([batch.shape[1] for batch in batches] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(1, 51))
    assert first != second
    assert abs(np.corrcoef(first, range(50))[0, 1]) < 0.5


def test_the_rows_left_over_come_last_and_are_dropped_or_padded():
    options = {"batch_size": 8, "pool_size": 10, "size_multiple": 4}
    groups, rest = groups_by_length(list(map(len, TEXTS)), **options)
    assert len(rest) == 3

    def batches(**remainder):
        return list(numbered(TEXTS).batch_by_length(**options, **remainder))

    assert [rows.tolist() for rows, _ in batches()] == [*groups, rest]
    assert [rows.tolist() for rows, _ in batches(drop_remainder=True)] == groups
    *full, ((rows, tokens), mask) = batches(pad_remainder=True)
    assert [(rows.tolist(), mask.all()) for (rows, _), mask in full] == [(g, True) for g in groups]
    assert (rows.tolist(), mask.tolist()) == ([*rest, 0], [True, True, True, False])
    assert_same(tokens, padded([*(TEXTS[row] for row in rest), TEXTS[0][:0]]))


@pytest.mark.parametrize("source", [Dataset.from_tensor_slices, streamed])
def test_the_column_is_the_first_that_is_free_to_vary_or_the_one_named(source):
    rows = [
        {"fixed": np.zeros(2), "a": np.ones(n, int), "b": np.ones(5 - n, int)} for n in (1, 4, 2, 3)
    ]
    if source is not streamed:
        rows = {key: Ragged.from_rows([row[key] for row in rows]) for key in rows[0]}

    def shapes(**options):
        batches = source(rows).batch_by_length(2, padded_shapes={"fixed": [2]}, **options)
        return [(batch["a"].sum(axis=1).tolist(), batch["fixed"].shape) for batch in batches]

    assert shapes() == [([4, 3], (2, 2)), ([2, 1], (2, 2))]
    assert shapes(column="b") == [([1, 2], (2, 2)), ([3, 4], (2, 2))]


def test_a_fixed_shape_counts_against_the_budget():
    batches = stored(TEXTS).batch_by_length(max_tokens=50, padded_shapes=[10])
    assert sorted(batch.shape for batch in batches) == [(3, 10), *[(5, 10)] * 8]


def test_rows_with_further_axes_are_sorted_and_counted_by_their_first():
    rows = [np.ones((n, 1 + n % 3)) for n in (1, 6, 2, 5)]
    batches = streamed(rows).batch_by_length(max_tokens=12)
    assert [(batch.shape, batch.sum()) for batch in batches] == [((2, 6, 3), 21), ((2, 2, 3), 8)]


CHAINS = {
    "shuffled": lambda: stored(TEXTS).shuffle(seed=0).batch_by_length(max_tokens=24, pool_size=10),
    "repeated after": lambda: CHAINS["shuffled"]().repeat(2),
    "repeated before": lambda: (
        stored(TEXTS[:7]).shuffle(seed=0).repeat(5).batch_by_length(4, pool_size=9)
    ),
    "with a leftover": lambda: stored(TEXTS).batch_by_length(
        8, pool_size=20, size_multiple=4, pad_remainder=True
    ),
    "mixed": lambda: (
        Dataset.mix(
            [
                stored(TEXTS[:9]).shuffle(seed=0).repeat(),
                stored(TEXTS[9:]).shuffle(seed=1).repeat(),
            ],
            [2, 1],
        )
        .batch_by_length(max_tokens=30, pool_size=11)
        .take(25)
    ),
    "streamed": lambda: streamed(TEXTS).batch_by_length(3, pool_size=10).prefetch(2),
    "buffered": lambda: CHAINS["shuffled"]().shard(2, 1).shuffle(4, seed=2),
}


@pytest.mark.parametrize("build", CHAINS.values(), ids=CHAINS)
def test_it_resumes_at_every_step(build):
    assert_resumes_at_every_step(build)


@pytest.mark.parametrize("remainder", ["drop_remainder", "pad_remainder"])
@pytest.mark.parametrize("source", ["stored", "mapped"])
def test_ranks_take_equal_steps_and_resume_on_another_world_size(remainder, source):
    def ranks(world_size):
        def whole():
            rows = SOURCES[source](TEXTS).shuffle(seed=0)
            return rows.batch_by_length(
                max_tokens=60, pool_size=18, size_multiple=6, **{remainder: True}
            )

        return [whole().distribute(rank, world_size) for rank in range(world_size)]

    def steps(datasets):
        def rows(element):
            batch = element[0][element[1]] if remainder == "pad_remainder" else element
            return [row[row > 0].tolist() for row in batch]

        return [
            [row for each in step for row in rows(each)] for step in zip(*datasets, strict=True)
        ]

    expected = steps(ranks(1))
    assert sum(map(len, expected)) == (43 if remainder == "pad_remainder" else 42)
    assert steps(ranks(6)) == expected
    for step in range(1, len(expected)):
        state = saved_after(step, ranks(3)[1])
        assert steps([loaded(state, each) for each in ranks(2)]) == expected[step:]


def test_ranks_that_could_not_share_a_batch_are_refused():
    with pytest.raises(ValueError, match=naming("4 ranks", "size_multiple")):
        stored(TEXTS).batch_by_length(12, size_multiple=6).distribute(0, 4)
    too_few = naming("1 row", "2 ranks", "drop_remainder")
    with pytest.raises(ValueError, match=too_few):
        stored(TEXTS).batch_by_length(4, size_multiple=2).distribute(0, 2)
    with pytest.raises(ValueError, match=too_few):
        list(streamed(TEXTS).batch_by_length(4, size_multiple=2).distribute(0, 2))
    parts = [stored(TEXTS).batch_by_length(4, size_multiple=4).distribute(n, 2) for n in (0, 1)]
    assert [len(list(part)[-1]) for part in parts] == [2, 1]


@pytest.mark.parametrize("source", ["stored", "generated"])
def test_a_row_that_cannot_fit_is_named_after_the_pools_before_it(source):
    rows, seen = SOURCES[source](texts_of([2] * 13 + [6] + [2] * 9)), []
    with pytest.raises(ValueError, match=naming("row 13", "12", "max_tokens=10", "truncate_to")):
        seen.extend(rows.batch_by_length(max_tokens=10, size_multiple=2, pool_size=4))
    assert sum(map(len, seen)) == 12


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, ValueError, ["batch_size", "max_tokens"]),
        ({"max_tokens": 0}, ValueError, ["max_tokens"]),
        ({"batch_size": 2.5}, TypeError, ["batch_size"]),
        ({"batch_size": 3, "size_multiple": 4}, ValueError, ["batch_size", "size_multiple"]),
        ({"batch_size": 3, "pool_size": 0}, ValueError, ["pool_size"]),
        ({"batch_size": 3, "column": 2}, ValueError, ["column", "0, 1"]),
        ({"batch_size": 3, "column": 0}, ValueError, ["do not vary"]),
        ({"batch_size": 3, "padding_side": "up"}, ValueError, ["padding_side", "left"]),
        ({"batch_size": 3, "drop_remainder": True, "pad_remainder": True}, ValueError, ["both"]),
    ],
)
def test_bad_arguments_are_refused_at_once(options, error, words):
    with pytest.raises(error, match=naming(*words)):
        numbered(TEXTS).batch_by_length(**options)


def test_it_needs_rows_that_vary_and_has_no_len():
    with pytest.raises(ValueError, match=naming("Ragged", "use batch")):
        Dataset.from_tensor_slices(np.ones((4, 3))).batch_by_length(2)
    with pytest.raises(TypeError, match=naming("batch_by_length", "count")):
        len(stored(TEXTS).batch_by_length(2))
    assert list(stored(TEXTS).take(0).batch_by_length(2)) == []


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": 41},
        {"batch_size": 9},
        {"pool_size": 9},
        {"size_multiple": 2},
        {"truncate_to": 5},
        {"pad_to_multiple_of": 2},
        {"padded_shapes": [9]},
    ],
    ids=str,
)
def test_a_state_does_not_load_where_the_batches_would_differ(change):
    state = saved_after(2, stored(TEXTS).batch_by_length(max_tokens=40))
    with pytest.raises(ValueError, match="another chain"):
        loaded(state, stored(TEXTS).batch_by_length(**{"max_tokens": 40} | change))


def test_a_rank_with_only_blank_rows_gets_a_length_that_a_model_takes():
    options = {"size_multiple": 4, "pad_remainder": True, "pad_to_multiple_of": 2, "lengths": True}
    *_, last = stored(texts_of([3] * 5)).batch_by_length(4, **options).distribute(1, 2)
    assert_same(last, ((np.zeros((2, 2), "int32"), np.zeros(2, int)), np.zeros(2, bool)))


@pytest.mark.parametrize("source", ["stored", "mapped"])
def test_a_fixed_shape_still_has_lengths(source):
    batches = SOURCES[source](texts_of([1, 3])).batch_by_length(2, padded_shapes=[4], lengths=True)
    assert batches.peek()[1].tolist() == [3, 1]


def test_a_default_column_that_does_not_vary_is_warned_of():
    rows = streamed([{"one_hot": np.eye(3)[0], "ids": text} for text in random_texts(70, 9)])
    with pytest.warns(UserWarning, match=naming("one_hot", "ids", "column")):
        rows.batch_by_length(max_tokens=30).peek()
    assert rows.batch_by_length(max_tokens=30, column="ids").peek()["ids"].size <= 30


def test_a_default_column_of_messages_is_warned_of():
    lengths = [5, 9, 7]
    ids, words = ([[value] * n for n in lengths] for value in (1, "word"))
    chat = pa.table({"messages": [[{"role": "user"}] * 2] * 3, "ids": ids})
    with pytest.warns(UserWarning, match=naming("messages", "ids", "column")):
        Dataset.from_table(chat).batch_by_length(max_tokens=10).peek()
    tagged = Dataset.from_table(pa.table({"words": words, "ids": ids}))
    assert [batch["ids"].size for batch in tagged.batch_by_length(max_tokens=10)] == lengths


def vectors_of(size, count=43):
    return pa.array([range(1, size + 1)] * count, pa.list_(pa.float64(), size))


WITH_VECTORS = {
    "table": lambda table, _: Dataset.from_table(table),
    "parquet": lambda _, path: read_parquet(path),
    "streamed parquet": lambda _, path: read_parquet(path, stream=True),
    "columns": lambda table, _: Dataset.from_tensor_slices(
        {name: table[name] for name in table.column_names}
    ),
}
THEN = {
    "as it is": lambda rows: rows,
    "cached": lambda rows: rows.cache(),
    "pickled": lambda rows: pickle.loads(pickle.dumps(rows)),
    "cached and pickled": lambda rows: pickle.loads(pickle.dumps(rows.cache())),
    "concatenated": lambda rows: rows.take(9).concatenate(rows.skip(9)),
}


@pytest.mark.parametrize("then", THEN.values(), ids=THEN)
@pytest.mark.parametrize("form", WITH_VECTORS.values(), ids=WITH_VECTORS)
def test_an_arrow_list_of_a_fixed_size_does_not_vary(form, then, tmp_path):
    pq.write_table(table := pa.table({"vector": vectors_of(5), "ids": TEXTS}), tmp_path / "t", 10)
    rows = then(form(table, tmp_path / "t"))
    options = {"truncate_to": 3, "pad_to_multiple_of": 2}
    batches = list(rows.batch_by_length(max_tokens=20, **options))
    expected = stored(TEXTS).batch_by_length(max_tokens=20, **options)
    assert_same([batch["ids"] for batch in batches], list(expected))
    for batch in [*batches, *rows.padded_batch(7, **options)]:
        assert batch["vector"].tolist() == [[1, 2, 3, 4, 5]] * len(batch["ids"])


@pytest.mark.parametrize("combine", [Dataset.concatenate, lambda *both: Dataset.mix(both)])
def test_combined_lists_vary_only_if_their_sizes_differ(combine):
    tables = [{"same": vectors_of(5, 4), "other": vectors_of(size, 4)} for size in (5, 7)]
    rows = combine(*(Dataset.from_table(pa.table(table)) for table in tables))
    batches = list(rows.padded_batch(2, truncate_to=3))
    expected = {"same": np.tile([1.0, 2, 3, 4, 5], (2, 1)), "other": np.tile([1.0, 2, 3], (2, 1))}
    assert_same(batches, [expected] * 4)


def test_the_rows_of_a_tokenizer_with_an_axis_too_many_are_warned_of():
    with pytest.warns(UserWarning, match=naming("return_tensors", "first axis")):
        streamed([text[None] for text in TEXTS]).batch_by_length(max_tokens=30).peek()


@pytest.mark.parametrize("rank", range(2))
@pytest.mark.parametrize("source", ["stored", "mapped"])
def test_a_row_past_its_fixed_length_is_an_error_on_every_rank(source, rank):
    rows = SOURCES[source](texts_of([3, 9, 2, 1]))
    batches = rows.batch_by_length(2, size_multiple=2, padded_shapes=[4]).distribute(rank, 2)
    with pytest.raises(ValueError, match=naming("9", "row 1", "truncate_to")):
        batches.peek()


def test_a_budget_below_the_rounding_names_it():
    with pytest.raises(ValueError, match=naming("max_tokens=5", "pad_to_multiple_of")):
        stored(TEXTS).batch_by_length(max_tokens=5, pad_to_multiple_of=8).peek()


def test_empty_rows_without_end_still_come():
    rows = Dataset.from_tensor_slices(Ragged(np.zeros(0, int), np.zeros(5001, int))).repeat()
    assert [batch.shape for batch in rows.batch_by_length(4096).take(40)] == [(4096, 0)] * 40
