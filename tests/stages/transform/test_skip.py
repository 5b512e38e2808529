"""`on_error="skip"`: a row that fails leaves its batch, and no other row moves."""

import itertools
import pickle
import re
import warnings
from functools import partial

import numpy as np
import pytest
from helpers import as_lists, assert_same, naming, ragged_rows, streamed
from pictures import numbered_files
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse
from stage_table import same

from batcher import Batcher, Dataset, Permutation, Ragged, image, read_tfrecord, write_tfrecord

pytestmark = pytest.mark.filterwarnings("ignore:.*it is skipped")

BAD = {0, 5, 6, 13}
SOUND = [row for row in range(14) if row not in BAD]
PIXEL = image.Decode("L"), image.Resize((1, 1))


def unless_in(bad):
    def check(row, *_):
        if row in bad:
            raise KeyError(int(row))
        return np.full((1, 1), row, np.uint8)

    return check


def check(row, *_):
    return unless_in(BAD)(row)


def files(bad):
    return Dataset.from_tensor_slices(numbered_files(14, bad))


# Each gives row i as [[i]]. `batched` is what comes between the rows and the loop.
WAYS = {
    "map": lambda bad, batched: batched(Dataset.range(14).map(unless_in(bad), on_error="skip")),
    "threads": lambda bad, batched: batched(
        Dataset.range(14).random_map(unless_in(bad), seed=0, num_parallel_calls=2, on_error="skip")
    ),
    "images": lambda bad, batched: batched(files(bad).map_images(*PIXEL, on_error="skip")),
    "images of any size": lambda bad, batched: batched(
        files(bad).map_images(PIXEL[0], on_error="skip").map_images(PIXEL[1])
    ),
    "images after map": lambda bad, batched: batched(
        Dataset.range(14)
        .map(unless_in({row for row in bad if row % 2}), on_error="skip")
        .map(partial(file_of, numbered_files(14, bad)))
        .map_images(*PIXEL, on_error="skip")
        .map_images(image.RandomCrop(1), seed=0)
    ),
    "images after batch": lambda bad, batched: batched(files(bad)).map_images(
        *PIXEL, on_error="skip"
    ),
}


def file_of(files, row):
    return files[row.item()]


@pytest.fixture(params=WAYS)
def skipping(request):
    return lambda batched, bad=BAD: WAYS[request.param](bad, batched)


def numbers(batch):
    return batch.ravel().tolist()


def without(bad, rows):
    return [row for row in rows if row not in bad]


def test_the_batch_is_short_and_each_row_is_named_once(skipping):
    batches = skipping(lambda rows: rows.shuffle(seed=0).batch(4))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = list(map(numbers, batches))
    order = Permutation(14, 0)[:].tolist()
    assert got == [without(BAD, order[at : at + 4]) for at in range(0, 14, 4)]
    named = [int(re.search(r"row (\d+)", str(each.message))[1]) for each in caught]
    assert named == [row for row in order if row in BAD]
    assert len(batches) == batches.count() == 4


@pytest.mark.parametrize("bad", [BAD, {0, 1, 2, 3, 12, 13}], ids=["some", "whole batches"])
def test_with_a_mask_the_row_is_blank_where_it_stood(skipping, bad):
    def build():
        return skipping(lambda rows: rows.batch(4, pad_remainder=True), bad)

    values, mask = map(np.concatenate, zip(*build(), strict=True))
    assert mask.tolist() == [row < 14 and row not in bad for row in range(16)]
    assert numbers(values) == (np.arange(16) * mask).tolist()
    assert_resumes_at_every_step(build)


def test_every_rank_takes_every_step(skipping):
    for rank in range(4):
        loader = skipping(
            lambda rows, rank=rank: Batcher(rows, 1, pad_last=True, rank=rank, world_size=4)
        )
        rows = range(rank, 16, 4)
        assert [x[mask].ravel().tolist() for x, mask in loader] == [
            without({*BAD, 14, 15}, [row]) for row in rows
        ]


def test_a_batch_of_which_nothing_is_left_raises_after_those_before(skipping):
    loop = iter(skipping(lambda rows: rows.batch(2), {1, 4, 5}))
    assert [numbers(next(loop)), numbers(next(loop))] == [[0], [2, 3]]
    with pytest.raises((KeyError, ValueError), match="4"):
        next(loop)


