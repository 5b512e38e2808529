"""Every kind of column and transform works with resume, ranks, masks and pickle."""

import pickle
from copy import copy

import numpy as np
import pytest
from helpers import assert_same, ragged_rows, streamed, uneven_rows
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse

from batcher import Dataset, Ragged

COUNT = 15
TOKENS = uneven_rows(COUNT)


def shuffled(data, buffer_size=None):
    return Dataset.from_tensor_slices(data).shuffle(buffer_size, seed=0)


def vector(n):
    return np.full(2, n + 1)


def noisy(n, rng):
    return n + rng.random(2)


# Each gives COUNT rows in a new order every epoch, and pickles.
ROWS = {
    "ragged": lambda: shuffled(Ragged.from_rows(TOKENS)),
    "sparse": lambda: shuffled(sparse.csr_array(np.tri(COUNT, k=-1)), 4),
    "cast": lambda: shuffled(np.eye(COUNT, dtype="uint8")).cast("float32", scale=0.1, offset=1),
    "generator": lambda: streamed(range(COUNT)).shuffle(4, seed=0),
    "map": lambda: shuffled(range(COUNT)).map(vector),
    "parallel map": lambda: Dataset.range(COUNT).map(vector, 2).shuffle(seed=0),
    "random_map": lambda: Dataset.range(COUNT).random_map(noisy, seed=0).shuffle(seed=0),
    "streamed random_map": lambda: streamed(range(COUNT)).random_map(noisy, seed=0),
    "filter": lambda: shuffled(range(COUNT + 1)).filter(bool),
    "prefetch": lambda: shuffled(range(COUNT)).prefetch(3),
    "cache": lambda: streamed(range(COUNT)).map(vector).cache().shuffle(seed=0),
}

# Stages that make batches, or follow them.
BATCHES = {
    "padded_batch": lambda: ROWS["ragged"]().padded_batch(4, lengths=True, pad_remainder=True),
    "streamed padded_batch": lambda: streamed(TOKENS).shuffle(4, seed=0).padded_batch(4),
    "cast": lambda: ROWS["map"]().batch(4).distribute(1, 2).cast("float32", offset=0.1),
    "map": lambda: ROWS["map"]().batch(4).map(np.negative, 2).repeat(2),
    "random_map": lambda: ROWS["map"]().batch(4).distribute(1, 2).random_map(noisy, seed=0),
    "filter": lambda: shuffled(range(COUNT)).batch(4).filter(np.all),
    "prefetch": lambda: ROWS["generator"]().batch(4).prefetch(2).repeat(2),
}


@pytest.fixture(params=ROWS)
def rows(request):
    return ROWS[request.param]


def split_up(*batches):
    """The rows of `batches`, as arrays."""
    for batch in batches:
        if isinstance(batch, Ragged):
            yield from ragged_rows(batch)
        else:
            yield from batch.toarray() if sparse.issparse(batch) else batch


def test_rows_resume(rows):
    assert_resumes_at_every_step(lambda: rows().take(5))


def test_a_rank_resumes(rows):
    assert_resumes_at_every_step(
        lambda: rows().batch(6, pad_remainder=True).distribute(1, 2).repeat(2)
    )


@pytest.mark.parametrize("batches", BATCHES)
def test_batches_resume(batches):
    assert_resumes_at_every_step(BATCHES[batches])


def test_a_state_loads_under_another_batch_size_and_world_size(rows):
    state = saved_after(1, rows().batch(6).distribute(1, 3).map(copy))
    rest = loaded(state, rows().batch(4).map(copy).prefetch(1))
    assert_same(list(split_up(*rest)), list(split_up(rows().to_arrays()))[6:])


def test_ranks_share_each_batch(rows):
    ranks = [rows().batch(4).distribute(rank, 3) for rank in range(3)]
    for batch, *parts in zip(rows().batch(4), *ranks, strict=True):
        assert_same(list(split_up(*parts)), list(split_up(batch)))


def test_masks_tell_rows_from_padding_on_every_rank(rows):
    ranks = [rows().batch(12, pad_remainder=True).distribute(rank, 4) for rank in range(4)]
    parts, masks = zip(*[part for step in zip(*ranks, strict=True) for part in step], strict=True)
    found = list(zip(split_up(*parts), np.concatenate(masks), strict=True))
    assert len(found) == 24
    assert_same([row for row, real in found if real], list(split_up(rows().to_arrays())))
    assert not any(row.any() for row, real in found if not real)


@pytest.mark.parametrize("build", [*ROWS.values(), *BATCHES.values()], ids=[*ROWS, *BATCHES])
def test_a_pickle_gives_the_same_next_loop(build):
    dataset = build()
    list(dataset)
    assert_same(list(pickle.loads(pickle.dumps(dataset))), list(dataset))
