"""One use of every stage, for the tests that all of them must pass."""

import itertools

from batcher import Dataset


def same(element, *_):
    return element


def two_in_three():
    turns = itertools.cycle([True, True, False])
    return lambda *_: next(turns)


STAGES = {
    "buffered shuffle": lambda rows: rows.shuffle(20, seed=0),
    "repeat": lambda rows: rows.repeat(2),
    "batch": lambda rows: rows.batch(4, drop_remainder=True),
    "padded_batch": lambda rows: rows.padded_batch(4, drop_remainder=True),
    "unbatch": lambda rows: rows.batch(4, drop_remainder=True).unbatch(),
    "distribute": lambda rows: rows.batch(4, drop_remainder=True).distribute(1, 2),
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
NUMERIC_STAGES = {"cast": lambda rows: rows.cast("int16")}
INDEXED_STAGES = {
    "full shuffle": lambda rows: rows.shuffle(seed=0),
    "sample": lambda rows: rows.sample(seed=0),
    "split": lambda rows: rows.split([0.5, 0.5])[1],
    "select": lambda rows: rows.select(slice(None, None, -1)),
}
ALL_STAGES = STAGES | NUMERIC_STAGES | INDEXED_STAGES | {"cache": Dataset.cache}