def test_if_no_row_at_all_is_sound_a_loop_ends_with_the_error(monkeypatch):
    monkeypatch.setattr("batcher._stages.order.skip_failed.MOST_FAILURES_IN_A_ROW", 50)
    rows = Dataset.range(3).map(unless_in(range(3)), on_error="skip").repeat()
    for dataset, words in [
        (rows, "gave up"),
        (rows.batch(2), "pad_last"),
        (rows.batch(2, pad_remainder=True), "no row was found"),
    ]:
        with pytest.raises(KeyError) as caught:
            dataset.peek()
        assert words in caught.value.__notes__[-1]


@pytest.mark.parametrize("steps", [PIXEL, PIXEL[:1]], ids=["one size", "any size"])
@pytest.mark.parametrize("batch", [Dataset.batch, Dataset.padded_batch])
def test_a_blank_batch_reads_no_row_of_a_stream_twice(steps, batch):
    queue = zip(numbered_files(85, {24, 36})[::12], itertools.count())
    batches = batch(Dataset.from_generator(lambda: queue), 2, pad_remainder=True)
    decoded = batches.map_images(*steps, column=0, on_error="skip")
    assert [rows[mask].tolist() for (_, rows), mask in decoded] == [[0, 1], [], [4, 5], [6, 7]]


def test_ranks_that_would_skip_different_rows_are_refused():
    rows = streamed(range(9)).random_map(check, on_error="skip")
    with pytest.raises(ValueError, match=naming("random_map", "seed")):
        rows.batch(4).distribute(0, 2)


def test_places_are_kept_through_the_stages_that_only_choose_rows(skipping):
    def batched(rows):
        rows = rows.concatenate(rows.select([1, 0, 2]).take(2)).skip(1)
        return Dataset.mix([rows, rows.shard(2, 0)]).shuffle(seed=1).repeat(2).batch(7)

    expected = [without(BAD, batch) for batch in as_lists(batched(Dataset.range(14)))]
    assert list(map(numbers, skipping(batched))) == expected


def test_a_cast_on_either_side_of_batch(skipping):
    expected = [[2 * row for row in without(BAD, rows)] for rows in (range(7), range(7, 14))]
    after = skipping(lambda rows: rows.batch(7)).cast("f4", scale=2)
    assert list(map(numbers, after)) == expected
    before = files(BAD).map_images(*PIXEL, on_error="skip").cast("f4", scale=2)
    assert list(map(numbers, before.batch(7))) == expected
    assert [row.item() for row in before] == [*expected[0], *expected[1]]


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("place", ["before", "after", "after padding", "after cache"])
def test_every_column_loses_the_row(place, pad):
    tokens = Ragged.from_rows([[row] * 2 for row in range(14)])
    data = numbered_files(14, BAD), tokens, list("abcdefghijklmn"), sparse.csr_array(np.eye(14))
    rows = Dataset.from_tensor_slices(data)

    def decoded(dataset):
        return dataset.map_images(*PIXEL, column=0, on_error="skip")

    batch = Dataset.padded_batch if place == "after padding" else Dataset.batch
    if place == "before":
        element = batch(decoded(rows), 16, pad_remainder=pad).peek()
    else:
        batches = batch(rows, 16, pad_remainder=pad)
        element = decoded(batches.cache() if place == "after cache" else batches).peek()
    (pixels, tokens, letters, matrix), mask = element if pad else (element, np.ones(10, bool))
    assert numbers(pixels[mask]) == matrix.toarray()[mask].argmax(axis=1).tolist() == SOUND
    assert letters[mask].tolist() == [data[2][row] for row in SOUND]
    assert set(letters[~mask]) <= {""}
    tokens = tokens if place == "after padding" else tokens.to_dense()
    assert tokens[mask].tolist() == [[row] * 2 for row in SOUND]
    assert not tokens[~mask].any()


def test_a_padded_batch_is_as_wide_as_its_sound_rows():
    rows = Dataset.range(4, 8).map(lambda n: [check(n).item()] * n, on_error="skip")
    assert rows.padded_batch(3).peek().tolist() == [[4] * 4]
    (tokens, lengths), mask = rows.padded_batch(4, [None], lengths=True, pad_remainder=True).peek()
    assert (lengths.tolist(), mask.tolist()) == ([4, 0, 0, 7], [True, False, False, True])
    assert tokens.sum(axis=1).tolist() == [16, 0, 0, 49]


def test_ragged_rows_that_are_alike_by_chance_stay_ragged():
    data = numbered_files(14, BAD), Ragged.from_rows([[row] for row in range(14)])
    rows = Dataset.from_tensor_slices(data).map_images(*PIXEL, column=0, on_error="skip")
    _, tokens = rows.concatenate(rows).shuffle(1).batch(3).peek()
    assert as_lists(ragged_rows(tokens)) == [[1], [2], [3]]


