"""Batches by length and packed rows in plain Python, and texts in every form that they take."""

import numpy as np
import pyarrow as pa
from helpers import streamed

from batcher import Dataset, Ragged


def texts_of(lengths, dtype="int32"):
    """Rows of these lengths, whose tokens count up from 1, so that no two are equal."""
    return list(Ragged(np.arange(1, sum(lengths) + 1, dtype=dtype), np.cumsum([0, *lengths])))


def random_texts(count, longest, seed=0):
    return texts_of(np.random.default_rng(seed).integers(longest + 1, size=count))


def stored(texts):
    return Dataset.from_tensor_slices(Ragged.from_rows(texts))


def from_arrow(texts):
    chunks = [texts[at : at + 7] for at in range(0, len(texts), 7)]
    column = pa.chunked_array(chunks, pa.list_(pa.from_numpy_dtype(texts[0].dtype)))
    return Dataset.from_table(pa.table({"text": column}), "text")


def concatenated(texts):
    return stored(texts[:4]).concatenate(stored(texts[4:]))


def from_lists(texts):
    return Dataset.from_tensor_slices(np.fromiter(texts, object, len(texts)))


# Each gives the same rows, from another kind of table.
SOURCES = {
    "stored": stored,
    "arrow": from_arrow,
    "lists": from_lists,
    "cast": lambda texts: stored([each.astype("int64") for each in texts]).cast(texts[0].dtype),
    "cast by numpy": lambda texts: stored([each * 1.0 for each in texts]).cast(texts[0].dtype),
    "concatenated": concatenated,
    "filtered": lambda texts: stored(texts).filter(lambda _: True),
    "ragged stream": lambda texts: stored(texts).batch(5).unbatch(),
    "copied stream": lambda texts: stored(texts).batch(5).map(lambda batch: batch).unbatch(),
    "mapped": lambda texts: Dataset.range(len(texts)).map(texts.__getitem__),
    "generated": streamed,
}


def padded(rows, fill=0, side="right", multiple=1, width=None):
    longest = max(map(len, rows))
    width = -(-longest // multiple) * multiple if width is None else width
    batch = np.full((len(rows), width, *rows[0].shape[1:]), fill, rows[0].dtype)
    for place, row in zip(batch, rows, strict=True):
        start = width - len(row) if side == "left" else 0
        place[start : start + len(row)] = row
    return batch


def longest_first(lengths, pool_size):
    for at in range(0, len(lengths), pool_size):
        yield sorted(range(at, min(at + pool_size, len(lengths))), key=lambda row: -lengths[row])


def groups_by_length(
    lengths, batch_size=None, max_tokens=None, pool_size=16384, size_multiple=1, width=int
):
    """The row numbers of each batch, and those that are left over."""
    groups, rest = [], []
    for rest in longest_first(lengths, -(-pool_size // size_multiple) * size_multiple):
        of_pool = []
        while len(rest) >= size_multiple:
            size = max(
                size
                for size in range(size_multiple, len(rest) + 1, size_multiple)
                if size <= (batch_size or size)
                and (max_tokens is None or size * width(lengths[rest[0]]) <= max_tokens)
            )
            of_pool.append(rest[:size])
            del rest[:size]
        groups += sorted(of_pool)
    return groups, rest


def best_fit(texts, length, pool_size):
    """The pieces of each packed row."""
    packed, lengths = [], list(map(len, texts))
    for pool in longest_first(lengths, pool_size):
        groups, free = [], []
        for row in filter(lengths.__getitem__, pool):
            fitting = [at for at, room in enumerate(free) if room >= lengths[row]]
            if not fitting:
                fitting, groups, free = [len(groups)], [*groups, []], [*free, length]
            at = min(fitting, key=free.__getitem__)
            groups[at].append(row)
            free[at] -= lengths[row]
        packed += [[texts[row] for row in group] for group in sorted(groups)]
    return packed


def end_to_end(texts, length):
    """The pieces of each packed row."""
    packed, free = [], 0
    for text in texts:
        while len(text):
            if not free:
                packed, free = [*packed, []], length
            packed[-1].append(text[:free])
            text, free = text[free:], free - len(text[:free])
    return packed


def packed_rows(texts, length, split=False, pool_size=4096, fill=0):
    groups = end_to_end(texts, length) if split else best_fit(texts, length, pool_size)

    def filled(pieces, fill):
        return padded([np.concatenate(pieces)], fill, width=length)[0]

    return [
        (
            filled(pieces, fill),
            filled([np.full(len(each), n, "int32") for n, each in enumerate(pieces, 1)], 0),
            filled([np.arange(len(each), dtype="int32") for each in pieces], 0),
        )
        for pieces in groups
    ]
