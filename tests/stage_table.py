"""One use of every stage, for the tests that all of them must pass."""

import itertools

import numpy as np

from batcher import Dataset, image


def same(element, *_):
    return element


def two_in_three():
    turns = itertools.cycle([True, True, False])
    return lambda *_: next(turns)


def as_sequence(element, *_):
    return np.ravel(element)[:3]


def as_image(element, *_):
    return as_sequence(element).reshape(-1, 1, 1)


STAGES = {
    "buffered shuffle": lambda rows: rows.shuffle(20, seed=0),
    "repeat": lambda rows: rows.repeat(2),
    "batch": lambda rows: rows.batch(4, drop_remainder=True),
    "collated batch": lambda rows: rows.batch(4, drop_remainder=True, collate_fn=np.array),
    "padded_batch": lambda rows: rows.padded_batch(4, drop_remainder=True),
    "batch_by_length": lambda rows: rows.map(as_sequence).batch_by_length(4, pool_size=8),
    "pack": lambda rows: rows.map(as_sequence).pack(4, pool_size=8).map(same),
    "split pack": lambda rows: rows.map(as_sequence).pack(5, split=True, pool_size=8).map(same),
    "unbatch": lambda rows: rows.batch(4, drop_remainder=True).unbatch(),
    "distribute": lambda rows: rows.batch(4, drop_remainder=True).distribute(1, 2),
    "strided": lambda rows: rows.batch(4, drop_remainder=True).distribute(1, 2, strided=True),
    "map": lambda rows: rows.map(same),
    "threaded map": lambda rows: rows.map(same, 2),
    "random_map": lambda rows: rows.random_map(same, seed=0),
    "filter": lambda rows: rows.filter(two_in_three()),
    "prefetch": lambda rows: rows.prefetch(2),
    "take": lambda rows: rows.take(10**9),
    "skip": lambda rows: rows.skip(5),
    "shard": lambda rows: rows.shard(3, 1),
    "concatenate": lambda rows: rows.concatenate(rows),
    "mix": lambda rows: Dataset.mix([rows, rows], [2, 1]),
    "zip": lambda rows: rows.zip(rows).map(same),
}
NUMERIC_STAGES = {
    "cast": lambda rows: rows.cast("int16"),
    "map_images": lambda rows: rows.map(as_image).map_images(image.CenterCrop(2)),
}
INDEXED_STAGES = {
    "full shuffle": lambda rows: rows.shuffle(seed=0),
    "block shuffle": lambda rows: rows.shuffle(10, seed=0, block_size=5),
    "sample": lambda rows: rows.sample(seed=0),
    "windows": lambda rows: rows.windows(3, 2),
    "split": lambda rows: rows.split([0.5, 0.5])[1],
    "select": lambda rows: rows.select(slice(None, None, -1)),
}
ALL_STAGES = STAGES | NUMERIC_STAGES | INDEXED_STAGES | {"cache": Dataset.cache}