ELSEWHERE = {
    "the end": lambda rows: rows,
    "a buffer": lambda rows: rows.shuffle(3, seed=0).batch(4),
    "cache": lambda rows: rows.cache().batch(4),
    "prefetch": lambda rows: rows.prefetch(2).batch(4),
    "filter": lambda rows: rows.filter(lambda row: row.item() != 2).batch(4),
    "pack": lambda rows: rows.map(np.ravel).pack(4),
    "batch_by_length": lambda rows: rows.map(np.ravel).batch_by_length(4, pool_size=4),
    "unbatch": lambda rows: rows.unbatch().batch(4),
}


@pytest.mark.parametrize("way", ["map", "images"])
@pytest.mark.parametrize("where", ELSEWHERE)
def test_anywhere_else_the_row_is_left_out_as_by_filter(where, way):
    def build():
        return WAYS[way](BAD, ELSEWHERE[where])

    expected = list(ELSEWHERE[where](streamed([check(row) for row in SOUND])))
    with pytest.warns(UserWarning, match="it is skipped") as caught:
        assert_same(list(build()), expected)
    assert len(caught) == len(BAD)
    assert build().count() == len(expected)
    assert_resumes_at_every_step(build)


def test_a_stream_fills_its_batches_and_has_no_length():
    def build():
        return streamed(range(14)).map(check, on_error="skip").batch(4)

    assert list(map(numbers, build())) == [SOUND[:4], SOUND[4:8], SOUND[8:]]
    assert_same(list(pickle.loads(pickle.dumps(build()))), list(build()))
    assert_resumes_at_every_step(build)
    with pytest.raises(TypeError, match="count"):
        len(Dataset.range(14).repeat(2).map(check, on_error="skip"))


def test_a_function_of_batches_skips_whole_batches():
    batches = (
        Dataset.range(14).batch(3).map(lambda batch: batch // check(batch[0]), on_error="skip")
    )
    with pytest.warns(UserWarning, match=naming("batch [02]", "rows [06]")):
        assert len(list(batches)) == 3


def test_arrays_and_files_have_only_the_sound_rows(tmp_path):
    rows = Dataset.range(14).map(lambda row: {"n": check(row).item()}, on_error="skip")
    assert rows.to_arrays()["n"].tolist() == rows.batch(4).to_arrays()["n"].tolist() == SOUND
    write_tfrecord(tmp_path / "rows", rows)
    assert len(read_tfrecord(tmp_path / "rows")) == len(SOUND)


def test_resuming_calls_the_function_for_no_earlier_row():
    def build(seen):
        rows = Dataset.range(10**12).map(
            lambda row: seen.append(row) or check(row), on_error="skip"
        )
        return rows.batch(4)

    seen = []
    assert numbers(loaded(saved_after(3, build([])), build(seen)).peek()) == [12, 14, 15]
    assert min(seen) == 12


@pytest.mark.parametrize("source", [Dataset.from_tensor_slices, streamed])
def test_a_run_that_stopped_at_an_error_resumes_skipping_it(source):
    def build(on_error):
        return source(range(1, 9)).map(check, on_error=on_error).batch(4)

    stopped = build("raise")
    with pytest.raises(KeyError):
        list(stopped)
    assert list(map(numbers, loaded(stopped.state_dict(), build("skip")))) == [[7, 8]]


def test_zip_and_windows_refuse_rows_that_may_be_left_out():
    rows = Dataset.range(14).map(check, on_error="skip")
    after_batch = files(BAD).batch(2).map_images(*PIXEL, on_error="skip")
    for each in rows, rows.map(same), rows.shuffle(2), rows.batch(2), rows.cache(), after_batch:
        with pytest.raises(ValueError, match=naming("input 1", "on_error", "paired")):
            Dataset.range(1).repeat().zip(each)
    masked = rows.batch(2, pad_remainder=True)
    assert len(list(masked.zip(masked))) == 7
    with pytest.raises(ValueError, match=naming("on_error", "cache")):
        rows.windows(2)
    with pytest.raises(ValueError, match="second batch"):
        files(BAD).batch(2).batch(2).map_images(*PIXEL, on_error="skip")


def test_only_errors_are_skipped_and_only_when_asked():
    def interrupted(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Dataset.range(3).map(interrupted, on_error="skip").batch(2).peek()
    with pytest.raises(KeyError):
        list(Dataset.range(14).map(same, on_error="skip").map(check).batch(4))
    with pytest.raises(ValueError, match=naming("on_error", "raise", "skip", "ignore")):
        Dataset.range(3).map(same, on_error="ignore")
